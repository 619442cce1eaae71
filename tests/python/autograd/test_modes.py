"""Anomaly mode, inference mode and saved-tensor hooks."""

import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import oneflow as flow


@pytest.fixture
def x(lib):
    return lib.tensor([0.0, 4.0], requires_grad=True)


def loss_with_a_nan_gradient(x):
    root = x.sqrt()
    return (root * 0).sum()


def test_anomaly_mode_names_the_forward_line():
    x = flow.zeros(1, requires_grad=True)
    with pytest.warns(UserWarning):
        block = flow.autograd.detect_anomaly()
    with block, pytest.raises(RuntimeError, match="(?i)sqrt") as caught:
        loss_with_a_nan_gradient(x).backward()
    line = loss_with_a_nan_gradient.__code__.co_firstlineno + 1
    assert f"line {line}, in loss_with_a_nan_gradient" in str(caught.value)
    assert not flow.is_anomaly_enabled()


@pytest.mark.filterwarnings("ignore:Error detected")
def test_anomaly_switches(lib, x):
    with lib.autograd.set_detect_anomaly(True):
        with lib.autograd.set_detect_anomaly(True, check_nan=False):
            assert lib.is_anomaly_enabled() and not lib.is_anomaly_check_nan_enabled()
            loss_with_a_nan_gradient(x).backward()
        with pytest.raises(RuntimeError, match="(?i)nan"):
            loss_with_a_nan_gradient(x).backward()
    assert not lib.is_anomaly_enabled()
    assert x.grad.isnan().tolist() == [True, False]


def test_inference_mode_nests_and_stays_in_its_thread(lib, x):
    with lib.inference_mode():
        y = x * 2
        assert lib.is_inference_mode_enabled() and not lib.is_grad_enabled()
        with lib.enable_grad():
            assert not (x * 2).requires_grad
        with lib.inference_mode(False):
            assert (x * 2).requires_grad and not (x * 2).is_inference()
        assert lib.is_inference_mode_enabled()
        with ThreadPoolExecutor(1) as pool:
            assert not pool.submit(lib.is_inference_mode_enabled).result()
    assert y.is_inference() and not y.requires_grad and not x.is_inference()
    assert lib.is_grad_enabled() and not lib.is_inference_mode_enabled()
    with lib.no_grad():
        with lib.inference_mode():
            pass
        assert not lib.is_grad_enabled()


@pytest.mark.parametrize("called", [False, True])
def test_inference_mode_decorates(lib, called):
    decorator = lib.inference_mode() if called else lib.inference_mode

    @decorator
    def generator():
        yield lib.is_inference_mode_enabled()

    running = generator()
    assert next(running) and not lib.is_inference_mode_enabled()
    assert decorator(lambda: lib.ones(1))().is_inference()


def test_saved_tensor_hooks_keep_values_and_history(lib, x):
    packed = weakref.WeakSet()

    class Box:
        def __init__(self, tensor):
            self.values = tensor.tolist()
            packed.add(self)

    hooks = lib.autograd.graph.saved_tensors_hooks
    with hooks(pytest.fail, pytest.fail), hooks(Box, lambda box: lib.tensor(box.values)):
        loss = x.pow(3).sum()
    assert [box.values for box in packed] == [[0, 4]]
    (first,) = lib.autograd.grad(loss, x, create_graph=True)
    assert lib.autograd.grad(first.sum(), x)[0].tolist() == [0, 24]
    loss.backward()
    assert x.grad.tolist() == [0, 48] and not packed


def test_save_on_cpu(lib, x):
    with lib.autograd.graph.save_on_cpu():
        y = x * x
    y.sum().backward()
    assert x.grad.tolist() == [0, 8] and isinstance(y.grad_fn, lib.autograd.graph.Node)


@pytest.mark.parametrize(
    "unpack, error", [(lambda t: 1, TypeError), (lambda t: t.repeat(3), RuntimeError)]
)
def test_a_faulty_unpack_hook(lib, x, unpack, error):
    with lib.autograd.graph.saved_tensors_hooks(lambda t: t, unpack):
        loss = x.sin().sum()
    with pytest.raises(error):
        loss.backward()
