from dataclasses import replace

from ops.rows import FLOATS, IMAGES, NUMBERS, SPECIALS, Composite, Op, S, T, V
from ops.table.pointwise import unary_samples

# Where a derivative jumps.
KINKS = V([-3, -1, 0, 1, 3, 6])


def activation(name, *settings, bad=(), dtypes=FLOATS):
    samples = [*unary_samples((-7, 7)), S(KINKS)]
    samples += [
        S(T(*shape, within=(-7, 7)), *args) for args in settings for shape in ((35,), IMAGES)
    ]
    return Op(name, samples, bad, dtypes, accuracy="pointwise")


def composite(name, *settings, bad=(), **options):
    samples = [S(T(*shape)) for shape in ((), (0, 3), (5, 9), IMAGES)]
    samples += [S(V(SPECIALS)).special(), S(KINKS).rough()]
    samples += [S(x, *args).rough() for args in settings for x in (T(35), KINKS)]
    return Composite(name, samples, bad, FLOATS, "pointwise", **options)


OPS = [
    composite("hardshrink", (1,), (0.0,)),
    composite("softshrink", (1,), (0.0,), bad=[S(T(3), -1.0)]),
    composite("tanhshrink"),
    composite("quick_gelu", reference=lambda x: x * (1.702 * x).sigmoid()),
    composite("square_relu", reference=lambda x: x.relu().square()),
    *map(activation, "selu silu mish softsign hardswish".split()),
    # PyTorch's logsigmoid, alone among pointwise ops, drops the input's layout.
    replace(activation("logsigmoid"), strides=False),
    # Its hardsigmoid gradient rounds 1 / 6 to float32 in every dtype.
    replace(activation("hardsigmoid"), grad_dtypes=("float32",)),
    activation("relu", dtypes=NUMBERS),
    activation("relu6", dtypes=NUMBERS),
    activation("hardtanh", (-2, 3), (0.5, 0.5)),
    activation("leaky_relu", (0.3,), (0,), (2.0,)),
    activation("elu", (0.5,), (2,)),
    activation("celu", (0.5,), (2,), bad=[S(T(2), 0)]),
    activation("gelu", bad=[S(T(2), approximate="fast")]),
    Op(
        "gelu",
        [S(*s.args, approximate="tanh") for s in unary_samples((-7, 7)) if s.differentiable],
        dtypes=FLOATS,
        accuracy="pointwise",
    ),
    activation("softplus", (2.0, 3.0), (0.5, 20.0)),
    Op(
        "threshold",
        [
            *[
                S(*s.args, 0.5, 3).only(*FLOATS).special()
                for s in unary_samples()
                if not s.differentiable
            ],
            *[S(*s.args, 1, 3) for s in unary_samples() if s.differentiable],
            S(KINKS, 1, 2),
        ],
        dtypes=NUMBERS,
    ),
    Op(
        "prelu",
        [
            S(T(), T(1)),
            S(T(7), T(1)),
            S(T(4, 3), T(3)),
            S(T(2, 3, 5), T(1)),
            S(T(0, 3), T(3)),
            S(T(*IMAGES), T(16)),
            # At zero, PyTorch's second derivative contradicts its first. Only float64 takes one.
            S(KINKS, T(1)).only("float32", "float16", "bfloat16"),
        ],
        [S(T(2, 3), T(2)), S(T(2, 3), T(3, 1))],
        FLOATS,
        "pointwise",
    ),
    Op(
        "glu",
        [
            S(T(2)),
            S(T(3, 70, within=(-7, 7))),
            S(T(6, 5), 0),
            S(T(3, 4, 5), dim=-2),
            S(T(0, 4)),
            S(T(3, 0)),
            S(T(*IMAGES), 1),
            S(T(331, 318)),
            S(V([[1, -1, 2, 0], [-200, 200, 0, 0]]), 0),
        ],
        [S(T(3, 5)), S(T()), S(T(4), 1)],
        FLOATS,
        "pointwise",
    ),
]
