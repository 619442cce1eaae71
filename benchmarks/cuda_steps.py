"""The work that is measured of the CUDA back end. Each function sets up in a worker."""

import ctypes
import os
import time
from collections.abc import Callable
from types import ModuleType

from benchmarks.race import ROOT
from benchmarks.steps import Figures, Step, resnet50_task

EMULATED = ROOT / "build" / "liboneflow_cuda_emulated.so"
# One step takes too few milliseconds to time alone.
STEPS_PER_SAMPLE = 10


def gpu_training(framework: ModuleType, batch: int, graph: bool = False) -> Step:
    task = resnet50_task(framework, batch, "cuda")
    train = task.graph(framework) if graph else task.eager

    def step() -> float:
        batches = [task.draw() for _ in range(STEPS_PER_SAMPLE)]
        framework.cuda.synchronize()
        start = time.perf_counter()
        for inputs, targets in batches:
            train(inputs, targets).item()
        return (time.perf_counter() - start) / STEPS_PER_SAMPLE

    return step


def host_cost(framework: ModuleType, batch: int, graph: bool, steps: int) -> Callable[[], Figures]:
    """The median step on the emulated device, whose launches and copies do nothing."""
    os.environ.update(ONEFLOW_CUDA_PLUGIN=str(EMULATED), ONEFLOW_EMULATOR_STUB="1")
    os.environ.update(ONEFLOW_EMULATOR_MEMORY_MIB="16384")
    task = resnet50_task(framework, batch, "cuda")
    train, inputs = task.graph(framework) if graph else task.eager, task.draw()
    emulator = ctypes.CDLL(str(EMULATED))

    def counts() -> Figures:
        names = ("launches", "library_calls", "copies", "graph_launches", "syncs")
        return {name: getattr(emulator, f"oneflow_emulator_{name}")() for name in names}

    def timed() -> float:
        start = time.perf_counter()
        train(*inputs).item()
        return time.perf_counter() - start

    def measure() -> Figures:
        for _ in range(5):
            timed()
        before = counts()
        seconds = sorted(timed() for _ in range(steps))[steps // 2]
        return {name: (now - before[name]) / steps for name, now in counts().items()} | {
            "seconds": seconds
        }

    return measure
