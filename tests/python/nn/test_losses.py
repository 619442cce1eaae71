"""The loss layers, and the losses that are written in Python. The op table has the others."""

import math

import pytest
from pairs import compare, randn, same_error, same_results, with_gradients

import oneflow as flow

REDUCTIONS = ["mean", "sum", "none"]


@pytest.mark.filterwarnings("ignore:reduction")
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_layers(reduction):
    def run(lib):
        nn, how = lib.nn, {"reduction": reduction}
        x, y, z = (randn(lib, 4, 3, seed=seed) for seed in range(3))
        signs, weight = y.detach().sign(), lib.tensor([1.0, 2.0, 0.5]).double()
        listed = lib.tensor([[2, -1, 0], [0, 1, -1], [1, 0, 2], [-1, 0, 0]])
        losses = [
            nn.BCELoss(weight, **how)(x.sigmoid(), y.sigmoid()),
            nn.KLDivLoss(log_target=True, **how)(x, y),
            nn.SmoothL1Loss(beta=0.5, **how)(x, y),
            nn.HuberLoss(delta=0.5, **how)(x, y),
            nn.functional.huber_loss(x, y, weight=z.detach().abs(), **how),
            nn.PoissonNLLLoss(False, True, eps=0.1, **how)(x.exp(), y.exp()),
            nn.GaussianNLLLoss(full=True, eps=0.5, **how)(x, y, x.exp()),
            nn.GaussianNLLLoss(**how)(x, y, x[:, 0].exp()),
            nn.GaussianNLLLoss(**how)(x[0, 0], y[0, 0], 0.5),
            nn.SoftMarginLoss(**how)(x, signs),
            nn.HingeEmbeddingLoss(0.5, **how)(x, signs),
            nn.MarginRankingLoss(0.5, **how)(x, z, signs),
            nn.CosineEmbeddingLoss(-0.5, **how)(x, z, signs[:, 0]),
            nn.MultiMarginLoss(2, 0.5, weight, **how)(x, lib.tensor([0, 2, 1, 2])),
            nn.MultiLabelMarginLoss(**how)(x, listed),
            nn.MultiLabelSoftMarginLoss(weight, **how)(x, signs.relu()),
            nn.TripletMarginLoss(0.5, 3, 0.1, True, **how)(x, y, z),
            nn.TripletMarginWithDistanceLoss(distance_function=nn.CosineSimilarity(), **how)(
                x, y, z
            ),
        ]
        return [with_gradients(lib, loss, x) for loss in losses]

    same_results(run)


PADDED = [[1, 2, 2, 0], [3, 9, 9, 9], [1, 1, 1, 1], [9, 9, 9, 9]]


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize(
    ("targets", "frames", "lengths", "blank"),
    [
        (PADDED, [7, 3, 7, 2], [3, 1, 4, 0], 0),
        (PADDED, [7, 0, 6, 0], [4, 1, 4, 0], 4),
        ([1, 2, 2, 3, 4], [7, 5, 1, 4], [3, 0, 1, 1], 0),
        ([[], [], [], []], [7, 5, 1, 4], [0, 0, 0, 0], 0),
    ],
    ids=["padded", "impossible", "joined", "empty"],
)
def test_ctc(targets, frames, lengths, blank, reduction):
    def run(lib):
        x, labels = randn(lib, 7, 4, 5), lib.tensor(targets, dtype=lib.int64)
        loss = lib.nn.CTCLoss(blank, reduction, zero_infinity=True)
        log_probs = x.log_softmax(2)
        return with_gradients(lib, loss(log_probs, labels, frames, lengths), x, log_probs)

    same_results(run)


def test_ctc_of_one_sequence_and_of_an_impossible_one():
    def run(lib):
        ctc, x = lib.nn.functional.ctc_loss, randn(lib, 3, 4).log_softmax(1)
        sizes = lib.tensor(3), lib.tensor(2)
        return [
            ctc(x, lib.tensor([1, 1]), *sizes, reduction="none"),
            ctc(x[:, None], lib.tensor([[1, 1, 2]]), [3], [3]),
        ]

    same_results(run)


