"""Events as a table of text."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from oneflow.profiler._events import _Totals

_MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0}


def _time(microseconds: float, unit: str | None) -> str:
    unit = unit or next((u for u, size in _MICROSECONDS.items() if microseconds >= size), "us")
    return f"{microseconds / _MICROSECONDS[unit]:.3f}{unit}"


def _memory(nbytes: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if abs(nbytes) >> shift:
            return f"{nbytes / (1 << shift):.2f} {unit}"
    return f"{nbytes} B" if nbytes else ""


def _figure(value: float) -> str:
    return f"{value:.{1 if value >= 10 else 3}f}" if value else ""


def _shapes(event: _Totals) -> str:
    if not (event.input_shapes or event.output_shapes):
        return ""
    sides = (event.input_shapes, event.output_shapes)
    inputs, outputs = (" ".join(str(shape).replace(" ", "") for shape in side) for side in sides)
    return f"{inputs} -> {outputs}".strip() if outputs else inputs


def _shorten(text: str, width: int, keep_end: bool = False) -> str:
    if len(text) <= width:
        return text
    kept = max(width - 3, 1)
    return "..." + text[-kept:] if keep_end else text[:kept] + "..."


def format_table(
    rows: Sequence[_Totals],
    total: _Totals,
    widths: tuple[int, int, int],
    header: str | None,
    unit: str | None,
) -> str:
    """``widths`` are the most for names, shapes and source lines."""
    if unit is not None and unit not in _MICROSECONDS:
        raise ValueError(f"table: time_unit must be one of {list(_MICROSECONDS)}, got {unit!r}")
    if not rows:
        return ""
    host, device = total.self_cpu_time_total, total.self_device_time_total

    def time(microseconds: float) -> str:
        return _time(microseconds, unit) if microseconds else ""

    def share(part: float, whole: float) -> str:
        return f"{part / whole:.2%}" if whole else ""

    cells: dict[str, Callable[[_Totals], str]] = {
        "Name": lambda e: _shorten(e.key, widths[0]),
        "Self CPU %": lambda e: share(e.self_cpu_time_total, host),
        "Self CPU": lambda e: time(e.self_cpu_time_total),
        "CPU total": lambda e: time(e.cpu_time_total),
        "CPU time avg": lambda e: time(e.cpu_time),
        "Self CUDA %": lambda e: share(e.self_device_time_total, device),
        "Self CUDA": lambda e: time(e.self_device_time_total),
        "CUDA total": lambda e: time(e.device_time_total),
        "CUDA time avg": lambda e: time(e.device_time),
        "CPU Mem": lambda e: _memory(e.cpu_memory_usage),
        "Self CPU Mem": lambda e: _memory(e.self_cpu_memory_usage),
        "CUDA Mem": lambda e: _memory(e.device_memory_usage),
        "Self CUDA Mem": lambda e: _memory(e.self_device_memory_usage),
        "# of Calls": lambda e: str(e.count),
        "GFLOPs": lambda e: _figure(e.flops / 1e9),
        "GFLOP/s": lambda e: _figure(e.gflops_per_second),
        "GB/s": lambda e: _figure(e.gigabytes_per_second),
        "Input Shapes": lambda e: _shorten(_shapes(e), widths[1]),
        "Source Location": lambda e: _shorten(" ".join(e.stack), widths[2], keep_end=True),
    }
    columns = []
    for title, cell in cells.items():
        column = [title, *map(cell, rows)]
        if any(column[1:]):
            width = max(map(len, column))
            column.insert(1, "-" * width)
            is_text = title in ("Name", "Input Shapes", "Source Location")
            columns.append([text.ljust(width) if is_text else text.rjust(width) for text in column])
    lines = [header] if header else []
    lines += ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]
    lines.append(f"Self CPU time total: {_time(host, unit)}")
    if device:
        lines.append(f"Self CUDA time total: {_time(device, unit)}")
    return "\n".join(lines) + "\n"
