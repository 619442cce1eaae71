from ops.rows import FLOATS, IMAGES, INF, NUMBERS, Index, Ints, Mask, Op, S, T, V

X, IMAGE = T(3, 4, 5), T(*IMAGES)
WIDE = ("float32", "float64", "int64")
# Without repeats, since which write wins is unspecified.
UNIQUE = Ints([[2, 0, 3], [1, 3, 0]])
SCATTERS = [
    S(T(2, 4), 1, UNIQUE, T(2, 3)),
    S(T(4, 3), -2, UNIQUE, T(2, 3)),
    S(T(3, 5), 1, UNIQUE, T(2, 3)),
    S(T(3, 5), 1, UNIQUE, T(4, 4, grad=False)),
    S(T(), 0, Ints(0), T()),
    S(T(3), 0, Index(3, 0), T(0)),
    S(IMAGE, 1, Index(16, 2, 1, 3, 5), T(2, 1, 3, 5)),
]
BAD_SCATTERS = [
    S(T(4), 0, Ints([0, 4]), T(2)),
    S(T(4), 0, Ints([0, -1]), T(2)),
    S(T(4), 0, T(2), T(2)),
    S(T(4), 1, Ints([0]), T(1)),
    S(T(2, 4), 1, UNIQUE, T(2, 2)),
    S(T(1, 4), 1, UNIQUE, T(2, 3)),
    S(T(4), 0, UNIQUE, T(2, 3)),
    S(T(4), 0, Ints([0]), T(1, dtype="float64")),
]
SPARSE = V([[0, 1, 0], [2, 0, 3]])
REPEATED = Ints([[4, 0, 4], [1, 4, 0]])

