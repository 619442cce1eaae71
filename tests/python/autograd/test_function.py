import gc
import subprocess
import sys
import threading
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import oneflow as flow


@pytest.fixture
def x(lib):
    return lib.tensor([1.0, 2.0], requires_grad=True)


def define(lib, forward=None, backward=None, name="Custom", **others):
    methods = {"forward": forward, "backward": backward, **others}
    body = {key: staticmethod(method) for key, method in methods.items() if method}
    return type(name, (lib.autograd.Function,), body)


def cube(lib, wrap=lambda backward: backward):
    def forward(ctx, a):
        ctx.save_for_backward(a)
        return a**3

    return define(lib, forward, wrap(lambda ctx, g: 3 * ctx.saved_tensors[0] ** 2 * g), "Cube")


def double(lib, backward):
    return define(lib, lambda ctx, a: a * 2, backward).apply


@pytest.mark.parametrize("form", [lambda F: F.apply, lambda F: F().apply, lambda F: F()])
def test_the_three_call_forms(form):
    x = flow.tensor([1.0, 2.0], requires_grad=True)
    y = form(cube(flow))(x)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([1, 8], [3, 12])


def test_it_is_an_ordinary_node(lib, x):
    y = cube(lib).apply(x * 1)
    assert y.grad_fn.name() == "CubeBackward"
    assert "Mul" in y.grad_fn.next_functions[0][0].name()
    y.retain_grad()
    y.register_hook(lambda g: g * 2)
    y.sum().backward()
    assert (y.grad.tolist(), x.grad.tolist()) == ([2, 2], [6, 24])


def test_nothing_is_recorded_when_nothing_needs_it(lib, x):
    assert not cube(lib).apply(x.detach()).requires_grad
    with lib.no_grad():
        assert not cube(lib).apply(x).requires_grad


@pytest.mark.parametrize("create_graph", [False, True])
def test_grad_mode_inside(lib, x, create_graph):
    modes = []

    def note(ctx, a):
        modes.append(lib.is_grad_enabled())
        return a * 2

    lib.autograd.grad(define(lib, note, note).apply(x).sum(), x, create_graph=create_graph)
    assert modes == [False, create_graph]


def test_other_arguments_and_needs_input_grad(lib, x):
    seen = []

    def forward(ctx, a, factor, b, nothing):
        seen.append(ctx.needs_input_grad)
        ctx.factor = factor
        ctx.save_for_backward(None, b)
        return a * b * factor

    def backward(ctx, g):
        seen.extend([ctx.needs_input_grad, ctx.saved_tensors[0]])
        return g * ctx.saved_tensors[1] * ctx.factor, None, None, None

    scale = define(lib, forward, backward).apply
    (scale(x, 3, x.detach(), None) + scale(x, 10, x.detach(), None)).sum().backward()
    assert x.grad.tolist() == [13, 26]
    needs = (True, False, False, False)
    assert seen == [needs, needs, needs, None, needs, None]


@pytest.mark.parametrize("materialize", [True, False])
def test_several_outputs(lib, x, materialize):
    seen = []

    def forward(ctx, a):
        ctx.set_materialize_grads(materialize)
        return a * 2, "label", a.sum(), None

    def backward(ctx, *grads):
        seen.extend(None if g is None else g.tolist() for g in grads)
        return grads[2].expand(2)

    _, label, total, nothing = define(lib, forward, backward).apply(x)
    total.backward()
    assert (label, nothing, x.grad.tolist()) == ("label", None, [1, 1])
    assert seen == [[0, 0] if materialize else None, None, 1, None]


def test_a_none_gradient_reaches_nobody(lib, x):
    other = lib.ones(2, requires_grad=True)
    define(lib, lambda ctx, a, b: a + b, lambda ctx, g: (g, None)).apply(x, other).sum().backward()
    assert x.grad.tolist() == [1, 1] and other.grad is None


def test_mark_non_differentiable(lib, x):
    def forward(ctx, a):
        mask = (a > 1).float()
        ctx.mark_non_differentiable(mask)
        return a * mask, mask, a.long()

    y, mask, whole = define(lib, forward, lambda ctx, g, m, w: g + m).apply(x)
    assert [t.requires_grad for t in (y, mask, whole)] == [True, False, False]
    y.sum().backward()
    assert x.grad.tolist() == [1, 1]


