"""Joining, cutting and rearranging, and the tensors that follow from positions."""

from ops.rows import CASE_DTYPE, FLOATS, NUMBERS, Composite, Ints, Lib, S, T

X, CUBE = T(4, 6), T(2, 4, 6)
RANKS = [T(), T(3), T(2, 3), T(2, 3, 4)]


def joining(name, more=()):
    return Composite(name, [*(S([x, x]) for x in RANKS), *more], [S([]), S([T(2, 3), T(4, 5)])])


def cutting(name, too_flat):
    return Composite(
        name, [S(CUBE, 2), S(CUBE, [1, 1, 9])], [S(CUBE, 5), S(too_flat, 1)], strides=True
    )


def triangle(name):
    sizes = [(3, 3), (4, 2, -1), (2, 5, 1), (3, 3, 7), (3, 3, -7), (0, 2)]
    samples = [S(*args, dtype=CASE_DTYPE) for args in sizes]
    return Composite(name, [*samples, S(2, 2)], [S(-1, 2)], ("int64", "int32"))


def window(name, *settings):
    samples = [S(n, dtype=CASE_DTYPE) for n in (0, 1, 8)] + [
        S(7, False, *settings, dtype=CASE_DTYPE),
        S(5),
    ]
    return Composite(name, samples, [S(-1), S(3, dtype=Lib("int64"))], FLOATS[:2], "pointwise")


def broadcast_like(x, like, broadcast_axes=()):
    for dim in broadcast_axes:
        x = x.unsqueeze(dim)
    return x.expand_as(like).clone()


OPS = [
    *[
        Composite(f"atleast_{n}d", [*map(S, RANKS), S(*RANKS), S(RANKS)], strides=True)
        for n in (1, 2, 3)
    ],
    joining("hstack", [S([T(2), T(), T(3, dtype="float64")])]),
    joining("vstack", [S([T(3), T(2, 3)])]),
    joining("dstack", [S([T(3), T(1, 3, 2)])]),
    joining("column_stack", [S([T(3), T(3, 2)])]),
    Composite("block_diag", [S(T(2, 3), T(2), T(), T(0, 2)), S(X)], [S(CUBE)]),
    Composite(
        "tensor_split",
        [
            S(X, 3),
            S(X, 8, 1),
            S(X, [1, 5, 2, -1], -1),
            S(X, Ints([1, 3])).eager(),
            S(X, Ints(2)).eager(),
        ],
        [S(X, 0), S(T(), 1), S(X, 2, 2)],
        strides=True,
        meta=False,
    ),
    cutting("hsplit", T()),
    cutting("vsplit", T(4)),
    cutting("dsplit", X),
    Composite("split_with_sizes", [S(X, [1, 3]), S(X, [6, 0], 1)], [S(X, [1, 2])], strides=True),
    Composite("narrow_copy", [S(X, 1, 2, 3), S(X, 0, 2, 2)], [S(X, 0, 3, 2)]),
    Composite("ravel", list(map(S, RANKS)), strides=True),
    Composite("fliplr", [S(X), S(CUBE)], [S(T(3))]),
    Composite("flipud", [S(T(3)), S(CUBE)], [S(T())]),
    Composite(
        "rot90",
        [S(X), *(S(CUBE, k, (2, 0)) for k in (0, 2, -1, 5))],
        [S(T(3)), S(X, 1, (0, 0)), S(X, 1, (0,))],
    ),
    Composite(
        "repeat_interleave",
        [
            S(X, 2),
            S(CUBE, 3, 1),
            S(X, 0, -1),
            S(T(), 2),
            S(X, Ints([2, 0, 1, 3]), 0, output_size=6),
            S(X, Ints(2), dim=1, output_size=12),
        ],
        [S(X, -1), S(X, Ints([1, 2]), 0), S(X, 2, 2), S(T(2), Ints([1, 2]), output_size=4)],
        ties=False,
    ),
    Composite("diag_embed", [S(T(3)), S(X, 1), S(CUBE, -2, 2, 0)], [S(X, 0, 1, 1), S(X, 0, 3)]),
    Composite("diagflat", [S(T()), S(T(2, 2), -1)]),
    Composite(
        "broadcast_like",
        [S(T(4, 1), T(2, 4, 3, grad=False)), S(T(2, 6), T(2, 4, 6, grad=False), [1])],
        [S(T(3), X)],
        reference=broadcast_like,
    ),
    Composite(
        "reshape_like",
        [S(X, T(3, 8, grad=False))],
        [S(X, CUBE)],
        reference=lambda x, like: x.reshape_as(like),
    ),
    Composite("identity", [S(X)], reference=lambda x: x.clone()),
    Composite(
        "meshgrid",
        [S(T(2), T(3), T(), indexing="ij"), S([T(2), T(3), T(4)], indexing="xy"), S(T(3))],
        [S(X, X), S(T(2), T(2, dtype="int64")), S(T(2), indexing="yx")],
        strides=True,
    ),
    Composite("cartesian_prod", [S(T(3)), S(T(2), T(3), T(2)), S(T(2), T(0))], [S(X, X)]),
    Composite(
        "combinations",
        [S(T(5), r, again) for r in (0, 1, 3, 5, 6) for again in (False, True)][:9],
        [S(X), S(T(3), -1)],
    ),
    triangle("tril_indices"),
    triangle("triu_indices"),
    Composite(
        "logspace",
        [S(-1, 2, 7, dtype=CASE_DTYPE), S(0, 3, 4, 2.0, dtype=CASE_DTYPE), S(1, 2, 1), S(1, 2, 0)],
        [S(0, 1, -1)],
        FLOATS[:2],
        "relative",
    ),
    Composite(
        "vander",
        [S(T(4)), S(T(3), 5, True), S(T(3), 0)],
        [S(X), S(T(3), -1)],
        NUMBERS,
        "pointwise",
        grad=False,
    ),
    window("hann_window"),
    window("hamming_window", 0.6, 0.4),
    window("blackman_window"),
    window("bartlett_window"),
    window("kaiser_window", 5.0),
]
