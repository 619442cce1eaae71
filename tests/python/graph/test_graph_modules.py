"""A graph follows its modules' state, and leaves them as eager calls would."""

import collections
import copy
import types

import pytest
from graph_cases import Forward, assert_close, assert_same_state, batches, mlp

import oneflow as flow
from oneflow import nn
from oneflow.nn.graph import GraphModule, GraphTensor, Proxy


class Stateful(nn.Module):
    def __init__(self, step, **attributes):
        super().__init__()
        self.step = step
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, x):
        return self.step(self, x)


def replace_weight(model):
    model[0].weight = nn.Parameter(flow.randn(8, 4))


@pytest.mark.parametrize(
    ("change", "traces"),
    [
        (lambda model: model[0].weight.detach().mul_(2), 1),
        (lambda model: model.load_state_dict(mlp(1).state_dict()), 1),
        (lambda model: setattr(model[0].weight, "data", flow.randn(8, 4)), 1),
        (lambda model: model.load_state_dict(mlp(1).state_dict(), assign=True), 2),
        (replace_weight, 2),
        (lambda model: setattr(model[2], "bias", None), 2),
        (lambda model: model.__setitem__(1, nn.ReLU()), 2),
        (lambda model: model.append(nn.Sigmoid()), 2),
        (lambda model: model[1].register_forward_hook(lambda m, args, out: out * 2), 2),
    ],
)
def test_the_next_call_sees_a_change(change, traces):
    model, x = mlp(), flow.randn(2, 4)
    graph = Forward(model)
    before = graph(x)
    change(model)
    assert_close(graph(x), model(x))
    assert graph(x).tolist() != before.tolist() and graph.traces == traces


def test_a_weight_rebound_to_another_shape():
    model, x = nn.Linear(4, 2, bias=False), flow.randn(2, 4)
    graph = Forward(model)
    graph(x)
    model.weight.data = flow.randn(5, 4)
    assert_close(graph(x), model(x))


def test_replaced_attributes_and_closures():
    offset = flow.zeros(2)
    model = Stateful(
        lambda m, x: x * m.parts[0] + offset + (0 if m.mask is None else m.mask),
        parts=[flow.ones(2)],
        mask=None,
    )
    graph, x = Forward(model), flow.ones(2)
    assert graph(x).tolist() == [1, 1]
    model.mask = flow.ones(2)
    assert graph(x).tolist() == [2, 2]
    model.parts[0] = flow.full((2,), 5.0)
    assert graph(x).tolist() == [6, 6]
    offset = flow.ones(2)
    assert graph(x).tolist() == [7, 7]


def test_training_flags_are_those_of_the_first_call():
    model = nn.Dropout().eval()
    graph = Forward(model)
    graph(flow.ones(50))
    model.train()
    assert graph(flow.ones(60)).tolist() == [1] * 60
    assert model.training


@pytest.mark.parametrize("momentum", [0.1, None])
def test_batch_norm_statistics(momentum):
    ours, eager = (nn.BatchNorm1d(4, momentum=momentum) for _ in range(2))
    graph = Forward(ours)
    for _ in range(4):
        x = flow.randn(6, 4) + 2
        assert_close(graph(x), eager(x))
    assert_same_state(ours, eager)


def accumulate(m, x):
    previous = m.total
    m.total = m.total + x
    return previous


def recur(m, x):
    h, c = m.state or (x, x)
    m.state = (c + x, h * 2)
    return h + c


def remember(m, x):
    m.last = x * 2
    return x


def grow(m, x):
    m.cache.append(x + 1)
    return flow.cat(m.cache)


def extend(m, x):
    m.keys = flow.cat([m.keys, x])
    return m.keys


@pytest.mark.parametrize(
    ("step", "attributes", "traces"),
    [
        (accumulate, {"total": nn.Buffer(flow.zeros(2))}, 1),
        (accumulate, {"total": flow.zeros(2)}, 1),
        (recur, {"state": None}, 2),
        (remember, {}, 2),
        (remember, {"last": flow.zeros(2)}, 1),
        (grow, {"cache": []}, 5),
        (extend, {"keys": flow.zeros(0)}, 5),
    ],
)
def test_tensors_assigned_in_forward(step, attributes, traces):
    ours, eager = (Stateful(step, **copy.deepcopy(attributes)) for _ in range(2))
    graph = Forward(ours)
    for _ in range(5):
        x = flow.randn(2)
        assert_close(graph(x), eager(x))
        for name in attributes or ["last"]:
            assert repr(getattr(ours, name)) == repr(getattr(eager, name))
    assert graph.traces == traces


def test_a_reassigned_buffer_stays_the_same_object():
    model = Stateful(accumulate, total=nn.Buffer(flow.zeros(2)))
    total = model.total
    Forward(model)(flow.ones(2))
    assert model.total is total and total.tolist() == [1, 1]


def test_assignment_overwrites_no_tensor_of_the_users():
    start = flow.zeros(2)
    Forward(Stateful(accumulate, total=start))(flow.ones(2))
    assert start.tolist() == [0, 0]
    model, kept = Stateful(remember), []
    graph = Forward(model)
    for value in range(4):
        graph(flow.full((1,), float(value)))
        kept.append(model.last)
    assert [each.item() for each in kept] == [0, 2, 4, 6]


