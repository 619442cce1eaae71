"""Each workload runs its races and yields rows of the results table, with their targets."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace

from benchmarks import op_steps, steps
from benchmarks.race import Entrant, Race, Record, Result
from benchmarks.report import Row, geometric_mean_row, lowest_row, memory_row, time_row
from benchmarks.scaling import scaling

RESNET50_TARGETS = {16: 2.2, 4: 1.85, 1: 1.75}
# glibc then takes all blocks from its heap, and never gives any back.
KEPT_HEAP = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}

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
        result = race.profiled().run(steps.resnet50_training, batch=batch)
        yield time_row(f"ResNet-50 step, batch {batch}", result, RESNET50_TARGETS.get(batch))
        if batch == 16:
            subject, peer = result.subject, result.peer
            yield memory_row("  peak memory", subject.peak_memory, peer.peak_memory, 1.0)
            yield memory_row(
                "  its growth since import",
                subject.peak_memory - subject.memory_after_import,
                peer.peak_memory - peer.memory_after_import,
            )


def resnet50_tuned(race: Race, args: Namespace) -> Iterator[Row]:
    batch = max(args.batch_sizes)
    plain = Entrant(race.subject, steps.resnet50_training, {"batch": batch})
    tuned = Entrant(race.peer, plain.setup, {"batch": batch, "channels_last": True}, KEPT_HEAP)
    result = race.profiled().between(plain, tuned)
    yield time_row(
        f"ResNet-50 vs a tuned peer, batch {batch}", result, 1.45 if batch == 16 else None
    )


def gpt_rows(race: Race, args: Namespace, label: str, graph: bool, target: float) -> Iterator[Row]:
    """The target holds against the faster rival, and so needs both."""
    subject = Entrant(race.subject, steps.gpt_training, {"graph": graph})
    rivals = {"eager": Entrant(race.peer, steps.gpt_training, {})}
    if race.peer == "torch":
        rivals["compile"] = Entrant(race.peer, steps.compiled_gpt_training, {})
    rows = []
    for name, rival in rivals.items():
        if name in args.rivals:
            rows.append(time_row(f"{label} vs {name}", race.profiled().between(subject, rival)))
            yield rows[-1]
    if len(rows) == 2:
        yield lowest_row("  vs the faster", rows, target)


def gpt(race: Race, args: Namespace) -> Iterator[Row]:
    return gpt_rows(race, args, "GPT step", graph=False, target=1.25)


def lstm(race: Race, args: Namespace) -> Iterator[Row]:
    yield time_row("unrolled LSTM step", race.profiled().run(steps.lstm_training), 2.0)


def half(race: Race, args: Namespace) -> Iterator[Row]:
    for op in ("matmul", "convolution"):
        baseline = {"op": op, "dtype": "float32"}
        for dtype in ("bfloat16", "float16"):
            result = race.run_variants(steps.product, baseline | {"dtype": dtype}, baseline)
            yield time_row(f"{dtype} {op} vs own float32", result, 1 / 1.5)


def ops(race: Race, args: Namespace) -> Iterator[Row]:
    count, rows = len(args.ops), []
    in_turn = replace(race, steps=race.steps * count, warmup=race.warmup * count)
    for layout in args.layouts:
        both = in_turn.run(op_steps.ops_in_turn, names=args.ops, layout=layout)
        for index, name in enumerate(args.ops):
            sides = (Record(side.seconds[index::count]) for side in (both.subject, both.peer))
            rows.append(time_row(f"{name}, {layout}", Result(*sides), 0.9))
            yield rows[-1]
    yield lowest_row("the lowest: {}", rows, 0.9)
    yield geometric_mean_row(f"the geometric mean of {len(rows)}", rows, 1.3)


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
    "resnet50-tuned": resnet50_tuned,
    "gpt": gpt,
    "lstm": lstm,
    "half": half,
    "ops": ops,
    "tiny-ops": tiny_ops,
    "startup": startup,
    "scaling": scaling,
}
