import itertools
import operator

import pytest
import torch
from ops.compare import assert_same, attempt
from ops.rows import ALL

import oneflow as flow

OPERANDS = [*itertools.product(ALL, ([3, 1], 3)), (None, True), (None, 3), (None, 2.5)]
OPERATORS = "add mul truediv eq lt or_ iadd imul itruediv".split()


def apply(lib, name, *operands):
    made = [
        lib.tensor(value).to(getattr(lib, dtype)) if dtype else value for dtype, value in operands
    ]
    return getattr(operator, name)(*made)


@pytest.mark.parametrize("name", OPERATORS)
def test_every_pair_of_operands(name):
    for pair in itertools.product(OPERANDS, repeat=2):
        if pair[0][0] or pair[1][0]:
            want, error = attempt(apply, torch, name, *pair)
            got, our_error = attempt(apply, flow, name, *pair)
            assert our_error is error, pair
            if not error:
                assert_same(got, want, "pointwise", note=f"{name} of {pair}")


@pytest.mark.parametrize(("source", "target"), list(itertools.product(ALL, repeat=2)))
def test_casts(source, target):
    def cast(lib):
        x = lib.tensor([0, 0.4, 1, 1.5, 2.7, 99.9, 127] * 5).to(getattr(lib, source))
        return x.to(getattr(lib, target))

    assert_same(cast(flow), cast(torch))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_types_round_to_even_and_keep_extremes(dtype):
    values = [1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-8, 1 + 3 * 2**-8, 65519.0, 65520.0, 3.4e38]
    values += [2**-24, 2**-25, 1e-40, float("nan"), -float("inf")]
    assert_same(*(lib.tensor(values * 3).to(getattr(lib, dtype)) for lib in (flow, torch)))


def test_dimensions_outrank_zero_dim_tensors_which_outrank_numbers():
    vector = flow.tensor([1.5, -2.0], dtype=flow.float16)
    lone16, lone32 = flow.tensor(1.5, dtype=flow.float16), flow.tensor(4.0)
    for left, right, dtype, value in [
        (vector, lone32, flow.float16, [6.0, -8.0]),
        (vector, 4.0, flow.float16, [6.0, -8.0]),
        (lone16, lone32, flow.float32, 6.0),
    ]:
        for product in (left * right, right * left):
            assert (product.dtype, product.tolist()) == (dtype, value)
    assert (vector / 4).dtype == flow.float16


def test_a_number_is_not_rounded_to_a_half_type_first():
    assert (flow.tensor([2.0**-10], dtype=flow.float16) * 2.0**20).item() == 1024


def test_a_gradient_has_the_dtype_of_its_input():
    x, y = flow.ones(2, requires_grad=True), flow.ones(2, dtype=flow.float64, requires_grad=True)
    (x * y).sum().backward()
    assert (x.grad.dtype, y.grad.dtype) == (flow.float32, flow.float64)
