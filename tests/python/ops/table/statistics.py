"""Scans, statistics, and ops that sort or search."""

import torch

from ops.rows import (
    ALL,
    FLOATS,
    INF,
    INTEGERS,
    NAN,
    NUMBERS,
    POSITIVE,
    Composite,
    Index,
    Ints,
    Lib,
    S,
    T,
    V,
)
from ops.table.reduce import BAD_DIM, ODD, TIES, WIDE

PAIRS = [((), 0), ((), -1), ((1,), 0), ((11,), -1), ((4, 6), 0), ((3, 5, 2), 1), ((0, 3), 1)]
GAPPED = V([[1.0, NAN, 3.0, 0.5], [NAN] * 4, [4.0, 2.0, 8.0, 6.0]])


def along(within=(-2.0, 2.0), before=(), **kwargs):
    return [S(T(*shape, within=within), *before, dim, **kwargs) for shape, dim in PAIRS]


def running_extreme(name):
    return Composite(name, [*along(), S(TIES, 1), S(V(ODD), 1).special()], BAD_DIM)


def trapezoid(name):
    samples = [S(T(5)), S(T(3, 5), dx=0.5), S(T(3, 5), T(3), dim=0), S(T(2, 3, 5), T(3, 5))]
    return Composite(name, samples, [S(T(5), T(4)), S(T(5), dim=1)], FLOATS, "summed")


def skipping_nan(name, dtypes):
    samples = [S(T(4, 5)), S(T(), 0), S(T(3, 4, 5), (0, 2), True), S(GAPPED, 1).special()]
    samples += [S(T(4), dtype=Lib("float64")), S(V([1.0, NAN, 2.0])).only(*WIDE).once()]
    return Composite(name, samples, BAD_DIM, dtypes, "summed")


def with_mean(name):
    samples = [
        S(T(4, 5)),
        S(T(4, 5), False),
        S(T(4, 5), 1, True, True),
        S(T(4, 5), (0,), correction=2),
    ]
    return Composite(name, samples, BAD_DIM, FLOATS, "summed")


def median(name):
    samples = [
        *along("distinct"),
        S(T(4, 6, within="distinct"), 1, True),
        S(T(3, 4)),
        S(T()),
        S(TIES),
    ]
    samples += [S(x, *dim).special() for x, dim in [(GAPPED, ()), (T(0), ()), (V(ODD[:2]), (1,))]]
    return Composite(name, samples, [*BAD_DIM, S(T(0, 3), 0)], NUMBERS, ties=False)


def quantile(name):
    levels, x = V([0.0, 0.3, 0.55, 1.0], grad=False), T(3, 7, within="distinct")
    samples = [
        S(x, 0.4),
        S(T(), 0.5, 0),
        S(x, levels, 1),
        S(x, levels, keepdim=True),
        S(x, 0.4, 0, True),
    ]
    samples += [
        S(x, levels, -1, interpolation=kind) for kind in ("lower", "higher", "nearest", "midpoint")
    ]
    samples += [S(GAPPED, 0.3, 1).only(*WIDE).special(), S(x, T(2, within=(0.1, 0.9)), 1)]
    bad = [S(x, 1.5), S(T(0), 0.5), S(x, 0.5, 2), S(x, 0.5, interpolation="cubic"), S(x, V([2.0]))]
    return Composite(name, samples, bad, WIDE, "summed", ties=False)


def distinct(name):
    repeats, rows = T(4, 9, within=range(4)), V([[1, 2], [0, 5], [0, 5], [1, 2], [1, 1]])
    both = {"return_inverse": True, "return_counts": True}
    samples = [S(x, **both) for x in (repeats, T(), T(0))]
    samples += [S(repeats), S(repeats, return_counts=True)]
    samples += [S(rows, dim=0, **both), S(T(2, 9, 1, within=range(2)), dim=-2, **both)]
    return Composite(name, samples, [S(repeats, dim=2)], meta=False, traceable=False, grad=False)


def in_top_k(targets, predictions, k):
    return (predictions > predictions.gather(1, targets[:, None])).sum(1) < k


def roc_auc_score(label, pred):
    gaps = pred[label != 0][:, None].double() - pred[label == 0].double()
    return ((gaps.sign() + 1) / 2).mean().reshape(1)


