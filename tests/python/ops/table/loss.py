from ops.rows import FLOATS, IMAGES, INF, POSITIVE, PROBABILITY, Index, Ints, Op, S, T, V

REDUCTIONS = ("mean", "sum", "none")
WEIGHT = T(5, within=POSITIVE, grad=False)
X, LABELS = T(7, 5), Index(5, 7)
CLASSES = [
    *[
        S(x, labels, reduction=reduction, **options)
        for reduction in REDUCTIONS
        for x, labels in ((X, LABELS), (T(5), Ints(3)), (T(2, 5, 3, 4), Index(5, 2, 3, 4)))
        for options in ({}, {"weight": WEIGHT, "ignore_index": 1})
    ],
    S(T(3, 5), Ints([0, -100, 4])),
    S(T(2, 5, 3), Index(5, 2, 3)),
    S(T(4, 1), Index(1, 4)),
    S(T(*IMAGES), Index(16, 2, 3, 5)),
    S(T(101, 1000), Index(1000, 101)).only(*FLOATS[:2]),
    S(T(0, 5), Index(5, 0)),
    S(T(0, 5), Index(5, 0), reduction="sum"),
    S(T(2, 5), Ints([-100] * 2)).special(),
    S(V([[0.0, -INF, 1.0], [900.0, -900.0, 0.0]]), Ints([0, 1])).special(),
]
BAD_CLASSES = [
    S(T(2, 5), Ints([0, 5])),
    S(T(2, 5), Ints([0, -1])),
    S(X, Index(5, 6)),
    S(X, Index(5, 7, 1)),
    S(X, T(7)),
    S(X, Index(5, 7, dtype="int32")),
    S(X, LABELS, T(4)),
    S(X, LABELS, reduction="most"),
    S(T(2, 5, 3), Index(5, 2, 4)),
]
SHAPES = [(), (35,), (4, 5), IMAGES]
PAIRS = [S(T(*shape), T(*shape), reduction=r) for shape in SHAPES for r in REDUCTIONS]
PAIRS += [
    S(T(4, 5), T(5)),
    S(T(0), T(0)),
    S(T(331, 317), T(331, 317)).only(*FLOATS[:2]),
    S(V([1, 2]), V([1, 3])),
]
BAD_PAIRS = [S(T(3), T(4)), S(T(3), T(3), reduction="most")]


def chances(*shape):
    return T(*shape, within=PROBABILITY)


OPS = [
    Op(
        "cross_entropy",
        [
            *CLASSES,
            S(X, LABELS, label_smoothing=0.1),
            S(T(5), chances(5)),
            S(T(2, 5, 3), chances(2, 5, 3)),
            *[
                S(X, target, weight, reduction=reduction, label_smoothing=0.2, **options)
                for reduction in REDUCTIONS
                for weight in (None, WEIGHT)
                for target, options in ((LABELS, {"ignore_index": 1}), (chances(7, 5), {}))
            ],
        ],
        [*BAD_CLASSES, S(X, LABELS, label_smoothing=1.5), S(X, chances(7, 5), ignore_index=1)],
        FLOATS,
        "summed",
    ),
    Op("nll_loss", CLASSES, BAD_CLASSES, FLOATS, "summed"),
    Op("mse_loss", PAIRS, BAD_PAIRS, FLOATS, "summed"),
    Op("l1_loss", PAIRS, BAD_PAIRS, FLOATS, "summed"),
    Op(
        "binary_cross_entropy_with_logits",
        [
            *[S(T(*shape), chances(*shape), reduction=r) for shape in SHAPES for r in REDUCTIONS],
            S(X, chances(7, 5), WEIGHT),
            S(X, chances(7, 5), WEIGHT, pos_weight=WEIGHT),
            S(V([-200, 0, 200]), chances(3), reduction="none"),
        ],
        [*BAD_PAIRS, S(T(4, 5), T(5))],
        FLOATS,
        "summed",
    ),
]
