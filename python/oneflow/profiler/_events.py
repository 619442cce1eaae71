"""What was recorded: events, how they nest, and their totals. Times are in microseconds."""

from __future__ import annotations

import enum
import functools
import json
import struct
from collections.abc import Iterable
from typing import Any, Generic, NamedTuple, TypeVar

from oneflow.profiler._table import format_table

# In the order of profiler::Kind.
_KINDS = ("kernel", "backward", "graph", "communication", "user", "memory")
# A row of what bindings/profiler.cpp hands over.
RECORD = struct.Struct("14q")


class DeviceType(enum.Enum):
    """The kind of device that an event ran on."""

    CPU = 0
    CUDA = 1


class Interval(NamedTuple):
    start: float
    end: float

    def elapsed_us(self) -> float:
        return self.end - self.start


class Allocation(NamedTuple):
    """``nbytes`` is negative for a release, and ``device_index`` for the CPU."""

    time: float
    device_index: int
    nbytes: int


class _Totals:
    """What one event and a group of them both have. A "self" figure leaves out nested events."""

    key = ""
    kind = ""
    count = 0
    cpu_time_total = self_cpu_time_total = device_time_total = self_device_time_total = 0.0
    cpu_memory_usage = self_cpu_memory_usage = device_memory_usage = self_device_memory_usage = 0
    flops = bytes_moved = 0
    device_type = DeviceType.CPU

    def __init__(self) -> None:
        self.input_shapes: list[list[int]] = []
        self.output_shapes: list[list[int]] = []
        self.stack: list[str] = []

    @property
    def cpu_time(self) -> float:
        """The mean time of a call on the host, in microseconds."""
        return self.cpu_time_total / max(self.count, 1)

    @property
    def device_time(self) -> float:
        """The mean time of a call on the GPU, in microseconds."""
        return self.device_time_total / max(self.count, 1)

    @property
    def gflops_per_second(self) -> float:
        """The rate of its arithmetic, if recorded ``with_flops``."""
        return self._rate(self.flops)

    @property
    def gigabytes_per_second(self) -> float:
        """The rate at which it moved its arguments, if recorded ``with_flops``."""
        return self._rate(self.bytes_moved)

    def _rate(self, amount: int) -> float:
        # The host only queues a GPU's kernel, so its time says nothing of the rate.
        on_host = self.device_type is DeviceType.CPU
        time = self.self_cpu_time_total if on_host else self.self_device_time_total
        return amount / time / 1e3 if time > 0 else 0.0

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} {self.key} count={self.count} "
            f"cpu_time_total={self.cpu_time_total:.3f}us input_shapes={self.input_shapes}>"
        )


class FunctionEvent(_Totals):
    """One kernel, backward node, graph call, collective or ``record_function`` block."""

    count = 1
    id = thread = stream = 0
    device_index = -1
    module = ""
    time_range = Interval(0, 0)
    device_range: Interval | None = None
    cpu_parent: FunctionEvent | None = None

    def __init__(self) -> None:
        super().__init__()
        self.cpu_children: list[FunctionEvent] = []
        # The shape, strides, dtype and packing block of each input.
        self._inputs: list[list[Any]] = []

    @property
    def name(self) -> str:
        """The name of the op, or of the block."""
        return self.key

    @property
    def input_strides(self) -> list[list[int]]:
        """The strides of each argument, if shapes were recorded."""
        return [each[1] for each in self._inputs]

    @property
    def input_dtypes(self) -> list[str]:
        """The dtype of each argument, if shapes were recorded."""
        return [each[2] for each in self._inputs]

    @property
    def input_blocks(self) -> list[int]:
        """The channels in a block of each input that is packed, and 0 for the others."""
        return [each[3] for each in self._inputs]


_SUMMED = """
    count flops bytes_moved cpu_time_total self_cpu_time_total device_time_total
    self_device_time_total cpu_memory_usage self_cpu_memory_usage device_memory_usage
    self_device_memory_usage
    """.split()


class FunctionEventAvg(_Totals):
    """The sum of several events."""

    def add(self, other: _Totals) -> FunctionEventAvg:
        """Adds another event's figures to this row, and returns the row."""
        if self.count == 0:
            self.key, self.kind, self.device_type = other.key, other.kind, other.device_type
        for name in _SUMMED:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        return self


_E = TypeVar("_E", bound=_Totals)


