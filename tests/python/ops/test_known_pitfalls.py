"""Values that other frameworks have got wrong."""

import math

import pytest

import oneflow as flow


def test_writing_to_a_column_slice_changes_only_its_cells():
    grid = flow.arange(12.0).reshape(3, 4)
    grid[:, 1:3] += grid[:, :1]
    grid[:, 2:].clamp_(min=3, max=9)
    assert grid.tolist() == [[0, 1, 3, 3], [4, 9, 9, 7], [8, 17, 9, 9]]


def test_fmod_sums_gradients_over_broadcast_dimensions():
    top = flow.tensor([7.0, 11.0], requires_grad=True)
    bottom = flow.tensor([[2.0], [3.0], [4.0]], requires_grad=True)
    flow.fmod(top, bottom).sum().backward()
    assert (top.grad.tolist(), bottom.grad.tolist()) == ([3, 3], [[-8], [-5], [-3]])


def test_a_zero_dim_tensor_outranks_only_numbers():
    half, single = flow.tensor([1.5, -2.0]).half(), flow.tensor(4.0)
    for other in (single, 4.0):
        assert (half * other).dtype == (other * half).dtype == flow.float16
    assert (half[0] * single).dtype == (single * half[0]).dtype == flow.float32


@pytest.mark.parametrize("order", [(1, 1, 0), (2, 0, -1)])
def test_permute_refuses_a_repeated_dimension(order):
    with pytest.raises(RuntimeError):
        flow.ones(2, 3, 4).permute(order)


def test_nan_sorts_above_infinity():
    row = flow.tensor([3.0, math.nan, -7.0, math.inf, 1.0, -2.0])
    assert row.sort().indices.tolist() == [2, 5, 4, 0, 3, 1]
    assert row.argsort(descending=True).tolist() == [1, 3, 0, 4, 5, 2]
    assert row.topk(3).indices.tolist() == [1, 3, 0]


def test_a_sum_reads_a_diagonals_own_elements():
    stack = flow.arange(18, dtype=flow.int32).reshape(2, 3, 3)
    assert stack.diagonal(-1, 1, 2).sum().item() == 38
    assert (stack > 6).diagonal(-1, 1, 2).sum().item() == 3


@pytest.mark.parametrize("dim", [0, -1])
@pytest.mark.parametrize(
    "name", "cumsum cumprod cummax cummin logcumsumexp sort median nanmedian mode nansum".split()
)
def test_an_op_along_a_dimension_keeps_a_zero_dim_tensor(name, dim):
    leaf = flow.tensor(2.5, requires_grad=True)
    result = getattr(flow, name)(leaf, dim=dim)
    result = result.values if isinstance(result, tuple) else result
    result.backward()
    assert (result.shape, result.item(), leaf.grad.item()) == ((), 2.5, 1)


def test_a_zero_dim_index_drops_its_dimension():
    cube, slot = flow.zeros(3, 2, 2), flow.tensor(1)
    cube[:, 0, slot] = flow.tensor([7.0, 8.0, 9.0])
    assert cube.tolist() == [[[0, 7], [0, 0]], [[0, 8], [0, 0]], [[0, 9], [0, 0]]]
    assert cube[:, 0, slot].tolist() == [7, 8, 9]
