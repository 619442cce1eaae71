import contextlib
import gc
import importlib

import pytest

import oneflow as flow

both = pytest.mark.parametrize("reentrant", [False, True])


@pytest.fixture
def tools(lib):
    return importlib.import_module(f"{lib.__name__}.utils.checkpoint")


@pytest.fixture
def x(lib):
    return lib.linspace(-1, 1, 12).reshape(3, 4).requires_grad_()


def trained(lib, x, call, half=False):
    """The loss, every gradient and the next random number, after ``call(model, x)``."""
    lib.manual_seed(0)
    nn = lib.nn
    layers = [nn.Linear(4, 8), nn.Dropout(), nn.BatchNorm1d(8), nn.ReLU(inplace=True)]
    model, x.grad = nn.Sequential(*layers, nn.Linear(8, 8), nn.Dropout(), nn.Tanh()), None
    with lib.autocast("cpu", enabled=half):
        loss = call(model, x).float().square().sum()
    lib.rand(1)
    loss.backward()
    return [t.tolist() for t in (loss, x.grad, *(p.grad for p in model.parameters()), lib.rand(1))]


@both
@pytest.mark.parametrize("half", [False, True])
def test_gradients_random_numbers_and_autocast_are_those_of_a_plain_run(
    lib, tools, x, reentrant, half
):
    def whole(model, a):
        return tools.checkpoint(model, a, use_reentrant=reentrant)

    def nested(model, a):
        return whole(lambda b: model[4:](whole(model[1:4], model[0](b))), a)

    def in_parts(model, a):
        return tools.checkpoint_sequential(model, 3, a, use_reentrant=reentrant)

    expected = trained(lib, x, lambda model, a: model(a), half)
    for call in (whole, nested, in_parts):
        assert trained(lib, x, call, half) == expected

    def redrawn(model, a):
        return tools.checkpoint(model, a, use_reentrant=reentrant, preserve_rng_state=False)

    assert trained(lib, x, redrawn, half) != expected


def test_keywords_nested_results_and_second_order(lib, tools, x):
    def function(pair, a, *, b, power):
        assert a is b or lib is not flow
        return {"y": [(pair[0] * a).sin() * b**power], "power": power}

    def call(a):
        result = tools.checkpoint(function, [a.exp()], a, b=a, power=2, use_reentrant=False)
        assert result["power"] == 2
        return result["y"][0]

    assert lib.autograd.gradcheck(call, x.double())
    assert lib.autograd.gradgradcheck(call, x.double())


def test_as_a_decorator(tools, x):
    runs = []

    @tools.checkpoint(use_reentrant=False)
    def square(a):
        runs.append(1)
        return a * a

    square(x).sum().backward()
    assert len(runs) == 2 and x.grad.tolist() == (2 * x).tolist()


def test_reentrant_results_may_be_nested():
    x = flow.tensor([3.0], requires_grad=True)
    result = flow.utils.checkpoint.checkpoint(
        lambda a, k: {"y": [a * a * k], "k": k}, x, 2, use_reentrant=True
    )
    result["y"][0].backward()
    assert (x.grad.item(), result["k"]) == (12, 2)


def test_the_function_may_differentiate(lib, tools, x):
    def slope(a):
        return lib.autograd.grad(a.sin().sum(), a, create_graph=True)[0].exp()

    (result,) = lib.autograd.grad(tools.checkpoint(slope, x, use_reentrant=False).sum(), x)
    assert result.tolist() == lib.autograd.grad(slope(x).sum(), x)[0].tolist()


@pytest.mark.parametrize("early_stop", [True, False])
def test_one_more_run_for_each_pass(lib, tools, x, early_stop):
    log = []

    @contextlib.contextmanager
    def noted(name):
        log.append(name)
        yield

    def function(a):
        log.append("start")
        result = a.sin().cos() + 1
        log.append("end")
        return result

    def blocks():
        return noted("first"), contextlib.nullcontext()

    with tools.set_checkpoint_early_stop(early_stop):
        loss = tools.checkpoint(function, x, use_reentrant=False, context_fn=blocks).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    assert log == ["first", "start", "end"] + (["start"] if early_stop else ["start", "end"]) * 2


@both
def test_activations_are_held_only_during_backward(reentrant):
    def held():
        return (flow.backends.cpu.memory_stats()["allocated_bytes"] - before) // x.nbytes

    def function(a):
        a = a * 1
        if a.requires_grad:
            a.register_hook(lambda _: at_the_end.append(held()))
        for _ in range(20):
            a = a.tanh()
        return a.sum()

    x, at_the_end = flow.ones(50_000, requires_grad=True), []
    x.grad = flow.zeros_like(x)
    gc.collect()
    gc.disable()
    try:
        before = flow.backends.cpu.memory_stats()["allocated_bytes"]
        loss = flow.utils.checkpoint.checkpoint(function, x * 1, use_reentrant=reentrant)
        assert held() == 1
        loss.backward(retain_graph=True)
        assert held() == 1
        loss.backward()
        assert held() == 0 and at_the_end[-1] <= 3
        loss = flow.utils.checkpoint.checkpoint(function, x * 1, use_reentrant=reentrant)
        del loss
        assert held() == 0
    finally:
        gc.enable()


@pytest.mark.parametrize("second", [lambda a: a + 1, lambda a: a[:1].sin()])
def test_a_function_that_does_something_else_the_second_time(lib, tools, x, second):
    runs = iter([lib.sin, second])
    y = tools.checkpoint(lambda a: next(runs)(a), x, use_reentrant=False)
    with pytest.raises(tools.CheckpointError):
        y.sum().backward()


@both
def test_an_input_changed_in_place(tools, x, reentrant):
    a = x * 1
    y = tools.checkpoint(lambda b: b.sin(), a, use_reentrant=reentrant)
    a.add_(1)
    with pytest.raises(RuntimeError):
        y.sum().backward()


def test_a_saved_activation_changed_in_place():
    x = flow.ones(2, requires_grad=True)
    y = flow.utils.checkpoint.checkpoint(lambda a: a.exp().add_(1).sin(), x)
    with pytest.raises(RuntimeError, match="in place"):
        y.sum().backward()


def test_misuse(lib, tools, x):
    with pytest.raises(RuntimeError):
        lib.autograd.grad(tools.checkpoint(lib.sin, x, use_reentrant=True).sum(), x)
    with pytest.raises(ValueError):
        tools.checkpoint(lib.sum, x, dim=0, use_reentrant=True)
    with pytest.raises(ValueError):
        tools.checkpoint(lib.sin, x, use_reentrant=False, determinism_check="always")
    with pytest.raises(ValueError):
        tools.checkpoint_sequential([lib.sin], 2, x, use_reentrant=False)
    with pytest.warns(UserWarning):
        tools.checkpoint(lib.sin, x.detach(), use_reentrant=True)