def test_a_hook_collects_activations():
    model, seen = mlp(), {}
    model[0].register_forward_hook(lambda module, args, out: seen.update(hidden=out))
    graph = Forward(model)
    for _ in range(4):
        x = flow.randn(2, 4)
        graph(x)
        assert_close(seen["hidden"], x @ model[0].weight.T + model[0].bias)
    assert graph.traces == 2


def test_a_backward_hook_collects_gradients():
    model, seen = mlp(), {}
    model[2].register_full_backward_hook(lambda module, into, out: seen.update(grad=out[0]))
    graph = nn.Graph.trace(lambda x, v: model(x).backward(v))
    for x, v in batches(3):
        graph(x, v)
        assert_close(seen["grad"], v)


def test_tensors_stored_in_unusual_places():
    def store(m, x):
        m.long.append(x + 1)
        m.weight.note = x + 2
        m.queue = collections.deque([x + 3], maxlen=2)
        m.box.value = x + 4

    box, weight = types.SimpleNamespace(), nn.Parameter(flow.ones(1))
    model = Stateful(store, long=[0] * 1000, weight=weight, box=box)
    graph = Forward(model)
    for start in range(3):
        graph(flow.tensor(start))
        stored = model.long[-1], weight.note, model.queue[0], box.value
        assert [each.item() - start for each in stored] == [1, 2, 3, 4]
    assert len(model.long) == 1003 and model.queue.maxlen == 2


def test_an_assigned_tensor_is_that_of_the_last_micro_batch():
    model = Stateful(remember)
    graph = Forward(model)
    graph.config.set_gradient_accumulation_steps(2)
    assert graph(flow.arange(4)).tolist() == [0, 1, 2, 3] and model.last.tolist() == [4, 6]


def test_a_graph_that_keeps_retracing_warns():
    graph = Forward(Stateful(grow, cache=[]))
    with pytest.warns(UserWarning, match="traced again") as caught:
        for _ in range(20):
            graph(flow.ones(1))
    assert [each.filename for each in caught] == [__file__]


def test_a_failed_trace_leaves_the_module_as_it_was():
    def fail(m, x):
        m.total, m.fresh = m.total + x, x * 2
        m.cache.append(x)
        m.eval()
        return x.item()

    model = Stateful(fail, total=nn.Buffer(flow.zeros(1)), cache=[])
    with pytest.raises(flow.TracingError):
        Forward(model)(flow.ones(1))
    assert model.total.item() == 0 and model.cache == [] and model.training
    assert not hasattr(model, "fresh")


def test_parameters_made_in_forward_are_refused():
    def make(m, x):
        m.layer = nn.Linear(1, 1)
        return m.layer(x)

    model = Stateful(make)
    with pytest.raises(flow.TracingError, match="eagerly first"):
        Forward(model)(flow.ones(1))
    assert not list(model.parameters())


def test_proxies():
    model = nn.ModuleDict({"body": mlp(), "heads": nn.ModuleList([nn.ReLU(), nn.Tanh()])})
    proxy = Forward(model).model
    assert isinstance(proxy, Proxy) and isinstance(proxy, nn.ModuleDict)
    assert proxy.to(nn.Module) is model and "body" in proxy and list(proxy) == ["body", "heads"]
    assert [head.to(nn.Module) for head in proxy.heads] == list(model.heads)
    assert [each.to(nn.Module) for each in proxy.modules()] == list(model.modules())
    settings = proxy["body"][0].to(GraphModule)
    assert settings is proxy.body[-3].config and settings.activation_checkpointing is None
    assert (settings.name_prefix, settings.name, settings.type) == ("model.body.", "0", "MODULE")
    settings.set_stage(1)
    assert repr(settings) == "(GraphModule:model.body.0(stage_id=1, ))"
    with pytest.warns(FutureWarning):
        settings.stage_id = 2
    assert settings.stage_id == 2
    weight = proxy.body[0].weight
    assert weight.to(flow.Tensor) is model.body[0].weight
    assert weight.to(GraphTensor).type == "PARAMETER"
    assert_close(weight * 2, flow.add(weight, weight))
    proxy.config = "its own"
    assert proxy.config == model.config == "its own"


@pytest.mark.parametrize(
    "function",
    [
        lambda ids, x: nn.functional.embedding(ids, x, padding_idx=-1, scale_grad_by_freq=True),
        lambda ids, x: nn.functional.embedding(ids, x.clone(), max_norm=0.5),
        lambda ids, x: nn.CrossEntropyLoss(x[0].abs(), label_smoothing=0.1)(x, ids),
        lambda ids, x: nn.functional.nll_loss(x, ids, ignore_index=0),
        lambda ids, x: nn.functional.layer_norm(x, (4,)),
        lambda ids, x: flow.autograd.functional.jacobian(lambda v: v.sin().sum(0), x),
        lambda ids, x: flow.autograd.functional.hessian(lambda v: (v**3).sum(), x),
        lambda ids, x: flow.autograd.functional.jvp(flow.tanh, x, x)[1],
        lambda ids, x: flow.stack([row * 2 for row in reversed(x)]),
    ],
)
def test_python_parts_of_the_package_trace(function):
    ids, x = flow.tensor([0, 2, 2]), flow.randn(3, 4)
    assert_close(nn.Graph.trace(function)(ids, x), function(ids, x))
