from ops.rows import BIG_IMAGES, FLOATS, INF, NAN, Op, S, T, V

SHAPES = [(2, 3, 7, 8), (2, 16, 7, 8)]
OTHER_SHAPES = [(3, 7, 8), (0, 3, 7, 8), (1, 1, 3, 3), (1, 48, 5, 4), (2, 17, 5, 4), BIG_IMAGES]
WINDOWS = [
    ((2,), {}),
    ((1,), {}),
    ((3, 2, 1), {}),
    ((3, 1, 1), {}),
    (((2, 3), (1, 2), (1, 0)), {}),
    ((2, 3), {}),
    (((7, 8),), {}),
    ((3, 2), {"ceil_mode": True}),
    ((2, 2, 1), {"ceil_mode": True}),
    ((3, 3, 1), {"ceil_mode": True}),
]
ODD = V(
    [
        [
            [1.0, NAN, -INF, -INF],
            [3.0, 2.0, -INF, -INF],
            [INF, 0.0, -1.0, -2.0],
            [INF, 1.0, -3.0, NAN],
        ]
    ]
    * 16
)
ODD_IMAGE = V([ODD.values])
# As after a ReLU, windows hold equal values, and the first of them takes the gradient.
TIED = T(2, 16, 6, 6, within=range(2))
X = T(2, 3, 7, 8)
BAD = [
    S(X, 0),
    S(X, 9),
    S(X, 2, 0),
    S(X, 2, 2, 2),
    S(X, 2, 2, -1),
    S(X, (2, 2, 2)),
    S(T(7, 8), 2),
    S(T(2, 0, 7, 8), 2),
    S(T(2, 3, 0, 8), 2),
]


def windowed(*more):
    samples = [
        S(T(*shape), *args, **kwargs) for shape in SHAPES for args, kwargs in [*WINDOWS, *more]
    ]
    samples += [S(T(*shape), 3, 2, 1) for shape in OTHER_SHAPES]
    return [*samples, S(TIED, 3, 2, 1), S(ODD, 2).special(), S(ODD_IMAGE, 2).special()]


MAX = windowed(((3, 1, 1, 2), {}), ((2, 2, 1, (3, 1), True), {}))
ADAPTIVE = [
    S(T(*shape), size) for shape in SHAPES for size in (1, (1, 1), (3, 5), (7, 8), (9, 11), (1, 4))
]
ADAPTIVE += [S(T(*shape), size) for shape in OTHER_SHAPES for size in (1, 2)]
ADAPTIVE += [S(TIED, 4), S(ODD_IMAGE, 2).special()]
BAD_ADAPTIVE = [S(X, (2, 2, 2)), S(X, (-1, 2)), S(T(2, 3, 0, 8), 2)]

OPS = [
    Op("max_pool2d", MAX, [*BAD, S(X, 2, 2, 0, 0)], FLOATS),
    Op("max_pool2d_with_indices", MAX, BAD, FLOATS),
    Op(
        "avg_pool2d",
        windowed(
            ((3, 2, 1), {"count_include_pad": False}),
            ((3, 2, 1, True, False), {}),
            ((3, 2, 1, True), {"divisor_override": 5}),
        ),
        [*BAD, S(X, 2, divisor_override=0)],
        FLOATS,
        "summed",
    ),
    Op("adaptive_avg_pool2d", ADAPTIVE, BAD_ADAPTIVE, FLOATS, "summed"),
    Op("adaptive_max_pool2d_with_indices", ADAPTIVE, BAD_ADAPTIVE, FLOATS),
]
