"""Each layer is built under both frameworks, given the same state, and compared."""

import numpy as np
import pytest
import torch
from pairs import compare, randn

import oneflow as flow

ROWS, IMAGES, VOLUMES = (3, 4, 7), (3, 4, 7, 6), (2, 4, 5, 7, 6)
RANKS = ((1, ROWS), (2, IMAGES), (3, VOLUMES))
IN_PLACE = "ReLU ReLU6 LeakyReLU ELU CELU SELU SiLU Mish Hardtanh Hardsigmoid Hardswish".split()
PLAIN = "GELU Softplus Softsign LogSigmoid Sigmoid Tanh PReLU Identity Flatten".split()
MODES = ["zeros", "reflect", "replicate", "circular"]


def case(name, shape, *args, **kwargs):
    return pytest.param(name, shape, args, kwargs, id=f"{name}{args}{kwargs}")


LAYERS = [
    *[case(name, ROWS, inplace=inplace) for name in IN_PLACE for inplace in (False, True)],
    *[case(name, ROWS) for name in PLAIN],
    *[case(name, ROWS, 0.3) for name in ("LeakyReLU", "ELU", "CELU", "Softplus")],
    *[case(name, ROWS, 1) for name in ("Softmax", "LogSoftmax")],
    *[case(name, ROWS, p) for name in ("Dropout", "Dropout1d") for p in (0.0, 1.0)],
    *[
        case(name, shape, 4, 6, 3, padding=padding, dilation=2, groups=2, padding_mode=mode)
        for name, shape in (("Conv1d", ROWS), ("Conv2d", IMAGES), ("Conv3d", VOLUMES))
        for padding in (1, "same", "valid")
        for mode in MODES
    ],
    case("Conv2d", IMAGES, 4, 2, (2, 3), padding="same", padding_mode="reflect", bias=False),
    case("Conv2d", IMAGES[1:], 4, 2, 3, stride=2),
    case("Dropout1d", ROWS[1:], 1.0, inplace=True),
    case("Dropout2d", IMAGES, 1.0),
    *[case("Dropout3d", shape, 1.0) for shape in (IMAGES, VOLUMES)],
    *[case(name, ROWS, p) for name in ("AlphaDropout", "FeatureAlphaDropout") for p in (0.0, 1.0)],
    *[case(name, ROWS, 0.3) for name in ("Hardshrink", "Softshrink")],
    *[case("RReLU", ROWS, 0.2, 0.2, inplace) for inplace in (False, True)],
    case("Tanhshrink", ROWS),
    case("Softmin", ROWS, 1),
    case("Softmax2d", IMAGES),
    case("GELU", ROWS, "tanh"),
    case("Threshold", ROWS, 0.2, -1.0),
    case("PReLU", ROWS, 4),
    case("Unflatten", ROWS, 1, (2, 2)),
    case("Linear", ROWS, 7, 2),
    case("Linear", ROWS, 7, 2, bias=False),
    case("GLU", IMAGES),
    case("GLU", ROWS, 1),
    case("LayerNorm", ROWS, 7),
    case("LayerNorm", ROWS, [4, 7], eps=0.1, bias=False),
    case("LayerNorm", IMAGES, (6,), elementwise_affine=False),
    case("BatchNorm1d", (5, 4), 4, momentum=None),
    case("BatchNorm1d", ROWS, 4, affine=False),
    case("BatchNorm2d", IMAGES, 4),
    case("BatchNorm2d", IMAGES, 4, track_running_stats=False),
    case("BatchNorm3d", (*IMAGES, 2), 4, bias=False),
    *[
        case(f"{kind}Pool{dims}d", shape, *args, **kwargs)
        for dims, shape in (*RANKS, (1, ROWS[1:]), (3, VOLUMES[1:]))
        for kind, args, kwargs in (
            ("Max", (2,), {}),
            ("Max", (3, 2, 1), {"ceil_mode": True, "return_indices": True}),
            ("Avg", (2,), {}),
            ("Avg", (3, 2, 1), {"count_include_pad": False}),
            ("AdaptiveAvg", (3,), {}),
            ("AdaptiveMax", (3,), {"return_indices": True}),
        )
    ],
    *[
        case(f"{kind}{dims}d", shape, *args, **kwargs)
        for dims, shape in (*RANKS, (2, IMAGES[1:]))
        for kind, args, kwargs in (
            ("ConvTranspose", (4, 6, 3, 2, 1, 1, 2), {"dilation": 2}),
            ("ConvTranspose", (4, 2, 2), {"bias": False}),
            ("InstanceNorm", (4,), {}),
            ("InstanceNorm", (4,), {"affine": True, "track_running_stats": True}),
            ("ConstantPad", (1, 2.5), {}),
            ("ZeroPad", ((2, -1) * dims,), {}),
            ("ReflectionPad", (2,), {}),
            ("ReplicationPad", ((0, 3) * dims,), {}),
            ("CircularPad", (2,), {}),
            ("LPPool", (2, 2), {}),
            ("LPPool", (4, 3, 2, True), {}),
            ("LPPool", (float("inf"), 2), {}),
        )
    ],
    *[
        case("Upsample", shape, mode=mode, **kwargs)
        for dims, shape in RANKS
        for mode in (
            "nearest",
            "nearest-exact",
            "area",
            ("linear", "bilinear", "trilinear")[dims - 1],
        )
        for kwargs in (
            {"size": 9},
            {"scale_factor": 1.7},
            {"scale_factor": (0.6,) * dims, "recompute_scale_factor": True},
        )
    ],
    case("Upsample", IMAGES, scale_factor=(1.1, 2.3), mode="bicubic"),
    case("UpsamplingNearest2d", IMAGES, scale_factor=2),
    case("UpsamplingBilinear2d", IMAGES, (3, 9)),
    *[
        case(f"FractionalMaxPool{dims}d", shape, 2, (2, 2, 2)[:dims], return_indices=True)
        for dims, shape in RANKS[1:]
    ],
    case("GroupNorm", IMAGES, 2, 4),
    case("GroupNorm", ROWS, 4, 4, 0.1, affine=False),
    case("RMSNorm", ROWS, 7),
    case("RMSNorm", ROWS, (4, 7), 0.1, False),
    case("LocalResponseNorm", ROWS, 2, 0.5),
    case("LocalResponseNorm", VOLUMES, 3, 0.5, k=2),
    case("Unfold", IMAGES, (2, 3), 2, 1, 2),
    case("Fold", (3, 8, 9), 4, 2),
    case("PixelShuffle", IMAGES, 2),
    case("PixelUnshuffle", (2, 4, 6), 2),
    case("ChannelShuffle", IMAGES, 2),
    case("AdaptiveAvgPool3d", VOLUMES, (None, 2, None)),
    case("AdaptiveAvgPool2d", IMAGES, (None, 2)),
    case("AdaptiveMaxPool2d", IMAGES, (2, None)),
]


