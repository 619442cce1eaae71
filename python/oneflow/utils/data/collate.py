"""Turning samples into tensors and batches."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from contextvars import ContextVar
from typing import Any

from oneflow import _C

# Smaller tensors are cheaper to copy than to share.
LEAST_SHARED_BYTES = 32 << 10
# In a worker, gives a number of bytes in the batch's slot, or None. See Note [Batch slots].
batch_memory: ContextVar[Callable[[int], _C.UntypedStorage | None] | None] = ContextVar(
    "batch_memory", default=None
)


def _stack(samples: list[_C.Tensor]) -> _C.Tensor:
    allocate, first = batch_memory.get(), samples[0]
    if allocate is None or first.nbytes * len(samples) < LEAST_SHARED_BYTES:
        return _C.stack(samples)
    shape, dtype = first.shape, first.dtype
    alike = all(
        type(each) is _C.Tensor
        and each.dtype is dtype
        and each.shape == shape
        and each.is_cpu
        and not each.requires_grad
        for each in samples
    )
    storage = allocate(first.nbytes * len(samples)) if alike else None
    if storage is None:
        return _C.stack(samples)
    batch = _C.empty(0, dtype=dtype, device="cpu").set_(storage, 0, (len(samples), *shape))
    for row, sample in zip(batch.unbind(0), samples, strict=True):
        row.copy_(sample)
    return batch


def _is_numpy(value: object) -> bool:
    # NumPy is slow to import, and its values cannot exist before someone has.
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, (numpy.ndarray, numpy.number, numpy.bool_))


def like_mapping(model: Mapping[Any, Any], entries: dict[Any, Any]) -> Any:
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
        return like_mapping(data, {key: default_convert(data[key]) for key in data})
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
        return _stack(list(batch))
    if _is_numpy(first) and first.dtype.kind not in "OSU":
        return _stack([_C.as_tensor(sample) for sample in batch])
    if isinstance(first, float):
        return _C.tensor(batch, dtype=_C.float64)
    if isinstance(first, int):
        return _C.tensor(batch)
    if isinstance(first, (str, bytes)):
        return batch
    if isinstance(first, Mapping):
        fields = {key: default_collate([sample[key] for sample in batch]) for key in first}
        return like_mapping(first, fields)
    if isinstance(first, Sequence):
        lengths = sorted({len(sample) for sample in batch})
        if len(lengths) > 1:
            raise RuntimeError(f"default_collate: expected samples of one length, got {lengths}")
        return _like_sequence(first, [default_collate(field) for field in zip(*batch, strict=True)])
    raise TypeError(f"default_collate: cannot batch a {type(first).__name__}; pass a collate_fn")
