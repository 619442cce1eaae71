"""How far an epoch has come, and getting back there.

Note [Resuming an epoch]: the order is not stored, as it may be huge or endless. The random
generators are put back as they were when the sampler started, and it is run again up to the same
point. The generators are then restored, so the replay leaves no trace on later draws.
"""

from __future__ import annotations

import collections
import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from oneflow._C import Tensor
from oneflow.utils.data._random_states import (
    get_states,
    global_generators,
    set_states,
    without_arrays,
)


def _fingerprint(item: Any) -> list[int] | None:
    item = item.tolist() if isinstance(item, Tensor) else item
    indices = item if type(item) is list else [item]
    return list(indices) if all(type(index) is int for index in indices) else None


class Progress:
    """The loader keeps this, and not the iterator, whose end must stop the workers."""

    def __init__(self, seed: int, num_workers: int) -> None:
        self.seed = seed
        self.is_finished = False
        # The generators' states just before the sampler started.
        self.start: dict[str, Any] = {}
        self.drawn = 0
        self.last_drawn: Any = None
        # By position, the items that were drawn for workers and not yet delivered.
        self.pending: dict[int, Any] = {}
        self.set_workers(num_workers)

    def set_workers(self, count: int) -> None:
        self.next_worker = 0
        self.delivered = [0] * count
        # Each worker's generators after its last delivered batch; pickled, until they are needed.
        self.worker_states: list[Any] = [None] * count

    def worker_state(self, worker: int) -> Any:
        import pickle

        state = self.worker_states[worker]
        return without_arrays(pickle.loads(state) if isinstance(state, bytes) else state)

    def to_plain(self, is_stream: bool) -> dict[str, Any]:
        return {
            "seed": self.seed,
            "start": without_arrays(self.start),
            "drawn": self.drawn,
            "last_drawn": None if is_stream else _fingerprint(self.last_drawn),
            "pending": sorted(self.pending),
            "next_worker": self.next_worker,
            "delivered": list(self.delivered),
            "worker_states": list(map(self.worker_state, range(len(self.delivered)))),
        }

    @classmethod
    def from_plain(cls, saved: Any) -> Progress:
        progress = cls(int(saved["seed"]), 0)
        progress.start, progress.drawn = dict(saved["start"]), int(saved["drawn"])
        progress.last_drawn = saved["last_drawn"]
        progress.pending = dict.fromkeys(map(int, saved["pending"]))
        progress.next_worker = int(saved["next_worker"])
        progress.delivered = list(map(int, saved["delivered"]))
        progress.worker_states = [each and dict(each) for each in saved["worker_states"]]
        if len(progress.worker_states) != len(progress.delivered):
            raise ValueError("the workers' entries differ in number")
        return progress


class Items:
    """Draws the items of an epoch, with their positions, from where ``progress`` stands."""

    def __init__(
        self,
        progress: Progress,
        start: Callable[[], Iterator[Any]],
        own_generators: dict[str, Any],
        is_stream: bool,
    ) -> None:
        self._progress, self._start, self._own = progress, start, own_generators
        self._is_stream = is_stream
        self._items: Iterator[Any] | None = None
        self._again: collections.deque[int] = collections.deque()

    def redraw_pending(self) -> None:
        self._again = collections.deque(sorted(self._progress.pending))

    def draw(self) -> tuple[int, Any]:
        progress = self._progress
        if self._items is None:
            self._items = self._open()
        if self._again:
            position = self._again.popleft()
            return position, progress.pending[position]
        try:
            item = next(self._items)
        except StopIteration:
            raise
        except Exception:
            progress.drawn += self._is_stream  # Its replay will fail here too, and go on.
            raise
        progress.drawn += 1
        if not self._is_stream:
            progress.last_drawn = item
        return progress.drawn - 1, item

    def _open(self) -> Iterator[Any]:
        progress, generators = self._progress, global_generators() | self._own
        now = get_states(generators)
        if not progress.drawn:
            progress.start = now
            return self._start()
        try:
            set_states(generators, progress.start)
            items = self._start()
            self._replay(items)
        finally:
            set_states(generators, now)
        self.redraw_pending()
        return items

    def _replay(self, items: Iterator[Any]) -> None:
        """See Note [Resuming an epoch]."""
        progress, item, end = self._progress, None, object()
        for position in range(progress.drawn):
            with contextlib.suppress(Exception if self._is_stream else ()):  # type: ignore[arg-type]
                item = next(items, end)
            if item is end:
                raise RuntimeError(
                    f"DataLoader: cannot resume at batch {progress.drawn}, "
                    f"as the epoch now ends after {position}"
                )
            if position in progress.pending:
                progress.pending[position] = item
        if not self._is_stream and _fingerprint(item) != _fingerprint(progress.last_drawn):
            warnings.warn(
                "DataLoader: the sampler's order is not the saved one, so this epoch will repeat "
                "some samples and miss others. Did set_epoch() get the same epoch?",
                stacklevel=5,
            )
