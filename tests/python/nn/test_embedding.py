import numpy as np
import pytest
import torch
from ops.compare import assert_same
from pairs import compare, randn, same_error

import oneflow as flow

TABLE = np.random.default_rng(0).standard_normal((5, 3))
INDICES = [[4, 0, 4], [1, 4, 0]]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"padding_idx": 0},
        {"padding_idx": -1},
        {"max_norm": 1.0},
        {"max_norm": 1.5, "norm_type": 1.0},
        {"scale_grad_by_freq": True},
    ],
    ids=str,
)
def test_options(options):
    def run(lib):
        layer = lib.nn.Embedding.from_pretrained(lib.tensor(TABLE), freeze=False, **options)
        output = layer(lib.tensor(INDICES))
        (output**3).sum().backward()
        return repr(layer), output, layer.weight, layer.weight.grad

    (our_text, *ours), (their_text, *theirs) = run(flow), run(torch)
    assert our_text == their_text
    for got, want in zip(ours, theirs, strict=True):
        assert_same(got, want, "summed")


def test_scaling_by_frequency_reaches_the_second_derivative():
    table, grad = flow.ones(2, 1, requires_grad=True), flow.ones(3, 1, requires_grad=True)
    rows = flow.nn.functional.embedding(flow.tensor([0, 1, 0]), table, scale_grad_by_freq=True)
    (first,) = flow.autograd.grad(rows, table, grad, create_graph=True)
    assert flow.autograd.grad(first.sum(), grad)[0].tolist() == [[0.5], [1.0], [0.5]]


def test_it_starts_normal_with_a_padding_row_of_zeros():
    flow.manual_seed(0)
    layer = flow.nn.Embedding(100, 50, padding_idx=-1, dtype=flow.float64)
    assert list(layer.state_dict()) == ["weight"]
    assert layer.weight.dtype == flow.float64
    assert not layer.weight[99].any()
    assert layer.weight[:99].std().item() == pytest.approx(1, abs=0.05)


def test_a_pretrained_table_is_shared_and_frozen():
    table = flow.tensor(TABLE)
    layer = flow.nn.Embedding.from_pretrained(table)
    assert layer.weight.data_ptr() == table.data_ptr()
    assert not layer(flow.tensor(INDICES)).requires_grad


@pytest.mark.parametrize(
    "call",
    [
        lambda lib: lib.nn.Embedding(5, 3, padding_idx=5),
        lambda lib: lib.nn.Embedding(5, 3, padding_idx=-6),
        lambda lib: lib.nn.Embedding(-1, 3),
        lambda lib: lib.nn.Embedding(5, 3, _weight=lib.ones(3, 5)),
        lambda lib: lib.nn.Embedding.from_pretrained(lib.ones(5)),
        lambda lib: lib.nn.Embedding(5, 3)(lib.tensor([5])),
        lambda lib: lib.nn.Embedding(5, 3)(lib.tensor([1.0])),
        lambda lib: lib.nn.functional.embedding(lib.tensor([1]), lib.ones(5, 3), 5),
    ],
)
def test_bad_input(call):
    with pytest.raises(Exception) as expected:
        call(torch)
    with pytest.raises(expected.type):
        call(flow)


def test_sparse_gradients_are_refused():
    with pytest.raises(RuntimeError, match="sparse"):
        flow.nn.Embedding(5, 3, sparse=True)(flow.tensor(INDICES))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize(
    "options", [{}, {"padding_idx": -2, "include_last_offset": True}, {"max_norm": 1.0}], ids=str
)
def test_bags(mode, options):
    def run(lib, table):
        indices, offsets = lib.tensor([3, 1, 4, 1, 3, 0]), lib.tensor([0, 1, 1, 4, 6])
        if table.max_norm:
            return table(indices, offsets)
        weights = randn(lib, 6) if mode == "sum" else None
        return table(indices, offsets, weights), table(indices.view(2, 3).int())

    compare(lambda lib: lib.nn.EmbeddingBag(5, 3, mode=mode, **options), run)


def test_pretrained_bags(lib):
    table = lib.nn.EmbeddingBag.from_pretrained(lib.tensor([[1.0], [4.0]]), mode="sum")
    assert table(lib.tensor([[0, 1, 1]])).tolist() == [[9]] and not table.weight.requires_grad


@pytest.mark.parametrize(
    "call",
    [
        lambda table, ints: table(ints([1, 2])),
        lambda table, ints: table(ints([[1, 2]]), ints([0])),
        lambda table, ints: table(ints([1, 2]), ints([1])),
        lambda table, ints: table(ints([1, 2]), ints([0, 3])),
        lambda table, ints: table(ints([[1, 2]]), None, ints([[1.0, 2.0]])),
        lambda table, ints: table(ints([[1, 2]]), None, ints([1.0])),
    ],
)
def test_bad_bags(call):
    same_error(lambda lib: call(lib.nn.EmbeddingBag(5, 3), lib.tensor))
