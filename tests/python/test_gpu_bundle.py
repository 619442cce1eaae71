"""Rehearses on the emulated device what is run on a machine with a GPU."""

import json
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
EMULATED = ROOT / "build" / "liboneflow_cuda_emulated.so"
SCRIPT = runpy.run_path(str(ROOT / "tools/gpu_bundle/run.py"))


@pytest.mark.skipif(not EMULATED.exists(), reason="needs the emulated device")
def test_the_bundle_runs_by_itself(tmp_path):
    archive = tmp_path / "bundle.tar.gz"
    subprocess.run(
        [sys.executable, ROOT / "tools/gpu_bundle/pack.py", ROOT / "build", archive], check=True
    )
    subprocess.run(["tar", "xf", archive], cwd=tmp_path, check=True)
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [sys.executable, "oneflow-gpu-bundle/run.py", "--emulated", EMULATED]
    done = subprocess.run(command, cwd=tmp_path, env=clean, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    results = tmp_path / "gpu-results"
    assert (results / "summary.txt").read_text().count("passed") == 5
    assert json.loads((results / "device.json").read_text())
    assert "as a graph, batch 1" in (results / "race.log").read_text()


def test_the_limits_add_up_to_under_nine_minutes():
    stages = SCRIPT["stages"](Path(), None).values()
    assert sum(stage.seconds + SCRIPT["GRACE_SECONDS"] for stage in stages) < 540


def test_a_stage_that_is_out_of_time_may_still_report(tmp_path):
    command = ["sh", "-c", "trap 'echo last words' INT; sleep 60"]
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        verdict = SCRIPT["run"](SCRIPT["Stage"](1, command), dict(os.environ), tmp_path / "log")
    finally:
        signal.signal(signal.SIGINT, handler)
    assert "out of time" in verdict and "last words" in (tmp_path / "log").read_text()


@pytest.mark.parametrize(
    ("command", "verdict"),
    [(["sleep", "60"], "out of time"), (["false"], "status 1"), (["/nowhere"], "to start")],
)
def test_a_stage_that_hangs_or_fails_is_reported(command, verdict, tmp_path):
    assert verdict in SCRIPT["run"](SCRIPT["Stage"](1, command), dict(os.environ), tmp_path / "log")
