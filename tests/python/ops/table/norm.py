from ops.rows import BIG_IMAGES, FLOATS, IMAGES, POSITIVE, Op, S, T


def norm(
    shape, training, running=True, affine="weight bias", within=(-1, 3), dtype=None, **options
):
    def channel(wanted, **kwargs):
        return T(shape[1], dtype=dtype, **kwargs) if wanted else None

    statistics = channel(running, grad=False), channel(running, within=POSITIVE, grad=False)
    scales = channel("weight" in affine), channel("bias" in affine)
    return S(T(*shape, within=within), *statistics, *scales, training, **options)


def layer(shape, dims=1, affine="weight bias", within=(-1, 3), dtype=None, **options):
    sizes = shape[-dims:]
    scales = (T(*sizes, dtype=dtype) if name in affine else None for name in ("weight", "bias"))
    return S(T(*shape, within=within), sizes, *scales, **options)


SHAPES = [
    (9, 3),
    (7, 35),
    (4, 3, 5),
    (2, 3, 4, 5),
    (1, 17, 3, 3),
    (2, 3, 2, 3, 4),
    IMAGES,
    (9, 32, 1, 1),
    (1, 48, 7, 7),
]
X, C = T(4, 3, 5), T(3, within=POSITIVE)

OPS = [
    Op(
        "batch_norm",
        [
            *[norm(shape, training) for shape in SHAPES for training in (True, False)],
            *[
                norm(shape, training, affine=affine)
                for shape in ((4, 3, 5), IMAGES)
                for training in (True, False)
                for affine in ("", "weight", "bias")
            ],
            norm((4, 3, 5), True, running=False),
            norm(IMAGES, True, running=False, affine=""),
            norm(IMAGES, True, momentum=0.7, eps=0.1),
            norm(IMAGES, True, momentum=0.0),
            norm((1, 3), False),
            norm((0, 3, 4, 4), True),
            norm((0, 3, 4, 4), False),
            *[
                norm(s, t).only(*FLOATS[:2])
                for s in (BIG_IMAGES, (5000, 21), (2, 3, 150, 150))
                for t in (True, False)
            ],
            # A large mean defeats the one-pass formula for the variance.
            norm((4, 16, 9, 9), True, within=(999, 1001)).only("float64"),
            norm((4, 16, 9, 9), True, within=(9, 11)).only("float32"),
            *[norm(IMAGES, t, dtype="float32").only("bfloat16", "float16") for t in (True, False)],
        ],
        [
            S(X, None, None),
            S(X, T(4), C),
            S(X, C, T(4)),
            S(X, C, C, T(4)),
            S(X, C, C, C, T(4)),
            S(T(1, 3), C, C, training=True),
            S(X, C, None, training=True),
            S(X, C, C, T(3, dtype="float64")),
            S(T(4, 3, dtype="int64"), C, C),
        ],
        FLOATS,
        "summed",
        ties=False,
    ),
    Op(
        "layer_norm",
        [
            *[layer(shape) for shape in ((7,), (3, 16), (2, 3, 35), (3, 129), (0, 5), (3, 0))],
            *[layer(IMAGES, dims) for dims in (1, 2, 3, 4)],
            *[layer((4, 3, 5), dims, affine) for dims in (1, 2) for affine in ("", "weight")],
            *[layer((4, 3, 5), dims, "bias").once() for dims in (1, 2)],
            layer((4, 9), eps=0.5),
            layer((4, 1), eps=0.5),
            *[layer(shape).only(*FLOATS[:2]) for shape in ((1030, 70), (2, 40001))],
            layer((4, 70), within=(999, 1001)).only("float64").rough(),
            layer((4, 70), within=(9, 11)).only("float32"),
            layer((4, 70), dtype="float32").only("bfloat16", "float16"),
        ],
        [
            S(X, ()),
            S(X, (3,)),
            S(X, (1, 4, 3, 5)),
            S(X, (5,), T(4)),
            S(X, (3, 5), T(15)),
            S(X, (5,), T(5), T(1)),
            S(X, (5,), T(5, dtype="float64")),
            S(T(4, 3, dtype="int64"), (3,)),
        ],
        FLOATS,
        "summed",
        ties=False,
    ),
]
