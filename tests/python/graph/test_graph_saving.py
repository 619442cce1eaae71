"""`state_dict`, and jobs that run without their source."""

import collections
import copy
import dataclasses
import io
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from graph_cases import Forward, Train, assert_close, assert_same_state, batches, mlp

import oneflow as flow
from oneflow import nn, optim
from oneflow.nn.graph._runtime_state import _checksum

Scores = collections.namedtuple("Scores", "logits notes")


@dataclasses.dataclass
class Best:
    index: flow.Tensor


class Rich(Forward):
    def build(self, x, *, scale=1.0):
        logits = self.model(x) * scale
        return Scores(logits, {"best": Best(logits.argmax(1)), 3: [None, np.arange(2), x.shape]})


def trainer(seed=0, scheduled=True):
    model = mlp(seed).insert(1, nn.BatchNorm1d(8))
    group = {"params": model.parameters(), "clip_grad_max_norm": 0.5, "clip_grad_norm_type": 2}
    optimizer = optim.Adam([group], 0.01)
    scheduler = optim.lr_scheduler.ExponentialLR(optimizer, 0.8) if scheduled else None
    return Train(model, optimizer, scheduler, flow.amp.GradScaler(growth_interval=2))


def loaded(state, graph=None):
    graph = graph or nn.Graph()
    buffer = io.BytesIO()
    flow.save(state, buffer)
    graph.load_runtime_state_dict(flow.load(io.BytesIO(buffer.getvalue())))
    return graph


def test_the_names_in_a_state_dict():
    graph = trainer()
    assert list(graph.state_dict()) == ["model"]
    graph(*batches(1)[0])
    state = graph.state_dict()
    names = [name for name, _ in graph.model.named_parameters("model")]
    assert set(state) == {
        "model",
        "System-Train-TrainStep",
        "System-Train-Schedule",
        "System-Train-DynamicLossScale-loss_scale",
        "System-Train-DynamicLossScale-good_step_counter",
        *(f"{name}-{key}" for name in names for key in ("m", "v", "step")),
    }
    assert list(state["model"]) == list(graph.model.state_dict())
    assert state["System-Train-TrainStep"].tolist() == [1]


def test_loading_rewinds_a_compiled_graph_exactly():
    graph, data = trainer(), batches(8)
    for batch in data[:3]:
        graph(*batch)
    saved = copy.deepcopy(graph.state_dict())
    losses = [graph(*batch).item() for batch in data[3:]]
    graph.load_state_dict(saved)
    assert [graph(*batch).item() for batch in data[3:]] == losses
    assert graph.traces == 1


