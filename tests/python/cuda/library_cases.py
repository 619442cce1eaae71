"""Compares a function and its gradients on the GPU with float64 on the CPU."""

import contextlib

import numpy as np

import oneflow as flow

FLOATS = [flow.float32, flow.float64, flow.float16, flow.bfloat16]
TOLERANCES = dict(zip(FLOATS, [2e-5, 1e-12, 3e-3, 2e-2], strict=True))


def values(tensor):
    return tensor.detach().cpu().double().numpy()


def check_with_gradients(function, shapes, dtype=flow.float32):
    flow.manual_seed(0)
    inputs = [flow.randn(shape).to(dtype) for shape in shapes]
    results = []
    for device, computed in (("cpu", flow.float64), ("cuda", dtype)):
        leaves = [x.to(device, computed).detach().requires_grad_() for x in inputs]
        result = function(*leaves)
        seed = flow.arange(result.numel()).sin().reshape(result.shape).to(dtype)
        results.append([result, *flow.autograd.grad(result, leaves, seed.to(device, computed))])
    for expected, found in zip(*results, strict=True):
        assert (found.device.type, found.dtype) == ("cuda", dtype)
        scale = np.nanmax(np.abs(values(expected)), initial=1)
        np.testing.assert_allclose(values(found), values(expected), 0, TOLERANCES[dtype] * scale)


@contextlib.contextmanager
def setting(owner, **changes):
    before = {name: getattr(owner, name) for name in changes}
    try:
        for name, value in changes.items():
            setattr(owner, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(owner, name, value)
