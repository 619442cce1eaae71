from ops.rows import IMAGES, Lib, Op, S, T

X, ONES, EMPTY, IMAGE = T(3, 4, 5), T(1, 3, 1, 4), T(2, 0, 3), T(*IMAGES)
RESHAPES = [
    S(X, (12, 5)),
    S(X, (-1,)),
    S(X, (3, 2, 2, 1, 5)),
    S(X, (3, 4, 5)),
    S(X, (5, -1, 3)),
    S(T(), (1, 1)),
    S(T(1, 1), ()),
    S(EMPTY, (0, 7)),
    S(EMPTY, (3, -1)),
    S(IMAGE, (2, -1)),
]
BAD_SHAPES = [S(X, size) for size in ((7, 9), (-1, -1), (7, -1), (-2, 30), (2**62, 4, 15))]
BAD_SHAPES += [S(EMPTY, (0, -1))]
LIKE = [S(X, T(12, 5)), S(T(), T(1)), S(IMAGE, T(32, 15))]
EXPANDS = [
    S(ONES, (2, 3, 5, 4)),
    S(ONES, (2, -1, -1, 0, 4)),
    S(T(), (2, 3)),
    S(T(), ()),
    S(IMAGE, (3, *IMAGES)),
]
BAD_EXPANDS = [S(X, (3, 4, 6)), S(X, (4, 5)), S(X, (-1, 3, 4, 5)), S(T(1), (-2,))]

