"""Starting and stopping recordings, and naming stretches of a program."""

from __future__ import annotations

import enum
import json
import os
import time
import warnings
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import oneflow
from oneflow import _C
from oneflow._decorating import decorate_with
from oneflow.profiler._events import Allocation, EventList, FunctionEvent, FunctionEventAvg
from oneflow.profiler._recording import RECORD, Recording, read
from oneflow.profiler._schedule import ProfilerAction
from oneflow.profiler._trace import write_trace

_F = TypeVar("_F", bound=Callable[..., Any])
_P = TypeVar("_P", bound="profile")
_RECORDS = (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE)


class ProfilerActivity(enum.Enum):
    """What a profiler may record."""

    CPU = 0
    CUDA = 2


def supported_activities() -> set[ProfilerActivity]:
    """What can be recorded here: the CPU, and CUDA if there is a GPU."""
    return set(ProfilerActivity) if oneflow.cuda.is_available() else {ProfilerActivity.CPU}


class record_function:
    """A block or a decorator, which shows as one event around those inside it.

    ``args`` has no effect. In an ``nn.Graph``, Python runs only while it is traced.
    """

    def __init__(self, name: str, args: str | None = None) -> None:
        if not isinstance(name, str):
            raise TypeError(f"record_function: name must be a str, got {type(name).__name__}")
        self.name = name
        self._starts: list[int] = []

    def __enter__(self) -> record_function:
        self._starts.append(_C._profiler_now())
        return self

    def __exit__(self, *error: object) -> None:
        if start := self._starts.pop():
            _C._profiler_add_range(self.name, start)

    def __call__(self, func: _F) -> _F:
        return decorate_with(lambda: record_function(self.name), func)


class profile:
    """Records the kernels, backward nodes, graph calls and collectives of all threads.

    Args:
        activities: the host's time is always taken. With ``CUDA``, which is the default, each of
            a GPU's kernels is also timed by two events on its stream.
        schedule: gives the ``ProfilerAction`` of each step. Call ``step()`` after every one.
        on_trace_ready: is called with the profiler at the end of each cycle.
        record_shapes: keep each kernel's shapes, strides and dtypes.
        profile_memory: count the tensors' memory that is allocated and freed.
        with_stack: keep the innermost line of the user's code behind each kernel.
        with_flops: count the arithmetic of products, convolutions and attention, and the bytes of
            every kernel's arguments. It implies ``record_shapes``.
        with_modules: keep the module behind each kernel of an ``nn.Graph``.
        acc_events: keep the events of earlier cycles.
        max_events: the most events and allocations to keep. A warning says if there were more.
    """

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[..., Any] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        acc_events: bool = False,
        max_events: int = 1_000_000,
    ) -> None:
        self.activities = set(ProfilerActivity if activities is None else activities)
        if not self.activities or not self.activities <= set(ProfilerActivity):
            raise ValueError(f"profile: expected some of ProfilerActivity, got {activities!r}")
        for name, value in (("schedule", schedule), ("on_trace_ready", on_trace_ready)):
            if value is not None and not callable(value):
                raise TypeError(f"profile: {name} must be callable, got {type(value).__name__}")
        if not isinstance(max_events, int) or max_events < 1:
            raise ValueError(f"profile: max_events must be a positive int, got {max_events!r}")
        self.schedule, self.on_trace_ready = schedule, on_trace_ready
        self.record_shapes, self.profile_memory = record_shapes or with_flops, profile_memory
        self.with_stack, self.with_flops, self.with_modules = with_stack, with_flops, with_modules
        self.acc_events, self.max_events = acc_events, max_events
        self.step_num = 0
        self.current_action = ProfilerAction.NONE
        self._started = self._recording = False
        self._step_start = self._origin = 0
        self._recordings: list[Recording] = []
        self._parsed: tuple[EventList[FunctionEvent], list[Allocation]] | None = None
        self._metadata: dict[str, Any] = {}

    def __enter__(self: _P) -> _P:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def start(self) -> None:
        """Begins profiling, as entering the ``with`` block does."""
        if self._started:
            raise RuntimeError("profile: this profiler has been started already")
        self._begin_step(self._action_at(self.step_num))
        self._started = True

    def step(self) -> None:
        """Ends a step of the schedule, and begins the next."""
        action = self._action_at(self.step_num + 1)
        if self._started:
            saves = self.current_action is ProfilerAction.RECORD_AND_SAVE
            self.step_num += 1
            self._end_step(self.step_num - 1, ends_cycle=saves or action not in _RECORDS)
            self._begin_step(action)

    def stop(self) -> None:
        """Ends profiling, as leaving the ``with`` block does."""
        if self._started:
            self._started = False
            self._end_step(self.step_num, ends_cycle=True)

    def _action_at(self, step: int) -> ProfilerAction:
        action = self.schedule(step) if self.schedule else ProfilerAction.RECORD
        if not isinstance(action, ProfilerAction):
            raise TypeError(f"profile: a schedule must return a ProfilerAction, got {action!r}")
        return action

    def _begin_step(self, action: ProfilerAction) -> None:
        self.current_action = action
        if action in _RECORDS and not self._recording:
            kept = self._recordings if self.acc_events else []
            now = time.monotonic_ns()
            _C._profiler_start(
                bool(self.record_shapes),
                bool(self.profile_memory),
                bool(self.with_flops),
                bool(self.with_stack),
                bool(self.with_modules),
                ProfilerActivity.CUDA in self.activities,
                self.max_events - sum(len(each.records) // RECORD.size for each in kept),
            )
            self._recording, self._origin = True, self._origin if kept else now
        self._step_start = _C._profiler_now()

    def _end_step(self, number: int, ends_cycle: bool) -> None:
        if not self._recording:
            return
        if self.schedule:
            _C._profiler_add_range(f"ProfilerStep#{number}", self._step_start)
        if not ends_cycle:
            return
        self._recording = False
        records, texts, dropped = _C._profiler_stop()
        if not self.acc_events:
            self._recordings.clear()
        if records or not self._recordings:
            self._recordings.append(Recording(records, texts))
        self._parsed = None
        if dropped:
            warnings.warn(
                f"the profiler kept {self.max_events} events and dropped {dropped}; "
                "record fewer steps with a schedule, or raise max_events",
                stacklevel=3,
            )
        if self.on_trace_ready:
            self.on_trace_ready(self)

    def _results(self) -> tuple[EventList[FunctionEvent], list[Allocation]]:
        if self._recording:
            raise RuntimeError("profile: results can be read only once the recording has ended")
        if self._parsed is None:
            self._parsed = read(self._recordings, self._origin)
        return self._parsed

    def events(self) -> EventList[FunctionEvent]:
        """Each event of the last cycle."""
        return self._results()[0]

    def key_averages(
        self, group_by_input_shape: bool = False, group_by_stack_n: int = 0
    ) -> EventList[FunctionEventAvg]:
        """Their sums by name, and if asked by shapes and by line. ``table()`` prints them."""
        return self.events().key_averages(group_by_input_shape, group_by_stack_n)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON that Perfetto opens, compressed if the name ends in ".gz"."""
        write_trace(path, *self._results(), self._origin / 1e3, self._metadata)

    def add_metadata(self, key: str, value: str) -> None:
        """Adds a top-level entry to the trace."""
        self._metadata[key] = str(value)

    def add_metadata_json(self, key: str, value: str) -> None:
        """Puts a value that is given as JSON text into the trace."""
        self._metadata[key] = json.loads(value)
