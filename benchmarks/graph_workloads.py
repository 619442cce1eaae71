"""The workloads of `nn.Graph`. Each row names its own peer."""

import statistics
from argparse import Namespace
from collections.abc import Callable, Iterator

from benchmarks import graph_steps, steps
from benchmarks.race import Entrant, Race
from benchmarks.report import Row, format_seconds, memory_row, time_row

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


def inference(race: Race, args: Namespace) -> Iterator[Row]:
    graph = Entrant(race.subject, graph_steps.resnet50_inference, {"graph": True})
    eager = graph._replace(options={"graph": False})
    yield time_row("ResNet-50 inference vs own eager", race.between(graph, eager))
    if race.peer != "torch":
        return
    rivals = {
        "frozen torch.compile": Entrant(
            "torch", graph_steps.frozen_inference, {"layout": "contiguous_format"}
        ),
        "the same, channels last": Entrant(
            "torch", graph_steps.frozen_inference, {"layout": "channels_last"}
        ),
        "ONNX Runtime": Entrant("onnxruntime", graph_steps.onnx_inference, {}),
    }
    for label, rival in rivals.items():
        yield time_row(f"  vs {label}", race.between(graph, rival), 1.0)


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
    "graph-inference": inference,
    "graph-memory": memory,
}
