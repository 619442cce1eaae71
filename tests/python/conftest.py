"""Its presence puts this folder on `sys.path`, so that any test can import `ops.compare`."""

import importlib
import os
import sys

import pytest

import oneflow as flow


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
