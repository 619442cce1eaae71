"""Turning samples into tensors and batches."""

from __future__ import annotations

import copy
import sys
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

from oneflow import _C


def _is_numpy(value: object) -> bool:
    # NumPy is slow to import, and its values cannot exist before someone has.
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, (numpy.ndarray, numpy.number, numpy.bool_))


def _like_mapping(model: Mapping[Any, Any], entries: dict[Any, Any]) -> Any:
    if not isinstance(model, MutableMapping):
        return entries
    result = copy.copy(model)
    result.update(entries)
    return result


def _like_sequence(model: Any, items: list[Any]) -> Any:
    return type(model)(*items) if isinstance(model, tuple) and hasattr(model, "_fields") else items


def default_convert(data: Any) -> Any:
    """Turns the numeric NumPy values in one sample into tensors."""
    if _is_numpy(data):
        return data if data.dtype.kind in "OSU" else _C.as_tensor(data)
    if isinstance(data, Mapping):
        return _like_mapping(data, {key: default_convert(data[key]) for key in data})
    if isinstance(data, Sequence) and not isinstance(data, (str, bytes)):
        return _like_sequence(data, [default_convert(item) for item in data])
    return data


def default_collate(batch: Sequence[Any]) -> Any:
    """Stacks samples along a new first dimension.

    Tensors, arrays and numbers become tensors, and strings stay as they are. Mappings, named
    tuples and sequences are collated field by field.
    """
    first = batch[0]
    if isinstance(first, _C.Tensor):
        return _C.stack(list(batch))
    if _is_numpy(first) and first.dtype.kind not in "OSU":
        return _C.stack([_C.as_tensor(sample) for sample in batch])
    if isinstance(first, float):
        return _C.tensor(batch, dtype=_C.float64)
    if isinstance(first, int):
        return _C.tensor(batch)
    if isinstance(first, (str, bytes)):
        return batch
    if isinstance(first, Mapping):
        fields = {key: default_collate([sample[key] for sample in batch]) for key in first}
        return _like_mapping(first, fields)
    if isinstance(first, Sequence):
        lengths = sorted({len(sample) for sample in batch})
        if len(lengths) > 1:
            raise RuntimeError(f"default_collate: expected samples of one length, got {lengths}")
        return _like_sequence(first, [default_collate(field) for field in zip(*batch, strict=True)])
    raise TypeError(f"default_collate: cannot batch a {type(first).__name__}; pass a collate_fn")
