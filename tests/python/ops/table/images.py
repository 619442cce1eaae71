import torch

from ops.rows import ALL, FLOATS, IMAGES, INF, POSITIVE, Composite, S, T, V

X, LINE, VOLUME = T(2, 3, 5, 7), T(2, 3, 7), T(1, 2, 3, 4, 5)
BYTES = T(2, 3, 19, 23, within=range(256), dtype="uint8")
SIZES = [(10, 14), (3, 4), (5, 11), (1, 1), (5, 7)]
GRID = T(2, 3, 4, 2, within=(-1.7, 1.7))
SAMPLING = [
    (padding, aligned) for padding in ("zeros", "border", "reflection") for aligned in (False, True)
]
WINDOWS = [((2, 3), 1, 0, 1), (3, 1, 1, 2), (2, (2, 1), (0, 2), (1, 3)), (1, 1, 0, 1)]
C4, POSITIVE4 = T(4), T(4, within=POSITIVE, grad=False)

OPS = [
    Composite(
        "interpolate",
        [
            *[S(X, size, mode=mode) for mode in ("nearest", "nearest-exact") for size in SIZES],
            *[
                S(X, size, mode=mode, **options)
                for mode in ("bilinear", "bicubic")
                for options in ({}, {"align_corners": True}, {"antialias": True})
                for size in SIZES
            ],
            *[
                S(BYTES, size, mode=mode, antialias=antialias).only("float32")
                for mode in ("bilinear", "bicubic")
                for antialias in (False, True)
                for size in ((7, 9), (30, 41), (2, 1))
            ],
            S(BYTES, (7, 30)).only("float32"),
            S(T(*IMAGES), (6, 10), mode="bilinear"),
            S(T(0, 3, 2, 2), (4, 3), mode="bilinear"),
            *[S(LINE, (size,), mode=mode) for mode in ("nearest", "linear") for size in (3, 16)],
            *[S(VOLUME, (5, 2, 9), mode=mode) for mode in ("nearest", "trilinear")],
        ],
        [
            S(X, (2,)),
            S(X, (0, 2)),
            S(X, (2, 2), mode="linear"),
            S(X, (2, 2), mode="cubic"),
            S(X, (2, 2), align_corners=False),
            S(X, (2, 2), antialias=True),
            S(T(2, 3, 0, 2), (2, 2)),
            S(T(2, 3, 2, 2, dtype="int64"), (3, 3), mode="bilinear"),
        ],
        FLOATS[:2],
        "summed",
        strides=True,
    ),
    Composite(
        "grid_sample",
        [
            *[
                S(X, GRID, mode, *how)
                for mode in ("bilinear", "nearest", "bicubic")
                for how in SAMPLING
            ],
            *[
                S(VOLUME, T(1, 2, 3, 2, 3), mode, *how)
                for mode in ("bilinear", "nearest")
                for how in SAMPLING
            ],
            *[S(T(2, 2, 1, 1), GRID, "bilinear", *how) for how in SAMPLING],
            S(
                V([[[[INF, 1.0], [2.0, 3.0]]]]),
                V([[[[5.0, 0.0], [1e4, 0.0]]]]),
                align_corners=True,
            ).special(),
        ],
        [
            S(X, GRID, "linear", "zeros", True),
            S(X, GRID, "bilinear", "wrap", True),
            S(X, T(1, 3, 4, 2), align_corners=True),
            S(X, T(2, 3, 4, 3), align_corners=True),
            S(X, T(2, 3, 4, 2, dtype="float64"), align_corners=True),
            S(T(2, 3, 0, 7), GRID, align_corners=True),
            S(VOLUME, T(1, 2, 3, 2, 3), "bicubic", align_corners=True),
        ],
        FLOATS[:2],
        "summed",
    ),
    Composite(
        "affine_grid",
        [
            S(T(2, len(size) - 2, len(size) - 1), size, aligned)
            for size in ((2, 3, 4, 5), (2, 1, 1, 3), (2, 1, 2, 3, 4))
            for aligned in (False, True)
        ],
        [
            S(T(2, 2, 3), size, True)
            for size in ((2, 3, 4), (2, 1, 2, 3, 4), (2, 3, 0, 4), (3, 1, 2, 2))
        ],
        FLOATS[:2],
        "summed",
    ),
    Composite(
        "im2col",
        [*[S(X, *window) for window in WINDOWS], S(T(3, 4, 4), 2), S(T(0, 3, 4, 4), 2)],
        [S(X, 6), S(X, 0), S(X, 2, 0), S(X, 2, 1, -1), S(VOLUME, 2), S(T(2, 0, 4, 4), 2)],
        FLOATS,
        reference=torch.nn.functional.unfold,
    ),
    Composite(
        "col2im",
        [
            S(T(2, 12, 20), (5, 7), (2, 3)),
            S(T(2, 9, 12), (5, 7), 3, 1, 1, 2),
            S(T(8, 12), (5, 7), *WINDOWS[2]),
        ],
        [S(T(2, 11, 20), (5, 7), (2, 3)), S(T(2, 12, 19), (5, 7), (2, 3)), S(T(9), 3, 1)],
        FLOATS[:2],
        "summed",
        reference=torch.nn.functional.fold,
    ),
    Composite(
        "pixel_shuffle",
        [
            S(T(2, 8, 2, 3), 2),
            S(T(9, 1, 2), 3),
            S(T(2, 1, 4, 2, 2), 2),
            S(X, 1),
        ],
        [S(X, 2), S(X, 0), S(T(4, 4), 2)],
        ALL,
    ),
    Composite(
        "pixel_unshuffle",
        [S(T(2, 3, 4, 6), 2), S(T(2, 3, 6), 3), S(T(2, 1, 2, 2, 4), 2), S(X, 1)],
        [S(X, 2), S(X, 0), S(T(4, 4), 2)],
        ALL,
    ),
    Composite(
        "channel_shuffle",
        [S(T(2, 6, 2, 3), 2), S(T(2, 6, 3), 3), S(X, 1)],
        [S(X, 2), S(X, 0), S(T(4, 4), 2)],
        FLOATS,
    ),
    Composite(
        "group_norm",
        [
            *[
                S(T(3, 4, *rest), groups, C4, C4)
                for rest in ((5,), (3, 2), (2, 2, 3))
                for groups in (1, 2, 4)
            ],
            S(T(*IMAGES), 4, eps=0.1),
            S(T(3, 4), 1, C4),
            S(T(0, 4, 3), 2),
        ],
        [S(X, 2), S(X, 3, C4), S(X, 3, None, C4), S(T(4), 2), S(X, 3, T(3, dtype="float64"))],
        FLOATS,
        "summed",
        ties=False,
    ),
    Composite(
        "instance_norm",
        [
            S(X),
            S(T(*IMAGES), eps=0.1),
            S(T(3, 4, 5), None, None, C4, C4),
            S(T(3, 4, 2, 3, 2), POSITIVE4, POSITIVE4, C4, momentum=0.3),
            S(T(3, 4, 5), POSITIVE4, POSITIVE4, C4, C4, False),
        ],
        [S(T(2, 3, 1)), S(X, None, None, C4), S(X, use_input_stats=False)],
        FLOATS[:2],
        "summed",
        ties=False,
    ),
    Composite(
        "rms_norm",
        [S(X, (7,)), S(X, (5, 7), T(5, 7)), S(T(9), (9,), T(9), 0.5), S(T(0, 3), (3,))],
        [S(X, (5,)), S(X, ()), S(X, (7,), T(5)), S(T(7), (5, 7))],
        FLOATS,
        "summed",
    ),
]
