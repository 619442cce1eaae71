from ops.rows import BIG_IMAGES, FLOATS, IMAGES, INF, NAN, Lib, Op, S, T, V

ANY = (-2.0, 2.0)
ONE_DIM = [
    ((), 0),
    ((1,), 0),
    ((67,), -1),
    ((5, 9), 0),
    ((5, 9), 1),
    ((3, 1, 4), 1),
    ((3, 17, 5), -2),
    ((0, 3), 1),
    (IMAGES, 1),
    (IMAGES, 3),
]
LARGE = [((100_003,), 0), ((331, 317), 0), ((331, 317), 1), ((3, 40_001), 1), ((40_001, 3), 0)]
MANY_DIMS = [((3, 4, 5), (0, 2)), ((3, 4, 5), (-1, 1)), (IMAGES, (2, 3)), (IMAGES, (0, 2, 3))]
ODD = [[1.0, NAN, 3.0, NAN], [INF, 1.0, -INF, 0.0], [-INF] * 4, [INF, INF, 0.0, 1.0]]
LATE_NAN = V([1.0] * 40 + [NAN] + [2.0] * 30)
TIES = V([[1, 3, 3, 0, 0], [2, 2, 2, 2, 2]])
WIDE = ("float32", "float64")
WHOLE = [S(T(*shape)) for shape in ((), (67,), (5, 9), IMAGES, BIG_IMAGES)]
OVER_NOTHING = [S(T(0, 3), 0), S(T(0))]
AS_DTYPE = [S(T(5, 9), 1, dtype=Lib("float64")), S(T(7), dtype=Lib("float32"))]
BAD_DIM = [S(T(2, 3), 2), S(T(2, 3), -3), S(T(), 1)]
BAD_DIMS = [*BAD_DIM, S(T(2, 3), (0, -2))]


def along(many, within=ANY, before=(), keepdim=True, whole=True, odd=True):
    """`before` holds the arguments that come ahead of `dim`."""
    pairs = ONE_DIM + (MANY_DIMS if many else [])
    samples = [S(T(*shape, within=within), *before, dim) for shape, dim in pairs]
    large = LARGE + ([(BIG_IMAGES, (0, 2, 3))] if many else [])
    samples += [S(T(*shape, within=within), *before, dim).only(*WIDE) for shape, dim in large]
    if keepdim:
        samples += [
            S(T(*shape, within=within), *before, d, keepdim=True) for shape, d in pairs[::3]
        ]
    if odd:
        samples += [S(x, *before, -1).special() for x in (V(ODD), LATE_NAN)]
        samples += [S(V(ODD), *before, 0).special()]
    return samples + (WHOLE if whole else [])


def extreme(name):
    pairs = [S(T(4, 5), T(5)), S(V([0, 1, 2]), V([1, 1, 1]))]
    more = [S(TIES), S(TIES, 1), S(LATE_NAN).special(), *pairs]
    return Op(name, along(False) + more, [*BAD_DIM, *OVER_NOTHING])


def spread(name):
    samples = [s for s in along(True, odd=False) if 1 not in s.args[0].shape and s.args[0].shape]
    samples += [
        S(T(5, 9), False),
        S(T(5, 9), True),
        S(T(5, 9), 1, False),
        S(T(5, 9), 0, True, True),
        S(T(5, 9), dim=1, correction=0),
        S(T(5, 9), correction=2.5),
        # A large mean defeats the one-pass formula.
        S(T(4, 99, within=(9999, 10001)), 1).only("float64"),
        S(T(4, 99, within=(99, 101)), 1).only("float32").special(),
        *[s.special() for s in (S(T(3, 1), 1), S(T()), S(T(0, 3), 0), S(V(ODD), 1))],
    ]
    return Op(name, samples, [*BAD_DIMS, S(T(3, dtype="int64"))], FLOATS, "summed", ties=False)


OPS = [
    Op(
        "sum",
        [
            *along(True),
            *OVER_NOTHING,
            *AS_DTYPE,
            S(T(3, 4), ()),
            S(T(3, 4), None, True),
            # Too many to add one by one in these dtypes.
            S(T(5000, within=(0.5, 1))).only("float16", "bfloat16"),
            S(T(2_000_000, within=(0.5, 1))).only("float32").special(),
        ],
        BAD_DIMS,
        accuracy="summed",
    ),
    Op(
        "mean",
        along(True) + OVER_NOTHING + AS_DTYPE,
        [*BAD_DIMS, S(T(3, dtype="int64"))],
        FLOATS,
        "summed",
    ),
    Op(
        "prod",
        [
            *[S(T(*shape, within=(0.7, 1.3)), dim) for shape, dim in ONE_DIM],
            S(T(20_001, 6, within=(0.7, 1.3)), 1),
            S(T(3, 4)),
            S(T(3, 4), 0, True),
            *OVER_NOTHING,
            S(V([[2, 0, 3], [0, 0, 1], [1, 2, 3]]), 1),
            S(V(ODD), 1).special(),
            *AS_DTYPE,
        ],
        BAD_DIM,
        accuracy="summed",
    ),
    *[
        Op(name, [*along(True), S(TIES), S(TIES, 1)], BAD_DIMS + OVER_NOTHING)
        for name in ("amax", "amin")
    ],
    extreme("max"),
    extreme("min"),
    *[
        Op(
            name,
            [*along(False), S(TIES), S(TIES, 1), S(T(3, 4), keepdim=True)],
            BAD_DIM + OVER_NOTHING,
        )
        for name in ("argmax", "argmin")
    ],
    *[
        Op(name, [*along(True), *OVER_NOTHING, S(V([[0, 0], [0, 1], [1, 1]]), 1)], BAD_DIMS)
        for name in ("all", "any")
    ],
    Op("count_nonzero", [*along(True, keepdim=False), *OVER_NOTHING, S(TIES, 1)], BAD_DIMS),
    spread("var"),
    spread("std"),
    Op(
        "norm",
        [
            *along(True, before=(2,)),
            S(T(5, 9), "fro"),
            S(T(3, 4, 5), "fro", (1, 2), True),
            *[S(T(5, 9, within="nonzero"), p, 1) for p in (0, 1, 3, 0.5, -1, INF, -INF)],
            S(V([0, 0, 0])),
            S(V([0, 1, -2]), 1),
            S(TIES, INF),
            S(T(0)),
            S(T(5, 9), 2, 1, dtype=Lib("float64")),
        ],
        [S(T(2, 3), 2, 2), S(T(3, dtype="int64")), S(T(2, 3), "other")],
        FLOATS,
        "summed",
    ),
    Op(
        "logsumexp",
        [
            *along(True, whole=False),
            S(T(3, 9, within=(900, 1000)), 1).only("float64"),
            S(T(0, 3), 0),
        ],
        BAD_DIMS,
        accuracy="summed",
    ),
    Op(
        "sum_to_size",
        [S(T(3, 4, 5), size) for size in ((4, 1), (3, 4, 5), (1, 1, 1), ())]
        + [S(T(*IMAGES), 16, 1, 1)],
        [S(T(3, 4), (2, 4)), S(T(4), (3, 4))],
        accuracy="summed",
    ),
]
