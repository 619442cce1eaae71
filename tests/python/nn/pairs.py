"""Builds a module under both frameworks with one state, and compares what it does."""

import numpy as np
import torch

import oneflow as flow


def randn(lib, *shape, seed=0):
    return lib.tensor(np.random.default_rng(seed).standard_normal(shape), requires_grad=True)


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [tensor for part in value for tensor in tensors_in(part)]
    return [] if value is None else [value]


def compare(build, run):
    """`run(lib, module)` gives tensors. They, the gradients and the state must agree."""
    ours, theirs = (build(lib).double() for lib in (flow, torch))
    assert repr(ours) == repr(theirs)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    with torch.no_grad():
        for param in theirs.parameters():
            param += 0.1 * torch.randn_like(param)
    ours.load_state_dict({key: value.numpy() for key, value in theirs.state_dict().items()})

    def results(lib, module):
        outputs = tensors_in(run(lib, module))
        if losses := [y.sin().sum() for y in outputs if y.requires_grad]:
            sum(losses).backward()
        grads = tensors_in([param.grad for param in module.parameters()])
        return [*outputs, *grads, *module.state_dict().values()]

    for got, want in zip(results(flow, ours), results(torch, theirs), strict=True):
        assert tuple(got.shape) == tuple(want.shape)
        np.testing.assert_allclose(got.numpy(), want.detach().numpy(), rtol=1e-7, atol=1e-9)


def same_error(call):
    try:
        call(torch)
    except Exception as error:
        expected = type(error)
    else:
        raise AssertionError("PyTorch accepts it")
    try:
        call(flow)
    except expected:
        return
    raise AssertionError(f"expected {expected.__name__}")


def same_results(run):
    """`run(lib)` gives tensors, which must agree."""
    for got, want in zip(tensors_in(run(flow)), tensors_in(run(torch)), strict=True):
        assert tuple(got.shape) == tuple(want.shape)
        np.testing.assert_allclose(got.numpy(), want.detach().numpy(), rtol=1e-7, atol=1e-9)


def with_gradients(lib, output, *inputs):
    finite = output.masked_fill(output.isinf(), 0)
    return output, lib.autograd.grad(finite.sin().sum(), inputs)
