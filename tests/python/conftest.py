"""Its presence puts this folder on `sys.path`, so that any test can import `ops.compare`."""

import importlib
import multiprocessing
import os
import sys
from pathlib import Path

import pytest

import oneflow as flow

# Unless told otherwise, "cuda" is the emulated device. The plugin is loaded on first use.
EMULATED = Path(__file__).resolve().parents[2] / "build" / "liboneflow_cuda_emulated.so"
if EMULATED.exists():
    os.environ.setdefault("ONEFLOW_CUDA_PLUGIN", str(EMULATED))


def pytest_configure(config):
    config.addinivalue_line("markers", "cuda: needs a GPU, or the emulated one")
    config.addinivalue_line(
        "markers", "uninstrumented: cannot run under a sanitizer, or takes too long"
    )
    # Tests give workers local functions. From Python 3.14 on, the default would pickle them.
    multiprocessing.set_start_method("fork", force=True)


def pytest_runtest_setup(item):
    # A plugin that was asked for and does not work is a failure, not a reason to skip.
    if item.get_closest_marker("cuda") and not flow.cuda.is_available():
        (pytest.fail if os.environ.get("ONEFLOW_CUDA_PLUGIN") else pytest.skip)(
            flow.cuda.unavailable_reason()
        )


@pytest.fixture(autouse=True)
def default_modes():
    """Keeps a test that fails halfway from changing how the next one runs."""
    packing = flow._C._get_packing()
    yield
    flow._C._set_packing(packing)
    flow.set_grad_enabled(True)


@pytest.fixture
def child_environment():
    """For a Python subprocess that imports what this one does."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}


@pytest.fixture(params=["oneflow", "torch"])
def lib(request):
    """Runs a test on PyTorch too, which shows that it expects what PyTorch does."""
    return importlib.import_module(request.param)