def assert_all_close(ours, theirs):
    for actual, expected in zip(ours, theirs, strict=True):
        assert tuple(actual.shape) == tuple(expected.shape)
        np.testing.assert_allclose(actual.numpy(), expected.detach().numpy(), rtol=1e-7, atol=1e-9)


def train_then_evaluate(lib, layer, data):
    results = []
    for scale, training in ((1, True), (2, True), (3, False)):
        x = lib.tensor(data, requires_grad=True)
        output = layer.train(training)(x * scale)
        outputs = output if isinstance(output, tuple) else (output,)
        (outputs[0] ** 3).sum().backward()
        results += [*outputs, x.grad]
    return [*results, *layer.state_dict().values(), *(p.grad for p in layer.parameters())]


@pytest.mark.parametrize(("name", "shape", "args", "kwargs"), LAYERS)
def test_layer(name, shape, args, kwargs):
    ours, theirs = (getattr(lib.nn, name)(*args, **kwargs).double() for lib in (flow, torch))
    assert repr(ours) == repr(theirs)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict({key: value.numpy() for key, value in theirs.state_dict().items()})
    data = np.random.default_rng(0).standard_normal(shape)
    assert_all_close(
        train_then_evaluate(flow, ours, data), train_then_evaluate(torch, theirs, data)
    )


@pytest.mark.parametrize(("dims", "shape"), RANKS)
def test_output_sizes_can_be_chosen(dims, shape):
    def run(lib):
        x = lib.tensor(np.random.default_rng(0).standard_normal(shape), requires_grad=True)
        pooled = getattr(lib.nn, f"MaxPool{dims}d")(2, return_indices=True)(x)
        restored = getattr(lib.nn, f"MaxUnpool{dims}d")(2)(*pooled, output_size=x.shape)
        layer = getattr(lib.nn, f"ConvTranspose{dims}d")(4, 1, 2, 2, bias=False).double()
        lib.nn.init.ones_(layer.weight)
        with pytest.raises(ValueError):
            layer(pooled[0], output_size=[20] * dims)
        return restored, layer(pooled[0], x.shape[2:]), *lib.autograd.grad(restored.sum(), x)

    assert_all_close(run(flow), run(torch))


