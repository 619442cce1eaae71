"""Writes whose destination overlaps itself or an input."""

import pytest

import oneflow as flow

VIEWS = {
    "expand": lambda x: x[:3].expand(3, 3),
    "unfold": lambda x: x.unfold(0, 3, 1),
    "as_strided": lambda x: x.as_strided((3, 3), (1, 1)),
}
WRITES = {
    "add_": lambda view: view.add_(1),
    "neg_": lambda view: view.neg_(),
    "copy_": lambda view: view.copy_(flow.rand(3, 3)),
    "out": lambda view: flow.mul(flow.rand(3, 3), 2, out=view),
    "mm out": lambda view: flow.mm(flow.rand(3, 3), flow.rand(3, 3), out=view),
    "assignment": lambda view: view.__setitem__(..., flow.rand(3, 3)),
    "normal_": lambda view: view.normal_(),
    "index_add_": lambda view: view.index_add_(0, flow.tensor([1]), flow.ones(1, 3)),
}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("view", VIEWS)
def test_a_write_to_a_self_overlapping_view_raises(view, write):
    x = flow.arange(5.0)
    with pytest.raises(RuntimeError):
        WRITES[write](VIEWS[view](x))
    assert x.tolist() == [0, 1, 2, 3, 4]


def test_a_stride_of_zero_over_one_element_is_no_overlap():
    x = flow.zeros(3)
    x.expand(2, 3)[:1].add_(1)
    x.as_strided((1, 3), (0, 1)).add_(1)
    assert x.tolist() == [2, 2, 2]


# Each reads through `source`, which is `x` itself or a copy of it.
UPDATES = {
    "shift up": lambda x, source: x[1:].add_(source[:-1]),
    "shift down": lambda x, source: x[:-1].sub_(source[1:]),
    "shift by a cell": lambda x, source: x.view(-1)[1:].copy_(source.view(-1)[:-1]),
    "transpose": lambda x, source: x.add_(source.t()),
    "copy transposed": lambda x, source: x.copy_(source.t()),
    "broadcast row": lambda x, source: x.mul_(source[1]),
    "broadcast cell": lambda x, source: x.sub_(source[0, 1]),
    "out": lambda x, source: flow.add(source.t(), source, out=x),
    "mm out": lambda x, source: flow.mm(source, source, out=x),
    "addmm_": lambda x, source: x.addmm_(source, source),
    "cumsum out": lambda x, source: flow.cumsum(source.t(), 0, out=x),
    "cat out": lambda x, source: flow.cat([source[1:], source[:1]], out=x),
    "index": lambda x, source: x.__setitem__(flow.arange(len(x)).flip(0), source),
}


@pytest.mark.parametrize("size", [4, 350])
@pytest.mark.parametrize("name", UPDATES)
def test_an_overlapping_input_is_read_as_it_was(name, size):
    x = (flow.arange(size * size) % 11).float().reshape(size, size)
    expected = x.clone()
    UPDATES[name](expected, x.clone())
    UPDATES[name](x, x)
    assert flow.equal(x, expected)


def test_a_shifted_sum():
    x = flow.arange(5)
    x[1:] += x[:-1]
    assert x.tolist() == [0, 1, 3, 5, 7]


def test_writes_to_columns_reach_those_cells_alone():
    grid = flow.arange(12.0).reshape(3, 4)
    grid[:, 1:3] += grid[:, :1]
    assert grid.tolist() == [[0, 1, 2, 3], [4, 9, 10, 7], [8, 17, 18, 11]]
    grid[:, 2:].clamp_(min=3, max=9)
    assert grid.tolist() == [[0, 1, 3, 3], [4, 9, 9, 7], [8, 17, 9, 9]]
