"""Views with in-place writes: a write reaches the history of the base and of its other views."""

import math
import random

import pytest
import torch
from ops.compare import FULL, assert_same, attempt
from ops.inputs import make
from ops.rows import T

import oneflow as flow


def random_view(rng, name, shape):
    choices = [f"{name}.unsqueeze({rng.randint(0, len(shape))})"] if len(shape) < 4 else []
    choices += [f"{name}.reshape(-1)", f"{name}.squeeze()", f"{name}.reshape({shape[::-1]})"]
    if shape:
        dim = rng.randrange(len(shape))
        size, start = shape[dim], rng.randrange(shape[dim])
        choices += [
            f"{name}.select({dim}, {start})",
            f"{name}.narrow({dim}, {start}, {rng.randint(1, size - start)})",
            f"{name}[..., ::2]",
            f"{name}.permute({rng.sample(range(len(shape)), len(shape))})",
            f"{name}.unfold({dim}, {min(size, 2)}, 2)",
        ]
    if len(shape) > 1:
        choices += [f"{name}.diagonal(0, 0, -1)", f"{name}.transpose(0, -1)"]
    return rng.choice(choices)


def random_line(rng, names, scope, number):
    name = rng.choice(names[-3:] if rng.random() < 0.5 else names)
    shape, kind = tuple(scope[name].shape), rng.random()
    if kind < 0.45:
        return f"v{number} = {random_view(rng, name, shape)}"
    if kind < 0.55:
        fresh = [f"{name} * 2", f"{name}.clone().sin()", f"{name}.expand({(2, *shape)}) + 1"]
        return f"v{number} = {rng.choice(fresh)}"
    other = rng.choice(names)
    sources = [f"w[:{math.prod(shape)}].reshape({shape})", "w[0]", f"{other}.mean()"]
    source = rng.choice(sources)
    writes = ["add_({})", "copy_({})", "mul_({})", "sub_({}, alpha=2)", "mul_(-1.5)", "zero_()"]
    writes += ["clamp_(min=0.25)", "neg_()", "__setitem__(..., {})"]
    if shape:
        writes += ["__setitem__([0], w[1])", "__setitem__(-1, 3.0)"]
    return f"{name}.{rng.choice(writes).format(source)}"


def start(lib, layout):
    x = make(lib, T(3, 4, 2), "float64", layout)[0].requires_grad_()
    w = make(lib, T(400), "float64", seed=1)[0].requires_grad_()
    # One base has history from the start; the other gains it only by a write.
    return {"x": x, "w": w, "a": x.clone(), "b": make(lib, T(4, 3), "float64", layout, 2)[0]}


def gradients(lib, scope, names):
    inputs = [scope["x"], scope["w"]]
    loss = scope["x"].sum() + scope["w"].sum()
    for seed, name in enumerate(names):
        value = scope[name]
        loss = loss + (value * value * make(lib, T(*value.shape), "float64", seed=seed)[0]).sum()
    plain = lib.autograd.grad(loss, inputs, retain_graph=True)
    first = lib.autograd.grad(loss, inputs, create_graph=True)
    total = sum((g * x).sum() for g, x in zip(first, inputs, strict=True))
    return *plain, *first, *lib.autograd.grad(total, inputs)


@pytest.mark.parametrize("seed", range(200 if FULL else 20))
def test_random_programs(seed):
    rng, compared = random.Random(seed), 0
    for _ in range(15):
        layout = rng.choice(["contiguous", "transposed", "sliced"])
        ours, theirs = start(flow, layout), start(torch, layout)
        names, lines = ["a", "b"], []
        for number in range(rng.randint(3, 12)):
            lines.append(random_line(rng, names, theirs, number))
            # PyTorch takes a view whose base gained history for a leaf, until grad_fn is read.
            _ = [theirs[name].grad_fn for name in names]
            exec(lines[-1], theirs)
            exec(lines[-1], ours)
            if f"v{number}" in theirs:
                names.append(f"v{number}")
        note = f"{layout}: {'; '.join(lines)}"
        for name in names:
            assert_same(ours[name], theirs[name], "summed", note=f"{name} after {note}")
            assert ours[name].requires_grad == theirs[name].requires_grad, f"{name} after {note}"
        used = rng.sample(names, 2)
        want, error = attempt(gradients, torch, theirs, used)
        # PyTorch refuses when a tensor that it saved has changed. Which it saves is its own affair.
        if not error:
            compared += 1
            got, error = attempt(gradients, flow, ours, used)
            assert not error, f"gradients of {used} after {note}"
            for i, pair in enumerate(zip(got, want, strict=True)):
                assert_same(*pair, "summed", strides=False, note=f"gradient {i} of {used}, {note}")
    assert compared >= 10


@pytest.fixture(params=[flow, torch], ids=["oneflow", "torch"])
def lib(request):
    return request.param


def test_an_earlier_view_sees_a_later_write(lib):
    w, base = lib.tensor([2.0, 3.0], requires_grad=True), lib.zeros(2, 2)
    column = base[:, 0]
    base[1] = w * w
    assert column.requires_grad and column._base is base
    column.sum().backward()
    assert w.grad.tolist() == [4, 0]


def test_a_write_through_as_strided(lib):
    x = lib.ones(6, requires_grad=True)
    base = x.clone()
    base[1:].as_strided((2,), (3,), 2).mul_(5)
    base.sum().backward()
    assert x.grad.tolist() == [1, 1, 5, 1, 1, 5]


def test_an_expanded_view_follows_its_base(lib):
    x = lib.ones(2, requires_grad=True)
    base = x.clone()
    wide = base.expand(3, 2)
    base[0] *= 4
    wide.sum().backward()
    assert x.grad.tolist() == [12, 3]


def test_reshaping_in_place_keeps_history(lib):
    x = lib.ones(2, 3, requires_grad=True)
    base = x.clone()
    row = base[0]
    base.t_().unsqueeze_(0)
    (base * lib.arange(6.0).reshape(3, 2)).sum().backward()
    assert row.shape == (3,) and x.grad.tolist() == [[0, 2, 4], [1, 3, 5]]


def test_views_share_a_version(lib):
    base = lib.zeros(4)
    views = [base[:2], base.view(2, 2).t(), base.detach()]
    views[0].add_(1)
    assert [view._version for view in views] == [base._version] * 3 == [1] * 3


def test_a_view_made_without_grad_is_not_written_with_it(lib):
    base = lib.ones(2, requires_grad=True).clone()
    with lib.no_grad():
        view = base[:1]
    with pytest.raises(RuntimeError):
        view.mul_(2)
    assert base.tolist() == [1, 1]
