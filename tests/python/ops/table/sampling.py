"""Metadata, forms and bad input of the random ops; test_random_ops.py checks their values."""

from ops.rows import (
    CASE_DTYPE,
    FLOATS,
    IMAGES,
    NAN,
    NUMBERS,
    POSITIVE,
    PROBABILITY,
    Lib,
    Op,
    S,
    T,
    V,
)
from ops.table.creation import SIZES, TENSORS, like, sized

X = T(3, 4, 5)
WEIGHTS = T(3, 9, within=POSITIVE)


def filling(name, settings, bad, dtypes=FLOATS):
    samples = [*map(S, TENSORS), *[S(X, *args) for args in settings]]
    return Op(name, samples, [S(X, *args) for args in bad], dtypes, accuracy=None)


def dropping(name):
    samples = [S(x, 0.3, True) for x in (X, T(4, 5), T(2, 0, 3), T(*IMAGES))]
    samples += [S(X, 0.3, False), S(X, 0.0, True), S(X, 1.0, True)]
    return Op(name, samples, [S(X, 1.5, True), S(X, -0.1, True)], FLOATS, accuracy=None)


OPS = [
    *[
        sized(name, bad=[S(2, dtype=Lib("int64"))], dtypes=FLOATS, accuracy=None)
        for name in ("rand", "randn")
    ],
    *[like(name, dtypes=FLOATS, accuracy=None) for name in ("rand_like", "randn_like")],
    Op(
        "randint",
        [*[S(9, size, dtype=CASE_DTYPE) for size in SIZES], S(-3, 4, (5,)).only("int64")],
        [S(0, (2,)), S(3, 3, (2,)), S(5, (-1,)), S(300, (2,), dtype=Lib("uint8"))],
        NUMBERS,
        None,
    ),
    Op(
        "randperm",
        [*[S(n, dtype=CASE_DTYPE) for n in (0, 1, 35)], S(5).only("int64")],
        [S(-1), S(300, dtype=Lib("uint8"))],
        NUMBERS,
        None,
    ),
    Op(
        "normal",
        [
            S(0.0, 1.0, (2, 3), dtype=CASE_DTYPE),
            S(T(7), 2.0),
            S(1.0, T(7, within=POSITIVE)),
            S(T(4, 1, layout="contiguous"), T(5, within=POSITIVE)),
        ],
        [S(0.0, -1.0, (2,)), S(T(2), V([1, -1])), S(T(2), T(3, within=POSITIVE))],
        FLOATS,
        None,
    ),
    Op(
        "bernoulli",
        [S(T(*shape, within=PROBABILITY)) for shape in ((), (0,), (4, 5), IMAGES)],
        [S(V([0.5, 1.5])), S(V([-0.5]))],
        FLOATS,
        None,
    ),
    Op(
        "multinomial",
        [S(WEIGHTS, 4), S(WEIGHTS, 20, True), S(T(9, within=POSITIVE), 9)],
        [
            S(WEIGHTS, 10),
            S(WEIGHTS, 0),
            S(T(2, 2, 2, within=POSITIVE), 1),
            S(V([1, -1]), 1),
            S(V([0, 0]), 1),
            S(V([1.0, NAN]), 1, True),
            S(V([1, 2], "int64"), 1),
        ],
        FLOATS,
        None,
    ),
    filling("uniform_", [(-2, 3), (1, 1)], [(3, 2)]),
    filling("normal_", [(1, 2), (1, 0)], [(0, -1)]),
    filling(
        "bernoulli_", [(0.2,), (T(5, within=PROBABILITY, dtype="float32"),)], [(1.5,)], NUMBERS
    ),
    filling("exponential_", [(2.5,)], [(0,), (-1,)]),
    filling("random_", [(5,), (2, 9), (2, None)], [(0,), (3, 3)], NUMBERS),
    dropping("dropout"),
    dropping("feature_dropout"),
]