def test_free_tensors_are_state():
    def counter():
        count = flow.zeros(2)
        return nn.Graph.trace(lambda x: count.add_(x))

    first, second = counter(), counter()
    first(flow.ones(2))
    assert list(first.state_dict()) == ["FreeEagerTensor-0"]
    second.load_state_dict(first.state_dict())
    assert second(flow.ones(2)).tolist() == [2, 2]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda state: state.pop("model"), "missing.*model"),
        (lambda state: state.update(other=1), "unexpected.*other"),
        (lambda state: state.update({"model.0.bias-m": flow.ones(1)}), r"shape \(8,\)"),
        (lambda state: state.update({"System-Train-Schedule": {}}), "optimizers"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(edit, message):
    source, target = trainer(), trainer(1)
    source(*batches(1)[0])
    state = source.state_dict()
    edit(state)
    with pytest.raises(RuntimeError, match=message):
        target.load_state_dict(state)
    assert_same_state(target.model, trainer(1).model, 0)


def test_a_fresh_process_runs_every_plan(tmp_path, child_environment):
    graph, x = Rich(mlp()), flow.randn(5, 4)
    expected = [graph(x).logits.tolist(), graph(x[:2], scale=2.0).logits.tolist()]
    training, data = trainer(scheduled=False), batches(5)
    training(*data[0])
    states = [each.runtime_state_dict(with_eager=True) for each in (graph, training)]
    (tmp_path / "saved").write_bytes(pickle.dumps((states, x, data[1:])))
    script = """
import json, pickle, sys
import oneflow as flow
states, x, data = pickle.load(open(sys.argv[1], "rb"))
graph, training = flow.nn.Graph(), flow.nn.Graph()
graph.load_runtime_state_dict(states[0])
training.load_runtime_state_dict(states[1])
results = [graph(x), graph(x[:2], scale=2.0)]
assert results[0].notes["best"].index.tolist() == results[0].logits.argmax(1).tolist()
assert repr(results[0].notes[3]) == repr([None, __import__("numpy").arange(2), x.shape])
assert "graph_cases" not in sys.modules
print(json.dumps([[r.logits.tolist() for r in results], [training(*b).item() for b in data]]))
"""
    command = [sys.executable, "-c", script, tmp_path / "saved"]
    done = subprocess.run(command, env=child_environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [expected, [training(*batch).item() for batch in data[1:]]]


def test_a_loaded_graph_keeps_classes_at_hand_and_saves_again():
    graph, x = Rich(mlp()), flow.randn(5, 4)
    expected = graph(x)
    again = loaded(loaded(graph.runtime_state_dict(with_eager=True)).runtime_state_dict())
    got = again(x)
    assert type(got) is Scores and type(got.notes["best"]) is Best
    assert_close(got.logits, expected.logits, 0)
    with pytest.raises(RuntimeError, match=r"loaded plans.*float32\[1, 4\]"):
        again(x[:1])


def test_without_the_weights_a_graph_uses_its_own():
    graph, x = Forward(mlp()), flow.randn(5, 4)
    graph(x)
    state = graph.runtime_state_dict()
    with pytest.raises(ValueError, match="with_eager"):
        loaded(state)
    with pytest.raises(ValueError, match="model.0.weight"):
        loaded(state, Forward(mlp().double()))
    other = loaded(state, Forward(mlp(1)))
    assert_close(other(x), mlp(1)(x))
    assert other.traces == 0
    assert_close(other(x[:1]), mlp(1)(x[:1]))


def test_a_loaded_training_graph_goes_on_with_its_schedule():
    graph, data = trainer(), batches(7)
    for batch in data[:3]:
        graph(*batch)
    state = graph.runtime_state_dict(with_eager=True)
    other = loaded(state, trainer(1))
    for batch in data[3:]:
        assert other(*batch).item() == graph(*batch).item()
    assert_same_state(other.model, graph.model, 0)
    assert other.traces == 0
    with pytest.warns(UserWarning, match="rate stays fixed"):
        loaded(state)


@pytest.fixture
def state():
    graph = Forward(nn.Linear(2, 2))
    graph(flow.ones(1, 2))
    return graph.runtime_state_dict(with_eager=True)


def sealed(state, **changes):
    """A state whose outer checksum hides the damage, so that the inner checks meet it."""
    state = {**state, **changes}
    return {**state, "checksum": _checksum(state["manifest"], state["exe_plan"])}


def assert_refused(state):
    graph = nn.Graph()
    with pytest.raises(ValueError):
        graph.load_runtime_state_dict(state)
    assert not graph.is_compiled


def test_a_damaged_job_is_refused(state):
    (job,) = state["exe_plan"]
    for at in range(len(job)):
        flips = [job[:at] + bytes([job[at] ^ bits]) + job[at + 1 :] for bits in (1, 0x80, 0xFF)]
        for damaged in (job[:at], *flips):
            assert_refused({**state, "exe_plan": [damaged]})
            assert_refused(sealed(state, exe_plan=[damaged]))
    assert loaded(sealed(state))(flow.ones(1, 2)).shape == (1, 2)


def test_a_damaged_description_is_refused(state):
    text = state["manifest"]
    for at in range(len(text)):
        assert_refused({**state, "manifest": text[:at] + chr(ord(text[at]) ^ 1) + text[at + 1 :]})
        assert_refused(sealed(state, manifest=text[:at]))
    for result in ("1", "-1", "null", '["eval", "1"]', '["tuple", 0, 9]', '["dtype", "add"]'):
        assert_refused(sealed(state, manifest=text.replace('"result": 0', f'"result": {result}')))
    assert_refused(sealed(state, manifest=text.replace('"format": 1', '"format": 2')))
    for key in ("manifest", "exe_plan", "states", "checksum", "training"):
        assert_refused({**state, key: None})
        assert_refused({name: value for name, value in state.items() if name != key})
    for weight in (flow.ones(3, 2), flow.ones(2, 2).double(), flow.ones(2, 2, device="meta"), 1):
        assert_refused({**state, "states": {**state["states"], "model.weight": weight}})


def test_another_version_warns(state):
    with pytest.warns(UserWarning, match="0.0.1"):
        loaded({**state, "oneflow_version": "0.0.1"})


def test_what_cannot_be_saved():
    graph = nn.Graph.trace(lambda x, function: function(x))
    with pytest.raises(RuntimeError, match="call it first"):
        graph.runtime_state_dict()
    graph(flow.ones(1), lambda x: x + 1)
    with pytest.raises(TypeError, match="function"):
        graph.runtime_state_dict()