def test_mark_dirty(lib, x):
    def forward(ctx, a):
        ctx.mark_dirty(a)
        return a.mul_(3)

    triple_ = define(lib, forward, lambda ctx, g: g * 3).apply
    y = x * 1
    assert triple_(y) is y
    triple_(y[1:])
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([3, 18], [3, 9])
    with pytest.raises(RuntimeError):
        triple_(x)


def test_a_returned_input_keeps_its_own_history(lib, x):
    y = define(lib, lambda ctx, a: a, lambda ctx, g: -g).apply(x)
    assert y is not x and x.is_leaf and y.data_ptr() == x.data_ptr()
    y.sum().backward()
    assert x.grad.tolist() == [-1, -1]


@pytest.mark.parametrize("forward", [lambda ctx, a: a, lambda ctx, a: a[:1]])
def test_a_write_to_a_returned_view_cannot_bypass_backward(lib, x, forward):
    y = define(lib, forward, lambda ctx, g: -g).apply(x * 1)
    with pytest.raises(RuntimeError):
        y.mul_(2)


def test_setup_context(lib, x):
    def setup_context(ctx, inputs, output):
        ctx.factor = inputs[1]
        ctx.save_for_backward(output)

    def backward(ctx, g):
        return g * ctx.saved_tensors[0] * ctx.factor, None

    grow = define(lib, lambda a, k: (a * k).exp(), backward, setup_context=setup_context).apply
    assert lib.autograd.gradcheck(grow, (x.double(), 0.5))
    assert lib.autograd.gradgradcheck(grow, (x.double(), 0.5))


def test_double_backward(lib, x):
    (first,) = lib.autograd.grad(cube(lib).apply(x).sum(), x, create_graph=True)
    assert lib.autograd.grad(first.sum(), x)[0].tolist() == [6, 12]


def test_once_differentiable(lib, x):
    y = cube(lib, lib.autograd.function.once_differentiable).apply(x)
    (first,) = lib.autograd.grad(y, x, lib.ones(2, requires_grad=True), create_graph=True)
    assert first.tolist() == [3, 12]
    with pytest.raises(RuntimeError, match="once_differentiable"):
        first.sum().backward()


def test_backward_inside_backward(lib, x):
    def forward(ctx, a, depth):
        with lib.enable_grad():
            ctx.leaf = a.detach().requires_grad_()
            ctx.result = (nested(ctx.leaf, depth - 1) if depth else ctx.leaf) * 2
        return ctx.result.detach()

    def backward(ctx, g):
        ctx.result.backward(g)
        return ctx.leaf.grad, None

    nested = define(lib, forward, backward).apply
    nested(x, 9).sum().backward()
    assert x.grad.tolist() == [1024, 1024]


def test_a_gradient_is_cast_and_summed_to_fit(lib, x):
    double(lib, lambda ctx, g: g.double().expand(3, 2))(x).sum().backward()
    assert x.grad.dtype == lib.float32 and x.grad.tolist() == [3, 3]


@pytest.mark.parametrize(
    "backward, error",
    [
        (lambda ctx, g: (g, g), RuntimeError),
        (lambda ctx, g: (), RuntimeError),
        (lambda ctx, g: g.repeat(2), RuntimeError),
        (lambda ctx, g: g.sum(), RuntimeError),
        (lambda ctx, g: 1.0, RuntimeError),
        (None, NotImplementedError),
    ],
)
def test_a_faulty_backward(lib, x, backward, error):
    y = double(lib, backward)(x)
    with pytest.raises(error):
        y.sum().backward()
    assert x.grad is None


def test_a_gradient_for_what_is_no_tensor(lib, x):
    y = define(lib, lambda ctx, a, k: a * k, lambda ctx, g: (g, g)).apply(x, 2)
    with pytest.raises(RuntimeError):
        y.sum().backward()


@pytest.mark.parametrize(
    "forward, error",
    [
        (None, NotImplementedError),
        (lambda ctx, a: (ctx.save_for_backward(3), a * 2)[1], TypeError),
        (lambda ctx, a: (ctx.mark_dirty(a), a * 2)[1], RuntimeError),
        (lambda ctx, a: {}[0], KeyError),
    ],
)
def test_a_faulty_forward(lib, x, forward, error):
    with pytest.raises(error):
        define(lib, forward).apply(x * 1)
    assert lib.is_grad_enabled()