@pytest.mark.parametrize(("dims", "shape"), RANKS[1:])
def test_fractional_pooling(dims, shape):
    def run(lib):
        rng = np.random.default_rng(0)
        x, samples = (lib.tensor(rng.random(s)) for s in (shape, (*shape[:2], dims)))
        kind = getattr(lib.nn, f"FractionalMaxPool{dims}d")
        return kind(2, output_ratio=0.7, return_indices=True, _random_samples=samples)(x)

    assert_all_close(run(flow), run(torch))


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_losses(reduction):
    def losses(lib):
        rng = np.random.default_rng(0)
        x, y, each, weight = (lib.tensor(rng.random(s)) for s in [(4, 3)] * 3 + [3])
        labels, nn, how = lib.tensor([0, 2, 1, 2]), lib.nn, {"reduction": reduction}
        with pytest.warns(UserWarning):
            legacy = nn.MSELoss(size_average=False)
        return [
            nn.CrossEntropyLoss(weight, ignore_index=1, label_smoothing=0.1, **how)(x, labels),
            nn.NLLLoss(weight, ignore_index=0, **how)(x, labels),
            nn.BCEWithLogitsLoss(weight, pos_weight=weight * 2, **how)(x, y),
            nn.MSELoss(**how)(x, y),
            nn.L1Loss(**how)(x, y),
            nn.functional.mse_loss(x, y, weight=each, **how),
            nn.functional.l1_loss(x, y, weight=each, **how),
            legacy(x, y),
        ]

    assert_all_close(losses(flow), losses(torch))


@pytest.mark.parametrize(
    "call",
    [
        lambda lib: lib.nn.Conv2d(3, 4, 1, groups=2),
        lambda lib: lib.nn.Conv2d(3, 4, 1, groups=0),
        lambda lib: lib.nn.Conv2d(3, 4, 1, stride=2, padding="same"),
        lambda lib: lib.nn.Conv2d(3, 4, 1, padding="full"),
        lambda lib: lib.nn.Conv2d(3, 4, 1, padding_mode="mirror"),
        lambda lib: lib.nn.ConvTranspose1d(3, 4, 1, padding_mode="reflect"),
        lambda lib: lib.nn.GroupNorm(3, 4),
        lambda lib: lib.nn.InstanceNorm2d(2)(lib.ones(2, 2)),
        lambda lib: lib.nn.InstanceNorm1d(2, affine=True)(lib.ones(2, 3, 4)),
        lambda lib: lib.nn.Upsample()(lib.ones(1, 1, 2)),
        lambda lib: lib.nn.Upsample((2, 2))(lib.ones(1, 1, 2)),
        lambda lib: lib.nn.Upsample(2)(lib.ones(1, 2)),
        lambda lib: lib.nn.MaxUnpool1d(2)(lib.ones(1, 1), lib.tensor([[5]])),
        lambda lib: lib.nn.FractionalMaxPool2d(3, 3)(lib.ones(1, 4, 4)),
        lambda lib: lib.nn.Dropout(1.5),
        lambda lib: lib.nn.Dropout1d()(lib.ones(2)),
        lambda lib: lib.nn.AlphaDropout(-0.5),
        lambda lib: lib.nn.RReLU(0.5, 0.1)(lib.ones(2)),
        lambda lib: lib.nn.Softmax2d()(lib.ones(2, 2)),
        lambda lib: lib.nn.Bilinear(0, 2, 2),
        lambda lib: lib.nn.Hardtanh(1, 0),
        lambda lib: lib.nn.GLU()(lib.ones(3)),
        lambda lib: lib.nn.LayerNorm(3)(lib.ones(3, 2)),
        lambda lib: lib.nn.LayerNorm(2.5),
        lambda lib: lib.nn.BatchNorm2d(2)(lib.ones(2, 2)),
        lambda lib: lib.nn.BatchNorm1d(2)(lib.ones(1, 2)),
        lambda lib: lib.nn.MaxPool1d(2)(lib.ones(2, 2, 2, 2)),
        lambda lib: lib.nn.MaxPool1d((2, 2))(lib.ones(2, 2, 2)),
        lambda lib: lib.nn.AdaptiveAvgPool2d(2)(lib.ones(2, 2)),
        lambda lib: lib.nn.AdaptiveAvgPool2d((2, None))(lib.ones(2, 2)),
        lambda lib: lib.nn.Unflatten(0, (1.5, 2)),
    ],
)
def test_bad_input(call):
    with pytest.raises(Exception) as expected:
        call(torch)
    with pytest.raises(expected.type):
        call(flow)