OPS = [
    Op(
        "gather",
        [
            S(X, 0, Index(3, 6, 4, 5)),
            S(X, 1, Index(4, 2, 2, 3)),
            S(X, -1, Index(5, 3, 4, 9)),
            S(T(), 0, Ints(0)),
            S(T(4), 0, Ints(2)),
            S(X, 1, Index(4, 3, 0, 5)),
            S(IMAGE, 1, Index(16, *IMAGES)),
            S(T(331, 317), 1, Index(317, 331, 310)).only(*WIDE),
        ],
        [
            S(T(4), 0, Ints([4])),
            S(T(4), 0, Ints([-1])),
            S(T(4), 0, T(2)),
            S(X, 0, Ints([0])),
            S(X, 3, Index(3, 1, 1, 1)),
            S(X, 0, Index(3, 1, 5, 1)),
            S(T(0), 0, Ints([0])),
        ],
    ),
    Op(
        "scatter",
        [
            *SCATTERS,
            S(T(2, 4), 1, UNIQUE, 1),
            S(T(2, 4), 1, UNIQUE, value=3),
            S(T(2, 4), 1, UNIQUE, 2, reduce="multiply").special(),
            S(T(2, 4), 1, UNIQUE, value=2, reduce="add").special(),
        ],
        [*BAD_SCATTERS, S(T(2, 4), 1, UNIQUE, 2, reduce="max")],
        ties=False,
    ),
    Op(
        "scatter_add",
        [
            *SCATTERS,
            S(X, 1, Index(4, 3, 9, 5), T(3, 9, 5)),
            S(T(7, 317), 0, Index(7, 331, 317), T(331, 317)).only(*WIDE),
        ],
        BAD_SCATTERS,
        accuracy="summed",
    ),
    Op(
        "index_select",
        [
            S(X, 0, Index(3, 7)),
            S(X, -1, Index(5, 2, dtype="int32")),
            S(X, 1, Ints(2)),
            S(X, 1, Index(4, 0)),
            S(T(), 0, Ints([0])),
            S(IMAGE, 1, Index(16, 16)),
            S(T(50, 317), 0, Index(50, 331)).only(*WIDE),
        ],
        [
            S(T(4), 0, Ints([4])),
            S(T(4), 0, Ints([-1])),
            S(X, 0, T(2)),
            S(X, 0, UNIQUE),
            S(X, 3, Ints([0])),
        ],
    ),
    Op(
        "index_add",
        [
            S(X, 0, Index(3, 7), T(7, 4, 5)),
            S(X, -1, Index(5, 2, dtype="int32"), T(3, 4, 2), alpha=2),
            S(X, 1, Index(4, 0), T(3, 0, 5)),
            S(T(), 0, Ints([0]), T()),
            S(IMAGE, 1, Index(16, 16), IMAGE),
            S(T(7, 317), 0, Index(7, 331), T(331, 317)).only(*WIDE),
        ],
        [
            S(T(4), 0, Ints([0, 4]), T(2)),
            S(T(4), 0, Ints([0]), T(2)),
            S(T(4), 0, T(1), T(1)),
            S(X, 0, Ints([0]), T(1, 4, 6)),
            S(T(4), 0, Ints([0]), T(1, dtype="float64")),
        ],
        NUMBERS,
        "summed",
    ),
    Op(
        "index_put",
        [
            S(X, (Ints([2, 0]),), T(2, 4, 5)),
            S(X, (Ints([[2], [0]]), Ints([-1, 1])), T(5)),
            S(X, (Mask(3, 4),), T()),
            S(X, (Index(3, 0),), T(5)),
            S(IMAGE, (Ints([1]),), T(16, 1, 1)),
            S(X, (Index(3, 9), Index(4, 9)), T(9, 5), True),
            S(T(7), (Index(7, 100_003),), T(100_003), True).only("float64", "int64"),
        ],
        [
            S(X, (Ints([0, 3]),), T()),
            S(X, (Ints([0, 1]),), T(3, 4, 5)),
            S(X, (T(2),), T()),
            S(X, (Mask(4),), T()),
            S(T(3), (Ints([0]), Ints([0])), T()),
            S(X, (Ints([0, 1]), Ints([0, 1, 2])), T()),
            S(X, (Ints([0]),), T(dtype="float64")),
        ],
        accuracy="summed",
        ties=False,
        meta=False,
    ),
    Op(
        "masked_select",
        [
            S(X, Mask(3, 4, 5)),
            S(X, Mask(4, 1)),
            S(T(5), Mask(4, 5)),
            S(T(), Mask()),
            S(T(0), Mask(0)),
            S(IMAGE, Mask(*IMAGES)),
            S(T(100_003), Mask(100_003)),
        ],
        [S(X, T(5)), S(X, Mask(4))],
        meta=False,
        traceable=False,
    ),
    Op(
        "nonzero",
        [
            S(SPARSE),
            S(V(0)),
            S(V(2)),
            S(T(0, 2)),
            S(IMAGE),
            S(Mask(331, 317)).only("bool"),
            S(V([float("nan"), -0.0])).special(),
        ],
        meta=False,
        traceable=False,
        strides=False,
    ),
    Op(
        "nonzero",
        [S(x, as_tuple=flag) for x in (SPARSE, V(2), T(0, 2)) for flag in (True, False)],
        flags="function method",
        meta=False,
        traceable=False,
        strides=False,
    ),
    Op(
        "one_hot",
        [S(Index(5, 7)).eager(), S(Index(5, 2, 3), 6), S(Ints(2)).eager(), S(Index(5, 0), 3)],
        [S(Ints([3]), 3), S(Ints([-1])).eager(), S(Index(5, 0)), S(T(2, dtype="float32"))],
        ("int64",),
        meta=False,
    ),
    Op(
        "embedding",
        [
            *[S(Index(5, *shape), T(5, 3)) for shape in ((), (9,), (2, 3, 4), (0,), (2, 0))],
            S(Index(5, 4, 3, dtype="int32"), T(5, 35)),
            S(Index(5, 4), T(5, 0)),
            S(Index(4, 2, 16, 3), T(4, 5)),
            S(Index(300, 9, 130), T(300, 70)).only(*WIDE),
            *[S(REPEATED, T(5, 3), row).rough() for row in (0, 4, -1)],
            # PyTorch's second derivative forgets the scaling, so nn/test_embedding.py checks ours.
            *[
                S(REPEATED, T(5, 3), row, scale_grad_by_freq=True).once().rough()
                for row in (None, 0)
            ],
            *[
                S(REPEATED, T(5, 3, layout="contiguous"), None, 2.0, p).only(*FLOATS[:2]).rough()
                for p in (2.0, 1.0, INF)
            ],
        ],
        [
            S(Ints([5]), T(5, 3)),
            S(Ints([-1]), T(5, 3)),
            S(Ints([0, 5]), T(5, 3), max_norm=0.1),
            S(T(2), T(5, 3)),
            S(Ints([0]), T(5)),
            S(Ints([0]), T(5, 3, 2)),
        ],
        NUMBERS,
        "summed",
    ),
]
