"""User code that changes tensors, or fails, while autograd is using them."""

import gc
import os
import signal
import threading
import weakref

import pytest

import oneflow as flow
from oneflow import nn
from oneflow.autograd import Function
from oneflow.autograd.graph import saved_tensors_hooks
from oneflow.utils.checkpoint import checkpoint


def leaf(lib, *shape):
    return lib.arange(1.0, lib.Size(shape).numel() + 1).reshape(shape).requires_grad_()


def test_a_gradient_rebound_by_one_branch_does_not_reach_another_kernel():
    class Shrinks(Function):
        forward = staticmethod(lambda ctx, x: x.clone())

        @staticmethod
        def backward(ctx, grad):
            grad.data = flow.zeros(1)

    x, z = (flow.randn(8, 3, 64, 64, requires_grad=True) for _ in range(2))
    y = nn.BatchNorm2d(3)(x) + Shrinks.apply(z)
    with pytest.raises(RuntimeError, match="expected a float32 gradient of shape"):
        y.backward(flow.ones_like(y) * 2)


def test_a_pack_hook_that_rebinds_a_later_input_is_refused():
    x, weight = leaf(flow, 2, 8), nn.Parameter(flow.ones(8))

    def pack(tensor):
        weight.data = flow.empty(0)
        return tensor

    with saved_tensors_hooks(pack, lambda t: t), pytest.raises(RuntimeError, match="input 1"):
        nn.functional.layer_norm(x, (8,), weight)


def test_a_pack_hook_sees_parameters_as_they_are(lib):
    weight, seen = lib.nn.Parameter(lib.ones(3)), []
    with lib.autograd.graph.saved_tensors_hooks(lambda t: seen.append(t) or t, lambda t: t):
        weight * leaf(lib, 3)
    assert sum(tensor is weight for tensor in seen) == 1


def test_a_write_whose_pack_hook_fails_does_not_keep_the_old_history():
    y = leaf(flow, 2) * 1
    with saved_tensors_hooks(lambda t: 1 / 0, lambda t: t), pytest.raises(ZeroDivisionError):
        y.exp_()
    with pytest.raises(RuntimeError, match="raised before it had saved"):
        y.sum().backward()


def test_a_no_grad_view_of_a_buffer_follows_its_later_history():
    x, buffer = leaf(flow, 4), flow.zeros(4)
    with flow.no_grad():
        view = buffer[:2]
    buffer += x
    (view * x[:2]).sum().backward()
    assert x.grad.tolist() == [2, 4, 0, 0]


def test_transposing_a_saved_tensor_in_place_is_noticed(lib):
    class Square(lib.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return 2 * grad * ctx.saved_tensors[0]

    hidden = leaf(lib, 2, 2) * 1
    y = Square.apply(hidden)
    hidden.t_()
    with pytest.raises(RuntimeError, match="inplace"):
        y.sum().backward()


def test_an_older_graph_still_reaches_a_converted_parameter():
    layer = nn.Linear(2, 1)
    y = layer(flow.ones(1, 2)).sum()
    layer.double()(flow.ones(1, 2).double())
    y.backward()
    assert layer.bias.grad.dtype == flow.float64 and layer.bias.grad.tolist() == [1]


def test_a_function_runs_even_if_it_gets_no_gradient(lib):
    class Drops(lib.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, grad: None)

    class Adds(lib.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, grad: grad + 1)

    x = leaf(lib, 2)
    Drops.apply(Adds.apply(x)).sum().backward()
    assert x.grad.tolist() == [1, 1]


def test_grad_fills_retained_gradients_but_not_those_of_leaves(lib):
    x = leaf(lib, 2)
    hidden = x * 2
    hidden.retain_grad()
    lib.autograd.grad((hidden * 3).sum(), x)
    assert hidden.grad.tolist() == [3, 3] and x.grad is None


def test_a_post_accumulate_hook_sees_the_total(lib):
    x, seen = leaf(lib, 2), []
    handle = x.register_post_accumulate_grad_hook(lambda t: seen.append((t is x, t.grad.tolist())))
    for _ in range(2):
        (x * 2).sum().backward()
    handle.remove()
    x.sum().backward()
    assert seen == [(True, [2, 2]), (True, [4, 4])]
    with pytest.raises(RuntimeError):
        (x * 2).register_post_accumulate_grad_hook(print)


@pytest.mark.parametrize("dtype", [flow.bfloat16, flow.float16])
def test_half_gradients_of_repeated_indices_add_up_in_float32(dtype):
    table = flow.ones(2, 2, dtype=dtype, requires_grad=True)
    table[flow.zeros(4096, dtype=flow.long)].sum().backward()
    assert table.grad.tolist() == [[4096, 4096], [0, 0]]


class Owner:
    def hook(self, grad):
        self.grad = grad


class Remembers(Function):
    @staticmethod
    def forward(ctx, x, owner):
        ctx.owner = owner
        return x * 2

    backward = staticmethod(lambda ctx, grad: (grad * 2, None))


def hooked(owner, x):
    hidden = x * 2
    hidden.register_hook(owner.hook)
    return hidden


@pytest.mark.parametrize("length", [1, 30_000])
@pytest.mark.parametrize(
    "start",
    [
        hooked,
        lambda o, x: Remembers.apply(x, o),
        lambda o, x: checkpoint(lambda t: o and t.sin(), x),
    ],
    ids=["hook", "ctx", "checkpoint"],
)
def test_a_cycle_is_collected_through_shared_and_long_histories(start, length):
    owner = Owner()
    owner.first = owner.last = start(owner, leaf(flow, 2)).relu()
    for _ in range(length):
        owner.last = owner.last + 1
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    assert alive() is None


def test_a_long_chain_of_numpy_round_trips_is_freed():
    tensor = flow.zeros(1)
    first = tensor.numpy()
    alive = weakref.ref(first)
    tensor = flow.from_numpy(first)
    for _ in range(100_000):
        tensor = flow.from_numpy(tensor.numpy())
    del first, tensor
    assert alive() is None


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_can_add_to_a_gradient_that_a_thread_of_its_parent_was_adding_to():
    weight, grad = flow.ones(1 << 21, requires_grad=True), flow.ones(1 << 21)
    stop, started = threading.Event(), threading.Event()

    def train():
        while not stop.is_set():
            weight.backward(grad)
            started.set()

    thread = threading.Thread(target=train)
    thread.start()
    try:
        assert started.wait(60)
        child = os.fork()
        if child == 0:
            status = 1
            try:
                signal.alarm(60)
                weight.backward(grad)
                status = 0
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0
    finally:
        stop.set()
        thread.join()
