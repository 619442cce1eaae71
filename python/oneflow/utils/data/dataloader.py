"""The loader: its options, and its state between runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from oneflow import _C
from oneflow.utils.data import _random_states
from oneflow.utils.data._fetch import Fetcher
from oneflow.utils.data._iterators import LocalIterator, WorkerIterator
from oneflow.utils.data._progress import Progress
from oneflow.utils.data._worker_info import get_worker_info as get_worker_info
from oneflow.utils.data.collate import default_collate as default_collate
from oneflow.utils.data.collate import default_convert as default_convert
from oneflow.utils.data.dataset import IterableDataset
from oneflow.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler

if TYPE_CHECKING:
    from oneflow.utils.data._pool import Pool

_T_co = TypeVar("_T_co", covariant=True)

# The samplers and workers are derived from these, so a later change would be ignored.
_FIXED = frozenset(
    {"dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "persistent_workers"}
)
_STATE_FORMAT = 1


class _Samples(Protocol[_T_co]):
    def __getitem__(self, index: Any, /) -> _T_co: ...


def _context(context: Any) -> Any:
    if context is None:
        return None
    import multiprocessing

    if isinstance(context, str):
        if context not in (methods := multiprocessing.get_all_start_methods()):
            raise ValueError(
                f"DataLoader: multiprocessing_context must be one of {methods}, got {context!r}"
            )
        return multiprocessing.get_context(context)
    if not isinstance(context, multiprocessing.context.BaseContext):
        raise TypeError(
            "DataLoader: multiprocessing_context must be a context or the name of one, "
            f"got {type(context).__name__}"
        )
    return context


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
        num_workers: processes that load ahead; with 0, this one loads each batch when asked.
        prefetch_factor: how many batches each worker loads ahead; 2 by default.
        persistent_workers: keep the workers, and their copies of the dataset, between passes.
        in_order: with False, deliver whichever worker's batch is ready first.
        timeout: if above 0, the seconds to wait for a worker's batch before raising.
        worker_init_fn: is called with the worker's number in each new worker, once it is seeded.
        multiprocessing_context: a context, or "fork", "spawn" or "forkserver".
        generator: draws the order and the workers' seeds, in place of the default generator.
        pin_memory_device: has no effect.
    """

    _progress: Progress | None = None
    _resumes = False
    _workers: Pool | None = None
    __initialized = False

    def __init__(
        self,
        dataset: _Samples[_T_co],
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
            "prefetch_factor, persistent_workers and multiprocessing_context need workers": (
                num_workers == 0
                and (prefetch_factor is not None or persistent_workers or multiprocessing_context)
            ),
            f"prefetch_factor must be >= 1, got {prefetch_factor}": (
                prefetch_factor is not None and prefetch_factor < 1
            ),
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

        source: Any = dataset  # Only some options need it to have a length, or to be iterable.
        if sampler is None and not stream:
            sampler = (
                RandomSampler(source, generator=generator) if shuffle else SequentialSampler(source)
            )
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            # A stream has no indices, so its samples are what is grouped.
            batch_sampler = BatchSampler(
                source if sampler is None else sampler, batch_size, drop_last
            )
        if collate_fn is None:
            collate_fn = default_convert if batch_sampler is None else default_collate

        self.dataset = source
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
        self.prefetch_factor = prefetch_factor or (2 if num_workers else None)
        self.persistent_workers = persistent_workers
        self.in_order = in_order
        self.__initialized = True

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and self.__initialized:
            raise ValueError(f"DataLoader: {name} cannot change; make a new loader")
        super().__setattr__(name, _context(value) if name == "multiprocessing_context" else value)

    def _source(self) -> Any:
        """What yields one item for each batch: indices, or a stream's samples."""
        if self.batch_sampler is not None:
            return self.batch_sampler
        return self.dataset if self.sampler is None else self.sampler

    def _fetcher(self) -> Fetcher:
        is_batched = self.batch_sampler is not None
        return Fetcher(self.dataset, self.collate_fn, is_batched, self.batch_size, self.drop_last)

    def __iter__(self) -> Iterator[Any]:
        progress = self._progress if self._resumes else None
        if progress is None:
            # Drawn with no workers too, so that their number does not change the order.
            progress = Progress(_random_states.draw_seed(self.generator), self.num_workers)
        elif len(progress.delivered) != self.num_workers:
            progress.set_workers(self.num_workers)
        self._progress, self._resumes = progress, False
        return (WorkerIterator if self.num_workers else LocalIterator)(self, progress)

    def __len__(self) -> int:
        return len(self._source())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_workers"}

    def _shape(self) -> dict[str, Any]:
        """What a loader must have in common with this one for a position to mean the same."""
        is_stream = isinstance(self.dataset, IterableDataset)
        try:
            length = None if is_stream else len(self)
        except (TypeError, NotImplementedError):
            length = None
        workers = self.num_workers if is_stream else None
        return {"batch_size": self.batch_size, "length": length, "num_workers": workers}

    def state_dict(self) -> dict[str, Any]:
        """Where the latest pass stands, as plain data. It covers the batches delivered so far."""
        progress, epoch = self._progress, None
        if progress is not None and not progress.is_finished:
            epoch = progress.to_plain(isinstance(self.dataset, IterableDataset))
        states = _random_states.get_states(_random_states.own_generators(self))
        return {
            "format": _STATE_FORMAT,
            "shape": self._shape(),
            "generators": _random_states.without_arrays(states),
            "epoch": epoch,
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next pass yield the batches that were left, or a new epoch if it had ended."""
        try:
            if state_dict["format"] != _STATE_FORMAT:
                raise ValueError(f"it has format {state_dict['format']}, not {_STATE_FORMAT}")
            epoch, states = state_dict["epoch"], dict(state_dict["generators"])
            progress = None if epoch is None else Progress.from_plain(epoch)
            shape = dict(state_dict["shape"])
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(f"DataLoader: this is not a loader's state: {error!r}") from error
        for name, ours in self._shape().items() if progress else ():
            if shape.get(name) != ours:
                raise ValueError(
                    f"DataLoader: cannot resume an epoch that was saved with {name} "
                    f"{shape.get(name)} in a loader with {ours}"
                )
        _random_states.set_states(_random_states.own_generators(self), states)
        self._progress, self._resumes = progress, True
