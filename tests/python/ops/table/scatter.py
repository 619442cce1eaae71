"""The gathers and scatters that build on those of index.py."""

import torch

from ops.rows import NAN, NUMBERS, Composite, Index, Ints, Mask, S, T, V

REDUCTIONS = ("sum", "prod", "mean", "amax", "amin")
X = T(4, 3)


def combining(name, reductions, dim_index_source, more, bad):
    samples = [
        S(X, *dim_index_source, reduce, include_self=own).once()
        for reduce in reductions
        for own in (True, False)
    ]
    ties = V([1, 2, 7]), 0, Ints([0, 0, 1, 1]), V([1, 1, 3, 3])
    samples += [S(*ties, reduce).once() for reduce in ("amax", "prod")]
    samples += [
        S(V([1.0, 2.0]), 0, Ints([0, 0, 1]), V([NAN, 5.0, 0.0]), reduce).special()
        for reduce in ("amax", "amin")
    ]
    bad = [S(X, *dim_index_source, "median"), *bad]
    return Composite(name, [*samples, *more], bad, NUMBERS, "summed", ties=False)


def coordinates(indices):
    return tuple(indices.long().unbind(-1))


def batch_gather(x, indices):
    dim, trailing = indices.dim() - 1, (1,) * (x.dim() - indices.dim())
    return torch.take_along_dim(x, indices.view(*indices.shape, *trailing), dim)


CELLS = Ints([[0, 1], [3, 2], [1, 1]])
OPS = [
    combining(
        "scatter_reduce",
        REDUCTIONS,
        (0, Index(3, 6, 2), T(6, 2)),
        [S(T(), 0, Ints(0), T(), "amax"), S(X, 1, Index(3, 0, 2), T(1, 2), "prod").special()],
        [S(X, 0, Ints([[4]]), T(1, 1), "amax"), S(X, 0, Index(3, 2, 2), T(1, 2), "mean")],
    ),
    combining(
        "index_reduce",
        REDUCTIONS[1:],
        (0, Index(3, 6), T(6, 3)),
        [S(X, -1, Ints([2, 2]), T(4, 2), "mean")],
        [S(X, 0, Ints([1]), T(1, 2), "mean"), S(X, 0, Ints([1]), T(1, 3), "sum")],
    ),
    Composite(
        "index_fill",
        [
            S(X, 0, Ints([3, 0]), 2),
            S(X, -1, Ints([1]), T()),
            S(X, 0, Ints([-1]), 4),
            S(T(), 0, Ints([0]), 1),
            S(X, 1, Ints(1), 0),
        ],
        [S(X, 0, Ints([4]), 1), S(X, 2, Ints([0]), 1), S(X, 0, Ints([0]), T(2))],
    ),
    Composite(
        "index_copy",
        [S(X, 0, Ints([3, 0]), T(2, 3)), S(X, -1, Ints([1]), T(4, 1)), S(T(), 0, Ints([0]), T())],
        [S(X, 0, Ints([4]), T(1, 3)), S(X, 0, Ints([0]), T(2, 3)), S(X, 0, Ints([0]), T(1, 2))],
        ties=False,
    ),
    Composite(
        "masked_scatter",
        [
            S(X, Mask(4, 3), T(5, 3)),
            S(X, Mask(3), T(12)),
            S(T(), Mask(), T(1)),
            S(T(0), Mask(0), T(0)),
        ],
        [
            S(X, V([True] * 3, "bool"), T(11)),
            S(X, Mask(4), T(12)),
            S(X, Mask(3), T(12, dtype="int64")),
        ],
    ),
    Composite(
        "take",
        [S(X, Index(12, 2, 5)), S(X, Ints(-1)), S(T(), Ints([0, 0]))],
        [S(X, Ints([12])), S(X, V([1], "int32"))],
    ),
    Composite(
        "put",
        [S(X, Ints([[7, -1]]), T(2)), S(X, Ints([3, 3, 0]), T(3), True)],
        [S(X, Ints([12]), T(1)), S(X, Ints([1]), T(2))],
        accuracy="summed",
        ties=False,
    ),
    Composite(
        "take_along_dim",
        [
            S(X, Index(3, 4, 2), 1),
            S(X, Index(4, 5, 1), 0),
            S(T(1, 3), Index(3, 4, 2), -1),
            S(T(12), Index(12, 4)),
        ],
        [S(X, Index(3, 2), 1), S(X, Index(3, 2, 2), 1)],
    ),
    Composite(
        "diagonal_scatter", [S(X, T(3)), S(T(2, 3, 4), T(2, 2), 2, 1, 2)], [S(X, T(4))], ties=False
    ),
    Composite(
        "select_scatter", [S(X, T(3), 0, 2), S(X, T(4), 1, -1)], [S(X, T(4), 0, 0)], ties=False
    ),
    Composite("slice_scatter", [S(X, X), S(X, T(4, 2), 1, 0, 3, 2)], [S(X, X, 0, 1)], ties=False),
    Composite(
        "fill_diagonal_",
        [S(X, 2), S(T(8, 3), 1, True), S(T(2, 2, 2), 0), S(T(2, 5), 3)],
        [S(T(3), 1), S(T(2, 2, 3), 1)],
    ),
    Composite(
        "gather_nd",
        [S(X, CELLS), S(T(4, 3, 2), CELLS), S(X, Index(4, 2, 3, 1, dtype="int32"))],
        [S(X, Ints([[4, 0]]))],
        reference=lambda x, indices: x[coordinates(indices)],
    ),
    Composite(
        "scatter_nd",
        [S(CELLS, T(3), (4, 3)), S(Ints([[1], [1]]), T(2, 3), (2, 3))],
        [S(CELLS, T(3), (3, 3))],
        accuracy="summed",
        reference=lambda index, x, shape: x.new_zeros(shape).index_put(coordinates(index), x, True),
    ),
    Composite(
        "tensor_scatter_nd_update",
        [S(X, CELLS, T(3)), S(X, Ints([[2], [0]]), T(2, 3))],
        [S(X, CELLS, T(2))],
        ties=False,
        reference=lambda x, indices, updates: x.index_put(coordinates(indices), updates),
    ),
    Composite(
        "batch_gather",
        [S(X, Index(4, 5)), S(X, Index(3, 4, 2)), S(T(2, 4, 3), Index(4, 2, 5))],
        [S(X, Index(3, 3, 2))],
        reference=batch_gather,
    ),
]
