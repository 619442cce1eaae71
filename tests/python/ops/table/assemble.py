from ops.rows import BIG_IMAGES, FIRST, FLOATS, IMAGES, NUMBERS, SPECIALS, Op, S, T, V

X, EMPTY, IMAGE = T(3, 4, 5), T(2, 0, 3), T(*IMAGES)
TRIANGLES = [
    *[S(X, diagonal) for diagonal in (0, 1, -1, 9, -9)],
    S(T(5, 2)),
    S(EMPTY),
    S(IMAGE),
    S(T(331, 317), 3),
    S(V([SPECIALS] * 11)).special(),
]
REPEATS = [
    S(X, (2, 1, 3)),
    S(X, (2, 1, 1, 2)),
    S(X, (1, 0, 1)),
    S(X, (1, 1, 1)),
    S(T(), (3,)),
    S(IMAGE, (1, 2, 1, 1)),
]

OPS = [
    Op(
        "cat",
        [
            S([X]),
            S([X, T(2, 4, 5)]),
            S((X, T(3, 1, 5), X), 1),
            S([X, T(3, 4, 2)], dim=-1),
            S([X, T(0), X], 1),
            S([T(0), T(0)]),
            S([EMPTY, T(2, 2, 3)], 1),
            S([T(3), T(2, dtype="int32"), T(1, dtype="float64")]),
            S([IMAGE, IMAGE], 1),
            S([IMAGE, T(2, 3, 3, 5)], 1),
            S([T(*BIG_IMAGES)] * 2, 2),
            S([T(2)] * 300),
            S([T(2, n % 3) for n in range(200)], -1),
            S([X, FIRST, T(3, 4, 1), FIRST], -1),
            S([T(0), X], -2),
        ],
        [S([]), S([X, T(3, 4)]), S([X, T(3, 5, 5)]), S([X], 3), S([T(), T()]), S([X, 1]), S(X)],
    ),
    Op(
        "stack",
        [
            S([X]),
            S([X, X], 1),
            S((X, X, X), -1),
            S([T(), T()]),
            S([EMPTY, EMPTY], 2),
            S([T(3), T(3, dtype="float64")]),
            S([IMAGE, IMAGE]),
            S([T(2)] * 300, -1),
            S([X, FIRST, X, FIRST], -3),
            S([T()], -1),
            S([T(), FIRST]),
            S([T(0), T(0)], -2),
        ],
        [S([]), S([X, T(3, 4, 6)]), S([X], 4)],
    ),
    Op("repeat", [*REPEATS, S(T(3), 2, 2)], [S(X, (2, 2)), S(X, (1, -1, 1))]),
    Op("tile", [*REPEATS, S(X, (2,)), S(X, ())], [S(X, (-1,))]),
    Op(
        "flip",
        [
            S(X, (0,)),
            S(X, (-1, 0)),
            S(X, ()),
            S(T(), (0,)),
            S(EMPTY, (1,)),
            S(IMAGE, (1, 3)),
            S(T(331, 317), (1,)),
        ],
        [S(X, (3,)), S(X, (0, -3))],
    ),
    Op(
        "roll",
        [
            S(X, 7),
            S(X, 1, 0),
            S(X, (-1, 13), (1, -1)),
            S(X, 0, 1),
            S(T(), 1),
            S(EMPTY, 1, 1),
            S(IMAGE, 3, 1),
        ],
        [S(X, (1, 2), (0,)), S(X, (1, 2)), S(X, 1, 3)],
    ),
    Op(
        "pad",
        [
            S(X, (1, 2)),
            S(X, (0, 1, 2, 0, 1, 1), value=3.0),
            S(X, (-1, 2, 1, -2)),
            S(X, (0, 0)),
            S(EMPTY, (1, 1, 1, 1)),
            S(IMAGE, (1, 1, 1, 1)),
            S(T(*BIG_IMAGES), (2, 2, 2, 2)),
            *[
                S(x, pad, mode).only(*FLOATS)
                for mode in ("reflect", "replicate", "circular")
                for x, pad in ((X, (2, 3)), (X, (1, 0, 2, 1)), (IMAGE, (2, 1, 0, 2)), (X, (-1, 2)))
            ],
        ],
        [
            S(X, (1,)),
            S(T(3), (1, 1, 1, 1)),
            S(X, (-3, -3)),
            S(X, (5, 0), "reflect"),
            S(X, (6, 0), "circular"),
            S(X, (1, 1), "other"),
            S(X, (1, 1), "reflect", 1.0),
        ],
        NUMBERS,
    ),
    Op("tril", TRIANGLES, [S(T(3))]),
    Op("triu", TRIANGLES, [S(T(3))]),
    Op("diag", [S(x, d) for x in (T(4), T(3, 5), T(0)) for d in (0, 2, -1)], [S(X), S(T())]),
]
