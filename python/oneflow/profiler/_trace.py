"""Chrome's trace event format, which Perfetto and chrome://tracing open."""

from __future__ import annotations

import gzip
import json
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from oneflow.profiler._events import Allocation, FunctionEvent

if TYPE_CHECKING:
    from oneflow.profiler.profiler import profile

# Tracks of streams are numbered from here, past any thread's id on Linux.
_FIRST_STREAM = 1 << 23


def _entries(
    events: Iterable[FunctionEvent], allocations: Iterable[Allocation], origin: float
) -> Iterator[dict[str, Any]]:
    pid = os.getpid()
    # The track of each stream, and where its last kernel ended.
    tracks: dict[tuple[int, int], int] = {}
    ends: dict[int, float] = {}

    def span(start: float, end: float) -> dict[str, float]:
        return {"ts": round(origin + start, 3), "dur": round(end - start, 3)}

    for event in events:
        details = {
            "Input Dims": event.input_shapes,
            "Input Strides": event.input_strides,
            "Input type": event.input_dtypes,
            "Input blocks": any(event.input_blocks) and event.input_blocks,
            "Output Dims": event.output_shapes,
            "FLOPs": event.flops,
            "GFLOP/s": round(event.gflops_per_second, 2),
            "GB/s": round(event.gigabytes_per_second, 2),
            "Source": event.stack,
            "Module": event.module,
        }
        args = {name: value for name, value in details.items() if value}
        entry = {"ph": "X", "name": event.name, "cat": event.kind, "pid": pid, "args": args}
        yield {**entry, "tid": event.thread, **span(*event.time_range)}
        if event.device_range is None:
            continue
        stream = (event.device_index, event.stream)
        if stream not in tracks:
            tracks[stream] = _FIRST_STREAM + len(tracks)
            label = {"name": f"cuda:{event.device_index} stream {event.stream:#x}"}
            yield {
                "ph": "M",
                "name": "thread_name",
                "pid": pid,
                "tid": tracks[stream],
                "args": label,
            }
        track, (start, end) = tracks[stream], event.device_range
        # A device's clock is coarse, and Perfetto drops slices that overlap.
        start = max(start, ends.get(track, start))
        ends[track] = max(start, end)
        yield {**entry, "cat": "device", "tid": track, **span(start, ends[track])}

    held: Counter[int] = Counter()
    for when, device, nbytes in allocations:
        held[device] += nbytes
        name = f"tensors on {'cpu' if device < 0 else f'cuda:{device}'}"
        level = {"bytes": held[device]}
        yield {"ph": "C", "name": name, "pid": pid, "ts": round(origin + when, 3), "args": level}


def write_trace(
    path: str | os.PathLike[str],
    events: Iterable[FunctionEvent],
    allocations: Iterable[Allocation],
    origin: float,
    metadata: dict[str, Any],
) -> None:
    """``origin`` is added to all times, so that the traces of a machine's ranks line up."""
    opener: Any = gzip.open if os.fspath(path).endswith(".gz") else open
    with opener(path, "wt", encoding="utf-8") as file:
        file.write('{"traceEvents": [')
        for number, entry in enumerate(_entries(events, allocations, origin)):
            file.write(("," if number else "") + "\n" + json.dumps(entry))
        rest = {"displayTimeUnit": "ms", **metadata}
        rest.pop("traceEvents", None)
        file.write("\n], " + json.dumps(rest).removeprefix("{") + "\n")


def tensorboard_trace_handler(
    dir_name: str | os.PathLike[str], worker_name: str | None = None, use_gzip: bool = False
) -> Callable[[profile], None]:
    """For ``on_trace_ready``: writes each cycle to ``dir_name/WORKER.TIME.pt.trace.json``.

    The worker is by default the host's name and the process's id.
    """

    def write(profiler: profile) -> None:
        os.makedirs(dir_name, exist_ok=True)
        worker = worker_name or f"{os.uname().nodename}_{os.getpid()}"
        name = f"{worker}.{time.time_ns()}.pt.trace.json{'.gz' if use_gzip else ''}"
        profiler.export_chrome_trace(os.path.join(dir_name, name))

    return write
