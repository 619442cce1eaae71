from ops.rows import FLOATS, Composite, Op, S, T
from ops.table.conv import conv

V5, W5 = T(2, 4, 5, 5, 5), T(6, 4, 3, 3, 3)


def transposed(shape, outputs, kernel, bias=False, **options):
    weight = T(
        shape[-1 - len(kernel)], outputs // options.get("groups", 1), *kernel, within=(-0.5, 0.5)
    )
    return S(T(*shape), weight, T(outputs) if bias else None, **options)


def transposed_row(kind, sizes, kernel, *more):
    x, w = T(2, 4, *sizes), T(4, 3, *kernel)
    samples = [
        transposed((2, 3, *sizes), 5, kernel, True),
        transposed((2, 16, *sizes), 16, kernel, True, stride=2, padding=1, output_padding=1),
        transposed((1, 4, *sizes), 6, kernel, stride=3, dilation=2, groups=2),
        transposed((1, 2, *sizes), 2, kernel, dilation=3, output_padding=2, padding=2),
        transposed((3, *sizes), 2, kernel, True, stride=4),
        transposed((0, 3, *sizes), 2, kernel),
        *more,
    ]
    bad = [
        S(T(2, 3, *sizes), w),
        S(x, w, T(4)),
        S(x, w, stride=0),
        S(x, w, padding=9),
        S(x, w, output_padding=1),
        S(x, w, groups=3),
        S(x, T(4, 3, *kernel, dtype="float64")),
    ]
    return kind(f"conv_transpose{len(sizes)}d", samples, bad, FLOATS, "summed")


SHAPES = [(2, 3, 5, 6, 4), (1, 4, 4, 3, 5), (0, 2, 4, 4, 4)]
WINDOWS = [(2,), (3, 2, 1), ((2, 3, 1), (1, 2, 2), (1, 0, 0))]
POOLED = [S(T(*shape), *window) for shape in SHAPES for window in WINDOWS]
POOLED += [
    S(V5, 2, ceil_mode=True),
    S(V5, 3, 3, 1, ceil_mode=True),
]
TIED = T(2, 2, 4, 4, 4, within=range(2))
MAX = [*POOLED, S(V5, 2, 1, 1, 2), S(TIED, 3, 2, 1).rough()]
BAD = [S(V5, 0), S(V5, 6), S(V5, 2, 0), S(V5, 2, 2, 2), S(V5, (2, 2)), S(T(4, 4, 4), 2)]
ADAPTIVE = [S(T(*shape), size) for shape in SHAPES[:2] for size in (1, (2, 4, 3), (7, 1, 4))]
BAD_ADAPTIVE = [S(V5, (2, 2)), S(V5, (-1, 2, 2))]

OPS = [
    Composite(
        "conv3d",
        [
            conv((2, 3, 4, 5, 6), 4, (3, 3, 3), True, padding=1),
            conv((2, 8, 4, 5, 4), 16, (2, 1, 3), stride=(2, 1, 2), padding=(2, 0, 1)),
            conv((1, 4, 6, 5, 5), 6, (2, 2, 2), True, dilation=(3, 1, 2), groups=2),
            conv((1, 3, 3, 4, 4), 3, (2, 3, 4), padding="same", groups=3),
            conv((3, 3, 4, 4), 2, (1, 1, 1), True, padding="valid"),
            conv((0, 3, 3, 4, 4), 2, (2, 2, 2)),
        ],
        [
            S(T(2, 3, 5, 5, 5), W5),
            S(V5, T(6, 4, 3, 3)),
            S(V5, T(6, 4, 6, 3, 3)),
            S(V5, W5, T(5)),
            S(V5, W5, stride=(0, 1, 1)),
            S(V5, W5, padding=(1, 1)),
            S(V5, W5, stride=2, padding="same"),
        ],
        FLOATS,
        "summed",
    ),
    transposed_row(Composite, (5,), (3,)),
    transposed_row(
        Op,
        (4, 5),
        (3, 2),
        transposed((2, 16, 3, 4), 16, (4, 4), stride=2, padding=1, groups=16),
        transposed((2, 32, 3, 4), 3, (2, 2), True, stride=(2, 3), output_padding=(0, 2)),
    ),
    transposed_row(Composite, (3, 2, 4), (2, 3, 2)),
    Composite("max_pool3d", MAX, BAD, FLOATS),
    Composite("max_pool3d_with_indices", MAX, BAD, FLOATS),
    Composite(
        "avg_pool3d",
        [*POOLED, S(V5, 3, 2, 1, True, False), S(V5, 2, 2, 1, True, divisor_override=5)],
        [*BAD, S(V5, 2, divisor_override=0)],
        FLOATS[:2],
        "summed",
    ),
    Composite("adaptive_avg_pool3d", ADAPTIVE, BAD_ADAPTIVE, FLOATS, "summed"),
    Composite("adaptive_max_pool3d_with_indices", ADAPTIVE, BAD_ADAPTIVE, FLOATS),
]
