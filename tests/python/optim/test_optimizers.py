import copy
import pickle

import numpy as np
import pytest
import torch

import oneflow as flow

CASES = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3, "maximize": True}),
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("Adam", {"weight_decay": 0.1}),
    ("Adam", {"amsgrad": True, "betas": (0.5, 0.6), "maximize": True}),
    ("AdamW", {}),
]


def build(lib, name, options):
    params = [lib.nn.Parameter(lib.ones(n, dtype=lib.float64)) for n in (3, 2, 4)]
    groups = [{"params": params[:2]}, {"params": params[2], "lr": 0.3}]
    return params, getattr(lib.optim, name)(groups, lr=0.1, **options)


def advance(lib, params, optimizer, steps):
    for step in steps:
        rng = np.random.default_rng(step)
        optimizer.zero_grad()
        # One parameter sits out each step, so their counts differ.
        for index, param in enumerate(params):
            if index != step % 3:
                param.grad = lib.tensor(rng.standard_normal(len(param)))
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.9
    return np.concatenate([param.tolist() for param in params])


@pytest.mark.parametrize(("name", "options"), CASES, ids=str)
def test_steps_match(name, options):
    ours, theirs = build(flow, name, options), build(torch, name, options)
    assert repr(ours[1]) == repr(theirs[1])
    np.testing.assert_allclose(advance(flow, *ours, range(6)), advance(torch, *theirs, range(6)))


@pytest.mark.parametrize(("source", "target"), [(torch, flow), (flow, torch), (flow, flow)])
@pytest.mark.parametrize(("name", "options"), CASES, ids=str)
def test_training_resumes_across_frameworks(source, target, name, options):
    params, optimizer = build(source, name, options)
    advance(source, params, optimizer, range(3))
    saved = optimizer.state_dict()
    saved["state"] = {
        index: {key: target.tensor(value.numpy()) for key, value in state.items()}
        for index, state in saved["state"].items()
    }
    resumed_params, resumed = build(target, name, {})
    for new, old in zip(resumed_params, params, strict=True):
        new.data = target.tensor(old.detach().numpy())
    resumed.load_state_dict(saved)
    np.testing.assert_allclose(
        advance(target, resumed_params, resumed, range(3, 6)),
        advance(source, params, optimizer, range(3, 6)),
    )


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_carries_on(clone):
    original = build(flow, "AdamW", {})
    advance(flow, *original, range(2))
    twin = clone(original)
    assert advance(flow, *twin, [2]).tolist() == advance(flow, *original, [2]).tolist()


def test_closure_and_hooks_in_a_subclass():
    class Wrapped(flow.optim.SGD):
        def step(self, closure=None):
            return super().step(closure)

    param, log = flow.ones(1, requires_grad=True), []
    optimizer = Wrapped([param], lr=0.25)

    def closure():
        (2 * param).backward()
        return "loss"

    optimizer.register_step_pre_hook(lambda opt, args, kwargs: (args, {"closure": closure}))
    optimizer.register_step_post_hook(lambda opt, args, kwargs: log.append(param.item()))
    with flow.no_grad():
        assert optimizer.step() == "loss"
    assert log == [0.5]


@pytest.mark.parametrize(
    "call",
    [
        lambda optim, p: optim.SGD(p),
        lambda optim, p: optim.SGD([]),
        lambda optim, p: optim.SGD([1]),
        lambda optim, p: optim.SGD([p * 2]),
        lambda optim, p: optim.SGD([{"params": {p}}]),
        lambda optim, p: optim.SGD([{"params": p}, {"params": p}]),
        lambda optim, p: optim.SGD([("p", p), p.detach()]),
        lambda optim, p: optim.SGD([p], lr=-1),
        lambda optim, p: optim.SGD([p], nesterov=True),
        lambda optim, p: optim.Adam([p], betas=(0.9, 1.0)),
        lambda optim, p: optim.AdamW([p], eps=-1),
        lambda optim, p: optim.SGD([p]).load_state_dict({"state": {}, "param_groups": []}),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(Exception) as expected:
        call(torch.optim, torch.ones(2, requires_grad=True))
    with pytest.raises(expected.type):
        call(flow.optim, flow.ones(2, requires_grad=True))
