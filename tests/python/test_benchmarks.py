"""The benchmark harness's logic. No test depends on how long anything takes."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from ops.compare import assert_same

import oneflow as flow
from benchmarks import __main__ as command
from benchmarks import graph_workloads, op_steps, peaks, report, scaling, steps, workloads
from benchmarks.race import ROOT, Entrant, Race, Record, Result, WorkerError, start_side
from benchmarks.resnet50 import resnet50
from benchmarks.sequence_models import gpt, lstm

# A step that logs who ran it and the state of the other side, and reports made-up times.
PROBE = """
import os
from pathlib import Path

def setup(framework, folder, fail_at=None, allocate=0):
    name, turns = framework.__name__, iter(range(1, 100))
    Path(folder, name + ".pid").write_text(str(os.getpid()))

    def step():
        turn = next(turns)
        if turn == fail_at and name == "slow":
            raise RuntimeError("broken step")
        other = Path(folder, ("slow" if name == "fast" else "fast") + ".pid").read_text()
        state = Path("/proc", other, "stat").read_text().rpartition(")")[2].split()[0]
        with open(Path(folder, "log"), "a") as log:
            print(name, state, file=log)
        print("noise on stdout", flush=True)
        if name == "slow":
            b"x" * allocate
        return turn * framework.COST

    return step

def identified(framework):
    return lambda: {"pid": os.getpid()}

def from_variable(framework):
    return lambda: float(os.environ.get("PROBE_COST", 1))

def priced(framework, price):
    return lambda: price * framework.COST
