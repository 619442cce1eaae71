"""Matrix products and attention on the GPU."""

import numpy as np
import pytest
from cuda_cases import emulated_only, emulator_count
from library_cases import FLOATS, check_with_gradients, setting, values

import oneflow as flow
from oneflow.nn import functional as F

pytestmark = pytest.mark.cuda

PRODUCTS = {
    "plain": (flow.matmul, [(5, 11), (11, 3)]),
    "transposed": (lambda a, b: a.t() @ b.t(), [(11, 5), (3, 11)]),
    "outer": (flow.matmul, [(5, 1), (1, 3)]),
    "inner": (flow.matmul, [(9,), (9,)]),
    "stacks": (flow.matmul, [(2, 3, 5, 4), (2, 3, 4, 6)]),
    "uneven stacks": (lambda a, b: a.transpose(0, 1) @ b, [(3, 2, 5, 4), (2, 3, 4, 6)]),
    "uneven rows": (lambda a, b: a.transpose(0, 1) @ b, [(3, 2, 4), (4, 6)]),
    "sliced": (lambda a, b: a[1:, 1:8:2] @ b[:, 1:4], [(5, 9), (4, 7)]),
    "empty sum": (flow.matmul, [(3, 0), (0, 4)]),
    "no rows": (flow.matmul, [(0, 3), (3, 4)]),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", PRODUCTS)
def test_products(name, dtype):
    check_with_gradients(*PRODUCTS[name], dtype)


@pytest.mark.parametrize("dtype", [*FLOATS, flow.int8, flow.int64])
def test_bias_repeated_rows_and_integers(dtype):
    a, b, bias = (flow.randint(-4, 5, shape).to(dtype) for shape in [(2, 1, 7), (5, 7), (5,)])
    found = F.linear(a.cuda().expand(2, 3, 7), b.cuda(), bias.cuda())
    np.testing.assert_array_equal(values(found), values(F.linear(a.expand(2, 3, 7), b, bias)))


@emulated_only
def test_precision_settings_reach_cublas():
    x = flow.full((8, 8), 1 + 2**-12, device="cuda")
    assert values(x @ x)[0, 0] > 8
    with setting(flow.backends.cuda.matmul, allow_tf32=True):
        assert values(x @ x)[0, 0] == 8
    x.half() @ x.half()
    assert emulator_count("blas_math") == 0
    with setting(flow.backends.cuda.matmul, allow_fp16_reduced_precision_reduction=False):
        x.half() @ x.half()
    assert emulator_count("blas_math") == 16


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", ["plain", "causal", "masked"])
@pytest.mark.parametrize("queries, keys", [(5, 37), (9, 4), (1, 1)])
def test_attention(queries, keys, kind, dtype):
    mask = flow.rand(2, 1, queries, keys) > 0.3
    mask[0, 0, 0] = False

    def attend(*inputs):
        given = mask.to(inputs[0].device) if kind == "masked" else None
        heads = [x.transpose(1, 2) for x in inputs]
        return F.scaled_dot_product_attention(*heads, given, is_causal=kind == "causal")

    check_with_gradients(attend, [(2, queries, 3, 8), (2, keys, 3, 8), (2, keys, 3, 6)], dtype)


# The emulated device holds 2 ** 18 scores at a time.
@pytest.mark.parametrize(
    "heads, length, causal", [(5, 260, False), (2, 530, False), (1, 530, True)]
)
def test_attention_in_several_chunks(heads, length, causal):
    mask = flow.randn(heads, length, length)

    def attend(*inputs):
        given = None if causal else mask.to(inputs[0].device)
        return F.scaled_dot_product_attention(*inputs, given, is_causal=causal)

    check_with_gradients(attend, [(heads, length, 4)] * 3)


def test_attention_passes_nan_on():
    query, key = flow.randn(3, 4), flow.randn(5, 4)
    query[1, 2] = float("nan")
    found = F.scaled_dot_product_attention(query.cuda(), key.cuda(), key.cuda())
    assert np.isnan(values(found)).all(1).tolist() == [False, True, False]
