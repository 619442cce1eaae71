"""Turning a sampler's indices, or a stream's samples, into a batch."""

from __future__ import annotations

import itertools
import numbers
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from oneflow import _C
from oneflow._C import Tensor
from oneflow.utils.data.collate import default_collate
from oneflow.utils.data.dataset import (
    IterableDataset,
    StackDataset,
    Subset,
    TensorDataset,
    fetch_samples,
)

_ARRAY_TYPES = "? B b h i l q e f d".split()


def _holds_integers(indices: Any) -> bool:
    """Judged by the first. Anything else may be a mask, or several rows in one sample."""
    if not (hasattr(indices, "__len__") and len(indices)) or isinstance(indices, Mapping):
        return False
    first = indices[0]
    if isinstance(first, Tensor):
        return first.dim() == 0 and first.dtype in (_C.int32, _C.int64)
    return not isinstance(first, bool) and isinstance(first, numbers.Integral)


def _is_in_memory(dataset: Any) -> bool:
    """Exact types only, since a subclass may change what a sample is."""
    kind = type(dataset)
    if kind is TensorDataset:
        return all(type(tensor) is Tensor for tensor in dataset.tensors)
    if kind is Subset:
        return _is_in_memory(dataset.dataset) and _holds_integers(dataset.indices)
    if kind is StackDataset:
        parts = dataset.datasets
        return all(map(_is_in_memory, parts.values() if isinstance(parts, dict) else parts))
    if kind is getattr(sys.modules.get("numpy"), "ndarray", None):
        return dataset.dtype.char in _ARRAY_TYPES and dataset.dtype.isnative
    return kind is Tensor


def _gather(dataset: Any, rows: Tensor) -> Any:
    """What collating the samples of an in-memory dataset gives, in one op for each tensor."""
    kind = type(dataset)
    if kind is TensorDataset:
        return [tensor[rows].contiguous() for tensor in dataset.tensors]
    if kind is Tensor:
        return dataset[rows].contiguous()
    if kind is Subset:
        inner = dataset.indices
        chosen = inner[rows] if isinstance(inner, Tensor) else [inner[i] for i in rows.tolist()]
        return _gather(dataset.dataset, _C.as_tensor(chosen, dtype=_C.int64, device="cpu"))
    if kind is not StackDataset:
        return _C.from_numpy(dataset[rows.tolist()]).contiguous()
    if isinstance(dataset.datasets, dict):
        return {key: _gather(part, rows) for key, part in dataset.datasets.items()}
    return [_gather(part, rows) for part in dataset.datasets]


class _Groups:
    """Unlike a generator, it goes on after a sample that failed, if the stream does."""

    def __init__(self, samples: Iterator[Any], size: int, drop_last: bool) -> None:
        self._samples, self._size, self._least = samples, size, size if drop_last else 1

    def __iter__(self) -> _Groups:
        return self

    def __next__(self) -> list[Any]:
        group = list(itertools.islice(self._samples, self._size))
        if len(group) < self._size:
            self._samples = iter(())
        if len(group) < self._least:
            raise StopIteration
        return group


class Fetcher(NamedTuple):
    """All of a loader that a worker needs. An item is what one batch is made from."""

    dataset: Any
    collate_fn: Callable[[Any], Any]
    is_batched: bool
    batch_size: int | None
    drop_last: bool

    @property
    def is_stream(self) -> bool:
        return isinstance(self.dataset, IterableDataset)

    @property
    def gathers(self) -> bool:
        return (
            self.is_batched and self.collate_fn is default_collate and _is_in_memory(self.dataset)
        )

    def stream_items(self) -> Iterator[Any]:
        samples = iter(self.dataset)
        if self.batch_size is None:
            return samples  # type: ignore[no-any-return]
        return _Groups(samples, self.batch_size, self.drop_last)

    def loader(self, collate: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """The function from an item to its batch. ``collate`` stands for ``collate_fn``."""
        dataset = self.dataset
        if self.is_stream:
            return collate
        if not self.is_batched:
            return lambda index: collate(dataset[index])
        gathers = self.gathers

        def load(indices: Any) -> Any:
            if gathers and type(indices) is Tensor and _holds_integers(indices):
                return _gather(dataset, indices)
            if gathers and type(indices) in (list, tuple) and set(map(type, indices)) == {int}:
                return _gather(dataset, _C.tensor(indices, dtype=_C.int64, device="cpu"))
            return collate(fetch_samples(dataset, indices))

        return load
