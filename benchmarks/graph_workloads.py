"""The workloads of `nn.Graph`. Each row names its own peer."""

import statistics
from argparse import Namespace
from collections.abc import Callable, Iterator

from benchmarks import graph_steps, steps
from benchmarks.race import Entrant, Race
from benchmarks.report import Row, format_seconds, memory_row, time_row
from benchmarks.workloads import gpt_rows

FIRST_CALL_LIMIT = 2.0


def extreme_batches(args: Namespace) -> list[int]:
    return sorted({min(args.batch_sizes), max(args.batch_sizes)}, reverse=True)


def first_call(race: Race, args: Namespace) -> Iterator[Row]:
    for batch in extreme_batches(args):
        runs = race.measure(graph_steps.first_call, args.steps, batch=batch)
        totals = [run["total"] for run in runs]
        yield Row(
            f"first call vs limit, batch {batch}",
            format_seconds(statistics.median(totals)),
            format_seconds(FIRST_CALL_LIMIT),
            [FIRST_CALL_LIMIT / total for total in totals],
            1.0,
        )
        compiling = statistics.median(run["compile"] for run in runs)
        yield Row("  of which compiling", format_seconds(compiling), "", [])


def compile_time(race: Race, args: Namespace) -> Iterator[Row]:
    for label, backward in (
        ("compile, an op of 50,000 vs 5,000", False),
        ("  with backward", True),
    ):
        large, small = ({"ops": ops, "backward": backward} for ops in (50_000, 5_000))
        result = race.run_variants(graph_steps.compile_time_per_op, large, small)
        # Ten times the ops in at most fifteen times as long.
        yield time_row(label, result, 10 / 15)


def training(race: Race, args: Namespace) -> Iterator[Row]:
    rows: list[tuple[str, Callable[..., steps.Step], dict[str, int], float]] = [
        (f"ResNet-50, batch {batch}", steps.resnet50_training, {"batch": batch}, 1.0)
        for batch in extreme_batches(args)
    ]
    rows += [("GPT", steps.gpt_training, {}, 1.0), ("LSTM", steps.lstm_training, {}, 2.0)]
    for label, setup, options, target in rows:
        result = race.run_variants(setup, {**options, "graph": True}, options)
        yield time_row(f"graph vs eager: {label}", result, target)


def gpt(race: Race, args: Namespace) -> Iterator[Row]:
    return gpt_rows(race, args, "GPT graph step", graph=True, target=1.35)


def lstm(race: Race, args: Namespace) -> Iterator[Row]:
    graph = Entrant(race.subject, steps.lstm_training, {"graph": True})
    result = race.profiled().between(graph, Entrant(race.peer, steps.lstm_training, {}))
    yield time_row("LSTM graph step vs the peer's eager", result, 5.0)


def inference(race: Race, args: Namespace) -> Iterator[Row]:
    graph = Entrant(race.subject, graph_steps.resnet50_inference, {"graph": True})
    frozen = Entrant("torch", graph_steps.frozen_inference, {"layout": "contiguous_format"})
    last = frozen._replace(options={"layout": "channels_last"})
    rivals = [
        ("eager", "own eager", graph._replace(options={"graph": False}), None),
        ("compile", "frozen torch.compile", frozen, 1.0),
        ("compile", "that, channels last", last, 1.0),
        ("onnx", "ONNX Runtime", Entrant("onnxruntime", graph_steps.onnx_inference, {}), 1.2),
    ]
    for kind, label, rival, target in rivals:
        if kind in args.rivals and (kind == "eager" or race.peer == "torch"):
            yield time_row(f"inference vs {label}", race.profiled().between(graph, rival), target)


def memory(race: Race, args: Namespace) -> Iterator[Row]:
    batch = max(args.batch_sizes)
    eager, graph, checkpointed = (
        int(race.measure(graph_steps.activation_memory, 1, batch=batch, mode=mode)[0]["bytes"])
        for mode in ("eager", "graph", "checkpointed")
    )
    targets = (1.0, 1 / 0.6) if batch == 16 else (None, None)
    yield memory_row(f"activations vs eager, batch {batch}", graph, eager, targets[0])
    yield memory_row("  checkpointed vs the plain graph", checkpointed, graph, targets[1])


GRAPH_WORKLOADS: dict[str, Callable[[Race, Namespace], Iterator[Row]]] = {
    "graph-first-call": first_call,
    "graph-compile": compile_time,
    "graph-training": training,
    "graph-gpt": gpt,
    "graph-lstm": lstm,
    "graph-inference": inference,
    "graph-memory": memory,
}
