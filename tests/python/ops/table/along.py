from ops.rows import FLOATS, INF, NUMBERS, Lib, Op, S, T, V
from ops.table.reduce import BAD_DIM, ODD, TIES, WIDE, along

SAMPLES = [*along(False, keepdim=False, whole=False), S(T(0, 3), 0)]
SOFTMAX = [
    *SAMPLES,
    S(T(5, 9), 1, dtype=Lib("float64")),
    S(T(4, 33, within=(-500, 500)), 1).only(*WIDE),
    S(V([[0.0, -INF, 1.0]]), 1).special(),
]


def stable(sample):
    """Without `stable`, PyTorch leaves the order of ties open."""
    x, dim = sample.args
    stated = S(x, dim=dim, stable=True)
    stated.dtypes, stated.differentiable = sample.dtypes, sample.differentiable
    return stated


def distinct(*shape):
    return T(*shape, within="distinct")


SORTS = [
    *map(stable, SAMPLES),
    S(TIES, dim=1, stable=True).only("bool"),
    S(T(5, 9, within="distinct", layout="contiguous")),
    S(T(5, 9, within="distinct", layout="transposed"), 0, True),
    S(V(ODD), dim=1, descending=True, stable=True).special(),
    *[S(TIES, dim=1, descending=descending, stable=True) for descending in (False, True)],
]
OPS = [
    Op("cumsum", [*SAMPLES, S(T(5, 9), 1, dtype=Lib("float64"))], BAD_DIM, accuracy="summed"),
    Op("softmax", SOFTMAX, BAD_DIM, FLOATS, "pointwise"),
    Op("log_softmax", SOFTMAX, BAD_DIM, FLOATS, "pointwise"),
    Op("sort", SORTS, BAD_DIM, NUMBERS),
    Op("argsort", SORTS, BAD_DIM, NUMBERS),
    Op(
        "topk",
        [
            S(distinct(), 1),
            S(distinct(67), 5),
            S(distinct(5, 9), 9),
            S(distinct(5, 9), 0),
            S(distinct(5, 9), 2, 0),
            S(distinct(3, 7, 4), 3, 1, False),
            S(distinct(0, 3), 2),
            S(distinct(1, 16, 2, 3), 4, 1),
            S(distinct(101, 1000), 5).only(*WIDE),
            S(V([3.0, float("nan"), -INF, INF, 1.0]), 3).special(),
        ],
        [S(T(3), 4), S(T(3), -1), S(T(3), 1, 1)],
        NUMBERS,
        ties=False,
    ),
]
