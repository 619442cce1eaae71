import pytest
import torch

import oneflow as flow


def test_modes_nest_and_survive_errors():
    block = flow.no_grad()
    with pytest.raises(KeyError), block:
        with block, flow.enable_grad():
            assert flow.is_grad_enabled()
        assert not flow.is_grad_enabled()
        raise KeyError
    assert flow.is_grad_enabled()


@pytest.mark.parametrize(
    "make", [lambda: flow.no_grad, flow.no_grad, lambda: flow.set_grad_enabled(False)]
)
def test_decorators(make):
    @make()
    def function(mode):
        return flow.is_grad_enabled(), mode

    @make()
    def generator():
        try:
            yield (yield flow.is_grad_enabled())
        except KeyError:
            yield flow.is_grad_enabled()
        return "done"

    assert function(mode=1) == (False, 1)
    running = generator()
    assert next(running) is False
    assert flow.is_grad_enabled()
    assert running.send("echo") == "echo"
    assert running.throw(KeyError()) is False
    with pytest.raises(StopIteration, match="done"):
        next(running)
    assert flow.is_grad_enabled()


def gradients(lib):
    x, unused = lib.tensor([1.0, 2.0], requires_grad=True), lib.ones(1, requires_grad=True)
    (first,) = lib.autograd.grad((x**3).sum(), x, create_graph=True)
    second, nothing = lib.autograd.grad(first.sum(), [x, unused], allow_unused=True)
    (zeros,) = lib.autograd.grad(x.sum(), unused, materialize_grads=True)
    (jacobian,) = lib.autograd.grad(x * x, x, lib.eye(2), is_grads_batched=True)
    assert nothing is None and x.grad is None
    (x * unused).backward(lib.tensor([3.0, 4.0]), inputs=x)
    assert unused.grad is None
    return [t.tolist() for t in (first, second, zeros, jacobian, x.grad)]


def test_gradients_match():
    assert gradients(flow) == gradients(torch)


@pytest.mark.parametrize("lib", [flow, torch])
@pytest.mark.parametrize(
    "call",
    [
        lambda lib, x: (x * 2).backward(),
        lambda lib, x: x.sum().backward(inputs=[]),
        lambda lib, x: lib.autograd.grad(x.sum(), lib.ones(1, requires_grad=True)),
        lambda lib, x: x.detach().register_hook(print),
    ],
)
def test_misuse(lib, call):
    with pytest.raises(RuntimeError):
        call(lib, lib.ones(2, requires_grad=True))


def test_hooks_run_in_order_until_removed():
    x = flow.autograd.Variable(flow.ones(1), requires_grad=True)
    assert isinstance(x, flow.autograd.Variable)
    x.register_hook(lambda grad: grad + 1)
    with x.register_hook(lambda grad: grad * 10):
        x.sum().backward()
    assert x.grad.item() == 20
    x.sum().backward()
    assert x.grad.item() == 22
