"""The loader, which fetches and batches samples in the calling process."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from oneflow import _C, cuda
from oneflow._C import Tensor
from oneflow._nesting import map_tensors
from oneflow.utils.data.collate import default_collate, default_convert
from oneflow.utils.data.dataset import IterableDataset, Subset, TensorDataset, fetch_samples
from oneflow.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler

_T_co = TypeVar("_T_co", covariant=True)

# The samplers are derived from these, so a later change would be ignored.
_FIXED = frozenset({"dataset", "batch_size", "sampler", "batch_sampler", "drop_last"})


def get_worker_info() -> None:
    """None, which tells a dataset that it runs in the main process."""


def _gather_rows(dataset: Any, indices: Any) -> list[_C.Tensor] | None:
    """A batch of a ``TensorDataset`` in one op for each tensor; None for any other dataset."""
    while type(dataset) is Subset:
        dataset, indices = dataset.dataset, [dataset.indices[index] for index in indices]
    if type(dataset) is not TensorDataset or set(map(type, indices)) != {int}:
        return None
    rows = _C.tensor(list(indices), dtype=_C.int64)
    return [tensor[rows].contiguous() for tensor in dataset.tensors]


class DataLoader(Generic[_T_co]):
    """Iterates over a dataset in batches.

    Args:
        dataset: anything with ``__getitem__`` and ``__len__``, or an ``IterableDataset``.
        batch_size: samples in a batch; None yields them one by one, unbatched.
        shuffle: visit the samples in a new random order on each pass, drawn from ``generator``.
        sampler: the indices to visit, in place of ``shuffle``.
        batch_sampler: lists of indices, in place of the three above and ``drop_last``.
        collate_fn: makes a batch from a list of samples; ``default_collate`` by default.
        drop_last: leave out a last batch that is short.
        pin_memory: if there is a GPU, put each batch in pinned memory.

    Loading happens in the calling process, and ``num_workers > 0`` warns of that. ``timeout``,
    ``worker_init_fn``, ``multiprocessing_context``, ``prefetch_factor``, ``persistent_workers``,
    ``in_order`` and ``pin_memory_device`` have no effect.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: _C.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        stream = isinstance(dataset, IterableDataset)
        ordered = shuffle or sampler is not None
        faults = {
            f"num_workers must be >= 0, got {num_workers}": num_workers < 0,
            f"timeout must be >= 0, got {timeout}": timeout < 0,
            "prefetch_factor and persistent_workers need num_workers > 0": num_workers == 0
            and (prefetch_factor is not None or persistent_workers),
            "an IterableDataset takes no shuffle, sampler or batch_sampler": stream
            and (ordered or batch_sampler is not None),
            "pass shuffle or sampler, not both": shuffle and sampler is not None,
            "batch_sampler excludes batch_size, shuffle, sampler and drop_last": (
                batch_sampler is not None and (batch_size != 1 or ordered or drop_last)
            ),
            "drop_last needs a batch_size": batch_size is None and drop_last,
        }
        for fault, present in faults.items():
            if present:
                raise ValueError(f"DataLoader: {fault}")
        if num_workers > 0:
            warnings.warn(
                "DataLoader: num_workers is ignored; samples load in this process", stacklevel=2
            )

        if sampler is None and not stream:
            sampler = (
                RandomSampler(dataset, generator=generator)
                if shuffle
                else SequentialSampler(dataset)
            )
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            # A stream has no indices, so its samples are what is grouped.
            batch_sampler = BatchSampler(
                dataset if sampler is None else sampler, batch_size, drop_last
            )
        if collate_fn is None:
            collate_fn = default_convert if batch_sampler is None else default_collate

        self.dataset = dataset
        self.batch_size = batch_size
        self.sampler: Any = sampler
        self.batch_sampler: Any = batch_sampler
        self.drop_last = drop_last
        self.collate_fn = collate_fn
        self.generator = generator
        self.num_workers = num_workers
        self.pin_memory = pin_memory
        self.pin_memory_device = pin_memory_device
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self.multiprocessing_context = multiprocessing_context
        self.prefetch_factor = prefetch_factor
        self.persistent_workers = persistent_workers
        self.in_order = in_order
        self._built = True

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and "_built" in vars(self):
            raise ValueError(f"DataLoader: {name} cannot change; make a new loader")
        super().__setattr__(name, value)

    def _source(self) -> Any:
        """What yields one item for each batch: indices, or a stream's samples."""
        if self.batch_sampler is not None:
            return self.batch_sampler
        return self.dataset if self.sampler is None else self.sampler

    def _load(self, item: Any) -> Any:
        if isinstance(self.dataset, IterableDataset):
            return self.collate_fn(item)
        if self.batch_sampler is None:
            return self.collate_fn(self.dataset[item])
        if self.collate_fn is default_collate and isinstance(item, (list, tuple)):
            batch = _gather_rows(self.dataset, item)
            if batch is not None:
                return batch
        return self.collate_fn(fetch_samples(self.dataset, item))

    def __iter__(self) -> Iterator[Any]:
        return _LoaderIterator(self)

    def __len__(self) -> int:
        return len(self._source())


def _pinned(tensor: Tensor) -> Tensor:
    return tensor.pin_memory() if tensor.is_cpu else tensor


class _LoaderIterator:
    """Unlike a generator, it has a length, and goes on to the next batch after one that failed."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._loader = loader
        self._items = iter(loader._source())
        self._pins = loader.pin_memory and cuda.is_available()

    def __iter__(self) -> _LoaderIterator:
        return self

    def __next__(self) -> Any:
        batch = self._loader._load(next(self._items))
        return map_tensors(_pinned, batch) if self._pins else batch

    def __len__(self) -> int:
        return len(self._loader)
