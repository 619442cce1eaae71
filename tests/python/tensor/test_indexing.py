"""Subscripts, read and assigned, against PyTorch."""

import random

import numpy as np
import pytest
import torch
from ops.compare import FULL, assert_same, attempt
from ops.inputs import make
from ops.rows import T

import oneflow as flow

SHAPES = [(), (5,), (3, 4), (3, 4, 5), (2, 3, 4, 3), (3, 0, 2), (1, 4, 1)]
LAYOUTS = ["contiguous", "transposed", "sliced"]


def random_subscript(rng, shape):
    """Mostly valid. Arrays in it become tensors."""
    parts, dim, count = [], 0, rng.choice([1, 2, 3])
    data = np.random.default_rng(rng.getrandbits(32))
    while dim < len(shape) and rng.random() < 0.85:
        size = max(shape[dim], 1)
        kind = rng.choice("int slice slice all none dots list array column lone mask bool".split())
        if kind == "dots" and not any(part is ... for part in parts):
            parts.append(...)
            dim = rng.randint(dim, len(shape) - 1)
            parts += [rng.choice([0, slice(1, None), [0] * count]) for _ in shape[dim:]]
            break
        if kind in ("none", "dots", "bool"):
            parts.append(None if kind != "bool" else rng.random() < 0.8)
            continue
        if kind == "mask":
            span = rng.randint(1, min(2, len(shape) - dim))
            parts.append(data.random(shape[dim : dim + span]) < 0.6)
            dim += span
            continue
        bounds = [rng.choice([None, rng.randint(-size - 2, size + 2)]) for _ in range(2)]
        choices = {
            "int": rng.randrange(-size, size),
            "slice": slice(*bounds, rng.choice([None, 1, 2, 3])),
            "all": slice(None),
            "list": data.integers(-size, size, count).tolist(),
            "array": data.integers(-size, size, count).astype(rng.choice(["int64", "int32"])),
            "column": data.integers(-size, size, (2, 1)),
            "lone": np.array(rng.randrange(-size, size)),
        }
        parts.append(choices[kind])
        dim += 1
    return tuple(parts)


def convert(lib, subscript):
    return tuple(lib.tensor(x) if isinstance(x, np.ndarray) else x for x in subscript)


def read(lib, shape, layout, subscript):
    x = make(lib, T(*shape), "float64", layout)[0].requires_grad_()
    y = x[convert(lib, subscript)]
    y.backward(make(lib, T(*y.shape), "float64", seed=1)[0])
    shares = y.untyped_storage().data_ptr() == x.untyped_storage().data_ptr()
    return y, x.grad, shares and y.numel() > 0


def write(lib, shape, layout, subscript, value_shape):
    x, memory = make(lib, T(*shape), "float64", layout)
    leaf = x.clone().requires_grad_()
    value = 7 if value_shape is None else make(lib, T(*value_shape), "float64", seed=2)[0]
    x[convert(lib, subscript)] = value
    tracked = leaf.clone()
    inputs = [leaf] if value_shape is None else [leaf, value.requires_grad_()]
    tracked[convert(lib, subscript)] = value
    weight = make(lib, T(*shape), "float64", seed=3)[0]
    return memory, tracked, *lib.autograd.grad(tracked, inputs, weight)


@pytest.mark.parametrize("seed", range(200 if FULL else 20))
def test_random_subscripts(seed):
    rng, valid = random.Random(seed), 0
    for _ in range(50):
        shape, layout = rng.choice(SHAPES), rng.choice(LAYOUTS)
        subscript = random_subscript(rng, shape)
        note = f"{layout} {shape}[{subscript}]".replace("\n", "")
        want, error = attempt(read, torch, shape, layout, subscript)
        if error and 0 in shape:
            continue
        # PyTorch does not look at indices into nothing; refusing them is right too.
        if (
            not error
            and 0 in shape
            and attempt(read, flow, shape, layout, subscript)[1] is IndexError
        ):
            assert any(isinstance(x, list | np.ndarray) for x in subscript), note
            continue
        got, our_error = attempt(read, flow, shape, layout, subscript)
        assert our_error is error, note
        if error:
            continue
        valid += 1
        assert_same(got[0], want[0], strides=want[2], note=note)
        assert_same(got[1], want[1], "summed", strides=False, note=f"gradient of {note}")
        assert got[2] == want[2], f"aliasing of {note}"

        cells = torch.arange(int(np.prod(shape))).reshape(shape)[convert(torch, subscript)]
        size = tuple(cells.shape)
        # Where a cell is named twice, which value it gets is unspecified.
        repeats = cells.unique().numel() < cells.numel()
        value = rng.choice([None, ()] + ([] if repeats else [size, size, size[1:], (1, *size)]))
        results = [write(lib, shape, layout, subscript, value) for lib in (flow, torch)]
        for i, pair in enumerate(zip(*results, strict=True)):
            assert_same(*pair, "summed", strides=False, note=f"part {i} of {note} = {value}")
    assert valid > 25


