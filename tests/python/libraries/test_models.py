"""The models of torchvision, timm and transformers under mock_torch, against PyTorch."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from models import PRETRAINED, RANDOM
from ops.compare import FULL

PROGRAM = Path(__file__).with_name("models.py")
TOLERANCE = 1e-4


def run_both(folder, names):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    for mock, mode in (([], "record"), (["-m", "oneflow.mock_torch", "run"], "check")):
        command = [sys.executable, *mock, PROGRAM, folder, mode, *names]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    return folder


def errors(folder, name):
    """Of each result, relative to its size or, where that all but vanishes, to a usual one."""
    name = name.replace("/", "-")
    if (failure := folder / f"{name}.error").exists():
        pytest.fail(failure.read_text(), pytrace=False)
    expected, found = (
        dict(np.load(folder / name / f"results-{side}.npz")) for side in (True, False)
    )
    assert expected.keys() <= found.keys() and np.abs(expected["logits"]).max() > 1e-3
    # The gradient of a key's bias, for one, is 0 but for rounding.
    floor = 0.01 * np.median([np.linalg.norm(value) for value in expected.values()])
    for key, value in found.items():
        wanted = expected[key.removeprefix("graph ")]
        assert (value.shape, value.dtype) == (wanted.shape, wanted.dtype), key
        if value.dtype.kind == "i":
            assert value.tolist() == wanted.tolist(), key
        yield np.linalg.norm(value - wanted) / max(np.linalg.norm(wanted), floor), key


def assert_matches(folder, name):
    found = sorted(errors(folder, name), reverse=True)
    print(f"{name}: the largest relative errors are {found[:2]}")
    assert all(error < TOLERANCE for error, _ in found), found[:5]


@pytest.fixture(scope="module")
def random_results(tmp_path_factory):
    return run_both(tmp_path_factory.mktemp("models"), RANDOM)


@pytest.mark.parametrize("name", RANDOM)
def test_small_models(random_results, name):
    assert_matches(random_results, name)


@pytest.mark.skipif(not FULL, reason="it downloads up to 500 MB, and so needs --full")
@pytest.mark.parametrize("name", PRETRAINED)
def test_pretrained_models(tmp_path, name):
    import huggingface_hub

    try:
        huggingface_hub.hf_hub_download(name, "config.json")
    except Exception as error:
        pytest.skip(f"the hub is out of reach: {error}")
    assert_matches(run_both(tmp_path, [name]), name)
