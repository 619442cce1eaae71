"""The work that is timed. Each function sets up in a worker and returns a Step."""

import math
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.resnet50 import resnet50
from benchmarks.sequence_models import gpt, lstm

# Does the work once and returns the seconds it took.
Step = Callable[[], float]
# Inputs and targets.
Batch = tuple[Any, Any]
# What a measurement that needs a fresh process returns instead, by name.
Figures = dict[str, float]


@dataclass
class Mean:
    """For a step so short that it would mostly time the process waking up."""

    once: Step
    repeats: int

    def __call__(self) -> float:
        return statistics.fmean(self.once() for _ in range(self.repeats))


@dataclass
class Task:
    """What to train."""

    model: Any
    criterion: Any
    optimizer: Any
    draw: Callable[[], Batch]
    # The paths of the modules whose activations a graph recomputes.
    checkpointed: Sequence[str] = ()

    def eager(self, inputs: Any, targets: Any) -> Any:
        self.optimizer.zero_grad()
        loss = self.criterion(self.model(inputs), targets)
        loss.backward()
        self.optimizer.step()
        return loss

    def graph(self, framework: ModuleType) -> Any:
        """An `nn.Graph` that does what `eager` does."""
        task = self
        base: Any = framework.nn.Graph

        class Training(base):  # type: ignore[misc]
            def __init__(self) -> None:
                super().__init__()
                self.model = task.model
                self.add_optimizer(task.optimizer)
                for path in task.checkpointed:
                    settings = attrgetter(path)(self.model).to(framework.nn.graph.GraphModule)
                    settings.activation_checkpointing = True

            def build(self, inputs: Any, targets: Any) -> Any:
                loss = task.criterion(self.model(inputs), targets)
                loss.backward()
                return loss

        return Training()


def training(framework: ModuleType, task: Task, graph: bool) -> Step:
    return timed(task, task.graph(framework) if graph else task.eager)


def timed(task: Task, train: Callable[[Any, Any], Any]) -> Step:
    def step() -> float:
        # A repeated batch would be memorized, and its vanishing gradients would time denormals.
        inputs, targets = task.draw()
        start = time.perf_counter()
        value = train(inputs, targets).item()
        seconds = time.perf_counter() - start
        if not math.isfinite(value):
            raise FloatingPointError(f"the loss is {value}, so the timing would mean nothing")
        return seconds

    return step


def image_task(
    framework: ModuleType,
    build: Callable[[], Any],
    batch: int,
    device: str = "cpu",
    channels_last: bool = False,
) -> Task:
    framework.manual_seed(0)
    layout = {"memory_format": framework.channels_last} if channels_last else {}
    model = build().to(device, **layout)
    optimizer = framework.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)
    random = np.random.default_rng(0)

    def draw() -> Batch:
        pixels = random.standard_normal((batch, 3, 224, 224), dtype=np.float32)
        images = framework.tensor(pixels, device=device).contiguous(**layout)
        return images, framework.tensor(random.integers(0, 1000, batch), device=device)

    return Task(model, framework.nn.CrossEntropyLoss(), optimizer, draw)


def resnet50_task(
    framework: ModuleType, batch: int, device: str = "cpu", channels_last: bool = False
) -> Task:
    return image_task(framework, partial(resnet50, framework), batch, device, channels_last)


def resnet50_training(
    framework: ModuleType, batch: int, graph: bool = False, channels_last: bool = False
) -> Step:
    return training(framework, resnet50_task(framework, batch, "cpu", channels_last), graph)


def gpt_task(framework: ModuleType, batch: int = 8, length: int = 128, layers: int = 4) -> Task:
    symbols = 256
    framework.manual_seed(0)
    model = gpt(framework, symbols, length, width=256, heads=4, layers=layers)
    optimizer = framework.optim.AdamW(model.parameters(), lr=3e-4)
    random = np.random.default_rng(0)

    def draw() -> Batch:
        tokens = random.integers(0, symbols, (batch, length + 1))
        return framework.tensor(tokens[:, :-1]), framework.tensor(tokens[:, 1:])

    def criterion(logits: Any, targets: Any) -> Any:
        return framework.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())

    return Task(model, criterion, optimizer, draw)


def gpt_training(framework: ModuleType, graph: bool = False) -> Step:
    return training(framework, gpt_task(framework), graph)


def compiled_gpt_training(torch: ModuleType) -> Step:
    """With `torch.compile` on the model and its loss, and on the optimizer's step."""
    task = gpt_task(torch)
    loss_of = torch.compile(lambda x, y: task.criterion(task.model(x), y), fullgraph=True)
    update = torch.compile(lambda: task.optimizer.step())

    def train(inputs: Any, targets: Any) -> Any:
        task.optimizer.zero_grad()
        loss = loss_of(inputs, targets)
        loss.backward()
        update()
        return loss

    step = timed(task, train)
    # It compiles here, and again if making the optimizer's state has changed the code's path.
    step()
    step()
    return step


def lstm_task(framework: ModuleType, length: int = 64, batch: int = 16) -> Task:
    width = 32
    framework.manual_seed(0)
    model = lstm(framework, width)
    optimizer = framework.optim.AdamW(model.parameters())
    random = np.random.default_rng(0)

    def draw() -> Batch:
        series = random.standard_normal((length + 1, batch, width), dtype=np.float32)
        return framework.tensor(series[:-1]), framework.tensor(series[1:])

    return Task(model, framework.nn.MSELoss(), optimizer, draw)


def lstm_training(framework: ModuleType, graph: bool = False) -> Step:
    return Mean(training(framework, lstm_task(framework), graph), 20)


def product(framework: ModuleType, op: str, dtype: str) -> Step:
    """Forward and backward of "matmul" or "convolution"."""
    framework.manual_seed(0)
    function, *shapes = {
        "matmul": (framework.matmul, (1024, 1024), (1024, 1024)),
        "convolution": (partial(framework.conv2d, padding=1), (16, 64, 56, 56), (64, 64, 3, 3)),
    }[op]
    operands = [framework.randn(s).to(getattr(framework, dtype)).requires_grad_() for s in shapes]
    grad = framework.randn_like(function(*operands))
    calls = 3
    timer = timeit.Timer(lambda: framework.autograd.grad(function(*operands), operands, grad))
    return lambda: timer.timeit(calls) / calls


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
