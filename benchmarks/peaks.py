"""What the machine can do at best, measured by `peaks.c`."""

import os
import platform
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).with_name("peaks.c")


class Peaks(NamedTuple):
    """Floating-point operations in float32, and bytes, each second."""

    flops: float
    triad: float
    read: float

    @property
    def bandwidth(self) -> float:
        return max(self.triad, self.read)

    def __str__(self) -> str:
        flops, triad, read = (rate / 1e9 for rate in self)
        return f"Peak: {flops:.0f} GFLOP/s; memory: {triad:.1f} GB/s in a triad, {read:.1f} reading"


def array_bytes() -> int:
    """Each of the three arrays is at least twice the largest cache."""
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    largest = max((int(size.read_text().strip().rstrip("K")) << 10 for size in sizes), default=0)
    return max(128 << 20, 2 * largest)


def measure_peaks(threads: int) -> Peaks:
    """Raises `OSError` or `CalledProcessError` without a C compiler that has OpenMP."""
    native = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
    compiler = shlex.split(os.environ.get("CC") or "cc")
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/peaks"
        flags = ["-O3", native, "-ffp-contract=fast", "-fopenmp"]
        subprocess.run([*compiler, *flags, str(SOURCE), "-o", program], check=True)
        rates = subprocess.check_output([program, str(threads), str(array_bytes())])
    return Peaks(*map(float, rates.split()))
