from ops.rows import FLOATS, Op, S, T


def conv(shape, outputs, kernel, bias=False, **options):
    channels = shape[-1 - len(kernel)] // options.get("groups", 1)
    weight = T(outputs, channels, *kernel, within=(-0.5, 0.5))
    return S(T(*shape), weight, T(outputs) if bias else None, **options)


def large(*args, **options):
    return conv(*args, **options).only("float32")


K1, K3 = (1, 1), (3, 3)
GEOMETRIES = [
    (K1, {}),
    (K1, {"stride": 2}),
    (K1, {"padding": 2}),
    (K3, {}),
    (K3, {"padding": 1}),
    (K3, {"stride": 2, "padding": 1}),
    (K3, {"dilation": 2, "padding": 2}),
    (K3, {"padding": 4}),
    ((2, 3), {"stride": (3, 1), "padding": (0, 2), "dilation": (1, 2)}),
    ((2, 2), {"stride": 4}),
    ((7, 6), {}),
    ((4, 3), {"padding": "same", "dilation": (1, 2)}),
    (K3, {"padding": "valid"}),
]
CHANNELS = [(1, 1), (3, 16), (16, 3), (8, 24), (24, 16), (16, 40), (17, 33), (48, 32)]
# Inputs, outputs and groups.
GROUPS = [
    (4, 6, 2),
    (5, 5, 5),
    (3, 6, 3),
    (16, 16, 16),
    (16, 32, 16),
    (32, 32, 2),
    (32, 16, 4),
    (48, 48, 4),
]
X, W = T(2, 4, 5, 5), T(6, 4, 3, 3)

OPS = [
    Op(
        "conv2d",
        [
            *[
                conv((2, inputs, 7, 6), outputs, kernel, i % 2 == 0, **options)
                for inputs, outputs in ((3, 5), (16, 32))
                for i, (kernel, options) in enumerate(GEOMETRIES)
            ],
            *[conv((2, c, 5, 6), k, K3, True, padding=1) for c, k in CHANNELS],
            *[conv((1, c, 5, 6), k, K1) for c, k in CHANNELS],
            *[conv((2, c, 6, 5), k, K3, True, padding=1, groups=g) for c, k, g in GROUPS],
            conv((2, 16, 9, 8), 16, (5, 5), stride=2, padding=2, groups=16),
            conv((2, 16, 9, 8), 16, K3, dilation=2, padding=5, groups=16),
            conv((3, 7, 6), 4, K3, True),
            conv((16, 7, 6), 16, K3, padding=1),
            conv((0, 3, 7, 6), 4, K3, True),
            conv((0, 16, 7, 6), 16, K3),
            conv((2, 16, 1, 1), 32, K1, True),
            conv((2, 16, 1, 1), 16, K3, padding=1),
            conv((1, 16, 1, 19), 16, K3, padding=1),
            large((2, 3, 45, 47), 64, (7, 7), stride=2, padding=3),
            large((3, 32, 35, 33), 32, K3, True, padding=1),
            large((4, 64, 14, 14), 64, K3, padding=1),
            large((2, 64, 16, 13), 48, K3),
            large((1, 128, 7, 7), 128, K3, padding=1),
            large((3, 64, 15, 15), 64, K3, stride=2, padding=1),
            large((2, 256, 14, 14), 64, K1),
            large((2, 64, 14, 14), 256, K1, stride=2),
        ],
        [
            S(T(2, 3, 5, 5), W),
            S(T(5, 5), W),
            S(X, T(6, 4, 3)),
            S(X, T(6, 4, 6, 6)),
            S(X, W, T(5)),
            S(X, W, T(6, 1)),
            S(X, W, stride=0),
            S(X, W, stride=(1, 1, 1)),
            S(X, W, padding=-1),
            S(X, W, dilation=0),
            S(X, W, dilation=3),
            S(X, W, groups=0),
            S(X, W, groups=2),
            S(X, T(5, 2, 3, 3), groups=2),
            S(X, W, padding="full"),
            S(X, W, stride=2, padding="same"),
            S(X, T(6, 4, 3, 3, dtype="float64")),
            S(X, W, T(6, dtype="float64")),
            S(T(2, 4, 0, 5), W),
            S(X, T(6, 4, 0, 3)),
            S(X, T(0, 4, 3, 3)),
        ],
        FLOATS,
        "summed",
    ),
    Op(
        "conv1d",
        [
            conv((2, 3, 11), 5, (3,), True),
            conv((2, 16, 11), 16, (3,), padding=1),
            conv((2, 4, 11), 6, (2,), True, stride=3, padding=4, dilation=2, groups=2),
            conv((2, 16, 11), 16, (4,), padding="same", groups=16),
            conv((3, 11), 2, (11,), True),
            conv((0, 3, 11), 2, (1,)),
            conv((2, 3, 11), 2, (3,), padding="valid"),
            large((4, 32, 801), 32, (5,), True, padding=2),
        ],
        [
            S(X, T(6, 4, 3)),
            S(T(2, 3, 9), T(6, 4, 3)),
            S(T(2, 4, 2), T(6, 4, 3)),
            S(T(2, 4, 9), T(6, 4, 3), stride=0),
        ],
        FLOATS,
        "summed",
    ),
]
