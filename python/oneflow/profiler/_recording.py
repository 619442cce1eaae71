"""Turning the core's records into events that nest."""

from __future__ import annotations

import functools
import json
import struct
from collections.abc import Iterable
from typing import Any, NamedTuple

from oneflow.profiler._events import (
    KINDS,
    Allocation,
    DeviceType,
    EventList,
    FunctionEvent,
    Interval,
)

# A row of what bindings/profiler.cpp hands over.
RECORD = struct.Struct("14q")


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
            if KINDS[kind] == "memory":
                changes.append((thread, Allocation((start - origin) / 1e3, device, nbytes)))
                continue
            event = FunctionEvent()
            event.key, event.kind, event.thread = texts[name], KINDS[kind], thread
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
