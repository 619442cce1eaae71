"""One pass over a loader, in this process or with workers."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from oneflow import cuda
from oneflow._C import Tensor
from oneflow._nesting import rebuild
from oneflow.utils.data._progress import Items, Progress
from oneflow.utils.data._random_states import own_generators
from oneflow.utils.data.collate import like_mapping
from oneflow.utils.data.sampler import index_batches

if TYPE_CHECKING:
    from oneflow.utils.data._pool import Pool
    from oneflow.utils.data._worker import Result
    from oneflow.utils.data.dataloader import DataLoader


def _pinned(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.pin_memory() if value.is_cpu else value
    if hasattr(value, "pin_memory"):
        return value.pin_memory()
    if isinstance(value, (tuple, list)):
        return rebuild(value, map(_pinned, value))
    if isinstance(value, Mapping):
        return like_mapping(value, {key: _pinned(item) for key, item in value.items()})
    return value


class LoaderIterator:
    """Unlike a generator, it has a length, and goes on to the next batch after one that failed."""

    def __init__(self, loader: DataLoader[Any], progress: Progress) -> None:
        self._loader, self._progress = loader, progress
        self._fetcher = fetcher = loader._fetcher()
        self._is_stream = fetcher.is_stream
        self._pins = loader.pin_memory and cuda.is_available()
        walk: Any = index_batches if fetcher.gathers and not loader.num_workers else iter
        start = fetcher.stream_items if self._is_stream else partial(walk, loader._source())
        self._items = Items(progress, start, own_generators(loader), self._is_stream)

    def __iter__(self) -> LoaderIterator:
        return self

    def __next__(self) -> Any:
        if self._progress.is_finished:
            raise StopIteration
        batch = self._next_batch()
        return _pinned(batch) if self._pins else batch

    def __len__(self) -> int:
        return len(self._loader)

    def _next_batch(self) -> Any:
        raise NotImplementedError


class LocalIterator(LoaderIterator):
    def __init__(self, loader: DataLoader[Any], progress: Progress) -> None:
        super().__init__(loader, progress)
        self._load = self._fetcher.loader(loader.collate_fn)

    def _next_batch(self) -> Any:
        try:
            position, item = self._items.draw()
        except StopIteration:
            self._progress.is_finished = True
            raise
        self._progress.pending.pop(position, None)
        try:
            return self._load(item)
        except KeyboardInterrupt:
            # The batch was not delivered, so a state that is saved now must still have it.
            self._progress.pending[position] = item
            self._items.redraw_pending()
            raise


class WorkerIterator(LoaderIterator):
    """Whatever interrupts it stops the workers. If it is used again, new ones carry on."""

    def __init__(self, loader: DataLoader[Any], progress: Progress) -> None:
        super().__init__(loader, progress)
        self._pool: Pool | None = None
        self._begin(loader.persistent_workers)

    def _begin(self, may_share: bool) -> None:
        from oneflow.utils.data._pool import Pool

        loader, progress = self._loader, self._progress
        count = len(progress.delivered)
        pool = loader._workers if may_share else None
        if pool is None or pool.size != count:
            pool = Pool(self._fetcher, count, loader.worker_init_fn, loader.multiprocessing_context)
        if may_share:
            loader._workers = pool
        self._pool = pool
        # The worker and the position of each task that is out, oldest first.
        self._tasks: list[tuple[int, int]] = []
        try:
            skips = progress.delivered if self._is_stream else [0] * count
            states = list(map(progress.worker_state, range(count)))
            self._epoch = pool.begin(progress.seed, skips, states, loader.timeout)
            self._items.redraw_pending()
            for turn in range(count * (loader.prefetch_factor or 2)):
                self._submit(pool, (progress.next_worker + turn) % count)
        except BaseException:
            pool.close(at_once=True)
            raise

    def _submit(self, pool: Pool, worker: int) -> None:
        position, item = -1, None
        if not self._is_stream:
            try:
                position, item = self._items.draw()
            except StopIteration:
                return
            self._progress.pending[position] = item
        pool.submit(worker, item)
        self._tasks.append((worker, position))

    def _take(self, pool: Pool) -> tuple[int, int, Result] | None:
        """The next result, with its worker and position. That worker gets another task."""
        while self._tasks:
            workers = [task[0] for task in self._tasks[: 1 if self._loader.in_order else None]]
            worker, result = pool.take(workers)
            _, position = self._tasks.pop(workers.index(worker))
            if result.outcome is not None:
                # A worker that could not start would report so for ever.
                if result.pickled_states is not None or not self._is_stream:
                    self._submit(pool, worker)
                return worker, position, result
        return None

    def _next_batch(self) -> Any:
        from oneflow.utils.data._worker import Failure

        progress, persistent = self._progress, self._loader.persistent_workers
        # A later iterator may have taken over the loader's workers.
        if self._pool is None or not self._pool.size or self._pool.epoch != self._epoch:
            self._begin(persistent and self._loader._progress is progress)
        pool = self._pool
        assert pool is not None
        try:
            taken = self._take(pool)
        except BaseException:
            pool.close(at_once=True)
            raise
        if taken is None:
            progress.is_finished, self._pool = True, None
            if pool is not self._loader._workers:
                pool.close()
            raise StopIteration
        worker, position, (_, outcome, states) = taken
        progress.pending.pop(position, None)
        progress.next_worker = (worker + 1) % len(progress.delivered)
        if states is not None:
            progress.delivered[worker] += 1
            progress.worker_states[worker] = states
        if isinstance(outcome, Failure):
            raise outcome.exception()
        assert outcome is not None
        return pool.unpack(worker, outcome)