class EventList(list[_E], Generic[_E]):
    """Events in the order in which they began, or their sums."""

    @property
    def self_cpu_time_total(self) -> float:
        """The sum of the events' self times on the host, in microseconds."""
        return sum(event.self_cpu_time_total for event in self)

    def key_averages(
        self, group_by_input_shapes: bool = False, group_by_stack_n: int = 0
    ) -> EventList[FunctionEventAvg]:
        """Sums for each name and type of device, and if asked for each set of shapes or line."""
        groups: dict[object, FunctionEventAvg] = {}
        for event in self:
            shapes = (
                (event.input_shapes, event.output_shapes) if group_by_input_shapes else ([], [])
            )
            stack = event.stack[:group_by_stack_n]
            is_step = event.kind == "user" and event.key.startswith("ProfilerStep#")
            name = "ProfilerStep*" if is_step else event.key
            key = (name, event.kind, event.device_type, str(shapes), *stack)
            if key not in groups:
                group = groups[key] = FunctionEventAvg()
                (group.input_shapes, group.output_shapes), group.stack = shapes, stack
            groups[key].add(event).key = name
        return EventList(groups.values())

    def total_average(self) -> FunctionEventAvg:
        """All the events summed in one row."""
        total = functools.reduce(FunctionEventAvg.add, self, FunctionEventAvg())
        total.key = "Total"
        return total

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_src_column_width: int = 75,
        max_name_column_width: int = 55,
        max_shapes_column_width: int = 80,
        header: str | None = None,
        top_level_events_only: bool = False,
        time_unit: str | None = None,
    ) -> str:
        """The events as text. Columns that would be empty are left out.

        Args:
            sort_by: an attribute, such as "self_cpu_time_total", "cpu_memory_usage" or "flops".
                The largest comes first. "cuda" may stand for "device".
            row_limit: -1 shows all.
            top_level_events_only: leave out the events that lie inside others. Sums are all kept.
            time_unit: "s", "ms" or "us". By default it suits each figure.
        """
        rows = [e for e in self if not (top_level_events_only and getattr(e, "cpu_parent", None))]
        if sort_by is not None:
            name = sort_by.replace("cuda", "device")
            known = [*_SUMMED, "cpu_time", "device_time"]
            known += ["gflops_per_second", "gigabytes_per_second"]
            if name not in known:
                raise AttributeError(f"table: sort_by must be one of {known}, got {sort_by!r}")
            rows.sort(key=lambda event: getattr(event, name), reverse=True)
        widths = (max_name_column_width, max_shapes_column_width, max_src_column_width)
        shown = rows[:row_limit] if row_limit >= 0 else rows
        return format_table(shown, self.total_average(), widths, header, time_unit)

    def __str__(self) -> str:
        return self.table()


class Recording(NamedTuple):
    """What the core hands over."""

    records: bytes
    texts: list[str]


def read(
    recordings: Iterable[Recording], origin: int
) -> tuple[EventList[FunctionEvent], list[Allocation]]:
    """The events and allocations, with times counted from ``origin`` nanoseconds."""
    parse = functools.cache(_parse_arguments)
    events: list[FunctionEvent] = []
    changes: list[tuple[int, Allocation]] = []

    def interval(start: int, end: int) -> Interval:
        return Interval((start - origin) / 1e3, (end - origin) / 1e3)

    for records, texts in recordings:
        for row in RECORD.iter_unpack(records):
            kind, device, thread, name, arguments, line, module, start, end = row[:9]
            flops, nbytes, device_start, device_end, stream = row[9:]
            if _KINDS[kind] == "memory":
                changes.append((thread, Allocation((start - origin) / 1e3, device, nbytes)))
                continue
            event = FunctionEvent()
            event.key, event.kind, event.thread = texts[name], _KINDS[kind], thread
            event.time_range = interval(start, end)
            event.cpu_time_total = event.self_cpu_time_total = (end - start) / 1e3
            event.flops, event.bytes_moved, event.module = flops, nbytes, texts[module]
            if arguments:
                event._inputs, event.input_shapes, event.output_shapes = parse(texts[arguments])
            if line:
                event.stack = [texts[line]]
            if device >= 0:
                event.device_type, event.device_index = DeviceType.CUDA, device
            if device_end:
                event.device_range, event.stream = interval(device_start, device_end), stream
                event.self_device_time_total = (device_end - device_start) / 1e3
            events.append(event)
    # A parent is recorded after its children, and must come first if their times are the same.
    events.reverse()
    events.sort(key=lambda event: (event.time_range.start, -event.time_range.end))
    changes.sort(key=lambda change: change[1].time)
    _nest(events, changes)
    return EventList(events), [change for _, change in changes]


def _parse_arguments(text: str) -> tuple[list[Any], list[list[int]], list[list[int]]]:
    inputs, outputs = json.loads(text)
    return inputs, [each[0] for each in inputs], [each[0] for each in outputs]


def _nest(events: list[FunctionEvent], changes: list[tuple[int, Allocation]]) -> None:
    """Gives each event and allocation to the innermost event of its thread around it."""
    stacks: dict[int, list[FunctionEvent]] = {}

    def around(thread: int, end: float) -> FunctionEvent | None:
        stack = stacks.setdefault(thread, [])
        while stack and stack[-1].time_range.end < end:
            stack.pop()
        return stack[-1] if stack else None

    waiting = changes[::-1]

    def allocate_until(time: float) -> None:
        while waiting and waiting[-1][1].time < time:
            thread, change = waiting.pop()
            if owner := around(thread, change.time):
                if change.device_index < 0:
                    owner.self_cpu_memory_usage += change.nbytes
                else:
                    owner.self_device_memory_usage += change.nbytes

    for number, event in enumerate(events):
        allocate_until(event.time_range.start)
        event.id = number
        if parent := around(event.thread, event.time_range.end):
            event.cpu_parent = parent
            parent.cpu_children.append(event)
            parent.self_cpu_time_total = max(parent.self_cpu_time_total - event.cpu_time_total, 0)
        stacks[event.thread].append(event)
    allocate_until(float("inf"))

    for event in reversed(events):
        event.device_time_total += event.self_device_time_total
        event.cpu_memory_usage += event.self_cpu_memory_usage
        event.device_memory_usage += event.self_device_memory_usage
        if parent := event.cpu_parent:
            parent.device_time_total += event.device_time_total
            parent.cpu_memory_usage += event.cpu_memory_usage
            parent.device_memory_usage += event.device_memory_usage
