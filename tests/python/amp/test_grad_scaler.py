import math

import pytest
import torch

import oneflow as flow


def setup(lib):
    weight = lib.tensor([1.0, 2.0], requires_grad=True)
    return weight, lib.optim.SGD([weight], lr=0.25)


def history(lib, **options):
    (a, first), (b, second) = setup(lib), setup(lib)
    scaler, log = lib.amp.GradScaler("cpu", growth_interval=2, **options), []
    for step, factor in enumerate([1, 1, 1, math.inf, 1, math.nan, 1, 1, 1, 1]):
        a.grad = b.grad = None
        lib.autograd.backward(scaler.scale([a.sum() * factor, b.sum()]))
        if step % 2:
            scaler.unscale_(second)
            log.append(b.grad.tolist())
        scaler.step(first)
        scaler.step(second)
        scaler.update(32.0 if step == 7 else None)
        state = scaler.state_dict()
        log.append((str(a.tolist()), b.tolist(), scaler.get_scale(), state))
        scaler = lib.amp.GradScaler("cpu", enabled=scaler.is_enabled())
        scaler.load_state_dict(state)
    return log


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"growth_factor": 4.0, "backoff_factor": 0.125},
        {"init_scale": 2.0**127},
        {"enabled": False},
    ],
)
def test_steps_and_scales_follow_pytorch(options):
    assert history(flow, **options) == history(torch, **options)


def test_scaling_saves_a_small_float16_gradient(lib):
    def gradient(scaler):
        weight, optimizer = setup(lib)
        with lib.autocast("cpu", lib.float16):
            loss = weight[None].mm(lib.ones(2, 1)).float().sum() * 2.0**-30
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        return weight.grad.tolist()

    assert gradient(lib.amp.GradScaler("cpu", enabled=False)) == [0, 0]
    assert gradient(lib.amp.GradScaler("cpu")) == [2.0**-30] * 2
    assert lib.amp.GradScaler("cpu").scale(lib.ones((), dtype=lib.float16)).item() == 65536


def test_the_device_may_be_left_out():
    assert flow.amp.GradScaler().get_scale() == 65536
    state = flow.amp.GradScaler(8, 3.0, growth_interval=5).state_dict()
    assert state == torch.amp.GradScaler("cpu", 8, 3.0, growth_interval=5).state_dict()


def test_a_missing_device_disables_it(lib, monkeypatch):
    monkeypatch.setattr(lib.cuda, "is_available", lambda: False)
    with pytest.warns(UserWarning):
        assert not lib.amp.GradScaler("cuda").is_enabled()


@pytest.mark.parametrize(
    "calls, error",
    [
        ("step", AssertionError),
        ("scale step", AssertionError),
        ("scale backward update", AssertionError),
        ("scale backward unscale unscale", RuntimeError),
        ("scale backward step unscale", RuntimeError),
        ("scale backward step step", RuntimeError),
        ("scale backward closure", RuntimeError),
        ("scale half backward step", ValueError),
        ("number", ValueError),
        ("empty", RuntimeError),
        ("shrinking", AssertionError),
    ],
)
def test_misuse(lib, calls, error):
    (weight, optimizer), scaler = setup(lib), lib.amp.GradScaler("cpu")
    actions = {
        "scale": lambda: scaler.scale(weight),
        "backward": lambda: weight.sum().backward(),
        "unscale": lambda: scaler.unscale_(optimizer),
        "step": lambda: scaler.step(optimizer),
        "update": scaler.update,
        "closure": lambda: scaler.step(optimizer, closure=print),
        "half": lambda: setattr(weight, "data", weight.data.half()),
        "number": lambda: scaler.scale(1.0),
        "empty": lambda: scaler.load_state_dict({}),
        "shrinking": lambda: lib.amp.GradScaler("cpu", growth_factor=0.5),
    }
    *before, last = calls.split()
    for name in before:
        actions[name]()
    with pytest.raises(error):
        actions[last]()


@pytest.mark.parametrize("factor", [0, -1.0, float("nan"), float("inf"), 1e39])
def test_a_static_scale_is_positive_and_finite(factor):
    assert flow.amp.StaticGradScaler(128).scale_factor == 128.0
    with pytest.raises(ValueError, match="scale_factor"):
        flow.amp.StaticGradScaler(factor)
