"""The workloads of global tensors, on CPU ranks with one thread each."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks import global_steps
from benchmarks.race import Race
from benchmarks.report import Row, memory_row, time_row


def _bytes(race: Race, args: Namespace, setup: Callable[..., Any], **options: Any) -> int:
    options |= {"name": setup.__name__, "width": args.width}
    return int(race.measure(global_steps.bytes_on_four_ranks, 1, **options)[0]["bytes"])


def parallel_graphs(race: Race, args: Namespace) -> Iterator[Row]:
    if race.subject != "oneflow":
        return
    whole, *split = (_bytes(race, args, global_steps.zero_memory, stage=n) for n in range(4))
    for stage, held in enumerate(split, 1):
        yield memory_row(
            f"ZeRO-{stage} memory vs none", held, whole, 1 / 0.35 if stage == 3 else None
        )
    many, few = (_bytes(race, args, global_steps.pipeline_memory, micro_batches=n) for n in (32, 4))
    yield memory_row("pipeline, 32 micro-batches vs 4", many, few, 0.99)
    searched, greedy = (
        _bytes(race, args, global_steps.wide_mlp_traffic, search=s) for s in (True, False)
    )
    ours, theirs = (f"{sent >> 10} KiB" for sent in (searched, greedy))
    yield Row("bytes sent, auto-parallel vs op by op", ours, theirs, [greedy / searched], 1.0)


def global_ops(race: Race, args: Namespace) -> Iterator[Row]:
    for op in ("add", "relu", "matmul"):
        yield time_row(f"global {op} vs DTensor", race.run(global_steps.small_op, op=op), 5.0)


GLOBAL_WORKLOADS: dict[str, Callable[[Race, Namespace], Iterator[Row]]] = {
    "parallel-graphs": parallel_graphs,
    "global-ops": global_ops,
}
