"""Steps that ranks take together. The worker is rank 0, and starts the others."""

import contextlib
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

Setup = Callable[..., Callable[[], Any]]


def _join(
    framework: ModuleType, rank: int, size: int, meeting: str, setup: Setup, options: Any
) -> Callable[[], Any]:
    framework.set_num_threads(1)
    dist = importlib.import_module(f"{framework.__name__}.distributed")
    dist.init_process_group("gloo", f"file://{meeting}", timedelta(minutes=2), size, rank)
    step = setup(framework, **options)

    def together() -> Any:
        dist.barrier()
        return step()

    return together


def _follow(pipe: Connection, name: str, *arguments: Any) -> None:
    die_with_parent()
    step = _join(importlib.import_module(name), *arguments)
    pipe.send("ready")
    with contextlib.suppress(EOFError):
        while pipe.recv():
            pipe.send(step())


def on_ranks(framework: ModuleType, size: int, setup: Setup, **options: Any) -> Step:
    """A step costs what it costs the rank that pays most."""
    os.environ.update(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
    context = multiprocessing.get_context("spawn")
    pipes = []
    # Through a file, since PyTorch's TCP store would listen on every interface.
    with tempfile.TemporaryDirectory() as folder:
        job = (size, f"{folder}/meeting", setup, options)
        for rank in range(1, size):
            ours, theirs = context.Pipe()
            arguments = (theirs, framework.__name__, rank, *job)
            context.Process(target=_follow, args=arguments, daemon=True).start()
            theirs.close()
            pipes.append(ours)
        own = _join(framework, 0, *job)
        for pipe in pipes:
            pipe.recv()

    def step() -> float:
        for pipe in pipes:
            pipe.send(True)
        return float(max(own(), *(pipe.recv() for pipe in pipes)))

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
    return on_ranks(framework, 2, _resnet50, batch=batch)


def all_reduce(framework: ModuleType, elements: int, repeats: int) -> Step:
    return on_ranks(framework, 2, _all_reduce, elements=elements, repeats=repeats)