def test_a_saved_tensor_changed_in_place(lib, x):
    a = x * 1
    y = cube(lib).apply(a)
    a.add_(1)
    with pytest.raises(RuntimeError, match="Cube" if lib is flow else None):
        y.sum().backward()


def test_a_second_backward(lib, x):
    loss = cube(lib).apply(x).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        loss.backward()
    assert x.grad.tolist() == [6, 24]


@pytest.mark.parametrize("where", ["backward", "hook"])
def test_an_exception_keeps_its_traceback_and_the_engine_works_on(lib, x, where):
    raised = KeyError("mine")

    def fail(*args):
        raise raised

    y = double(lib, fail)(x) if where == "backward" else x * 2
    if where == "hook":
        y.register_hook(fail)
    with pytest.raises(KeyError) as caught:
        y.sum().backward()
    assert caught.value is raised
    assert traceback.extract_tb(caught.tb)[-1].name == "fail"
    assert lib.is_grad_enabled()
    cube(lib).apply(x).sum().backward()
    assert x.grad.tolist() == [3, 12]


class Token:
    pass


def test_a_saved_output_makes_no_cycle(lib, x):
    tokens = weakref.WeakSet()

    def forward(ctx, a):
        ctx.token, result = Token(), a.exp()
        tokens.add(ctx.token)
        ctx.save_for_backward(result)
        return result

    gc.disable()
    try:
        y = define(lib, forward).apply(x)
        assert len(tokens) == 1
        del y
        assert not tokens
    finally:
        gc.enable()


@pytest.mark.parametrize("through", ["ctx", "hook", "leaf hook"])
def test_cycles_are_collected(through):
    def make():
        x, token = flow.ones(2, requires_grad=True), Token()

        def forward(ctx, a):
            ctx.token, ctx.result = token, a * 2
            return ctx.result

        if through == "ctx":
            define(flow, forward).apply(x)
        else:
            y = x * 2 if through == "hook" else x
            y.register_hook(lambda g: (y, token) and g)
        return weakref.ref(token)

    alive = make()
    gc.collect()
    gc.collect()
    assert alive() is None


def test_saved_tensors_are_freed_as_backward_passes_them():
    sizes = []

    def forward(ctx, a):
        ctx.save_for_backward(flow.ones(100_000))
        return a * 1

    def backward(ctx, g):
        sizes.append(flow.backends.cpu.memory_stats()["allocated_bytes"])
        return g

    step, y = define(flow, forward, backward).apply, flow.ones(1, requires_grad=True)
    for _ in range(5):
        y = step(y)
    y.backward()
    assert len(sizes) == 5
    assert all(before - after > 390_000 for before, after in zip(sizes, sizes[1:], strict=False))


LONG_CHAIN = """
import oneflow as flow

class Step(flow.autograd.Function):
    @staticmethod
    def forward(ctx, a):
        ctx.save_for_backward(a)
        return a + 1

    @staticmethod
    def backward(ctx, g):
        return g

x = flow.zeros(1, requires_grad=True)
for length, every, backward in ((1_000_000, 10, True), (100_000, 1, False)):
    y = x
    for i in range(length):
        y = y + 1 if i % every else Step.apply(y)
    if backward:
        y.backward(retain_graph=True)
    print(y.item())
    del y
print(x.grad.item())
"""


def test_a_million_ops_need_no_deep_stack(child_environment):
    command = [sys.executable, "-c", LONG_CHAIN]
    done = subprocess.run(command, env=child_environment, capture_output=True, text=True)
    expected = ["1000000.0", "100000.0", "1.0"]
    assert (done.returncode, done.stdout.split()) == (0, expected), done.stderr


def test_threads_train_separate_models(lib):
    activation = cube(lib).apply

    def train(seed, start):
        model = lib.nn.Linear(4, 1)
        lib.nn.init.constant_(model.weight, 0.1 * seed)
        lib.nn.init.zeros_(model.bias)
        optimizer = lib.optim.SGD(model.parameters(), lr=0.02)
        data = lib.linspace(-1, 1, 32).reshape(8, 4)
        start.wait(60)
        for _ in range(100):
            optimizer.zero_grad()
            (activation(model(data).tanh()) - data[:, :1]).square().mean().backward()
            optimizer.step()
        return model.weight.tolist()

    alone = [train(seed, threading.Barrier(1)) for seed in range(1, 5)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(train, range(1, 5), [threading.Barrier(4)] * 4)) == alone
