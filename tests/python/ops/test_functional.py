"""What the op table cannot hold: Python's own functions, and results that depend on the data."""

import numpy as np
import pytest
import torch

import oneflow as flow
from ops.compare import assert_same


def test_broadcast_shapes():
    assert flow.broadcast_shapes((2, 1), 3, (4, 1, 1)) == flow.Size([4, 2, 3])
    assert (flow.broadcast_shapes(), flow.broadcast_shapes((0,), (1,))) == ((), (0,))
    for shapes in [((2,), (3,)), ((-1,),)]:
        with pytest.raises(RuntimeError, match="cannot be broadcast"):
            flow.broadcast_shapes(*shapes)


def test_slice_and_slice_update():
    x = flow.arange(12).view(3, 4)
    part = [(1, None, None), (None, 4, 2)]
    assert flow.slice(x, part).tolist() == [[4, 6], [8, 10]]
    assert flow.slice_update(x, flow.zeros(2, 2, dtype=flow.int64), part) is x
    assert x.tolist() == [[0, 1, 2, 3], [0, 5, 0, 7], [0, 9, 0, 11]]
    with pytest.raises(ValueError, match="start, stop, step"):
        flow.slice(x, [(1, 2)])


def test_other_spellings():
    x = flow.tensor([-1.5, 2.5])
    assert flow.expand(x, 3, 2).shape == flow.repeat(x, 3, 1).shape == (3, 2)
    assert flow.view(x, 2, 1).shape == flow.new_ones(x, (2, 1)).shape == (2, 1)
    for name in ("gelu", "mish", "selu", "silu", "softplus", "softsign"):
        want = getattr(torch.nn.functional, name)(torch.tensor([-1.5, 2.5]))
        assert_same(getattr(flow, name)(x), want, "pointwise")
        assert_same(getattr(x, name)(), want, "pointwise")
    assert flow.floor_(x) is x
    assert x.tolist() == [-2, 2]
    assert flow.argwhere(x, dtype=flow.int32).dtype == flow.int32
    assert_same(flow.scalar_tensor(3), torch.scalar_tensor(3))


@pytest.mark.parametrize("name", ["expit", "gammaln", "psi", "erfc", "logit", "i0", "sinc"])
def test_special_has_scipys_names(name):
    got, want = (getattr(lib.special, name)(lib.tensor([0.25, 0.75])) for lib in (flow, torch))
    assert_same(got, want, "pointwise")


def test_repeats_from_a_tensor_set_the_size():
    repeats = flow.tensor([2, 0, 1])
    assert flow.repeat_interleave(repeats).tolist() == [0, 0, 2]
    assert flow.tensor([5, 6, 7]).repeat_interleave(repeats).tolist() == [5, 5, 7]
    with pytest.raises(RuntimeError, match="negative"):
        flow.repeat_interleave(-repeats)
    with pytest.raises(flow.TracingError):
        flow.nn.Graph.trace(lambda x: flow.repeat_interleave(x))(repeats)


def test_einsum_avoids_a_huge_intermediate():
    u = flow.ones(10**6)
    assert flow.einsum("i,j,i,j->", u, u, u, u).item() == pytest.approx(1e12)


def test_a_failed_factorization_says_which_matrix():
    matrices = flow.stack([flow.eye(2), flow.ones(2, 2)])
    for function in (flow.linalg.inv, flow.linalg.cholesky):
        with pytest.raises(flow.linalg.LinAlgError, match="matrix 1"):
            function(matrices)
    assert flow.linalg.cholesky_ex(matrices).info.tolist() == [0, 2]
    assert flow.linalg.inv_ex(matrices).info.tolist() == [0, 2]


def test_a_singular_determinant_has_its_cofactors_as_gradient():
    a = flow.tensor([[0.0, 1, 2], [0, 3, 1], [0, 1, 1]], dtype=flow.float64, requires_grad=True)
    flow.det(a).backward()
    np.testing.assert_allclose(a.grad.numpy(), [[2, 0, 0], [1, 0, 0], [-5, 0, 0]], atol=1e-12)


def test_large_factorizations_reproduce_the_matrix():
    a = flow.tensor(np.random.default_rng(0).normal(size=(2, 150, 90)))
    (q, r), (p, lower, upper) = flow.linalg.qr(a), flow.linalg.lu(a)
    u, s, vh = flow.linalg.svd(a, full_matrices=False)
    for product in (q @ r, p @ lower @ upper, u * s[:, None] @ vh, a @ flow.linalg.pinv(a) @ a):
        assert flow.allclose(product, a, atol=1e-10)
    values, vectors = flow.linalg.eig(a[:, :90])
    assert flow.allclose(a[:, :90].cdouble() @ vectors, vectors * values[:, None], atol=1e-10)


@pytest.mark.parametrize("length", [400, 4096, 4099, 2 * 10007])
def test_long_transforms(length):
    x = np.random.default_rng(0).normal(size=(3, length))
    np.testing.assert_allclose(flow.fft.fft(flow.tensor(x)).numpy(), np.fft.fft(x), atol=1e-9)