def test_ctc_is_accurate_on_long_float32_sequences():
    def run(dtype):
        x = randn(flow, 300, 2, 20).detach().to(dtype).requires_grad_()
        labels = flow.arange(120).reshape(2, 60) % 19 + 1
        loss = flow.nn.functional.ctc_loss(x.log_softmax(2), labels, [300, 200], [60, 40], 0, "sum")
        return loss.double(), flow.autograd.grad(loss, x)[0].double()

    flow.testing.assert_close(run(flow.float32), run(flow.float64), rtol=1e-5, atol=2e-4)


@pytest.mark.parametrize(
    ("merge", "expected"),
    [(True, [[1, 1, 0, 0, 0], [0] * 5]), (False, [[1, 1, 1, 0, 0], [0] * 5])],
)
def test_ctc_greedy_decoder(merge, expected):
    best = flow.tensor([[1, 1, 2, 1, 0], [2, 2, 1, 1, 1]]).t()
    log_probs = (flow.nn.functional.one_hot(best, 3) * 0.7 + 0.1).log()
    labels, scores = flow.nn.functional.ctc_greedy_decoder(log_probs, flow.tensor([5, 2]), merge)
    assert labels.tolist() == expected
    assert scores[:, 0].tolist() == pytest.approx([-5 * math.log(0.8), -2 * math.log(0.8)])


def test_adaptive_softmax():
    def run(lib, layer):
        x = randn(lib, 5, 8)
        labels = lib.tensor([0, 9, 3, 2, 6])
        return layer(x, labels), layer(x[0], labels[1]), layer.log_prob(x), layer.predict(x)

    compare(lambda lib: lib.nn.AdaptiveLogSoftmaxWithLoss(8, 10, [3, 6], 2.0, True), run)


def ctc(lib, targets=((1, 2),), frames=(3,), lengths=(2,), **options):
    return lib.nn.functional.ctc_loss(
        lib.zeros(3, 1, 4), lib.tensor(targets), frames, lengths, **options
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda lib: lib.nn.BCELoss()(lib.tensor([1.5]), lib.ones(1)),
        lambda lib: lib.nn.BCELoss()(lib.tensor([math.nan]), lib.ones(1)),
        lambda lib: lib.nn.BCELoss()(lib.ones(1), lib.tensor([-1.0])),
        lambda lib: lib.nn.GaussianNLLLoss()(lib.ones(2), lib.ones(2), -lib.ones(2)),
        lambda lib: lib.nn.GaussianNLLLoss()(lib.ones(2), lib.ones(2), lib.ones(3)),
        lambda lib: lib.nn.TripletMarginLoss(0.0)(*[lib.ones(2, 2)] * 3),
        lambda lib: lib.nn.TripletMarginLoss()(lib.ones(2), lib.ones(2, 2), lib.ones(2, 2)),
        lambda lib: lib.nn.AdaptiveLogSoftmaxWithLoss(4, 5, [3, 2]),
        lambda lib: lib.nn.AdaptiveLogSoftmaxWithLoss(4, 5, [3])(lib.ones(4), lib.tensor(5)),
        lambda lib: ctc(lib, frames=[4]),
        lambda lib: ctc(lib, frames=[3, 3]),
        lambda lib: ctc(lib, lengths=[3]),
        lambda lib: ctc(lib, lengths=[-1]),
        lambda lib: ctc(lib, targets=[1, 2, 3]),
        lambda lib: ctc(lib, blank=4),
        lambda lib: ctc(lib, reduction="most"),
    ],
)
def test_bad_input(call):
    same_error(call)


@pytest.mark.parametrize("label", [4, -1])
def test_ctc_refuses_a_label_that_is_no_class(label):
    with pytest.raises((RuntimeError, IndexError)):
        ctc(flow, targets=[[1, label]])


def test_the_margins_of_an_empty_batch_add_up_to_zero():
    """PyTorch returns uninitialised memory, so the op table cannot have this."""
    scores, labels = flow.ones(0, 5, requires_grad=True), flow.ones(0, dtype=flow.int64)
    loss = flow.nn.functional.multi_margin_loss(scores, labels, reduction="sum")
    loss.backward()
    assert loss.item() == 0 and scores.grad.shape == (0, 5)
