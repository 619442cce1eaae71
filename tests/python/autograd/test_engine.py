"""The engine's rules. Each test runs under PyTorch too, which shows that the rule is PyTorch's."""

import gc
import subprocess
import sys
import threading
import weakref

import pytest
import torch

import oneflow as flow


@pytest.fixture(params=[flow, torch], ids=["oneflow", "torch"])
def lib(request):
    return request.param


@pytest.fixture
def x(lib):
    return lib.tensor([1.0, 2.0], requires_grad=True)


def test_paths_and_calls_add_up(x):
    y = x * 3
    (y * y + y + x).sum().backward()
    first = x.grad
    assert first.tolist() == [22, 40]
    x.sum().backward()
    assert x.grad is first and first.tolist() == [23, 41] and not first.requires_grad


def test_several_roots_of_which_one_feeds_another(lib, x):
    y = x * 2
    lib.autograd.backward([y, (y * y).sum(), x], [lib.ones(2), None, lib.ones(2)])
    assert x.grad.tolist() == [11, 19]


def test_grad_neither_reads_nor_changes_the_attribute(lib, x):
    (x * 10).sum().backward()
    (slope,) = lib.autograd.grad((x**3).sum(), x, create_graph=True)
    (curvature,) = lib.autograd.grad(slope.sum(), x)
    assert (slope.tolist(), curvature.tolist(), x.grad.tolist()) == ([3, 12], [6, 12], [10, 10])
    assert slope.requires_grad and not curvature.requires_grad


def test_grad_of_intermediate_and_repeated_inputs(lib, x):
    y = x * 2
    z = y * y
    found = lib.autograd.grad(z, [y, x, y, z], lib.ones(2))
    assert [g.tolist() for g in found] == [[4, 8], [8, 16], [4, 8], [1, 1]]


def test_only_what_the_inputs_need_is_run(lib, x):
    w = lib.ones(2, requires_grad=True)
    freed = w * w
    freed.sum().backward()
    assert lib.autograd.grad((x * freed).sum(), x)[0].tolist() == [1, 1]


def test_backward_into_an_intermediate(x):
    y = x * 2
    (y * y).sum().backward(inputs=[y])
    assert y.grad.tolist() == [4, 8] and x.grad is None


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_create_graph_makes_the_attribute_differentiable(lib, x):
    (x**3).sum().backward(create_graph=True)
    (x**2).sum().backward(create_graph=True)
    assert lib.autograd.grad(x.grad.sum(), x)[0].tolist() == [8, 14]
    x.grad = None


def test_a_graph_is_freed_unless_retained(x):
    loss = (x * x).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    with pytest.raises(RuntimeError):
        loss.backward()
    assert x.grad.tolist() == [4, 8]


def test_a_graph_that_saves_nothing_runs_again(x):
    loss = (x + 1).sum()
    loss.backward()
    loss.backward()
    assert x.grad.tolist() == [2, 2]


def test_a_wrong_output_gradient_raises(lib, x):
    with pytest.raises(RuntimeError):
        (x * 2).backward(lib.ones(3))
    with pytest.raises(RuntimeError):
        lib.ones(()).backward()
    assert x.grad is None


