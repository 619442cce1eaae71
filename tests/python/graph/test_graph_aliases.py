"""Where tensors share memory, a graph does what eager mode does, or raises."""

import sys

import numpy as np
import pytest
from graph_cases import Train, assert_close, batches, eager_step, mlp

import oneflow as flow
from oneflow import nn
from oneflow.utils.checkpoint import checkpoint


@pytest.mark.parametrize(
    "alias", [lambda w: w.data, lambda w: w.detach(), nn.Parameter, lambda w: w.t()]
)
def test_a_tensor_used_only_through_an_alias_is_followed_when_rebound(alias):
    weight, x = flow.ones(2, 2), flow.ones(2, 2)
    graph = nn.Graph.trace(lambda x: x * alias(weight))
    graph(x)
    weight.data = flow.full((2, 2), 3.0)
    assert_close(graph(x), weight)


def test_a_tensor_used_only_for_its_dtype_or_shape_is_followed():
    model = nn.Linear(2, 3)
    graph = nn.Graph.trace(lambda x: x.to(model.weight.dtype) * len(model.bias))
    graph(flow.ones(()))
    model.double()
    assert graph(flow.ones(())).dtype == flow.float64
    model.bias.data = flow.ones(5, dtype=flow.float64)
    assert graph(flow.ones(())).item() == 5


def test_a_gradient_that_copies_an_input_is_from_before_the_update():
    class Dot(flow.autograd.Function):
        @staticmethod
        def forward(ctx, weight, x):
            ctx.save_for_backward(x)
            return weight @ x

        @staticmethod
        def backward(ctx, grad):
            return ctx.saved_tensors[0].clone(), None

    class Step(nn.Graph):
        def build(self, x):
            (first.sum() + Dot.apply(second, x)).backward()

    first, second = nn.Parameter(flow.ones(3)), nn.Parameter(flow.full((3,), 5.0))
    graph = Step()
    graph.weights = nn.ParameterList([first, second])
    graph.add_optimizer(flow.optim.SGD([{"params": [first]}, {"params": [second]}], lr=1))
    graph(first.detach())
    assert (first.tolist(), second.tolist()) == ([0] * 3, [4] * 3)


def set_through(x, i):
    x[i][0] = 5


def add_after_assigning(x, i):
    row = x[i]
    x[i] = row
    row += 1


@pytest.mark.parametrize("write", [set_through, add_after_assigning, lambda x, i: x[:, i].zero_()])
def test_a_write_through_a_traced_position_is_never_lost(write):
    x, expected, i = flow.ones(2, 2), flow.ones(2, 2), flow.tensor(1)
    with pytest.raises(flow.TracingError, match=r"is a copy[\s\S]*test_graph_aliases.py"):
        nn.Graph.trace(write)(x, i)
    with pytest.warns(UserWarning, match="is a copy"):
        flow.compile(write)(x, i)
    write(expected, i)
    assert_close(x, expected)


def test_assigning_at_a_traced_position():
    def function(x, i):
        x[i] += 1
        x[i, 0] *= 3
        x[:, i] = x[i].clone().neg_()
        return x[i]

    graph = nn.Graph.trace(function)
    for i in flow.tensor([0, 1]):
        x, expected = flow.ones(2, 2), flow.ones(2, 2)
        assert_close(graph(x, i), function(expected, i))
        assert_close(x, expected)


VIEWS = [
    lambda x: x[:2, :2],
    lambda x: x[0].view(2, 2),
    lambda x: x[0].view(2, 2).t(),
]


@pytest.mark.parametrize("make", [nn.Graph.trace, flow.compile(fullgraph=True)])
@pytest.mark.parametrize("first", range(len(VIEWS)))
def test_an_argument_is_written_only_where_eager_writes_it(make, first):
    def function(x):
        x.data[0].add_(1)
        return x.contiguous().mul_(2), x.reshape(-1).neg_()

    graph = make(function)
    for view in VIEWS[first:] + VIEWS[:first]:
        x, expected = flow.arange(16.0).view(4, 4), flow.arange(16.0).view(4, 4)
        for got, value in zip(graph(view(x)), function(view(expected)), strict=True):
            assert_close(got, value)
        assert_close(x, expected)


def test_an_expanded_argument_is_written_only_eagerly():
    x = flow.zeros(2)
    assert nn.Graph.trace(lambda x: x.contiguous().add_(1))(x.expand(3, 2)).sum().item() == 6
    with pytest.raises(RuntimeError, match="Clone it"):
        nn.Graph.trace(lambda x: x[0].add_(1))(x.expand(3, 2))
    assert x.tolist() == [0, 0]
    with pytest.warns(UserWarning, match="eagerly"):
        flow.compile(lambda x: x[0].add_(1))(x.expand(3, 2))
    assert x.tolist() == [1, 1]


def test_compile_leaves_reshaping_an_argument_to_eager():
    x = flow.zeros(2, 3)
    with pytest.warns(UserWarning, match="changes the shape"):
        flow.compile(lambda x: x.t_())(x)
    assert x.shape == (3, 2)


def test_a_trace_sets_the_callers_saved_tensor_hooks_aside():
    models, packed, (data,) = (mlp(), mlp()), [], batches(1)
    ours, theirs = (flow.optim.SGD(each.parameters(), lr=0.1) for each in models)
    leaf = flow.ones(1, requires_grad=True)
    with flow.autograd.graph.saved_tensors_hooks(lambda x: packed.append(x) or x, lambda x: x):
        loss = Train(models[0], ours)(*data)
        assert not packed
        leaf.sin()
    assert len(packed) == 1
    assert_close(loss, eager_step(models[1], theirs, *data))
    loss, _ = checkpoint(lambda a: (Train(models[0], ours)(*data), a.sin()), leaf)
    assert_close(loss, eager_step(models[1], theirs, *data))


def test_the_step_of_an_optimizer_that_a_graph_cannot_see_is_refused(monkeypatch):
    model = mlp()
    monkeypatch.setattr(sys, "optimizer", flow.optim.Adam(model.parameters()), raising=False)

    def function(x):
        model(x).sum().backward()
        sys.optimizer.step()

    with pytest.raises(flow.TracingError, match=r"Adam.step\(\)"):
        nn.Graph.trace(function)(flow.ones(4))
    assert not sys.optimizer.state


def test_a_parameter_takes_an_array_with_gradients_on():
    weight = nn.Parameter(flow.zeros(2))
    product = (weight * weight).sum()
    assert weight.copy_(np.array([1.0, 2.0])) is weight
    assert weight.tolist() == [1, 2] and weight.is_leaf and weight.requires_grad
    with pytest.raises(RuntimeError, match="inplace"):
        product.backward()
    with pytest.raises(RuntimeError, match="leaf"):
        weight.copy_(flow.ones(2))
