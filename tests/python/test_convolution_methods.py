"""OneFlow's own convolutions, at sizes that the op table does not reach."""

import random
import subprocess
import sys

import numpy as np
import pytest
import torch

import oneflow as flow
from oneflow import nn
from oneflow.backends import cpu

needs_simd = pytest.mark.skipif(
    cpu.get_cpu_capability() == "baseline", reason="only oneDNN convolves here"
)


@pytest.fixture(autouse=True)
def restored_settings():
    threads, winograd = flow.get_num_threads(), cpu.get_winograd()
    yield
    flow.set_num_threads(threads)
    cpu.set_winograd(winograd)


def winograd_problem(pick):
    inputs, outputs = pick.choices([32, 48, 64, 80, 144], k=2)
    images = (pick.randint(1, 5), inputs, pick.randint(11, 30), pick.randint(11, 30))
    return images, (outputs, inputs, 3, 3), {"padding": pick.choices(range(4), k=2)}


def depthwise_problem(pick):
    channels = pick.choice([2, 7, 16, 24, 40, 96])
    images = (pick.randint(1, 4), channels, pick.randint(13, 60), pick.randint(13, 60))
    settings = {name: pick.choices([1, 1, 2, 3], k=2) for name in ("stride", "dilation")}
    settings |= {"padding": pick.choices(range(5), k=2), "groups": channels}
    return images, (channels, 1, *pick.choices([1, 2, 3, 5], k=2)), settings


def deep_problem(pick):
    sides = pick.choice([(1, 1), (1, 1), (3, 3), (2, 3)])
    inputs, outputs = pick.choices([320, 400, 333], k=2)
    settings = {name: pick.choices([1, 1, 2], k=2) for name in ("stride", "dilation")}
    settings["padding"] = pick.choices([0, 0, 1, 2], k=2)
    return (pick.randint(1, 2), inputs, 5, 6), (outputs, inputs, *sides), settings


def results(lib, dtype, images, filters, settings, channels_last=False):
    generator = np.random.default_rng(0)

    def new(shape):
        return lib.tensor(generator.standard_normal(shape, np.float32), dtype=dtype)

    x, weight, bias = new(images), new(filters), new(filters[:1])
    if channels_last:
        x = x.contiguous(memory_format=lib.channels_last)
    leaves = [leaf.requires_grad_() for leaf in (x, weight, bias)]
    # The product lets the convolution's input be packed.
    y = lib.conv2d(x * 1, weight, bias, **settings)
    return [y.detach(), *lib.autograd.grad(y, leaves, new(tuple(y.shape)))]


def error(got, expected):
    return np.abs(got.numpy() - expected.numpy()).max() / np.abs(expected.numpy()).max()


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("make_problem", [winograd_problem, depthwise_problem, deep_problem])
def test_values_and_gradients_match_pytorch_in_float64(make_problem, seed):
    pick = random.Random(seed)
    problem = make_problem(pick)
    flow.set_num_threads(1 + seed % 3)
    with cpu.packing(pick.choice(["auto", "always", "off"])):
        got = results(flow, flow.float32, *problem, channels_last=seed % 4 == 3)
    for ours, exact in zip(got, results(torch, torch.float64, *problem), strict=True):
        assert error(ours, exact) < 1e-5, problem


@needs_simd
def test_the_switch_chooses_the_method_in_all_three_directions():
    problem = (4, 64, 28, 28), (64, 64, 3, 3), {"padding": 1}
    by_winograd = results(flow, flow.float32, *problem)[:3]
    cpu.set_winograd(False)
    assert not cpu.get_winograd()
    for first, second in zip(by_winograd, results(flow, flow.float32, *problem)[:3], strict=True):
        assert 0 < error(first, second) < 1e-5


def test_without_winograd_a_nan_reaches_only_its_windows():
    cpu.set_winograd(False)
    x = flow.ones(4, 64, 28, 28)
    x[0, 0, 10, 10] = float("nan")
    assert flow.conv2d(x, flow.ones(64, 64, 3, 3), padding=1).isnan().sum().item() == 64 * 9


def test_the_environment_turns_winograd_off(child_environment):
    script = "import oneflow; print(oneflow.backends.cpu.get_winograd())"
    environment = {**child_environment, "ONEFLOW_WINOGRAD": "0"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed == "False\n"


class Block(nn.Module):
    def __init__(self, channels, groups):
        super().__init__()
        self.conv = nn.Conv2d(channels, channels, 3, padding=1, groups=groups)
        self.norm = nn.BatchNorm2d(channels)

    def forward(self, x):
        return (self.norm(self.conv(x)) + x).relu()


@pytest.mark.parametrize(("channels", "groups"), [(64, 1), (64, 64), (20, 20)])
def test_a_graph_fuses_the_norm_the_sum_and_the_relu(channels, groups):
    flow.manual_seed(0)
    model = nn.Sequential(Block(channels, groups), Block(channels, groups))
    x = flow.randn(2, channels, 26, 23)
    model(x)
    with flow.no_grad():
        assert error(flow.compile(model.eval())(x), model(x)) < 1e-5


@pytest.mark.skipif(cpu.get_cpu_capability() != "avx512", reason="no narrower vectors are left")
def test_the_same_with_narrower_vectors(child_environment):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    environment = {**child_environment, "ONEFLOW_CPU_ISA": "avx2"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
