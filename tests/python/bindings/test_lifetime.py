import gc
import os
import subprocess
import sys
import traceback
import weakref

import pytest

import oneflow as flow


class Tagged(flow.Tensor):
    pass


def test_an_object_lasts_while_the_core_holds_its_tensor():
    holder, grad = flow.ones(2), Tagged([1.0, 2.0])
    grad.note = "kept"
    holder.grad = grad
    watched = weakref.ref(grad)
    del grad
    gc.collect()
    assert holder.grad is watched() and type(holder.grad) is Tagged and holder.grad.note == "kept"
    del holder.grad
    assert watched() is None


def through_dict(x):
    x.me = x


def through_grad(x):
    x.grad = flow.ones(2)
    x.grad.owner = x


def through_two_grads(x):
    x.grad = flow.ones(2)
    x.grad.grad = x


def through_hook(x):
    x.register_hook(lambda grad: grad * x)


def through_view(x):
    x.part = x[0]


@pytest.mark.parametrize(
    "tie", [through_dict, through_grad, through_two_grads, through_hook, through_view]
)
@pytest.mark.parametrize("leaf", [True, False])
def test_cycles_are_collected(tie, leaf):
    x = flow.ones(2, requires_grad=True)
    x = x if leaf else x * 2
    tie(x)
    watched = weakref.ref(x)
    del x
    gc.collect()
    assert watched() is None


def test_the_collector_spares_a_hook_that_a_graph_still_needs():
    def build():
        middle = leaf * 2
        middle.register_hook(lambda grad: grad * middle.numel())
        return middle.sum()

    leaf = flow.ones(3, requires_grad=True)
    loss = build()
    gc.collect()
    loss.backward()
    assert leaf.grad.tolist() == [6, 6, 6]


def test_calls_leak_no_references():
    x, size = flow.ones(2, 2), [4]

    def work():
        x + x, x.view(size), x[0], x.max(0), flow.cat([x, x]), x.add_(0), x.shape, x.numpy()
        with pytest.raises(TypeError):
            x.view(x, size)

    def counts():
        work()
        gc.collect()
        return [sys.getrefcount(item) for item in (x, size, flow.Tensor, flow.Size)]

    before = counts()
    assert counts() == before


def test_hooks_run_in_order_and_keep_their_traceback():
    def failing(grad):
        raise KeyError("from the hook")

    x = flow.ones(1, requires_grad=True)
    for hook in (lambda g: g + 1, lambda g: None, lambda g: g * 10):
        x.register_hook(hook)
    x.sum().backward()
    assert x.grad.item() == 20
    with x.register_hook(failing), pytest.raises(KeyError) as caught:
        x.sum().backward()
    assert traceback.extract_tb(caught.tb)[-1].name == "failing"


@pytest.mark.parametrize(
    ("hook", "error"),
    [
        (lambda grad: 1, TypeError),
        (lambda grad: grad[:1], RuntimeError),
        (lambda grad: grad.double(), RuntimeError),
        (lambda grad: setattr(grad, "data", flow.ones(5)), RuntimeError),
    ],
)
def test_a_hook_cannot_change_the_kind_of_gradient(hook, error):
    x = flow.ones(2, requires_grad=True)
    x.register_hook(hook)
    with pytest.raises(error, match="a hook"):
        (x * 2).sum().backward()


def test_a_node_has_one_object():
    x = flow.ones(2, requires_grad=True)
    y = x * 2
    assert y.grad_fn is y.grad_fn is y.sum().grad_fn.next_functions[0][0]
    assert y.grad_fn.name() in repr(y.grad_fn)


def test_an_object_that_is_no_tensor_can_override():
    class Named:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return func.__name__

    x = flow.ones(2)
    results = flow.sin(Named()), flow.cat([x, Named()]), x + Named(), Named() - x, x[0, Named()]
    assert results == ("sin", "cat", "add", "__rsub__", "__getitem__")


LONG_CHAIN = """
head = flow.ones(1)
for _ in range(200_000):
    link = flow.ones(1)
    link.grad, head = head, link
del head, link
"""
DAEMONS = """
import threading, time

def multiply():
    x = flow.ones(300, 300)
    while True:
        x @ x

def differentiate():
    x = flow.ones(2, requires_grad=True)
    x.register_hook(lambda grad: time.sleep(0.001))
    while True:
        x.sum().backward()

for target in (multiply, differentiate):
    threading.Thread(target=target, daemon=True).start()
time.sleep(0.2)
"""
LEFT_OVER = """
import numpy
x = flow.from_numpy(numpy.ones(2)).requires_grad_()
x.register_hook(lambda grad: x)
x.grad = flow.ones_like(x)
y = (x * x).sum()
"""


@pytest.mark.parametrize(
    "script", [LONG_CHAIN, DAEMONS, LEFT_OVER], ids=["chain", "daemons", "exit"]
)
def test_the_process_ends_cleanly(script):
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", f"import oneflow as flow\n{script}"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