"""


@pytest.fixture
def probe(tmp_path, monkeypatch):
    (tmp_path / "race_probe.py").write_text(PROBE)
    (tmp_path / "fast.py").write_text("COST = 1.0")
    (tmp_path / "slow.py").write_text("COST = 3.0")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    namespace = {"__name__": "race_probe"}
    exec(PROBE, namespace)
    return namespace["setup"]


def worker_states(folder):
    states = []
    for file in folder.glob("*.pid"):
        try:
            stat = Path("/proc", file.read_text(), "stat").read_text()
            states.append(stat.rpartition(")")[2].split()[0])
        except (FileNotFoundError, ProcessLookupError):
            states.append("gone")
    return states


def test_sides_alternate_while_the_other_is_suspended(probe, tmp_path):
    result = Race("fast", "slow", steps=3, warmup=2, rounds=2).run(probe, folder=str(tmp_path))
    turns = ["fast T", "slow T"] * 5 + ["slow T", "fast T"] * 5
    assert (tmp_path / "log").read_text().splitlines() == turns
    assert result.subject.seconds == [3, 4, 5] * 2
    assert result.speedups == [3] * 6
    assert worker_states(tmp_path) == ["gone", "gone"]


def test_variants_both_run_under_the_subject(probe):
    race = Race("slow", "absent", steps=1, warmup=0, rounds=2)
    result = race.run_variants(probe.__globals__["priced"], {"price": 2}, {"price": 5})
    assert (result.subject.seconds, result.peer.seconds) == ([6, 6], [15, 15])


def test_variables_reach_only_their_side(probe):
    plain = Entrant("fast", probe.__globals__["from_variable"], {})
    result = Race("", "", 1, 0, 2).between(plain, plain._replace(variables={"PROBE_COST": "4"}))
    assert result.speedups == [4, 4]


def test_each_measurement_has_a_fresh_process(probe):
    pids = Race("fast", "absent", 1, 0).measure(probe.__globals__["identified"], 3)
    assert len({run["pid"] for run in pids}) == 3


def test_peak_memory_counts_what_was_freed_and_only_on_its_side(probe, tmp_path):
    result = Race("fast", "slow", 1, 0).run(probe, folder=str(tmp_path), allocate=64 << 20)
    assert result.peer.peak_memory - result.peer.memory_after_import > 60 << 20
    assert result.subject.peak_memory - result.subject.memory_after_import < 16 << 20


def test_a_failed_step_is_reported_and_ends_both_sides(probe, tmp_path):
    with pytest.raises(WorkerError, match="the slow process ended with status 1"):
        Race("fast", "slow", steps=3, warmup=0).run(probe, folder=str(tmp_path), fail_at=2)
    assert worker_states(tmp_path) == ["gone", "gone"]


def test_a_missing_framework_is_reported(probe, tmp_path):
    with pytest.raises(WorkerError, match="absent"), start_side("absent", probe, {}):
        pass


def test_a_suspended_side_dies_with_its_parent(probe, tmp_path):
    script = (
        "import os, race_probe\n"
        "from benchmarks.race import start_side\n"
        f"with start_side('fast', race_probe.setup, {{'folder': {str(tmp_path)!r}}}):\n"
        "    os._exit(7)\n"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 7
    deadline = time.monotonic() + 30
    while worker_states(tmp_path) not in (["gone"], ["Z"]):
        if time.monotonic() > deadline:
            os.kill(int((tmp_path / "fast.pid").read_text()), 9)
            pytest.fail("the worker outlived its parent")
        time.sleep(0.01)


def test_ratio_is_the_median_over_pairs_of_steps():
    result = Result(Record([1.0, 2.0, 4.0]), Record([3.0, 2.4, 6.0]))
    line = report.time_row("step", result, 1.5).format(with_target=True)
    assert line.split() == "step 2000.0 ms 3000.0 ms 1.50x 1.20-3.00 1.5x met".split()
    assert report.time_row("step", result, 1.6).format(with_target=True).endswith("1.6x MISSED")
    assert report.time_row("step", result, 1.6).format(with_target=False).endswith("1.20-3.00")


class ScriptedRace:
    def __init__(self, speedups):
        self.speedups = iter(speedups)

    def run(self, setup, **options):
        return Result(Record([1.0], 300, 100), Record([next(self.speedups)], 600, 500))

    def between(self, subject, peer):
        return self.run(None)

    def profiled(self):
        return self


def test_resnet50_rows_carry_their_targets():
    args = command.parse_arguments(["--batch-sizes", "16", "2"])
    rows = workloads.resnet50(ScriptedRace([1.7, 1.4]), args)
    expected = [([1.7], 2.2), ([2.0], 1.0), ([0.5], None), ([1.4], None)]
    assert [(row.ratios, row.target) for row in rows] == expected


@pytest.mark.parametrize("speedups", [[2.0, 1.2], [1.2, 2.0]])
def test_the_gpt_is_held_to_the_faster_rival(speedups):
    race = ScriptedRace([*speedups, 2.0])
    race.subject, race.peer = "oneflow", "torch"
    *_, last = workloads.gpt(race, command.parse_arguments([]))
    assert (last.ratios, last.target) == ([1.2], 1.25)
    (alone,) = workloads.gpt(race, command.parse_arguments(["--rivals", "eager"]))
    assert alone.target is None


def test_each_op_gets_its_own_samples(monkeypatch):
    def run(race, setup, names, layout):
        assert (race.steps, race.warmup) == (6, 3)
        return Result(Record([1.0] * 6), Record([8.0, 0.5, 2.0] * 2))

    monkeypatch.setattr(Race, "run", run)
    args = command.parse_arguments("--ops add exp sum --layouts transposed".split())
    *rows, lowest, mean = workloads.ops(Race("", "", steps=2, warmup=1), args)
    assert [row.ratios for row in rows] == [[8, 8], [0.5, 0.5], [2, 2]]
    assert (lowest.label, mean.ratios) == ("the lowest: exp, transposed", [pytest.approx(2)])


@pytest.mark.parametrize("layout", op_steps.LAYOUTS)
def test_both_sides_run_the_same_ops(layout):
    assert len(op_steps.OPS) == 60
    for name, statement in op_steps.OPS.items():
        results = [eval(statement, op_steps.operands(lib, layout, 9)) for lib in (flow, torch)]
        ours, theirs = ((each[0] if isinstance(each, tuple) else each).float() for each in results)
        assert tuple(ours.shape) == tuple(theirs.shape), name
        if name not in ("dropout", "randn_like"):
            np.testing.assert_allclose(ours.numpy(), theirs.numpy(), 1e-4, 1e-5, err_msg=name)
    assert op_steps.operands(flow, layout, 9)["a"].clone().is_contiguous() == (
        layout == "contiguous"
    )


@pytest.mark.parametrize(("flops", "ratio"), [(10, 0.5), (30, 1.5)])
def test_time_may_grow_with_the_arithmetic_but_memory_may_not(flops, ratio):
    race = ScriptedRace([])
    large, small = ({"flops": n, "bytes": 0, "table": ""} for n in (flops, 1))
    race.subject = "oneflow"
    race.run_variants = lambda *_: Result(Record([20.0], work=large), Record([1.0], work=small))
    race.measure = lambda *_, times, **__: [{"bytes": times**2}]
    rows = list(scaling.scaling(race, command.parse_arguments(["--scale", "gpt-length"])))
    assert (rows[0].ratios, rows[-1].ratios) == ([ratio], [0.1])


def test_the_share_of_the_peak_is_of_one_step(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(flow.__file__).parents[1]), prepend=os.pathsep)
    work = Race("oneflow", "oneflow", 1, 0).profiled().run(steps.lstm_training).subject.work
    # Two products a turn, their weights' gradients, and that of each hidden state but the first.
    assert work["flops"] == (4 * 64 + 63) * 2 * 16 * 32 * 128
    result = Result(Record([2.0], work=work | {"flops": 8e9, "bytes": 2e9}), Record([1.0]))
    assert report.time_row("", result).describe_share(peaks.Peaks(16e9, 5e9, 10e9)).strip() == (
        "4.0 GFLOP/s, 25% of the peak; its kernels' arguments: 1.0 GB/s, 10% of memory's"
    )


def test_without_a_compiler_the_peaks_are_left_out(monkeypatch, capsys):
    monkeypatch.setenv("CC", "no-such-compiler")
    assert command.find_peaks(1) is None and "no-such-compiler" in capsys.readouterr().out


def test_a_first_call_is_held_to_its_limit():
    race = ScriptedRace([])
    race.measure = lambda *_, batch: [{"compile": 0.25, "total": batch / k} for k in (2, 4, 8)]
    rows = graph_workloads.first_call(race, command.parse_arguments([]))
    assert [" ".join(row.format(with_target=True).split()) for row in rows] == [
        "first call vs limit, batch 16 4000.0 ms 2000.0 ms 0.50x 0.25-1.00 1x MISSED",
        "of which compiling 250.0 ms",
        "first call vs limit, batch 1 250.0 ms 2000.0 ms 8.00x 4.00-16.00 1x met",
        "of which compiling 250.0 ms",
    ]


def test_checkpointing_is_held_to_the_plain_graph():
    race, sizes = ScriptedRace([]), {"eager": 200, "graph": 100, "checkpointed": 61}
    race.measure = lambda *_, batch, mode: [{"bytes": sizes[mode]}]
    rows = graph_workloads.memory(race, command.parse_arguments([]))
    assert [row.format(with_target=True).split()[-1] for row in rows] == ["met", "MISSED"]


def test_tiny_ops_end_with_their_geometric_mean():
    *_, mean = workloads.tiny_ops(ScriptedRace([1, 1, 1, 9, 9, 9]), command.parse_arguments([]))
    assert mean.ratios == [pytest.approx(3)]


@pytest.mark.parametrize(
    "argv", [["--steps", "0"], ["--warmup", "-1"], ["--batch-sizes", "x"], ["--workloads", "x"]]
)
def test_bad_options_are_refused(argv, capsys):
    with pytest.raises(SystemExit):
        command.parse_arguments(argv)
    assert f"argument {argv[0]}" in capsys.readouterr().err


@pytest.mark.uninstrumented
def test_every_workload_runs_under_oneflow(monkeypatch, capsys):
    monkeypatch.setenv("PYTHONPATH", str(Path(flow.__file__).parents[1]), prepend=os.pathsep)
    # The emulated GPU would take minutes over one real step.
    monkeypatch.setenv("ONEFLOW_EMULATOR_STUB", "1")
    small = "--batch-sizes 1 --photos 8 --checkpoint-mib 8 --width 128 --workers 2"
    small += " --ops add --scale lstm-length --tokens 1"
    # Each of these spends seconds on importing its library and building its model.
    slow = set() if os.environ.get("ONEFLOW_TEST_FULL") else {"efficientnet", "generate"}
    names = " ".join(name for name in command.parse_arguments([]).workloads if name not in slow)
    small += " --rounds 1 --steps 1 --warmup 0"
    command.main(f"--peer oneflow --workloads {names} {small} --profile".split())
    output = capsys.readouterr().out
    assert "cannot be imported" not in output
    models = ("ResNet-50 step, batch 1", "GPT step", "LSTM step")
    for label in (*models, "bfloat16 convolution", "geometric mean", "import and build"):
        assert label in output
    for label in (
        "of the peak",
        "conv2d_weight_grad",
        "tuned peer",
        "MobileNetV3",
        "add, transposed",
        "lstm-length x10, graph",
        "Swin pipeline, 2 workers",
        "GPT graph step",
        "LSTM graph step",
        "JPEGs, 2 workers",
        "TensorDataset",
        "loader memory",
        "MiB checkpoint",
        "DDP ResNet-50",
        "all-reduce of 25 MiB",
        "ZeRO-3",
        "auto-parallel",
        "vs DTensor",
        "compiling",
        "with backward",
        "eager: LSTM",
        "inference",
        "checkpointed",
        "CUDA host",
    ):
        assert label in output


def test_the_model_is_torchvisions_resnet50():
    import torchvision

    reference, model = torchvision.models.resnet50(), resnet50(torch)
    assert list(model.state_dict()) == list(reference.state_dict())
    model.load_state_dict(reference.state_dict())
    images = torch.randn(2, 3, 64, 64)
    torch.testing.assert_close(model(images), reference(images))


def test_the_lstm_is_pytorchs():
    model, reference = lstm(torch, 5), torch.nn.LSTM(5, 5)
    state = {
        f"from_{side}.{kind}": getattr(reference, f"{kind}_{side[0]}h_l0")
        for side in ("input", "hidden")
        for kind in ("weight", "bias")
    }
    model.load_state_dict(state)
    inputs = torch.randn(7, 3, 5)
    torch.testing.assert_close(model(inputs), reference(inputs)[0])


@pytest.mark.parametrize(
    ("build", "inputs"),
    [
        (lambda lib: gpt(lib, 11, 9, 16, 2, 2), np.arange(27).reshape(3, 9) % 11),
        (lambda lib: lstm(lib, 5), np.sin(np.arange(105.0)).reshape(7, 3, 5)),
    ],
    ids=["gpt", "lstm"],
)
def test_both_sides_compute_the_same(build, inputs):
    ours, theirs = build(flow).double(), build(torch).double()
    ours.load_state_dict({key: value.numpy() for key, value in theirs.state_dict().items()})
    for lib, model in ((flow, ours), (torch, theirs)):
        model(lib.tensor(inputs)).square().sum().backward()
    for (name, got), want in zip(ours.named_parameters(), theirs.parameters(), strict=True):
        assert_same(got.grad, want.grad, "summed", note=name)


def test_the_chart_shows_the_figures_of_the_manual():
    root = Path(__file__).parents[2]
    drawn = subprocess.check_output([sys.executable, root / "tools/performance_chart.py"])
    assert drawn == (root / "docs/performance.svg").read_bytes()
