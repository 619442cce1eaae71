"""examples/fashion_mnist.py, run as a user runs it, on small generated data."""

import gzip
import re
import signal
import struct
import subprocess
import sys

import numpy as np
import pytest

import oneflow as flow

IMAGES, LABELS = "train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"


def idx(array):
    header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
    return header + array.astype(np.uint8).tobytes()


@pytest.fixture
def data(tmp_path):
    """Noisy stripes whose direction is the class. Training files are gzipped, test files plain."""
    random = np.random.default_rng(0)
    stripes = np.tile(np.arange(28) // 2 % 2 * 150, (28, 1))
    for split, count in (("train", 130), ("t10k", 40)):
        labels = np.arange(count) % 2
        images = np.stack([stripes, stripes.T])[labels] + random.integers(0, 100, (count, 28, 28))
        for name, array in (("images-idx3", images), ("labels-idx1", labels)):
            if split == "train":
                (tmp_path / f"{split}-{name}-ubyte.gz").write_bytes(gzip.compress(idx(array)))
            else:
                (tmp_path / f"{split}-{name}-ubyte").write_bytes(idx(array))
    return tmp_path


def test_it_learns(run_example, data):
    result = run_example("fashion_mnist", "--data", data, "--epochs", "4", "--batch-size", "16")
    assert result.returncode == 0, result.stderr
    epochs = re.findall(r"loss ([\d.]+), test accuracy ([\d.]+)%", result.stdout)
    assert len(epochs) == 4
    assert float(epochs[-1][0]) < float(epochs[0][0]) / 2
    assert float(epochs[-1][1]) >= 95
    assert "epoch 1/4" in result.stderr, "no progress bar"


KILLED = """
import os, runpy, signal, sys
import oneflow as flow

step, steps = flow.optim.AdamW.step, iter(range(1, 100))

def step_or_die(self):
    is_victim = flow.env.get_rank() == flow.env.get_world_size() - 1
    if next(steps) == 15 and is_victim and os.environ.get("ONEFLOW_RESTART_COUNT", "0") == "0":
        os.kill(os.getpid(), signal.SIGKILL)
    step(self)

flow.optim.AdamW.step = step_or_die
runpy.run_module("examples.fashion_mnist", run_name="__main__")
"""


def assert_same_weights(*paths):
    first, second = (flow.load(path)["model"] for path in paths)
    assert all(flow.equal(first[name], second[name]) for name in first)


def test_a_killed_run_ends_with_the_same_weights(run_example, data, child_environment):
    whole, killed = data / "whole.pt", data / "killed.pt"
    options = ["--data", data, "--epochs=3", "--batch-size=16", "--save-every=2", "--resume"]
    expected = run_example("fashion_mnist", *options, whole)
    command = [sys.executable, "-c", KILLED, *options, killed]
    assert subprocess.run(command, env=child_environment).returncode == -signal.SIGKILL
    resumed = run_example("fashion_mnist", *options, killed)
    assert "resuming after 1 epochs and 4 steps" in resumed.stdout, resumed.stderr
    assert re.findall("loss.*%", resumed.stdout) == re.findall("loss.*%", expected.stdout)[1:]
    assert_same_weights(whole, killed)

    other = run_example("fashion_mnist", *options, killed, "--lr=0.5")
    assert other.returncode == 1 and "is of a run with --lr 0.01" in other.stderr
    killed.write_bytes(killed.read_bytes()[:-100])
    damaged = run_example("fashion_mnist", *options, killed)
    assert "truncated" in damaged.stderr and "Traceback" not in damaged.stderr


def test_a_job_resumes_after_a_rank_is_killed(run_example, data, child_environment):
    options = ["--data", data, "--epochs=4", "--batch-size=8", "--save-every=2", "--resume"]

    def launch(*words):
        launcher = [sys.executable, "-m", "oneflow.distributed.launch", "--standalone"]
        command = [*launcher, "--nproc_per_node=2", "--max_restarts=1", *words]
        done = subprocess.run(command, env=child_environment, capture_output=True, text=True)
        assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
        return done

    whole = launch("-m", "examples.fashion_mnist", *options, data / "whole.pt")
    assert float(re.findall(r"accuracy ([\d.]+)%", whole.stdout)[3]) >= 95
    (data / "killed.py").write_text(KILLED)
    killed = launch(data / "killed.py", *options, data / "killed.pt")
    assert re.search(r"rank 1 .* was killed by signal 9", killed.stderr)
    assert "resuming after 1 epochs and 4 steps" in killed.stdout
    assert re.findall("loss.*%", killed.stdout) == re.findall("loss.*%", whole.stdout)
    assert_same_weights(data / "whole.pt", data / "killed.pt")

    alone = run_example("fashion_mnist", *options, data / "killed.pt")
    assert alone.returncode == 1 and "is of a run on 2 ranks" in alone.stderr


DAMAGE = {
    "missing": (IMAGES, None, "apt-get install dataset-fashion-mnist"),
    "not gzip": (IMAGES, b"<html>", "cannot read"),
    "cut gzip": (LABELS, gzip.compress(idx(np.zeros(130)))[:-10], "cannot read"),
    "not idx": (IMAGES, gzip.compress(b"<html>" * 9), "not an IDX file"),
    "cut idx": (LABELS, gzip.compress(idx(np.zeros(130))[:-1]), "130 values, but holds 129"),
    "empty": (IMAGES, gzip.compress(idx(np.zeros((0, 28, 28)))), "is empty"),
    "image size": (IMAGES, gzip.compress(idx(np.zeros((130, 8, 8)))), "28x28"),
    "label count": (LABELS, gzip.compress(idx(np.zeros(5))), "130 images but 5 labels"),
    "label value": (LABELS, gzip.compress(idx(np.full(130, 10))), "the label 10"),
}


@pytest.mark.parametrize("case", DAMAGE)
def test_bad_data_gets_a_message(run_example, data, case):
    name, content, message = DAMAGE[case]
    if content is None:
        (data / name).unlink()
    else:
        (data / name).write_bytes(content)
    result = run_example("fashion_mnist", "--data", data)
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("option", ["--epochs=0", "--batch-size=-1", "--lr=nan", "--seed=-1"])
def test_bad_options_get_a_message(run_example, data, option):
    result = run_example("fashion_mnist", "--data", data, option)
    assert result.returncode == 2
    assert f"{option.partition('=')[0]} must be" in result.stderr
