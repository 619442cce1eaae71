"""Each workload runs its races and yields rows of the results table, with their targets."""

from argparse import Namespace
from collections.abc import Callable, Iterator

from benchmarks import steps
from benchmarks.race import Race
from benchmarks.report import Row, geometric_mean_row, memory_row, time_row

# a and b are 4x4 float32 tensors.
TINY_OPS = {
    "add": "a + b",
    "scalar multiply": "a * 2.0",
    "index": "a[1]",
    "view": "a.view(16)",
    "4x4 matmul": "a @ b",
    "sum": "a.sum()",
}


def resnet50(race: Race, args: Namespace) -> Iterator[Row]:
    for batch in args.batch_sizes:
        result = race.run(steps.resnet50_training, batch=batch)
        yield time_row(f"ResNet-50 step, batch {batch}", result, 1.6 if batch == 16 else 1.3)
        if batch == 16:
            subject, peer = result.subject, result.peer
            yield memory_row("  peak memory", subject.peak_memory, peer.peak_memory, 1.0)
            yield memory_row(
                "  its growth since import",
                subject.peak_memory - subject.memory_after_import,
                peer.peak_memory - peer.memory_after_import,
            )


def gpt(race: Race, args: Namespace) -> Iterator[Row]:
    yield time_row("GPT step", race.run(steps.gpt_training), 1.0)


def lstm(race: Race, args: Namespace) -> Iterator[Row]:
    yield time_row("unrolled LSTM step", race.run(steps.lstm_training), 1.7)


def half(race: Race, args: Namespace) -> Iterator[Row]:
    for op in ("matmul", "convolution"):
        baseline = {"op": op, "dtype": "float32"}
        for dtype in ("bfloat16", "float16"):
            result = race.run_variants(steps.product, baseline | {"dtype": dtype}, baseline)
            yield time_row(f"{dtype} {op} vs own float32", result, 1 / 1.5)


def tiny_ops(race: Race, args: Namespace) -> Iterator[Row]:
    rows = []
    for name, statement in TINY_OPS.items():
        rows.append(time_row(f"tiny op: {name}", race.run(steps.tiny_op, statement=statement)))
        yield rows[-1]
    yield geometric_mean_row("tiny ops, geometric mean", rows, 2.0)


def startup(race: Race, args: Namespace) -> Iterator[Row]:
    yield time_row("import and build an optimizer", race.run(steps.startup), 8.0)


WORKLOADS: dict[str, Callable[[Race, Namespace], Iterator[Row]]] = {
    "resnet50": resnet50,
    "gpt": gpt,
    "lstm": lstm,
    "half": half,
    "tiny-ops": tiny_ops,
    "startup": startup,
}
