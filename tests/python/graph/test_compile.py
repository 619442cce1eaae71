"""`flow.compile` gives what eager gives, through a graph where it can."""

import copy
import pickle
import warnings

import pytest
from graph_cases import assert_close, assert_same_state, batches, eager_step, mlp

import oneflow as flow
from oneflow import nn

pytestmark = pytest.mark.filterwarnings("error")

GAIN = 1


class Probe(nn.Module):
    """Also returns whether it ran as a graph."""

    def __init__(self):
        super().__init__()
        self.body, self.drop, self.scale = mlp(), nn.Dropout(1.0), 1.0

    def forward(self, x):
        return self.drop(self.body(x)) * self.scale * GAIN, x.is_lazy


@flow.no_grad()
def test_a_module_follows_flags_scalars_globals_and_autocast(monkeypatch):
    model, x = Probe(), flow.randn(2, 4)
    compiled = flow.compile(model, mode="max-autotune", dynamic=False)
    for change in (
        compiled.train,
        compiled.eval,
        lambda: setattr(compiled, "scale", 3),
        lambda: monkeypatch.setitem(globals(), "GAIN", 2),
        model.drop.train,
        lambda: setattr(model.drop, "p", 0.0),
    ):
        change()
        got, traced = compiled(x)
        assert traced
        assert_close(got, model(x)[0])
    with flow.autocast("cpu"):
        assert compiled(x)[0].dtype == flow.bfloat16


@flow.no_grad()
def test_switching_modes_reuses_plans():
    model, x = Probe(), flow.randn(2, 4)
    compiled = flow.compile(model)
    for step in range(30):
        model.scale = float("1.5")
        assert compiled.train(step % 2 == 0)(x)[1]


def test_the_wrapper_stands_for_the_module():
    model, x = Probe().eval(), flow.randn(2, 4)
    compiled = flow.compile(model)
    assert compiled._orig_mod is model and compiled.body is model.body and not compiled.training
    assert list(compiled.state_dict()) == [f"_orig_mod.{key}" for key in model.state_dict()]
    for source in (nn.ModuleDict({"body": mlp(1)}), flow.compile(Probe())):
        compiled.load_state_dict(source.state_dict())
        assert_same_state(model.body, source.body)
    with flow.no_grad():
        for other in (copy.deepcopy(compiled), pickle.loads(pickle.dumps(compiled))):
            other.scale = 2
            assert_close(other(x)[0], compiled(x)[0] * 2)
            assert other(x)[1]


@flow.no_grad()
def test_compiling_in_place():
    model, x = Probe().eval(), flow.randn(2, 4)
    expected = model(x)[0]
    model.compile(fullgraph=True)
    assert model(x)[1] and list(model.state_dict()) == list(Probe().state_dict())
    other = pickle.loads(pickle.dumps(model))
    other.scale = 2
    assert_close(model(x)[0], expected)
    assert_close(other(x)[0], expected * 2)


def test_functions_methods_and_closures():
    shift = 1

    @flow.compile(fullgraph=True)
    def shifted(x):
        """Its own."""
        return x + shift

    class Holder:
        def __init__(self):
            self.by = 2

        @flow.compile
        def scaled(self, x):
            return shifted(x) * self.by

    holder, x = Holder(), flow.ones(1)
    assert (shifted.__doc__, shifted(x).item(), holder.scaled(x).item()) == ("Its own.", 2, 4)
    holder.by = 3
    assert holder.scaled(x).item() == 6
    shift = 2
    assert (shifted(x).item(), holder.scaled(x).item()) == (3, 9)
    assert nn.Graph.trace(shifted)(x).item() == 3


def test_training_runs_eagerly_and_warns_once():
    model, eager = Probe().eval(), mlp()
    compiled = flow.compile(model.body)
    optimizers = [flow.optim.SGD(each.parameters(), 0.1) for each in (compiled, eager)]
    with pytest.warns(UserWarning, match="needs gradients") as caught:
        for rows, (x, y) in enumerate(batches(4), 1):
            for each, optimizer in zip((compiled, eager), optimizers, strict=True):
                eager_step(each, optimizer, x[:rows], y[:rows])
    assert len(caught) == 1
    assert_same_state(model.body, eager)
    assert flow.compile(model.requires_grad_(False))(x)[1]


def test_a_whole_step_and_its_parts_run_eagerly():
    def train(wrap, whole):
        model = mlp()
        optimizer = flow.optim.SGD(model.parameters(), 0.1)
        step, update = wrap(eager_step), wrap(optimizer.step)
        clip = wrap(lambda: nn.utils.clip_grad_norm_(model.parameters(), 0.01))
        for x, y in batches(3):
            if whole:
                step(model, optimizer, x, y)
            else:
                model(x).sum().backward()
                clip(), update()
        return model

    for whole in (True, False):
        with pytest.warns(UserWarning, match="eagerly"):
            assert_same_state(train(flow.compile, whole), train(lambda f: f, whole), 0)


def test_a_failed_trace_is_remembered_for_its_key_only():
    def function(x, branch):
        return (-x if branch and x.sum() < 0 else x), x.is_lazy

    compiled = flow.compile(function)
    with pytest.warns(UserWarning, match=r"test_compile\.py"):
        assert compiled(flow.ones(1), True)[0].item() == 1
    assert compiled(-flow.ones(1), True)[0].item() == 1
    assert compiled(flow.ones(1), False)[1]
    with pytest.raises(flow.TracingError):
        flow.compile(function, fullgraph=True)(flow.ones(1), True)
    with pytest.raises(flow.TracingError, match="gradients"):
        flow.compile(mlp(), fullgraph=True)(flow.ones(4))


def test_side_effects_happen_once_a_call():
    calls, given = 0, []

    @flow.compile
    def count(x):
        nonlocal calls
        calls += 1
        return x * calls

    with pytest.warns(UserWarning, match="has changed"):
        assert [count(flow.ones(())).item() for _ in range(12)] == list(range(1, 13))
    with pytest.warns(UserWarning, match="container"):
        flow.compile(lambda items, x: items.append(x + 1))(given, flow.ones(()))
    assert [each.item() for each in given] == [2]


def test_what_a_job_refuses_runs_eagerly():
    x = flow.arange(4.0)
    with pytest.warns(UserWarning, match="eagerly"):
        assert flow.compile(lambda a, b: a.add_(1) + b)(x[:2], x[1:3]).tolist() == [3, 4]
    out, weight = flow.zeros(1), flow.ones(1, requires_grad=True)
    with pytest.warns(UserWarning, match="gradients"):
        flow.compile(lambda out: out.copy_(weight * 2).shape)(out)
    assert out.requires_grad


def test_errors_and_options():
    with warnings.catch_warnings(), pytest.raises(RuntimeError, match="shape|size"):
        warnings.simplefilter("ignore")
        flow.compile(flow.matmul)(flow.ones(2, 3), flow.ones(2, 3))
    model = mlp()
    assert flow.compile(model, disable=True) is flow.compile(disable=True)(model) is model
    with pytest.raises(RuntimeError, match="mode"):
        flow.compile(model, mode="fastest")
    with pytest.raises(TypeError, match="int"):
        flow.compile(3)