OPS = [
    Op(
        "view",
        [
            *RESHAPES,
            S(X, 6, 10),
            *[S(X, Lib(name)).only("float32") for name in ("int32", "uint8")],
            S(T(3, 4), Lib("int64")).only("int32", "int16"),
        ],
        [
            *BAD_SHAPES,
            S(T(3, 4, layout="transposed"), (12,)),
            S(X, Lib("float64")),
            S(T(), Lib("uint8")),
        ],
    ),
    Op("view_as", LIKE, [S(X, T(7))]),
    Op("reshape", RESHAPES, BAD_SHAPES),
    Op("reshape_as", LIKE, [S(X, T(7))]),
    Op(
        "flatten",
        [S(X), S(X, 1), S(X, 0, 1), S(X, 1, 1), S(T()), S(EMPTY, 1), S(IMAGE, 1)],
        [S(X, 2, 1), S(X, 3)],
    ),
    Op(
        "unflatten",
        [S(X, 1, (2, 2)), S(X, -1, (1, -1)), S(EMPTY, 1, (0, 4)), S(IMAGE, 1, (4, 4))],
        [S(X, 1, (3, 2)), S(X, 3, (1,)), S(X, 0, ())],
    ),
    Op(
        "squeeze",
        [S(ONES), S(ONES, 0), S(ONES, 1), S(ONES, (0, -2)), S(T()), S(T(), 0), S(T(2, 16, 1, 1))],
        [S(ONES, 4), S(ONES, (0, 0))],
    ),
    Op(
        "unsqueeze",
        [S(X, 0), S(X, 2), S(X, -1), S(T(), 0), S(EMPTY, 1), S(IMAGE, 2)],
        [S(X, 4), S(X, -5)],
    ),
    Op(
        "permute",
        [
            S(X, (2, 0, 1)),
            S(X, (0, -1, 1)),
            S(T(), ()),
            S(EMPTY, (1, 2, 0)),
            S(IMAGE, (0, 2, 3, 1)),
        ],
        [S(X, (0, 1)), S(X, (1, 1, 0)), S(X, (2, 0, -1)), S(X, (0, 1, 3))],
    ),
    Op(
        "transpose",
        [S(X, 0, 2), S(X, -1, 1), S(X, 1, 1), S(T(), 0, -1), S(EMPTY, 0, 1), S(IMAGE, 1, 3)],
        [S(X, 0, 3)],
    ),
    Op("t", [S(T()), S(T(3)), S(T(3, 4)), S(T(0, 2))], [S(X)]),
    Op(
        "movedim",
        [S(X, 0, 2), S(X, -1, 0), S(X, (0, 1), (2, 0)), S(T(), 0, 0), S(IMAGE, 1, -1)],
        [S(X, (0, 0), (1, 2)), S(X, (0, 1), (2,)), S(X, 3, 0)],
    ),
    Op("expand", [*EXPANDS, S(T(3, 1), 3, 4)], BAD_EXPANDS),
    Op("expand_as", [S(T(4, 1), X), S(T(), EMPTY), S(T(1, 16, 1, 1), IMAGE)], [S(X, T(5))]),
    Op("broadcast_to", EXPANDS, BAD_EXPANDS),
    Op("broadcast_tensors", [S(T(4, 1), T(5), T()), S(X), S(IMAGE, T(16, 1, 1))], [S(T(2), T(3))]),
    Op(
        "select",
        [S(X, 0, 1), S(X, -1, -2), S(T(3), 0, 2), S(EMPTY, 2, 1), S(IMAGE, 1, 9)],
        [S(X, 0, 3), S(X, 0, -4), S(X, 3, 0), S(T(), 0, 0)],
    ),
    Op(
        "narrow",
        [S(X, 1, 1, 2), S(X, -1, -3, 3), S(X, 0, 3, 0), S(EMPTY, 2, 1, 1), S(IMAGE, 1, 8, 8)],
        [S(X, 0, 2, 2), S(X, 0, 4, 0), S(X, 0, 0, -1), S(T(), 0, 0, 1), S(X, 0, 1, 2**63 - 1)],
    ),
    Op(
        "split",
        [S(X, 2), S(X, 2, -1), S(X, 9, 1), S(X, [1, 0, 3], 1), S(EMPTY, 2, 1), S(IMAGE, 8, 1)],
        [S(X, 0), S(X, -1), S(X, [1, 1]), S(X, [4, -1]), S(X, 1, 3), S(T(), 1)],
    ),
    Op(
        "chunk",
        [S(X, 2), S(X, 3, 1), S(X, 9, -1), S(EMPTY, 3, 1), S(IMAGE, 2, 1)],
        [S(X, 0), S(X, 2, 3), S(T(), 1)],
    ),
    Op("unbind", [S(X), S(X, -1), S(T(3)), S(EMPTY), S(EMPTY, 1), S(IMAGE)], [S(X, 3), S(T())]),
    Op(
        "diagonal",
        [S(T(4, 4)), S(X, 1), S(X, -1, 1, 2), S(X, 2, -1, 0), S(X, 9), S(EMPTY), S(IMAGE, 0, 2, 3)],
        [S(X, 0, 1, 1), S(X, 0, 0, 3), S(T(3))],
    ),
    Op(
        "unfold",
        [
            S(X, 2, 2, 1),
            S(X, 1, 2, 2),
            S(X, -1, 1, 3),
            S(X, 0, 0, 1),
            S(T(), 0, 1, 1),
            S(IMAGE, 3, 3, 2),
        ],
        [S(X, 0, 4, 1), S(X, 0, 1, 0), S(X, 3, 1, 1), S(X, 0, -1, 1)],
    ),
    Op(
        "as_strided",
        [
            S(T(12), (2, 3), (4, 1)),
            S(T(12), (3, 3), (1, 2), 3),
            S(T(12), (4, 2), (0, 1)),
            S(T(12), (), ()),
            S(T(12), (0, 2), (1, 1)),
            S(IMAGE, (4, 5), (7, 2)),
        ],
        [
            S(T(4), *args)
            for args in (
                ((5,), (1,)),
                ((2,), (1,), 3),
                ((2,), (-1,)),
                ((2,), (1, 1)),
                ((2,), (1,), -1),
            )
        ],
        ties=False,
    ),
    Op("detach", [S(X), S(T()), S(EMPTY), S(IMAGE)]),
]
