"""Most scenarios run under both frameworks, and must observe the same things."""

import copy
import pickle
from collections import OrderedDict

import pytest
import torch

import oneflow as flow


def like_torch(scenario):
    def test():
        assert scenario(flow) == scenario(torch)

    return test


def outcome(call):
    try:
        call()
    except Exception as error:
        return type(error)
    return None


def build(lib):
    nn = lib.nn
    shared = nn.Linear(2, 2)
    model = nn.Sequential(OrderedDict(a=shared, norm=nn.BatchNorm1d(2), b=nn.Sequential(shared)))
    model.scratch = nn.Buffer(lib.zeros(1), persistent=False)
    model.register_buffer("count", lib.tensor([1]))
    model.gain = nn.Parameter(lib.ones(1))
    return model


@like_torch
def test_traversal(lib):
    model = build(lib)
    walks = [
        getattr(model, f"named_{kind}")(prefix="m", remove_duplicate=unique)
        for kind in ("parameters", "buffers", "modules")
        for unique in (True, False)
    ]
    applied = []
    model.apply(lambda module: applied.append(type(module).__name__))
    state = model.state_dict()
    names = [[name for name, _ in walk] for walk in [*walks, model.named_children()]]
    return names, applied, list(state), dict(state._metadata), repr(model)


@like_torch
def test_misuse(lib):
    model, nn = build(lib), lib.nn
    calls = [
        lambda: setattr(model, "gain", lib.ones(1)),
        lambda: setattr(model, "a", 1),
        lambda: setattr(model, "count", 1),
        lambda: model.register_buffer("x.y", None),
        lambda: model.register_buffer("gain", None),
        lambda: model.add_module("train", None),
        lambda: model.add_module(1, None),
        lambda: model.get_submodule("a.weight"),
        lambda: model.get_parameter("count"),
        lambda: model.get_buffer("gain"),
        lambda: model.set_submodule("b.new", nn.ReLU(), strict=True),
        lambda: model.set_submodule("b.new", nn.ReLU()),
        lambda: model.to(lib.int64),
        lambda: model.train("yes"),
        lambda: model.load_state_dict([]),
        lambda: model.load_state_dict({}),
        lambda: model.load_state_dict({"gain": lib.ones(2)}, strict=False),
        lambda: model[9],
        lambda: nn.Module()(),
        lambda: nn.Module(1),
        lambda: setattr(nn.Linear.__new__(nn.Linear), "child", model),
        lambda: delattr(model, "nothing"),
    ]
    return [outcome(call) for call in calls]


@like_torch
def test_look_up_follows_the_tables(lib):
    class Layer(lib.nn.Linear):
        pass

    class Fixed:
        weight = "mixin"

    layer = Layer(1, 1)
    seen = [layer.weight is layer.weight, hasattr(Layer, "weight")]
    layer._parameters["weight"] = "edited"
    seen.append(layer.weight)
    layer._buffers["weight"] = layer._parameters.pop("weight")
    seen.append(layer.weight)
    del layer.weight
    seen += [hasattr(layer, "weight"), "weight" in dir(layer)]
    layer.weight = "plain"
    mixed = type("Mixed", (Layer, Fixed), {})
    return seen, layer.weight, mixed.weight, mixed.__new__(mixed).weight


@like_torch
def test_forward_hooks(lib):
    class Add(lib.nn.Module):
        def forward(self, x, y=0):
            return x + y

    module, log, hooks = Add(), [], lib.nn.modules.module
    module.register_forward_pre_hook(lambda m, args: args[0] * 2)
    module.register_forward_pre_hook(
        lambda m, args, kwargs: ((args[0] + 1,), {"y": 10}), prepend=True, with_kwargs=True
    )
    module.register_forward_hook(lambda m, args, out: log.append(out), always_call=True)
    module.register_forward_hook(
        lambda m, args, kwargs, out: out * kwargs["y"], prepend=True, with_kwargs=True
    )
    with (
        hooks.register_module_forward_pre_hook(lambda m, args: log.append(args)),
        hooks.register_module_forward_hook(lambda m, args, out: -out),
    ):
        log.append(module(1))
    return module(1), outcome(lambda: module(None)), log


