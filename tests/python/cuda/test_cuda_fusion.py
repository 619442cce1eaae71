"""Groups of pointwise ops that NVRTC compiles."""

import numpy as np
import pytest
from cuda_cases import emulated_only, emulator_count
from library_cases import FLOATS, values

import oneflow as flow
from oneflow import nn

pytestmark = pytest.mark.cuda


class Function(nn.Graph):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def build(self, *inputs):
        return self.function(*inputs)


def check(function, *inputs):
    graph = Function(function)
    for _ in range(3):
        for found, expected in zip(graph(*inputs), function(*inputs), strict=True):
            assert found.dtype == expected.dtype
            # A GPU contracts a product and a sum within an op only ahead of time.
            tolerance = {flow.float64: 1e-14, flow.float32: 1e-6}.get(found.dtype, 0)
            np.testing.assert_allclose(values(found), values(expected), tolerance, tolerance)


def gated(x, bias):
    hidden = (x * 3 + bias).tanh()
    positive = hidden > 0
    return hidden, positive, flow.where(positive, hidden, hidden.exp())


def randn(*shape, dtype=flow.float32):
    return flow.randn(shape).to("cuda", dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_group_rounds_as_eager_ops_do(dtype):
    check(gated, randn(5, 12, dtype=dtype), randn(12, dtype=dtype))


@pytest.mark.parametrize(
    "shapes",
    [[(23,), (23,)], [(23,), ()], [(3, 8), (3, 1)], [(3, 7), (7,)], [(), ()], [(0, 4), (4,)]],
)
def test_tails_and_broadcasts(shapes):
    check(gated, *(randn(*shape) for shape in shapes))


def test_views_and_a_scalar_on_the_cpu():
    check(lambda x, y: gated(x[1:], y[:-1]), randn(25), randn(25))
    check(lambda x, y: gated(x.t(), y), randn(8, 12), randn(12, 8))
    check(gated, randn(24), flow.tensor(0.5))


def test_many_operands():
    check(lambda *terms: [sum(terms).relu()], *(randn(10) for _ in range(12)))


def test_gradients():
    def function(x, y):
        result = nn.functional.gelu(x.requires_grad_()).pow(2).clamp(max=y).nan_to_num()
        return flow.autograd.grad(result, x, y)

    check(function, randn(18), randn(18))


@emulated_only
def test_a_group_is_one_launch_and_compiled_once():
    def cost(function, size):
        x = randn(size)
        before = emulator_count("compilations"), emulator_count("launches")
        Function(function)(x)
        return emulator_count("compilations") - before[0], emulator_count("launches") - before[1]

    assert cost(lambda x: x.sinh(), 16) == (0, 1)
    assert cost(lambda x: (x.sinh() * 2).cos(), 16) == (1, 1)
    assert cost(lambda x: (x.sinh() * 5).cos(), 64) == (0, 1)
