"""What OneFlow has beyond PyTorch, against formulas in PyTorch and against torchvision."""

import math

import pytest
import torch
from pairs import randn, same_results, with_gradients

import oneflow as flow
from oneflow import nn
from oneflow.nn import functional as F


def detection_op(lib, name):
    return getattr(F if lib is flow else pytest.importorskip("torchvision.ops"), name)


@pytest.mark.parametrize("dims", [1, 2, 3])
def test_fused_batch_norm(dims):
    def run(lib):
        x, addend = (randn(lib, 3, 2, *[2] * dims, seed=seed) for seed in range(2))
        norm = getattr(lib.nn, f"{'Fused' * (lib is flow)}BatchNorm{dims}d")(2).double()
        if lib is flow:
            outputs = norm(x, addend), norm.eval()(x)
        else:
            outputs = (norm(x) + addend).relu(), norm.eval()(x).relu()
        return with_gradients(lib, lib.stack(outputs), x, addend), list(norm.buffers())

    same_results(run)


@pytest.mark.parametrize("skip", [False, True])
def test_fused_mlp(skip):
    mlp, x = nn.FusedMLP(3, [5], 8, [1.0], skip_final_activation=skip), flow.randn(4, 3)
    assert list(mlp.state_dict()) == ["weight_0", "bias_0", "weight_1", "bias_1"]
    w0, b0, w1, b1 = mlp.parameters()
    last = nn.Identity() if skip else nn.ReLU()
    flow.testing.assert_close(mlp(x), last(b1.expand(4, 8)))
    flow.testing.assert_close(mlp.eval()(x), last((x @ w0.T + b0).relu() @ w1.T + b1))
    with pytest.raises(ValueError, match="dropout rates"):
        nn.FusedMLP(3, [5], 2, [0.1, 0.1])


def test_small_layers():
    x, labels = flow.randn(4, 3), flow.tensor([0, 2, 1, 2])
    for got, expected in (
        (nn.QuickGELU()(x), x * flow.sigmoid(1.702 * x)),
        (nn.SquareReLU()(x), x.clamp(min=0) ** 2),
        (nn.RMSLayerNorm(3, 0.5)(x), x / (x.square().mean(1, True) + 0.5).sqrt()),
        (F.sparse_softmax_cross_entropy(labels, x), F.cross_entropy(x, labels, reduction="none")),
    ):
        flow.testing.assert_close(got, expected)


@pytest.mark.parametrize("margins", [(1.0, 0.0, 0.4), (0.9, 0.5, 0.2)])
def test_combined_margin(margins):
    x = flow.tensor([[0.5, -0.25], [0.1, 0.8]], dtype=flow.float64)
    got = nn.CombinedMarginLoss(*margins)(x, flow.tensor([1, 1], dtype=flow.int32))
    m1, m2, m3 = margins
    expected = [[a, math.cos(m1 * math.acos(b) + m2) - m3] for a, b in x.tolist()]
    flow.testing.assert_close(got, x.new_tensor(expected))


@pytest.mark.parametrize("masked", [False, True])
def test_deform_conv2d(masked):
    def run(lib):
        x, weight, bias = randn(lib, 2, 4, 6, 5), randn(lib, 6, 2, 3, 2), randn(lib, 6)
        offset, mask = randn(lib, 2, 24, 3, 3, seed=1), randn(lib, 2, 12, 3, 3, seed=2)
        inputs = x, offset, weight, bias
        y = detection_op(lib, "deform_conv2d")(
            *inputs, (2, 1), (1, 0), (1, 2), mask if masked else None
        )
        return with_gradients(lib, y, *inputs, *[mask] * masked)

    same_results(run)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("ratio", [-1, 2])
def test_roi_align(ratio, aligned):
    def run(lib):
        x = randn(lib, 2, 3, 6, 7)
        rois = x.new_tensor([[0, 1.3, 0.4, 9.1, 11.5], [1, -5, -3.2, 20, 6], [1, 4, 4, 4.5, 4]])
        if lib is flow:
            y = flow.roi_align(x, rois, 0.5, 2, 3, ratio, aligned)
        else:
            y = detection_op(torch, "roi_align")(x, rois, (2, 3), 0.5, ratio, aligned)
        return with_gradients(lib, y, x)

    same_results(run)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: F.deform_conv2d(x, flow.ones(1, 2, 3, 3), flow.ones(1, 2, 1, 1)),
        lambda x: F.deform_conv2d(x, x, flow.ones(1, 2, 1, 1), stride=0),
        lambda x: F.deform_conv2d(x, x, flow.ones(1, 2, 1, 1), mask=x),
        lambda x: flow.roi_align(x, flow.ones(1, 4), 1.0, 2, 2),
        lambda x: flow.roi_align(x, flow.ones(1, 5), 1.0, 2, 2),
        lambda x: flow.roi_align(x, flow.zeros(1, 5), 1.0, 0, 2),
        lambda x: F.ctc_greedy_decoder(x[0], flow.tensor([3, 1, 1, 1])),
    ],
)
def test_bad_input(call):
    with pytest.raises((RuntimeError, IndexError)):
        call(flow.ones(1, 2, 4, 4))