@like_torch
def test_state_hooks_and_extra_state(lib):
    log = []

    class Stateful(lib.nn.Linear):
        def get_extra_state(self):
            return "extra"

        def set_extra_state(self, state):
            log.append(state)

    def rename(old, new):
        return lambda m, state, prefix, *_: state.update({prefix + new: state.pop(prefix + old)})

    model = lib.nn.Sequential(Stateful(1, 1))
    model[0].register_state_dict_pre_hook(lambda m, prefix, keep_vars: log.append(prefix))
    model[0].register_state_dict_post_hook(rename("weight", "w"))
    model[0].register_load_state_dict_pre_hook(rename("w", "weight"))
    model.register_load_state_dict_post_hook(lambda m, keys: keys.unexpected_keys.remove("x"))
    state = {**model.state_dict(), "x": 1, "0.y": 1, "0.bias.z": 1, "1.weight": 1}
    del state["0.bias"]
    missing, unexpected = model.load_state_dict(state, strict=False)
    return list(state), missing, sorted(unexpected), log


@like_torch
def test_conversion_keeps_parameters_and_gradients(lib):
    model = build(lib)
    weight = model.a.weight
    model(lib.ones(3, 2)).sum().backward()
    model.to(lib.float64)
    dtypes = [str(t.dtype).split(".")[1] for t in (weight.grad, *model.state_dict().values())]
    model.zero_grad(set_to_none=False)
    conv = lib.nn.Conv2d(2, 3, 2).to(memory_format=lib.channels_last)
    return model.a.weight is weight, dtypes, weight.grad.tolist(), conv.weight.stride()


@like_torch
def test_building_on_meta(lib):
    state = {"weight": lib.ones(1, 2, dtype=lib.float64), "bias": lib.ones(1)}
    layer = lib.nn.Linear(2, 1, device="meta").requires_grad_(False)
    layer.load_state_dict(state, assign=True)
    empty = lib.nn.BatchNorm1d(2).to("meta").to_empty(device="cpu")
    shared = layer.weight.data_ptr() == state["weight"].data_ptr()
    return shared, layer.weight.requires_grad, [t.device.type for t in empty.state_dict().values()]


@like_torch
def test_containers(lib):
    nn = lib.nn
    sequence = nn.Sequential(nn.ReLU(), nn.Tanh(), nn.Sigmoid())
    seen = [repr(sequence[1:]), repr(sequence * 2), repr(sequence + sequence)]
    sequence.insert(-1, nn.GELU()).pop(0)
    modules = nn.ModuleList(sequence)
    modules += [nn.ReLU(), nn.ReLU()]
    modules[-3] = nn.SiLU()
    del modules[:1]
    table = nn.ModuleDict({"b": nn.ReLU(), "a": modules})
    table.update([("c", sequence)])
    table.pop("b")
    values = nn.ParameterList([lib.ones(2, 3), 1]).append(lib.ones(1))
    named = nn.ParameterDict({"b": lib.ones(1), "a": 1}) | nn.ParameterDict({"c": lib.ones(2)})
    keys = [list(named), list(named.state_dict()), list(values[1:].state_dict())]
    return seen, repr(table), repr(values).replace("oneflow", "torch"), keys


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_copies_keep_ties_and_are_independent(clone):
    model = build(flow).eval()
    twin = clone(model)
    x = flow.ones(3, 2)
    assert twin(x).tolist() == model(x).tolist()
    assert twin.a is twin.b[0] and list(twin.state_dict()) == list(model.state_dict())
    flow.nn.init.zeros_(twin.gain)
    assert model.gain.item() == 1
