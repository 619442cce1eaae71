"""Ops whose method changes on rows that are longer than the op table's."""

import numpy as np
import pytest
import torch

import oneflow as flow


def rows(length, dtype):
    """With ties, and for floats also NaNs, infinities and both zeros."""
    generator = np.random.default_rng(length)
    values = generator.standard_normal((6, length)) * 40
    values[1] = values[1].round()
    values[2] = 3
    if np.issubdtype(dtype, np.floating):
        values[3] = generator.choice([0.0, -0.0, 1e-40, np.inf, -np.inf], length)
        values[4, [length // 2, -1]] = np.nan
    elif dtype == np.int64:
        values[3] *= 2**50
    return values.astype(dtype)


LENGTHS = pytest.mark.parametrize("length", [63, 64, 130, 1000])
DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])


@LENGTHS
@DTYPES
@pytest.mark.parametrize("descending", [False, True])
def test_sorting_is_stable_and_top_k_is_its_start(length, dtype, descending):
    values = rows(length, dtype)
    expected = torch.tensor(values).argsort(dim=1, descending=descending, stable=True)
    assert flow.tensor(values).argsort(dim=1, descending=descending).tolist() == expected.tolist()
    for k in (0, 1, 4, length // 2):
        found = flow.tensor(values).topk(k, largest=descending).indices
        assert found.tolist() == expected[:, :k].tolist()


@LENGTHS
@DTYPES
@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_the_first_extreme_or_nan_is_found(length, dtype, name):
    values = rows(length, dtype)
    assert getattr(flow.tensor(values), name)(1).tolist() == getattr(values, name)(1).tolist()


@pytest.mark.parametrize(("depth", "width"), [(16, 17), (3, 500), (500, 3), (771, 333), (9001, 19)])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("step", [1, 2])
def test_products_with_a_vector(depth, width, transposed, step):
    flow.manual_seed(0)
    matrix = flow.randn(width, depth).t() if transposed else flow.randn(depth, width)
    vector, bias = flow.randn(depth * step)[::step], flow.randn(width)
    exact = vector.numpy().astype(np.float64) @ matrix.numpy()
    for got in (vector @ matrix, matrix.t() @ vector, bias.addmm(vector[None], matrix)[0] - bias):
        np.testing.assert_allclose(got.numpy(), exact, atol=1e-5 * depth**0.5, rtol=0)


@pytest.mark.parametrize("sizes", [(96, 300, 530), (101, 515, 277), (7, 1, 1100), (49, 257, 65)])
@pytest.mark.parametrize("layouts", ["nn", "nt", "tn", "tt"])
def test_products_of_several_blocks(sizes, layouts):
    flow.manual_seed(0)
    a, b = (
        flow.randn(columns, rows).t() if layout == "t" else flow.randn(rows, columns)
        for rows, columns, layout in zip(sizes[:2], sizes[1:], layouts, strict=True)
    )
    exact = a.numpy().astype(np.float64) @ b.numpy()
    np.testing.assert_allclose((a @ b).numpy(), exact, atol=1e-5 * sizes[1] ** 0.5, rtol=0)


@pytest.mark.parametrize("name", ["sum", "amax", "amin", "norm"])
@pytest.mark.parametrize("dims", [(0,), (1,), (2,), (0, 2), (1, 2)])
def test_reductions_of_several_tiles(name, dims):
    values = np.random.default_rng(0).standard_normal((11, 6, 4500), np.float32)
    for order in ((0, 1, 2), (2, 0, 1)):
        got = getattr(flow.tensor(values).permute(order), name)(dim=dims)
        exact = getattr(torch.tensor(values).double().permute(order), name)(dim=dims)
        np.testing.assert_allclose(got.numpy(), exact.numpy(), atol=3e-4, rtol=1e-6)