CHANGES = {
    "itself": lambda y: y.add_(1),
    "a view": lambda y: y[:1].zero_(),
    "detached": lambda y: y.detach().mul_(2),
    "assignment": lambda y: y.__setitem__([0], 5.0),
    "random": lambda y: y.detach().normal_(),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("saved", ["input", "output"])
def test_changing_a_saved_tensor_is_caught(x, saved, change):
    y = x.exp() if saved == "output" else x + 1
    loss = (y if saved == "output" else y.sin()).sum()
    version = y._version
    CHANGES[change](y)
    assert y._version > version
    with pytest.raises(RuntimeError):
        loss.backward()


def test_changing_what_the_gradient_does_not_need_is_fine(lib, x):
    y = x + 1
    z = y * lib.tensor([3.0, 4.0])
    y.zero_()
    z.add_(1).sum().backward()
    assert x.grad.tolist() == [3, 4]


def test_data_has_its_own_version(x):
    loss = (x * x).sum()
    x.data.mul_(2)
    loss.backward()
    assert x._version == 0 and x.grad.tolist() == [4, 8]


def test_an_optimizer_step_counts_as_a_change(lib, x):
    loss = (x * x).sum()
    loss.backward(retain_graph=True)
    lib.optim.SGD([x], lr=0.1).step()
    with pytest.raises(RuntimeError):
        loss.backward()


@pytest.mark.parametrize(
    "write",
    [
        lambda lib, x: x.add_(1),
        lambda lib, x: x[0].zero_(),
        lambda lib, x: x.__setitem__(0, 5.0),
        lambda lib, x: x.unsqueeze_(0),
        lambda lib, x: lib.add(lib.ones(2), 1, out=x),
    ],
)
def test_a_leaf_is_written_only_without_grad(lib, x, write):
    with pytest.raises(RuntimeError):
        write(lib, x)
    assert x.tolist() == [1, 2]
    with lib.no_grad():
        write(lib, x)
    assert x.tolist() != [1, 2] and x.is_leaf and x.requires_grad


def test_out_refuses_inputs_that_require_grad(lib, x):
    with pytest.raises(RuntimeError):
        lib.add(x, 1, out=lib.empty(2))


def test_a_write_gives_a_plain_tensor_history(lib, x):
    total = lib.zeros(2)
    total += x
    assert total.requires_grad and not total.is_leaf
    total.sum().backward()
    assert x.grad.tolist() == [1, 1]


def test_who_may_require_grad(lib, x):
    assert x.is_leaf and x.grad_fn is None and (x * 2).grad_fn is not None
    assert not any(y.requires_grad for y in (x.detach(), x > 0, x.long(), x.argmax(), x.data))
    with pytest.raises(RuntimeError):
        lib.ones(2, dtype=lib.int64).requires_grad_()
    with pytest.raises(RuntimeError):
        (x * 2).requires_grad = False


def test_a_leaf_frozen_after_the_forward_pass_gets_nothing(x):
    loss = (x * 2).sum()
    x.requires_grad_(False)
    loss.backward()
    assert x.grad is None


def test_grad_mode_belongs_to_its_thread(lib, x):
    seen = []
    with lib.no_grad():
        assert not (x * 2).requires_grad
        thread = threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        thread.start()
        thread.join()
    assert seen == [True]


def test_backward_runs_without_grad_mode(lib, x):
    loss = (x * x).sum()
    with lib.no_grad():
        loss.backward()
        assert not lib.is_grad_enabled()
    assert x.grad.tolist() == [2, 4]


def test_a_hook_sees_the_whole_gradient_once_and_may_replace_it(x):
    y, seen = x * 2, []
    y.register_hook(lambda grad: seen.append(grad.tolist()))
    y.register_hook(lambda grad: grad * 10)
    y.retain_grad()
    (y + y * 2).sum().backward()
    assert (seen, y.grad.tolist(), x.grad.tolist()) == ([[3, 3]], [30, 30], [60, 60])


def test_a_hook_stays_with_the_old_value_and_retain_grad_moves_on(x):
    y, seen = x + 0, []
    y.register_hook(lambda grad: seen.append(grad.tolist()))
    y.retain_grad()
    y.mul_(3).sum().backward()
    assert (seen, y.grad.tolist()) == ([[3, 3]], [1, 1])


def test_a_hook_outlives_its_tensor_and_applies_to_grad(lib, x):
    y = x * 2
    y.register_hook(lambda grad: grad * 5)
    x.register_hook(lambda grad: grad + 1)
    loss = y.sum()
    del y
    gc.collect()
    assert lib.autograd.grad(loss, x)[0].tolist() == [11, 11]


def test_a_hook_may_run_backward(lib, x):
    w = lib.ones(2, requires_grad=True)
    inner = (w * 4).sum()
    x.register_hook(lambda grad: inner.backward())
    x.sum().backward()
    assert (x.grad.tolist(), w.grad.tolist()) == ([1, 1], [4, 4])


@pytest.mark.parametrize(
    ("hook", "error"),
    [
        (lambda grad: {}[0], KeyError),
        (lambda grad: grad[:1], RuntimeError),
        (lambda grad: grad.double(), RuntimeError),
        (lambda grad: "text", (TypeError, AttributeError)),
    ],
)
def test_a_faulty_hook_raises_and_the_engine_recovers(lib, x, hook, error):
    y = x * 2
    y.register_hook(hook)
    with pytest.raises(error):
        y.sum().backward()
    assert lib.is_grad_enabled() and x.grad is None
    x.sum().backward()
    assert x.grad.tolist() == [1, 1]


def test_a_gradient_takes_the_layout_of_its_leaf(lib):
    image = lib.ones(2, 3, 4, 5).contiguous(memory_format=lib.channels_last)
    for leaf, strides in [
        (lib.ones(3, 4), (4, 1)),
        (lib.ones(3, 4).t(), (1, 4)),
        (lib.ones(3, 8)[:, ::2], (4, 1)),
        (image, image.stride()),
    ]:
        leaf.requires_grad_()
        for loss in (leaf.sum(), (leaf.transpose(0, 1).contiguous() * 2).sum()):
            leaf.grad = None
            loss.backward()
            assert leaf.grad.stride() == strides


def test_gradients_share_no_memory(lib, x):
    w, given = lib.ones(2, requires_grad=True), lib.ones(2)
    for _ in range(2):
        (x + w).backward(given)
    assert (x.grad.tolist(), w.grad.tolist(), given.tolist()) == ([2, 2], [2, 2], [1, 1])


def test_an_assigned_gradient_must_fit(lib, x):
    for wrong in (lib.ones(3), lib.ones(2, dtype=lib.float64), x):
        with pytest.raises(RuntimeError):
            x.grad = wrong
    x.grad = lib.ones(2)
    x.sum().backward()
    assert x.grad.tolist() == [2, 2]


def test_dropping_a_graph_frees_its_tensors_without_the_collector(lib):
    leaf = lib.ones(2, requires_grad=True)
    y = leaf.exp().relu_()
    y.retain_grad()
    y[:1].mul_(2)
    watched = [weakref.ref(leaf), weakref.ref(y)]
    del leaf, y
    assert [ref() for ref in watched] == [None, None]


def test_threads_accumulate_into_one_leaf(x):
    def work():
        for _ in range(200):
            (x * 1).sum().backward()

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert x.grad.tolist() == [600, 600]


LONG_CHAINS = """
import oneflow as flow

x, one = (flow.ones(1, dtype=flow.float64, requires_grad=True) for _ in range(2))
for step in (lambda y: y * one, lambda y: y.add_(1)):
    for backward in (True, False):
        y = x.clone()
        for _ in range(200_000):
            y = step(y)
        if backward:
            y.backward(retain_graph=True)
        del y
print(x.grad.item(), one.grad.item())
"""


def test_a_long_chain_needs_no_deep_stack(child_environment):
    command = [sys.executable, "-c", LONG_CHAINS]
    done = subprocess.run(command, env=child_environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, ["2.0", "200000.0"]), done.stderr


def test_saved_tensors_are_released_by_backward_or_with_the_graph():
    def allocated():
        return flow.backends.cpu.memory_stats()["allocated_bytes"]

    x = flow.ones(10_000, requires_grad=True)
    x.sum().backward()
    gc.collect()
    before = allocated()
    for backward in (True, False):
        y = x
        for _ in range(100):
            y = y.tanh()
        assert allocated() >= before + 100 * 40_000
        if backward:
            y.sum().backward()
            assert allocated() < before + 3 * 40_000
        del y
        assert allocated() == before
