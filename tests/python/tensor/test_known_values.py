"""Values that frameworks have got wrong, written out so that they need no oracle."""

import pytest

import oneflow as flow


def test_fmod_sums_gradients_over_broadcast_dimensions():
    top = flow.tensor([7.0, 11.0], requires_grad=True)
    bottom = flow.tensor([[2.0], [3.0], [4.0]], requires_grad=True)
    rest = flow.fmod(top, bottom)
    rest.sum().backward()
    assert rest.tolist() == [[1, 1], [1, 2], [3, 3]]
    assert (top.grad.tolist(), bottom.grad.tolist()) == ([3, 3], [[-8], [-5], [-3]])


@pytest.mark.parametrize("order", [(1, 1, 0), (2, 0, -1)])
def test_permute_refuses_a_repeated_dimension(order):
    with pytest.raises(RuntimeError):
        flow.ones(2, 3, 4).permute(order)


def test_nan_sorts_above_infinity():
    row = flow.tensor([[3.0, flow.nan, -7.0, flow.inf, 1.0, -2.0]])
    values, places = flow.sort(row, dim=1)
    assert str(values.tolist()) == "[[-7.0, -2.0, 1.0, 3.0, inf, nan]]"
    assert places.tolist() == [[2, 5, 4, 0, 3, 1]]
    assert flow.argsort(row, dim=1, descending=True).tolist() == [[1, 3, 0, 4, 5, 2]]
    assert flow.topk(row, 3, dim=1)[1].tolist() == [[1, 3, 0]]


def test_the_sum_of_a_diagonal_reads_the_diagonal():
    stack = flow.arange(18).reshape(2, 3, 3).to(flow.int32)
    below = flow.diagonal(stack, -1, 1, 2)
    assert below.tolist() == [[3, 7], [12, 16]]
    assert (below.sum().item(), below.sum().dtype) == (38, flow.int64)
    assert flow.diagonal(stack > 6, -1, 1, 2).sum().item() == 3


def test_the_running_sum_of_a_zero_dim_tensor_is_itself():
    leaf = flow.tensor(2.5, requires_grad=True)
    result = flow.cumsum(leaf, dim=0)
    result.backward()
    assert (result.tolist(), leaf.grad.tolist()) == (2.5, 1.0)
    assert flow.cumsum(flow.tensor(-3), dim=0).tolist() == -3


@pytest.mark.parametrize(("name", "expected"), [("Adam", 3.9), ("AdamW", 3.8)])
def test_weight_decay_alone(name, expected):
    weight = flow.nn.Parameter(flow.tensor([4.0]))
    optimizer = getattr(flow.optim, name)([weight], lr=0.1, weight_decay=0.5)
    (weight * 0).sum().backward()
    optimizer.step()
    assert weight.item() == pytest.approx(expected, abs=1e-5)