@pytest.mark.parametrize("norm_type", [1, 2, "inf"])
@pytest.mark.parametrize("limit", [0.5, 100])
def test_clipping(norm_type, limit):
    def clip(lib):
        params = [lib.zeros(n, dtype=lib.float64) for n in (2, 3, 1)]
        for param in params[:2]:
            param.grad = lib.arange(len(param)).double() - 2
        norm = lib.nn.utils.clip_grad_norm_(params, limit, norm_type)
        lib.nn.utils.clip_grad_value_(params[0], 0.1)
        return norm, params[0].grad, params[1].grad

    assert_all_close(clip(flow), clip(torch))


def test_layers_of_two_inputs():
    def run(lib, layers):
        return [layer(randn(lib, 4, 3), randn(lib, 4, 3, seed=1)) for layer in layers]

    def build(lib):
        nn = lib.nn
        distances = nn.CosineSimilarity(0, 0.1), nn.PairwiseDistance(3, 0.1, True)
        return nn.ModuleList([nn.Bilinear(3, 3, 2), nn.Bilinear(3, 3, 1, False), *distances])

    compare(build, run)


@pytest.mark.parametrize("name", ["AlphaDropout", "FeatureAlphaDropout"])
def test_alpha_dropout_keeps_mean_and_variance(name, lib):
    lib.manual_seed(0)
    y = getattr(lib.nn, name)(0.3)(lib.randn(200, 200, 2))
    dropped = y == y.flatten().mode()[0]
    assert [y.mean().item(), y.std().item()] == pytest.approx([0, 1], abs=0.03)
    assert dropped.float().mean().item() == pytest.approx(0.3, abs=0.02)
    assert lib.equal(dropped[..., 0], dropped[..., 1]) == (name != "AlphaDropout")


def test_rrelu_draws_its_slopes(lib):
    lib.manual_seed(0)
    x = lib.tensor([-2.0, 3.0]).repeat(1000, 1).requires_grad_()
    y = lib.rrelu(x, 0.2, 0.4, True)
    (slopes,) = lib.autograd.grad(y.sum(), x)
    assert lib.allclose(y, x * slopes) and (slopes[:, 1] == 1).all()
    assert [each.item() for each in slopes[:, 0].aminmax()] == pytest.approx([0.2, 0.4], abs=0.01)


def test_gumbel_softmax_draws_classes(lib):
    lib.manual_seed(0)
    logits = lib.tensor([0.1, 0.6, 0.3]).log().requires_grad_()
    draws = lib.nn.functional.gumbel_softmax(logits.expand(5000, 3), 0.5, hard=True)
    assert lib.allclose(draws, draws.round(), atol=1e-6)
    assert draws.mean(0).tolist() == pytest.approx([0.1, 0.6, 0.3], abs=0.03)
    assert lib.autograd.grad(draws[:, 0].sum(), logits)[0].sign().tolist() == [1, -1, -1]


@pytest.mark.parametrize(("dims", "shape"), RANKS)
def test_other_names_of_pools(dims, shape):
    def run(lib):
        x, functional = randn(lib, *shape), lib.nn.functional
        return [
            *getattr(functional, f"max_pool{dims}d_with_indices")(x, 2, 1, 0, 1, False, False),
            *getattr(functional, f"adaptive_max_pool{dims}d_with_indices")(x, 2),
            getattr(lib, f"max_pool{dims}d")(x, 2),
            getattr(flow if lib is flow else functional, f"adaptive_avg_pool{dims}d")(x, 2),
        ]

    assert_all_close(run(flow), run(torch))


def test_a_pooling_window_that_misses_the_input_is_refused():
    with pytest.raises(RuntimeError, match="steps over the whole input"):
        flow.nn.functional.max_pool2d(flow.ones(1, 1, 2, 2), 2, 1, 1, 3)
