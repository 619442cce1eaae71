"""What was recorded: events and their totals. Times are in microseconds."""

from __future__ import annotations

import enum
import functools
from typing import Any, Generic, NamedTuple, TypeVar

from oneflow.profiler._table import format_table

# In the order of profiler::Kind.
KINDS = ("kernel", "backward", "graph", "communication", "user", "memory")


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
