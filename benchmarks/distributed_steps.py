"""Steps that two ranks take together. The worker is rank 0, and starts rank 1."""

import importlib
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any

from benchmarks.steps import Step, resnet50_task, training
from benchmarks.worker import die_with_parent

WORLD_SIZE = 2


def _join(
    framework: ModuleType, rank: int, meeting: str, setup: Callable[..., Step], options: Any
) -> Step:
    framework.set_num_threads(1)
    dist = importlib.import_module(f"{framework.__name__}.distributed")
    dist.init_process_group("gloo", f"file://{meeting}", timedelta(minutes=2), WORLD_SIZE, rank)
    step = setup(framework, **options)

    def together() -> float:
        dist.barrier()
        return step()

    return together


def _follow(
    pipe: Connection, name: str, meeting: str, setup: Callable[..., Step], options: Any
) -> None:
    die_with_parent()
    step = _join(importlib.import_module(name), 1, meeting, setup, options)
    pipe.send("ready")
    while pipe.recv():
        pipe.send(step())


def _on_two_ranks(framework: ModuleType, setup: Callable[..., Step], **options: Any) -> Step:
    """A step takes as long as its slower rank."""
    os.environ.update(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    # Through a file, since PyTorch's TCP store would listen on every interface.
    with tempfile.TemporaryDirectory() as folder:
        meeting = f"{folder}/meeting"
        arguments = (theirs, framework.__name__, meeting, setup, options)
        context.Process(target=_follow, args=arguments, daemon=True).start()
        theirs.close()
        own = _join(framework, 0, meeting, setup, options)
        ours.recv()

    def step() -> float:
        ours.send(True)
        return max(own(), float(ours.recv()))

    return step


def _resnet50(framework: ModuleType, batch: int) -> Step:
    task = resnet50_task(framework, batch)
    task.model = framework.nn.parallel.DistributedDataParallel(task.model)
    return training(framework, task, graph=False)


def _all_reduce(framework: ModuleType, elements: int, repeats: int) -> Step:
    tensor = framework.zeros(elements)

    def step() -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            framework.distributed.all_reduce(tensor)
        return (time.perf_counter() - start) / repeats

    return step


def resnet50_training(framework: ModuleType, batch: int) -> Step:
    """``batch`` images on each rank."""
    return _on_two_ranks(framework, _resnet50, batch=batch)


def all_reduce(framework: ModuleType, elements: int, repeats: int) -> Step:
    return _on_two_ranks(framework, _all_reduce, elements=elements, repeats=repeats)