BAD = {
    "int": lambda lib: 3,
    "negative int": lambda lib: (0, -5),
    "too many": lambda lib: (0, 0, 0),
    "too many slices": lambda lib: (slice(None),) * 3,
    "float": lambda lib: 1.0,
    "float tensor": lambda lib: lib.zeros(2),
    "step of zero": lambda lib: slice(None, None, 0),
    "negative step": lambda lib: slice(None, None, -1),
    "float bound": lambda lib: slice(0.5, None),
    "late bad index": lambda lib: lib.tensor([0, 1, 3]),
    "late bad column": lambda lib: (slice(None), [0, -5]),
    "huge index": lambda lib: lib.tensor([2**62]),
    "lone tensor": lambda lib: lib.tensor(3),
    "complex tensor": lambda lib: lib.tensor([1j]),
    "lone complex tensor": lambda lib: lib.tensor(1j),
    "mask shape": lambda lib: lib.ones(4, dtype=lib.bool),
    "mask rank": lambda lib: lib.ones(3, 4, 1, dtype=lib.bool),
    "no broadcast": lambda lib: ([0, 1], [0, 1, 2]),
    "dict": lambda lib: {},
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_subscript_raises_and_changes_nothing(name):
    def errors(lib, x):
        subscript = BAD[name](lib)
        return attempt(x.__getitem__, subscript)[1], attempt(x.__setitem__, subscript, 1.0)[1]

    x, expected = flow.zeros(3, 4), errors(torch, torch.zeros(3, 4))
    assert None not in expected
    assert errors(flow, x) == expected
    assert not x.any()


@pytest.mark.parametrize("subscript", [0, slice(1, None), [0, 2], (..., [1])], ids=str)
def test_a_bad_value_raises_and_changes_nothing(subscript):
    x = flow.zeros(3, 4)
    with pytest.raises(RuntimeError):
        x[subscript] = flow.ones(5)
    with pytest.raises(TypeError):
        x[subscript] = "text"
    assert not x.any()


def test_an_index_beyond_int64_raises():
    with pytest.raises((IndexError, ValueError, OverflowError, RuntimeError)):
        flow.zeros(3)[2**70]


@pytest.mark.parametrize(
    "subscript",
    [
        np.int64(1),
        np.array([2, 0]),
        np.array([True, False, True]),
        [True, False, True],
        [],
        (range(2), range(1, 3)),
        slice(np.int32(1), 2**70),
        slice(-(2**70), None, 2**62),
        ([[0], [2]], [1, 3]),
        (0, (1, 2)),
    ],
    ids=str,
)
def test_other_kinds_of_subscript(subscript):
    assert_same(*(lib.arange(12).reshape(3, 4)[subscript] for lib in (flow, torch)))


def test_augmented_assignment_and_casts():
    def run(lib):
        x = lib.arange(12).reshape(3, 4)
        x[[0, 0, 2]] += 10
        x[x > 12] *= -1
        x[1] = 2.9
        x[:, 0] = lib.tensor([0.5, 1.5, -2.5])
        x[lib.tensor(1) : lib.tensor(2), 1] = True
        return x

    assert_same(run(flow), run(torch))


def test_a_large_mask_and_index():
    def run(lib):
        x = make(lib, T(331, 317))[0]
        order = lib.tensor(np.random.default_rng(0).permutation(331))
        x[order] = x.clone()
        x[x < -1] = 0
        return x[x > 0]

    assert_same(run(flow), run(torch))


def test_a_zero_dim_tensor_drops_its_axis():
    cube, slot = flow.zeros(3, 2, 2), flow.tensor(1)
    cube[:, 0, slot] = flow.tensor([7.0, 8.0, 9.0])
    assert cube.tolist() == [[[0, 7], [0, 0]], [[0, 8], [0, 0]], [[0, 9], [0, 0]]]
    assert cube[:, 0, slot].tolist() == [7, 8, 9]
