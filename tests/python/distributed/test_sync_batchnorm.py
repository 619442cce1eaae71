"""SyncBatchNorm, against PyTorch's batch norm on the whole batch."""

import importlib

import numpy as np
import pytest
from ranks import on_ranks

import oneflow as flow
from oneflow import nn

ROWS = [slice(0, 5), slice(5, 5), slice(5, 6)]


def derive(name, kind, options):
    """The outputs and inputs' first and second gradients of some rows, and the statistics."""
    lib = importlib.import_module(name)
    rows = ROWS[flow.env.get_rank()] if kind == "SyncBatchNorm" else slice(None)
    x, weights = np.random.default_rng(0).normal(size=(2, 6, 3, 4))[:, rows]
    x = lib.tensor(x + 1000, requires_grad=True)
    norm = getattr(lib.nn, kind)(3, **options).double()
    for _ in range(2):
        output = norm(x)
    (first,) = lib.autograd.grad((output.sin() * lib.tensor(weights)).sum(), x, create_graph=True)
    (second,) = lib.autograd.grad(first.square().sum(), x)
    return [each.detach().numpy() for each in (output, first, second, *norm.buffers())]


@pytest.mark.parametrize(
    "options", [{}, {"momentum": None}, {"affine": False, "track_running_stats": False}]
)
def test_uneven_and_empty_batches(options):
    expected = derive("torch", "BatchNorm1d", options)
    results = on_ranks(3, derive, "oneflow", "SyncBatchNorm", options)
    for rows, result in zip(ROWS, results, strict=True):
        for index, (got, whole) in enumerate(zip(result, expected, strict=True)):
            np.testing.assert_allclose(got, whole[rows] if index < 3 else whole, 1e-9, 1e-9)


def check_modes():
    norm, before = nn.SyncBatchNorm(3), flow._C._traffic()
    for error, shape in ((ValueError, [3]), (RuntimeError, [2, 4])):
        with pytest.raises(error, match="SyncBatchNorm: expected"):
            norm(flow.ones(shape))
    norm.eval()(flow.ones(2, 3))
    assert flow._C._traffic() == before
    assert norm.train()(flow.randn(2, 3).bfloat16()).dtype == flow.bfloat16


def test_evaluation_and_bad_inputs_do_not_communicate():
    on_ranks(2, check_modes)


def test_conversion_keeps_tensors_and_settings():
    model = nn.Sequential(nn.Sequential(nn.BatchNorm2d(3, 0.5, None)), nn.ReLU()).eval()
    before = model.state_dict(keep_vars=True)
    norm = nn.SyncBatchNorm.convert_sync_batchnorm(model)[0][0]
    assert type(norm) is nn.SyncBatchNorm
    assert (norm.eps, norm.momentum, norm.training) == (0.5, None, False)
    assert all(value is before[name] for name, value in model.state_dict(keep_vars=True).items())


def check_fused():
    x, addend = flow.arange(24.0).sin().view(2, 4, 3)
    norm, own = nn.FusedBatchNorm1d(3), slice(flow.env.get_rank(), None, 2)
    expected = norm(x, addend)[own]
    norm = nn.SyncBatchNorm.convert_sync_batchnorm(norm)
    flow.testing.assert_close(norm(x[own], addend[own]), expected)


def test_a_converted_fused_norm_keeps_its_addend_and_relu():
    on_ranks(2, check_fused)
