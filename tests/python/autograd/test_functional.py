import numpy as np
import pytest
import torch

import oneflow as flow

NAMES = ["vjp", "jvp", "vhp", "hvp", "jacobian", "hessian"]

# A function of the library and the inputs, and the inputs' shapes: a list stands for a tuple.
FUNCTIONS = {
    "scalar": (lambda lib, a: (a.sin() * a.flip(0)).sum(), (2, 3)),
    "one element": (lambda lib, a: a.pow(3).sum(0, keepdim=True), (2,)),
    "matrix": (lambda lib, a: (a @ a.t()).tanh(), (2, 3)),
    "0-dim": (lambda lib, a: a.exp(), ()),
    "two inputs": (lambda lib, a, b: (a * a * b.exp()).sum(), [(2, 3), (3,)]),
    "two outputs": (lambda lib, a, b: (a * b * b, (a * b).exp().sum()), [(2, 1), (3,)]),
    "1-tuples": (lambda lib, a: (a.pow(3).sum(),), [(2,)]),
    "1-tuple input": (lambda lib, a: a.pow(3).sum(), [(2,)]),
    "unused input": (lambda lib, a, b: a.pow(3).sum(), [(2,), (3,)]),
    "separable": (lambda lib, a, b: a.pow(3).sum() + b.pow(3).sum(), [(2,), (3,)]),
    "constant output": (lambda lib, a: (a * a, lib.ones(3, dtype=a.dtype)), (2,)),
    "constant": (lambda lib, a: lib.ones((), dtype=a.dtype), (2,)),
    "linear": (lambda lib, a: a.sum(), (2,)),
    "identity": (lambda lib, a: a, (2,)),
    "list": (lambda lib, a: [a.sum()], (2,)),
}


def nested(func, value):
    return tuple(nested(func, item) for item in value) if isinstance(value, tuple) else func(value)


def leaves(value):
    return [t for item in value for t in leaves(item)] if isinstance(value, tuple) else [value]


def run(lib, name, case, tracked=False, **options):
    rng = np.random.default_rng(0)

    def draw(shape):
        return lib.tensor(np.asarray(rng.normal(size=tuple(shape))), requires_grad=tracked)

    body, shapes = FUNCTIONS[case]
    inputs = tuple(map(draw, shapes)) if isinstance(shapes, list) else draw(shapes)
    v = []
    if name not in ("jacobian", "hessian"):
        like = body(lib, *leaves(inputs)) if name == "vjp" and case != "list" else inputs
        v.append(nested(lambda t: draw(t.shape), like))
    try:
        result = getattr(lib.autograd.functional, name)(
            lambda *args: body(lib, *args), inputs, *v, **options
        )
    except (RuntimeError, TypeError) as error:
        return type(error)
    assert all(x.grad is None for x in leaves(inputs))
    live = [t for t in leaves(result) if t.requires_grad]
    if tracked and live:
        loss = sum(t.square().sum() for t in live)
        further = lib.autograd.grad(loss, leaves((inputs, *v)), materialize_grads=True)
        return result, further
    return result


def assert_same(ours, theirs):
    if isinstance(theirs, type):
        assert ours is theirs
        return
    ours_form, theirs_form = (
        nested(lambda t: [*t.shape, t.requires_grad], side) for side in (ours, theirs)
    )
    assert ours_form == theirs_form
    for a, b in zip(leaves(ours), leaves(theirs), strict=True):
        np.testing.assert_allclose(a.numpy(), b.detach().numpy(), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("case", FUNCTIONS)
def test_values_nesting_and_errors(name, case):
    for strict in (False, True):
        for create_graph in (False, True):
            for tracked in (False, True):
                options = dict(strict=strict, create_graph=create_graph, tracked=tracked)
                assert_same(run(flow, name, case, **options), run(torch, name, case, **options))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("mode", ["no_grad", "inference_mode"])
def test_the_callers_mode_does_not_matter(name, mode):
    x, v = flow.tensor([1.0, 2.0]), flow.tensor(1.0) if name == "vjp" else flow.ones(2)
    args = (lambda a: a.pow(3).sum(), x) + (() if name in ("jacobian", "hessian") else (v,))
    expected = getattr(flow.autograd, name)(*args)
    with getattr(flow, mode)():
        result = getattr(flow.autograd, name)(*args)
        assert not flow.is_grad_enabled()
    assert nested(flow.Tensor.tolist, result) == nested(flow.Tensor.tolist, expected)


@pytest.mark.parametrize("strategy", ["reverse-mode", "forward-mode"])
def test_vectorize_gives_the_same_values(strategy):
    for name, case, key in [
        ("jacobian", "two outputs", "strategy"),
        ("hessian", "two inputs", "outer_jacobian_strategy"),
    ]:
        assert_same(
            run(flow, name, case, vectorize=True, **{key: strategy}), run(torch, name, case)
        )


@pytest.mark.parametrize("lib", [flow, torch])
def test_a_tensor_passed_twice_and_history_from_outside(lib):
    x = lib.tensor(2.0, requires_grad=True)
    outside = x.square()
    value, (da, db) = lib.autograd.functional.vjp(
        lambda a, b: a * b * b * outside, (x, x), create_graph=True
    )
    assert (value.item(), da.item(), db.item()) == (32, 16, 32)
    da.backward()
    assert x.grad.item() == 32


def test_an_empty_output_has_an_empty_jacobian():
    assert flow.autograd.jacobian(lambda a: a[:0], flow.ones(3)).shape == (0, 3)


@pytest.mark.parametrize("lib", [flow, torch])
@pytest.mark.parametrize(
    "call, error",
    [
        (lambda F, x: F.vjp(abs, x), RuntimeError),
        (lambda F, x: F.jvp(abs, x), RuntimeError),
        (lambda F, x: F.hvp(sum, x), RuntimeError),
        (lambda F, x: F.vjp(abs, x, x[:1]), RuntimeError),
        (lambda F, x: F.vhp(sum, x, (x, x)), RuntimeError),
        (lambda F, x: F.jacobian(abs, x.long()), RuntimeError),
        (lambda F, x: F.jacobian(lambda a: a * 1j, x), RuntimeError),
        (lambda F, x: F.vjp(abs, [x], x), TypeError),
        (lambda F, x: F.jvp(abs, x, 1.0), TypeError),
        (lambda F, x: F.hessian(lambda a, b: a, (x, 2)), TypeError),
        (lambda F, x: F.jacobian(abs, x, strategy="sideways"), AssertionError),
    ],
)
def test_misuse(lib, call, error):
    with pytest.raises(error):
        call(lib.autograd.functional, lib.ones(2))
