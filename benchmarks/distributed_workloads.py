"""The workloads of two ranks on one machine, with one thread each."""

from argparse import Namespace
from collections.abc import Callable, Iterator

from benchmarks import distributed_steps
from benchmarks.race import Race
from benchmarks.report import Row, time_row


def ddp(race: Race, args: Namespace) -> Iterator[Row]:
    for batch in args.batch_sizes:
        result = race.run(distributed_steps.resnet50_training, batch=batch)
        yield time_row(
            f"DDP ResNet-50 step, batch 2 x {batch}", result, 1.6 if batch in (1, 16) else None
        )


def all_reduce(race: Race, args: Namespace) -> Iterator[Row]:
    for label, elements, repeats in (("4 bytes", 1, 200), ("25 MiB", 25 << 18, 4)):
        result = race.run(distributed_steps.all_reduce, elements=elements, repeats=repeats)
        yield time_row(f"all-reduce of {label} on 2 ranks", result)


DISTRIBUTED_WORKLOADS: dict[str, Callable[[Race, Namespace], Iterator[Row]]] = {
    "ddp": ddp,
    "all-reduce": all_reduce,
}
