from ops.rows import BIG_IMAGES, FLOATS, IMAGES, POSITIVE, Op, S, T


def norm(
    shape, training, running=True, affine="weight bias", within=(-1, 3), dtype=None, **options
):
    def channel(wanted, **kwargs):
        return T(shape[1], dtype=dtype, **kwargs) if wanted else None

    statistics = channel(running, grad=False), channel(running, within=POSITIVE, grad=False)
    scales = channel("weight" in affine), channel("bias" in affine)
    return S(T(*shape, within=within), *statistics, *scales, training, **options)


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
]
