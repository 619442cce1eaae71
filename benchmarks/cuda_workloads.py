"""The workloads of the CUDA back end. Each says so if this machine cannot run it."""

import statistics
import subprocess
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator

from benchmarks import cuda_steps
from benchmarks.race import Entrant, Race
from benchmarks.report import Row, format_seconds, time_row

HOST_LIMIT = 6e-3
EAGER_TARGETS = {16: 1.35, 1: 1.8}


def host(race: Race, args: Namespace) -> Iterator[Row]:
    if race.subject != "oneflow" or not cuda_steps.EMULATED.exists():
        yield Row("CUDA host time: needs the emulator", "", "", [])
        return
    for graph in (False, True):
        batch, steps = max(args.batch_sizes), 10 * args.steps
        runs = race.measure(
            cuda_steps.host_cost, args.rounds, batch=batch, graph=graph, steps=steps
        )
        seconds = [run.pop("seconds") for run in runs]
        label = f"CUDA host time, {'graph' if graph else 'eager vs limit'}"
        median = format_seconds(statistics.median(seconds))
        if graph:
            yield Row(label, median, "", [])
        else:
            yield Row(
                label, median, format_seconds(HOST_LIMIT), [HOST_LIMIT / s for s in seconds], 1
            )
        for name, count in runs[0].items():
            yield Row(f"  {name.replace('_', ' ')}", f"{count:g}", "", [])


def has_gpu(framework: str) -> bool:
    script = f"import {framework} as f; raise SystemExit(not f.cuda.is_available())"
    return subprocess.run([sys.executable, "-c", script]).returncode == 0


def resnet50(race: Race, args: Namespace) -> Iterator[Row]:
    if not all(map(has_gpu, {race.subject, race.peer})):
        yield Row("GPU ResNet-50: needs a GPU", "", "", [])
        return
    for batch in args.batch_sizes:
        result = race.run(cuda_steps.gpu_training, batch=batch)
        yield time_row(f"GPU ResNet-50 step, batch {batch}", result, EAGER_TARGETS.get(batch))
    if race.subject == "oneflow":
        batch = min(args.batch_sizes)
        graph = Entrant(race.subject, cuda_steps.gpu_training, {"batch": batch, "graph": True})
        result = race.between(graph, Entrant(race.peer, cuda_steps.gpu_training, {"batch": batch}))
        yield time_row(f"  as a graph, batch {batch}", result, 3.0 if batch == 1 else None)


CUDA_WORKLOADS: dict[str, Callable[[Race, Namespace], Iterator[Row]]] = {
    "cuda-host": host,
    "cuda-resnet50": resnet50,
}
