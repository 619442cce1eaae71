"""Turns measurements into the lines of the results table."""

import os
import platform
import statistics
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.peaks import Peaks
from benchmarks.race import Result

LINE = "{:<38}{:>11}{:>11}{:>8}{:>14}  {}"


@dataclass(frozen=True)
class Row:
    """`ratios` hold the peer's cost over the subject's; their median should reach `target`."""

    label: str
    subject: str
    peer: str
    ratios: list[float]
    target: float | None = None
    # What the subject does each second, and its profile, where they are known.
    flops: float = 0
    traffic: float = 0
    profile: str = ""

    def describe_share(self, peaks: Peaks | None) -> str:
        flops, traffic = f"{self.flops / 1e9:.1f} GFLOP/s", f"{self.traffic / 1e9:.1f} GB/s"
        if peaks:
            flops += f", {self.flops / peaks.flops:.0%} of the peak"
            traffic += f", {self.traffic / peaks.bandwidth:.0%} of memory's"
        return f"    {flops}; its kernels' arguments: {traffic}"

    def format(self, with_target: bool) -> str:
        if not self.ratios:
            return LINE.format(self.label, self.subject, self.peer, "", "", "").rstrip()
        ratio = statistics.median(self.ratios)
        spread = f"{min(self.ratios):.2f}-{max(self.ratios):.2f}" if len(self.ratios) > 1 else ""
        verdict = ""
        if with_target and self.target is not None:
            verdict = f"{self.target:.3g}x {'met' if ratio >= self.target else 'MISSED'}"
        cells = (self.label, self.subject, self.peer, f"{ratio:.2f}x", spread, verdict)
        return LINE.format(*cells).rstrip()


def format_seconds(seconds: float) -> str:
    if seconds >= 1e-3:
        return f"{seconds * 1e3:.1f} ms"
    return f"{seconds * 1e6:.2f} us"


def time_row(label: str, result: Result, target: float | None = None) -> Row:
    subject, peer = (statistics.median(side.seconds) for side in (result.subject, result.peer))
    row = Row(label, format_seconds(subject), format_seconds(peer), result.speedups, target)
    if not (work := result.subject.work):
        return row
    flops, traffic = work["flops"] / subject, work["bytes"] / subject
    return replace(row, flops=flops, traffic=traffic, profile=work["table"])


def memory_row(label: str, subject: int, peer: int, target: float | None = None) -> Row:
    return Row(label, f"{subject >> 20} MiB", f"{peer >> 20} MiB", [peer / subject], target)


def geometric_mean_row(label: str, rows: list[Row], target: float) -> Row:
    mean = statistics.geometric_mean(statistics.median(row.ratios) for row in rows)
    return Row(label, "", "", [mean], target)


def lowest_row(label: str, rows: list[Row], target: float) -> Row:
    lowest = min(rows, key=lambda row: statistics.median(row.ratios))
    return Row(
        label.format(lowest.label.strip()), lowest.subject, lowest.peer, lowest.ratios, target
    )


def heading(subject: str, peer: str, with_target: bool) -> str:
    return LINE.format("", subject, peer, "ratio", "range", "target" * with_target).rstrip()


def describe_framework(name: str) -> tuple[str, int]:
    """With the number of its threads, or 0."""
    # In a child, so that no framework's threads live in the process that referees.
    script = f"import {name} as f; print(f.__version__, f.get_num_threads())"
    child = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True)
    if child.returncode != 0:
        return f"{name} cannot be imported", 0
    version, threads = child.stdout.split()[-2:]
    return f"{name} {version} on {threads} threads", int(threads)


def describe_machine() -> str:
    pairs = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    info = {key.strip(): value.strip() for key, _, value in pairs}
    flags = info.get("flags", info.get("Features", "")).split()
    vectors = [name for name in ("avx2", "avx512f", "asimd", "sve") if name in flags]
    parts = [
        info.get("model name", platform.machine()),
        f"{len(os.sched_getaffinity(0))} cores",
        *vectors,
        f"Python {platform.python_version()}",
        f"load {os.getloadavg()[0]:.1f} at the start",
    ]
    return ", ".join(parts)
