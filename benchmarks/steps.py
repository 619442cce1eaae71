"""The work that is timed. Each function sets up in a worker and returns a Step."""

import math
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from types import ModuleType

import numpy as np

from benchmarks.resnet50 import resnet50

# Does the work once and returns the seconds it took.
Step = Callable[[], float]


def resnet50_training(framework: ModuleType, batch: int) -> Step:
    framework.manual_seed(0)
    model = resnet50(framework)
    criterion = framework.nn.CrossEntropyLoss()
    optimizer = framework.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)
    random = np.random.default_rng(0)

    def step() -> float:
        # A repeated batch would be memorized, and its vanishing gradients would time denormals.
        images = framework.tensor(random.standard_normal((batch, 3, 224, 224), dtype=np.float32))
        labels = framework.tensor(random.integers(0, 1000, batch))
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = criterion(model(images), labels)
        loss.backward()
        optimizer.step()
        value = loss.item()
        seconds = time.perf_counter() - start
        if not math.isfinite(value):
            raise FloatingPointError(f"the loss is {value}, so the timing would mean nothing")
        return seconds

    return step


def tiny_op(framework: ModuleType, statement: str) -> Step:
    calls = 20_000
    operands = {"a": framework.randn(4, 4), "b": framework.randn(4, 4)}
    timer = timeit.Timer(statement, globals=operands)
    return lambda: timer.timeit(calls) / calls


STARTUP_SCRIPT = """
import time
start = time.perf_counter()
import {name} as framework
framework.optim.SGD(framework.nn.Linear(4, 4).parameters(), lr=0.1, momentum=0.9)
print(time.perf_counter() - start)
"""


def startup(framework: ModuleType) -> Step:
    command = [sys.executable, "-c", STARTUP_SCRIPT.format(name=framework.__name__)]
    return lambda: float(subprocess.check_output(command))
