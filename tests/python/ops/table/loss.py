import torch

from ops.rows import FLOATS, IMAGES, INF, POSITIVE, PROBABILITY, Composite, Index, Ints, Op, S, T, V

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


def loss(name, usual, *more, bad=(), dtypes=FLOATS, once=False):
    """`usual` are the tensors of a call that is made with each reduction."""
    samples = [*(S(*usual, reduction=reduction) for reduction in REDUCTIONS), *more]
    samples = [sample.once() for sample in samples] if once else samples
    return Composite(name, samples, [S(*usual, reduction="most"), *bad], dtypes, "summed")


def sparse_cross_entropy(logits, labels):
    rows = logits.reshape(labels.numel(), logits.shape[-1])
    losses = torch.nn.functional.cross_entropy(rows, labels.flatten().long(), reduction="none")
    return losses.view_as(labels)


SIGNS = V([1, -1, -1, 1, -1], grad=False)
COUNTS = T(7, 5, within=(0.0, 4.0))
MISMATCH = S(T(3), T(4))

OPS = [
    loss(
        "binary_cross_entropy",
        (chances(7, 5), chances(7, 5)),
        S(chances(), chances()),
        S(chances(0), chances(0), reduction="sum"),
        S(chances(7, 5), chances(7, 5), WEIGHT),
        S(V([0, 1, 0, 1]), V([0, 0, 1, 1], grad=False), reduction="none").only(*FLOATS[:2]).rough(),
        bad=[S(chances(7, 5), chances(5)), S(chances(5), chances(5), T(4))],
        # PyTorch's second derivative has an epsilon in it. Finite differences check ours.
        once=True,
    ),
    loss(
        "kl_div",
        (X, chances(7, 5)),
        S(X, chances(7, 5), reduction="batchmean"),
        S(T(), chances(), reduction="batchmean"),
        S(X, T(7, 5), reduction="sum", log_target=True),
        S(T(3), V([0, 0.5, 1], grad=False), reduction="none"),
        bad=[MISMATCH],
    ),
    loss(
        "smooth_l1_loss",
        (X, X),
        *[S(X, X, beta=beta) for beta in (0.0, 0.4, 3.0)],
        S(X, T(5)),
        S(T(), T()),
        S(V([1, 2]), V([1, 5])),
        bad=[MISMATCH, S(X, X, beta=-1.0)],
    ),
    loss(
        "huber_loss",
        (X, X),
        *[S(X, X, delta=delta) for delta in (0.4, 3.0)],
        S(X, T(5)),
        S(T(0), T(0), reduction="sum"),
        bad=[MISMATCH, S(X, X, delta=0.0)],
    ),
    loss("soft_margin_loss", (T(5), SIGNS), S(X, SIGNS), bad=[MISMATCH]),
    loss("hinge_embedding_loss", (T(5), SIGNS), S(X, SIGNS, margin=0.3), bad=[MISMATCH]),
    loss(
        "poisson_nll_loss",
        (X, COUNTS),
        S(X, COUNTS, full=True),
        S(chances(7, 5), COUNTS, log_input=False, eps=0.1),
        bad=[MISMATCH],
    ),
    loss(
        "margin_ranking_loss",
        (T(5), T(5), SIGNS),
        S(T(5), T(1), SIGNS, margin=0.7),
        bad=[S(X, X, SIGNS), S(T(5), T(4), SIGNS)],
    ),
    loss(
        "cosine_embedding_loss",
        (T(5, 3), T(5, 3), SIGNS),
        S(T(5, 3), T(5, 3), SIGNS, margin=-0.4),
        S(T(3), T(3), V(1, grad=False)),
        bad=[S(T(5), T(5), SIGNS), S(T(5, 3), T(5, 4), SIGNS), S(X, X, X)],
    ),
    loss(
        "multi_margin_loss",
        (X, LABELS),
        S(X, LABELS, 2, 0.5, WEIGHT),
        S(T(5), Ints(3), reduction="none"),
        bad=[S(X, LABELS, 3), S(X, Index(5, 6)), S(T(1, 5), Ints([5])), S(X, LABELS, weight=T(4))],
        dtypes=FLOATS[:2],
    ),
    loss(
        "multilabel_margin_loss",
        (T(3, 4), Ints([[3, 0, -1, 1], [-1, 0, 0, 0], [1, 1, 2, 0]])),
        S(T(4), Ints([2, -1, 0, 0]), reduction="none"),
        bad=[S(X, LABELS), S(T(2), Ints([2, 0])), S(T(2), T(2))],
        dtypes=FLOATS[:2],
    ),
    Composite(
        "sparse_softmax_cross_entropy",
        [S(X, LABELS), S(T(5), Ints(3)), S(T(2, 3, 5), Index(5, 2, 3, dtype="int32"))],
        [S(T(2, 5), Ints([0, 5])), S(X, Index(5, 6))],
        FLOATS,
        "summed",
        reference=sparse_cross_entropy,
    ),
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
