from ops.rows import FLOATS, IMAGES, INF, Composite, S, T, V

WIDE = FLOATS[:2]

OPS = [
    Composite(
        "cosine_similarity",
        [
            S(T(4, 5), T(4, 5)),
            S(T(5), T(5), 0),
            S(T(3, 1, 5), T(4, 5), dim=-1),
            S(T(4, 5), T(4, 1)).rough(),
            S(T(*IMAGES), T(*IMAGES)),
            S(T(0, 5), T(0, 5)),
            S(V([[0, 0], [3, 4]]), T(2, 2), eps=0.01).rough().once(),
        ],
        [S(T(4, 5), T(4, 3)), S(T(5), T(5)), S(T(4, 5), T(4, 5), eps=-1.0)],
        FLOATS,
        "summed",
    ),
    Composite(
        "pairwise_distance",
        [
            *[S(T(4, 5), T(4, 5), p) for p in (1.0, 2.0, 3.0, INF)],
            S(T(5), T(5)),
            S(T(3, 1, 5), T(4, 5), eps=0.5, keepdim=True),
            S(T(0, 5), T(5)),
        ],
        [S(T(4, 5), T(4, 3))],
        FLOATS,
        "summed",
        ties=False,
    ),
    Composite(
        "pdist",
        [*[S(T(5, 3), p) for p in (1.0, 2.0, 3.0, INF)], S(T(1, 3)), S(T(2, 35))],
        [S(T(5)), S(T(2, 2, 2)), S(T(5, 3), -1.0)],
        WIDE,
        "summed",
        ties=False,
    ),
    Composite(
        "bilinear",
        [
            S(T(4, 3), T(4, 5), T(2, 3, 5), T(2)),
            S(T(3), T(5), T(2, 3, 5)),
            S(T(2, 4, 3), T(2, 4, 1), T(6, 3, 1), T(6)),
            S(T(0, 3), T(0, 5), T(2, 3, 5)),
        ],
        [
            S(T(4, 3), T(2, 5), T(2, 3, 5)),
            S(T(4, 2), T(4, 5), T(2, 3, 5)),
            S(T(4, 3), T(4, 4), T(2, 3, 5)),
            S(T(4, 3), T(4, 5), T(2, 3, 5), T(3)),
        ],
        WIDE,
        "summed",
    ),
]
