import copy
import pickle
from inspect import signature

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
    ("RMSprop", {}),
    ("RMSprop", {"momentum": 0.8, "weight_decay": 0.1}),
    ("RMSprop", {"centered": True, "alpha": 0.7, "eps": 0.01, "maximize": True}),
    ("RMSprop", {"centered": True, "momentum": 0.5}),
    ("Adagrad", {}),
    ("Adagrad", {"lr_decay": 0.2, "weight_decay": 0.1, "maximize": True}),
    ("Adagrad", {"initial_accumulator_value": 0.5, "eps": 0.01}),
    ("Adadelta", {}),
    ("Adadelta", {"rho": 0.6, "eps": 0.01, "weight_decay": 0.1, "maximize": True}),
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
    for steps in (range(0), range(1), range(1, 40)):
        np.testing.assert_allclose(advance(flow, *ours, steps), advance(torch, *theirs, steps))
        state, expected = (pair[1].state_dict()["state"] for pair in (ours, theirs))
        assert list(state) == list(expected)
        for index in expected:
            extra = {"step"} if "dampening" in options else set()
            assert set(state[index]) == set(expected[index]) | extra
            for key, value in expected[index].items():
                np.testing.assert_allclose(state[index][key].numpy(), value.numpy())


@pytest.mark.parametrize("name", dict(CASES))
def test_the_signature_extends_pytorchs(name):
    ours, theirs = (
        [
            (p.name, p.kind, p.default)
            for p in signature(getattr(lib.optim, name)).parameters.values()
        ]
        for lib in (flow, torch)
    )
    assert ours[: len(theirs)] == theirs
    assert ours[-1][0] == "contiguous_params"


@pytest.mark.parametrize(("name", "options"), CASES, ids=str)
def test_large_strided_float32_parameters(name, options):
    results = []
    for lib in (flow, torch):
        rng = np.random.default_rng(0)

        def draw(*shape, lib=lib, rng=rng):
            return lib.tensor(rng.uniform(0.5, 2, shape).astype(np.float32))

        params = [draw(211, 173).t(), draw(0), draw(), draw(40, 1001)[:, ::2], draw(67)]
        optimizer = getattr(lib.optim, name)(params, lr=0.01, **options)
        for _ in range(3):
            for param in params:
                param.grad = draw(*param.shape)
            optimizer.step()
        results.append(np.concatenate([param.numpy().ravel() for param in params]))
    np.testing.assert_allclose(*results, rtol=1e-5, atol=1e-5)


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
        lambda optim, p: optim.RMSprop([p], alpha=-1),
        lambda optim, p: optim.RMSprop([p], momentum=-1),
        lambda optim, p: optim.Adagrad([p], lr_decay=-1),
        lambda optim, p: optim.Adagrad([p], initial_accumulator_value=-1),
        lambda optim, p: optim.Adadelta([p], rho=1.5),
        lambda optim, p: optim.SGD([p]).load_state_dict({"state": {}, "param_groups": []}),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(Exception) as expected:
        call(torch.optim, torch.ones(2, requires_grad=True))
    with pytest.raises(expected.type):
        call(flow.optim, flow.ones(2, requires_grad=True))


def test_a_group_that_is_passed_as_a_dict_stays_shared(lib):
    group = {"params": [lib.ones(1, requires_grad=True)]}
    optimizer = lib.optim.SGD([group], lr=1.0)
    group["lr"] = 0.5
    assert optimizer.param_groups[0]["lr"] == 0.5
