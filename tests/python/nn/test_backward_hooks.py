import collections
import copy
import gc
import weakref

import pytest
import torch

import oneflow as flow

pytestmark = pytest.mark.filterwarnings("ignore:Full backward hook is firing")

Pair = collections.namedtuple("Pair", "product total label")


def make(lib):
    class Mix(lib.nn.Module):
        def forward(self, a, factor, b):
            return Pair(a * b * factor, (a + b).sum(), "label")

    return Mix()


def listed(grads):
    return [None if g is None else g.tolist() for g in grads]


def story(lib, tracked):
    module, log = make(lib), []
    hooks = lib.nn.modules.module

    def hook(name, factor):
        def run(owner, *grads):
            assert owner is module
            log.append((name, *map(listed, grads)))
            return tuple(None if g is None else g * factor for g in grads[0]) if factor else None

        return run

    a, b = (lib.tensor([1.0, 2.0], requires_grad=flag) for flag in tracked)
    factor = lib.tensor(3.0, requires_grad=True) if not any(tracked) else 3
    module.register_full_backward_hook(hook("own", 2))
    module.register_full_backward_hook(hook("prepended", None), prepend=True)
    module.register_full_backward_pre_hook(hook("own pre", 5))
    module.register_full_backward_hook(hook("removed", 0)).remove()
    with (
        hooks.register_module_full_backward_hook(hook("global", 7)),
        hooks.register_module_full_backward_pre_hook(hook("global pre", None)),
    ):
        first, second = module(a, factor=factor, b=b), module(a, factor, b)
    assert type(second) is Pair and second.label == "label"
    second.product.sum().backward(retain_graph=True)
    (second.product.sum() + second.total).backward()
    first.product.sum().backward()
    return log, listed([a.grad, b.grad])


@pytest.mark.parametrize("tracked", [(True, True), (True, False), (False, False)])
def test_hooks_see_and_replace_what_they_do_in_pytorch(tracked):
    assert story(flow, tracked) == story(torch, tracked)


def test_second_order_gradients_pass_through(lib):
    module, x = lib.nn.Tanh(), lib.tensor([0.3, -1.0], dtype=lib.float64, requires_grad=True)
    module.register_full_backward_hook(lambda *_: None)
    assert lib.autograd.gradgradcheck(module, x)


def test_misuse(lib):
    module, x = lib.nn.Tanh(), lib.ones(2, requires_grad=True)
    module.register_full_backward_hook(lambda _, grads, __: grads * 2)
    with pytest.raises(RuntimeError):
        module(x).sum().backward()
    with pytest.raises(RuntimeError):
        module(x).relu_()
    with pytest.raises(RuntimeError):
        module.register_backward_hook(print)


def test_an_output_that_is_no_tuple_warns(lib):
    module = lib.nn.Identity()
    module.register_full_backward_hook(print)
    with pytest.warns(UserWarning):
        module([lib.ones(1)])


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_plain_hook_allows_work_in_place(lib):
    module, log = lib.nn.ReLU(inplace=True), []
    module.register_backward_hook(lambda _, *grads: log.extend(map(listed, grads)))
    x = lib.tensor([-1.0, 2.0], requires_grad=True)
    hidden = x * 1
    (module(hidden) * 3).sum().backward()
    assert (hidden.tolist(), x.grad.tolist(), log) == ([0, 2], [0, 3], [[[0, 3]], [[3, 3]]])
    assert module(x * 1).add_(1).tolist() == [1, 3]


def test_a_copy_keeps_its_hooks_and_a_graph_lets_its_module_go(lib):
    module, calls = lib.nn.Tanh(), []
    module.register_full_backward_pre_hook(lambda owner, _: calls.append(weakref.ref(owner)))
    clone = copy.deepcopy(module)
    clone(lib.ones(1, requires_grad=True)).backward()
    assert calls[0]() is clone
    del clone
    gc.collect()
    assert calls[0]() is None
