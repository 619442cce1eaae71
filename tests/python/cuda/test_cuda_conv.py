"""Convolution through cuDNN, and through the direct kernel."""

import ctypes
import json
import os
from pathlib import Path

import numpy as np
import pytest
from cuda_cases import PLUGIN, emulated_only, emulator_count, run_script
from library_cases import FLOATS, check_with_gradients, setting, values

import oneflow as flow
from oneflow.nn import functional as F

pytestmark = pytest.mark.cuda
TENSOR_CORE, NONDETERMINISTIC = 1 << 0, 1 << 4

# The input, the weight, and the options.
CASES = [
    ((2, 3, 9, 8), (8, 3, 3, 2), {"padding": (1, 2)}),
    ((2, 8, 7, 7), (4, 8, 1, 1), {"stride": 2}),
    ((1, 8, 9, 10), (6, 4, 3, 3), {"groups": 2, "dilation": (2, 1), "stride": (1, 3)}),
    ((2, 4, 6, 6), (4, 1, 3, 3), {"groups": 4, "padding": 1}),
    ((3, 4, 1, 1), (8, 4, 1, 1), {}),
    ((1, 1, 4, 4), (1, 1, 2, 2), {"padding": 3}),
    ((0, 4, 5, 5), (4, 4, 3, 3), {}),
]
VIEWS = {
    "plain": lambda x: x,
    "channels last": lambda x: x.contiguous(memory_format=flow.channels_last),
    "misaligned": lambda x: flow.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape),
}


def check_case(case, view, dtype):
    input, weight, options = case
    with setting(flow.backends.cudnn, allow_tf32=False):
        check_with_gradients(lambda x, w: F.conv2d(view(x), w, **options), [input, weight], dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("case", CASES)
def test_all_three_directions(case, view, dtype):
    check_case(case, VIEWS[view], dtype)


def test_bias_between_packed_results():
    x, w, bias = flow.randn(2, 4, 6, 6), flow.randn(4, 4, 3, 3), flow.randn(8)

    def twice(x, w, bias):
        return F.conv2d(F.conv2d(x, w, bias[::2]), w, bias[4:])

    with setting(flow.backends.cudnn, allow_tf32=False):
        found = twice(x.cuda(), w.cuda(), bias.cuda())
    np.testing.assert_allclose(values(found), values(twice(x, w, bias)), atol=1e-4)


def run_here(source, environment, **variables):
    path = os.pathsep.join([str(Path(__file__).parent), environment["PYTHONPATH"]])
    return run_script(source, environment, PYTHONPATH=path, **variables)


def test_the_direct_kernel(child_environment):
    source = """
        from test_cuda_conv import *
        for case in CASES:
            for dtype in FLOATS:
                check_case(case, VIEWS["channels last"], dtype)
        assert "emulated" not in PLUGIN or emulator_count("library_calls") == 0
    """
    run_here(source, child_environment, ONEFLOW_CUDA_CONV="direct")


def resnet50_convolutions():
    """Each as channels, size, filters, kernel and stride."""
    found = {(3, 224, 64, 7, 2)}
    channels, size = 64, 56
    for width, stride in [(64, 1), (128, 2), (256, 2), (512, 2)]:
        found |= {(channels, size, width, 1, 1), (width, size, width, 3, stride)}
        found.add((channels, size, 4 * width, 1, stride))
        channels, size = 4 * width, size // stride
        found |= {(channels, size, width, 1, 1), (width, size, width, 3, 1)}
        found.add((width, size, channels, 1, 1))
    return sorted(found)


def resnet50_engine_notes(batch, dtype):
    """Fails unless cuDNN does all the work."""
    notes = []
    for channels, size, filters, kernel, stride in resnet50_convolutions():
        x = flow.empty(batch, channels, size, size, dtype=dtype, device="cuda")
        w = flow.empty(filters, channels, kernel, kernel, dtype=dtype, device="cuda")
        calls = emulator_count("library_calls")
        y = F.conv2d(x.requires_grad_(), w.requires_grad_(), None, stride, kernel // 2)
        notes.append(emulator_count("engine_notes"))
        for leaf in (x, w):
            flow.autograd.grad(y, leaf, y.detach(), retain_graph=True)
            notes.append(emulator_count("engine_notes"))
        assert emulator_count("library_calls") == calls + 3, (x.shape, w.shape, dtype)
    return notes


@emulated_only
def test_cudnn_plans_all_of_resnet50_and_follows_the_settings(child_environment):
    source = """
        from test_cuda_conv import *
        for batch in (1, 16):
            for dtype in (flow.float32, flow.float16, flow.bfloat16):
                notes = resnet50_engine_notes(batch, dtype)
                assert len(notes) == 3 * 23 and any(note & TENSOR_CORE for note in notes)
        with setting(flow.backends.cudnn, allow_tf32=False):
            notes = resnet50_engine_notes(16, flow.float32)
            assert not any(note & TENSOR_CORE for note in notes)
            assert any(note & NONDETERMINISTIC for note in notes)
            flow.backends.cudnn.deterministic = True
            notes = resnet50_engine_notes(16, flow.float32)
            assert not any(note & (TENSOR_CORE | NONDETERMINISTIC) for note in notes)
    """
    run_here(source, child_environment, ONEFLOW_EMULATOR_STUB="1")


@emulated_only
def test_the_search_times_engines_once():
    x, w = flow.randn(2, 8, 5, 11), flow.randn(8, 8, 3, 3)
    calls = []
    with setting(flow.backends.cudnn, benchmark=True):
        for _ in range(2):
            before = emulator_count("library_calls")
            found = F.conv2d(x.cuda(), w.cuda())
            calls.append(emulator_count("library_calls") - before)
            np.testing.assert_allclose(values(found), values(F.conv2d(x, w)), atol=1e-4)
    assert calls[0] > 8 and calls[1] == 1


@emulated_only
def test_the_device_description_can_be_dumped():
    describe = ctypes.CDLL(PLUGIN).oneflow_cuda_describe_device
    describe.argtypes = [ctypes.c_int32, ctypes.c_char_p, ctypes.c_int64]
    describe.restype = ctypes.c_int64
    text = ctypes.create_string_buffer(1 << 16)
    assert describe(0, text, len(text)) > 0
    assert json.loads(text.value)["multiProcessorCount"] == 132
    assert describe(0, text, 8) == describe(7, text, len(text)) == -1
