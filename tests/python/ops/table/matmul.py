import operator

from ops.rows import FLOATS, IMAGES, INF, NAN, Op, S, T, V

DTYPES = (*FLOATS, "int64", "int32", "uint8")
WIDE = FLOATS[:2]
# Rows, inner size and columns.
SMALL = [
    (1, 1, 1),
    (0, 3, 4),
    (3, 0, 4),
    (3, 4, 0),
    (4, 4, 4),
    (1, 9, 7),
    (7, 9, 1),
    (7, 1, 9),
    (2, 3, 5),
    (8, 8, 8),
    (17, 33, 15),
]
LARGE = [(64, 64, 64), (131, 257, 129), (1, 700, 300), (300, 700, 1), (3, 5000, 2), (16, 512, 250)]
MIXED = S(T(2, 2), T(2, 2, dtype="float64"))


def over_sizes(sample):
    return [sample(*size) for size in SMALL] + [sample(*size).only(*WIDE) for size in LARGE]


def product(name, samples, bad, **options):
    return Op(name, samples, bad, DTYPES, "summed", **options)


MATRICES = over_sizes(lambda m, k, n: S(T(m, k), T(k, n)))
MATRICES += [S(V([[NAN, 1.0], [INF, 1.0], [1.0, 2.0]]), V([[0.0, 1.0], [1.0, 1.0]])).special()]
BATCHES = [
    ((5,), (5,)),
    ((0,), (0,)),
    ((5,), (5, 3)),
    ((3, 5), (5,)),
    ((5,), (2, 5, 3)),
    ((2, 3, 5), (5,)),
    ((2, 3, 5), (5, 4)),
    ((3, 5), (2, 5, 4)),
    ((2, 3, 5), (2, 5, 4)),
    ((1, 3, 5), (2, 5, 4)),
    ((2, 1, 3, 5), (4, 5, 2)),
    ((0, 3, 5), (5, 4)),
    ((2, 3, 0), (2, 0, 4)),
    (IMAGES, (5, 4)),
    (IMAGES, (2, 16, 5, 3)),
    ((4, 3, 65, 32), (4, 3, 32, 65)),
]

OPS = [
    product(
        "matmul",
        MATRICES + [S(T(*a), T(*b)) for a, b in BATCHES],
        [S(T(), T(2)), S(T(2), T(3)), S(T(2, 3), T(4, 2)), S(T(2, 3, 4), T(3, 4, 2)), MIXED],
        operators=[operator.matmul],
    ),
    product("mm", MATRICES, [S(T(2, 3), T(4, 2)), S(T(3), T(3, 2)), S(T(1, 2, 2), T(2, 2)), MIXED]),
    product(
        "bmm",
        over_sizes(lambda m, k, n: S(T(3, m, k), T(3, k, n)))
        + [S(T(batch, 3, 4), T(batch, 4, 2)) for batch in (0, 1, 300)],
        [S(T(2, 3, 4), T(1, 4, 2)), S(T(2, 3, 4), T(2, 3, 2)), S(T(2, 2), T(2, 2))],
    ),
    product(
        "mv", over_sizes(lambda m, k, _: S(T(m, k), T(k))), [S(T(2, 3), T(2)), S(T(2, 3), T(3, 1))]
    ),
    product(
        "dot",
        [S(T(n), T(n)) for n in (0, 1, 35)] + [S(*[T(100_003, within=(0, 1))] * 2).only(*WIDE)],
        [S(T(2), T(3)), S(T(2, 2), T(2, 2)), S(T(2), T(2, dtype="float64"))],
    ),
    product(
        "outer", [S(T(3), T(17)), S(T(0), T(2)), S(T(3), T(2, dtype="float64"))], [S(T(2, 2), T(2))]
    ),
    product(
        "addmm",
        [
            *over_sizes(lambda m, k, n: S(T(m, n), T(m, k), T(k, n))),
            *[
                S(T(*bias), T(3, 4), T(4, 5), beta=2, alpha=3)
                for bias in ((), (5,), (3, 1), (3, 5))
            ],
            S(T(3, 5), T(3, 0), T(0, 5), beta=2),
            S(T(3, 5), T(3, 4), T(4, 5), alpha=0),
            S(V([[NAN, INF]]), T(1, 3), T(3, 2), beta=0).special(),
        ],
        [
            S(T(4), T(3, 4), T(4, 5)),
            S(T(5), T(3, 4), T(3, 5)),
            S(T(5, dtype="float64"), T(3, 4), T(4, 5)),
        ],
    ),
    product(
        "linear",
        [
            *over_sizes(lambda m, k, n: S(T(m, k), T(n, k), T(n))),
            *[
                S(T(*shape), T(4, 5), bias)
                for shape in ((5,), (3, 5), (2, 3, 5), IMAGES)
                for bias in (None, T(4))
            ],
            S(T(3, 5), T(5)),
        ],
        [S(T(3, 5), T(5, 4)), S(T(3, 5), T(4, 5), T(3)), S(T(), T(4, 5)), MIXED],
    ),
]