def nms(boxes, scores, threshold):
    if boxes.shape[1] != 4:
        raise RuntimeError("not boxes")
    kept, area = [], lambda low, high: (high - low).clamp(min=0).prod()
    for i in scores.argsort(descending=True, stable=True).tolist():
        a, overlaps = boxes[i], []
        for b in boxes[kept]:
            shared = area(a[:2].maximum(b[:2]), a[2:].minimum(b[2:]))
            overlaps.append(shared / (area(a[:2], a[2:]) + area(b[:2], b[2:]) - shared))
        kept += [i] * all(overlap <= threshold for overlap in overlaps)
    return torch.tensor(kept, dtype=torch.int64)


SORTED, ROWS = V([-3, 0, 0, 1, 4, 6, 6], grad=False), V([[0, 1, 5], [2, 2, 3]], grad=False)
BOXES = V([[0, 0, 4, 4], [1, 1, 5, 5], [2, 2, 6, 6], [9, 9, 10, 10], [0, 0, 4, 5]])
OPS = [
    Composite(
        "cumprod",
        [*along(), S(V([[2, 0, 3, 0, 1], [1, 2, 0, 3, 2]]), 1), S(T(5), 0, dtype=Lib("float64"))],
        BAD_DIM,
        accuracy="summed",
    ),
    running_extreme("cummax"),
    running_extreme("cummin"),
    Composite(
        "logcumsumexp",
        [*along(), S(V(ODD), 1).special(), S(T(9, within=(-500, 500)), 0).special()],
        BAD_DIM,
        FLOATS,
        "summed",
    ),
    Composite(
        "diff",
        [
            S(T(7)),
            S(T(4, 5), 2, 0),
            S(T(3), 5),
            S(T(3), 0),
            S(T(2, 3), prepend=T(2, 1), append=T(2, 2)),
        ],
        [S(T()), S(T(3), -1), S(T(3), 1, 1)],
        accuracy="summed",
    ),
    trapezoid("trapezoid"),
    trapezoid("cumulative_trapezoid"),
    skipping_nan("nansum", ALL),
    skipping_nan("nanmean", FLOATS),
    Composite(
        "aminmax",
        [S(T(4, 5)), S(T(), dim=0), S(T(4, 5), dim=1, keepdim=True), S(V(ODD), dim=1).special()],
        [S(T(0)), S(T(0, 3), dim=0), S(T(3), dim=1)],
    ),
    with_mean("var_mean"),
    with_mean("std_mean"),
    Composite(
        "cov",
        [
            S(T(6)),
            S(T(3, 6), correction=0),
            S(T(3, 4), fweights=Ints([1, 3, 0, 2]), aweights=T(4, within=POSITIVE)),
        ],
        [S(T(2, 2, 2)), S(T(3, 2), fweights=Ints([1, -1])), S(T(3, 2), aweights=T(3))],
        WIDE,
        "summed",
    ),
    Composite(
        "corrcoef", [S(T(6)), S(T(3, 6)).rough()], [S(T(2, 2, 2))], WIDE, "summed", ties=False
    ),
    Composite(
        "renorm",
        [S(T(5, 3), 2, 0, 1.8), S(T(2, 4, 3), 1, -2, 6.0)],
        [S(T(3), 2, 0, 1.0), S(T(3, 3), 0, 0, 1.0), S(T(3, 3), 2, 0, -1.0)],
        FLOATS,
        "pointwise",
    ),
    Composite(
        "bincount",
        [
            S(T(20, within=range(6))),
            S(T(0), minlength=3),
            S(T(5, within=range(3)), minlength=7),
            *[S(T(9, within=range(4)), T(9, dtype=dtype)) for dtype in ("float32", "int32")],
        ],
        [S(V([1, -1])), S(T(2, 2, within=range(3))), S(V([1]), T(2)), S(V([1]), minlength=-1)],
        INTEGERS,
        "summed",
        meta=False,
        traceable=False,
        grad=False,
    ),
    Composite(
        "histc",
        [
            S(T(40), 7),
            S(T(5, 8), 4, -1, 1),
            S(V([2, 2]), 3),
            S(T(0), 2),
            S(V([NAN, 1.0, 2.0]), 2, 0, 2),
        ],
        [S(T(3), 0), S(T(3), 2, 1, 0), S(V([1.0, INF]), 2)],
        WIDE,
        grad=False,
    ),
    Composite(
        "in_top_k",
        [S(Index(5, 6), T(6, 5), 2), S(Ints([1, 0]), TIES, 1)],
        [S(Ints([5]), T(1, 5), 2)],
        FLOATS,
        grad=False,
        reference=in_top_k,
    ),
    Composite(
        "roc_auc_score",
        [S(Ints([0, 1, 1, 0, 1, 0, 0]), T(7, within=within)) for within in (POSITIVE, range(3))],
        dtypes=FLOATS,
        accuracy="pointwise",
        grad=False,
        ties=False,
        reference=roc_auc_score,
    ),
    Composite("msort", [S(T()), S(T(5, 3, within="distinct"))], dtypes=NUMBERS, ties=False),
    Composite(
        "kthvalue",
        [
            *along("distinct", [1]),
            S(T(4, 6, within="distinct"), 4, 1, True),
            S(V([NAN, 1.0, 2.0]), 3).special(),
        ],
        [S(T(3), 0), S(T(3), 4), S(T(3), 1, 1), S(T(0), 1)],
        NUMBERS,
        ties=False,
    ),
    median("median"),
    median("nanmedian"),
    Composite(
        "mode",
        [*along("distinct"), S(TIES), S(V([[2, 1, 2], [1, 1, 0], [2, 5, 0]]), 0, True)],
        [*BAD_DIM, S(T(0, 3), 0)],
        NUMBERS,
        ties=False,
    ),
    quantile("quantile"),
    quantile("nanquantile"),
    distinct("unique"),
    distinct("unique_consecutive"),
    Composite(
        "searchsorted",
        [
            *[S(SORTED, T(3, 4, within=range(-4, 8)), right=right) for right in (False, True)],
            S(SORTED, 0.5),
            S(T(0), T(3)),
            S(ROWS, T(2, 4, within=range(6)), side="right", out_int32=True),
            S(V([4, 0, 2]), V([1, 4]), sorter=Ints([1, 2, 0])),
            S(SORTED, V([NAN, INF, -INF])).special(),
        ],
        [
            S(ROWS, T(3, 4)),
            S(ROWS, 1),
            S(SORTED, T(2), side="up"),
            S(SORTED, T(2), side="left", right=True),
        ],
        NUMBERS[:-1],
        grad=False,
        ties=False,
    ),
    Composite(
        "bucketize",
        [S(T(3, 4, within=range(-4, 8)), SORTED, right=right) for right in (False, True)]
        + [S(1, SORTED)],
        [S(T(2), ROWS)],
        NUMBERS[:-1],
        grad=False,
        ties=False,
    ),
    Composite(
        "isin",
        [
            *[S(T(4, 5, within=range(30)), T(n, within=range(30))) for n in (0, 5, 20)],
            S(T(9, within=range(3)), 1, invert=True),
            S(2, T(2, 9, within=range(9))),
            S(V([NAN, 1.0, 7.0]), V([NAN, 1.0] * 9)).special(),
        ],
        dtypes=NUMBERS,
        grad=False,
    ),
    Composite(
        "argwhere", [S(T(3, 4, within=range(2))), S(T())], meta=False, traceable=False, grad=False
    ),
    Composite(
        "nonzero_static",
        [S(T(3, 4, within=range(2)), size=n, fill_value=-7) for n in (0, 2, 13)]
        + [S(T(0), size=2)],
        [S(T(3), size=-1)],
        grad=False,
    ),
    Composite(
        "is_nonzero",
        [S(V([[2]])), S(V(0))],
        [S(T(2)), S(T(0))],
        meta=False,
        traceable=False,
        grad=False,
    ),
    Composite(
        "unravel_index",
        [S(T(2, 3, within=range(24)), (2, 3, 4)), S(V(3), 5)],
        [S(T(2, dtype="float32"), (2, 2)), S(V([1]), (2, -2))],
        INTEGERS[:2],
    ),
    Composite(
        "nms",
        [S(BOXES, T(5, within="distinct"), threshold) for threshold in (0.1, 0.5, 0.9)]
        + [S(T(0, 4), T(0), 0.5)],
        [S(T(2, 3), T(2), 0.5)],
        WIDE,
        meta=False,
        traceable=False,
        grad=False,
        reference=nms,
    ),
]
