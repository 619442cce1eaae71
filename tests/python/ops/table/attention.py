from ops.rows import FLOATS, INF, Mask, Op, S, T, V

WIDE = FLOATS[:2]


def attention(queries, keys, *args, lead=(2, 3), width=8, value_width=None, layout=None, **options):
    shapes = (queries, width), (keys, width), (keys, value_width or width)
    return S(*(T(*lead, *shape, layout=layout) for shape in shapes), *args, **options)


def bias(*shape, grad=False):
    return T(*shape, grad=grad)


# The second row attends to nothing.
ALLOWED = [[1, 0, 1, 1], [0, 0, 0, 0], [0, 0, 0, 1]]
# The first keys, more than a block of them, are hidden from every query.
LATE_KEYS = V([[0] * 135 + [1] * 5], "bool")
Q, K = T(2, 4, 3, 8), T(2, 4, 5, 8)

OPS = [
    Op(
        "scaled_dot_product_attention",
        [
            *[
                attention(queries, keys, is_causal=causal)
                for queries, keys in ((1, 1), (5, 5), (3, 7), (7, 3), (1, 9))
                for causal in (False, True)
            ],
            *[
                attention(queries, keys, lead=(1, 2), width=width, is_causal=causal).only(*WIDE)
                for queries, keys, width in (
                    (63, 63, 16),
                    (64, 64, 64),
                    (65, 65, 5),
                    (127, 129, 17),
                    (128, 128, 32),
                    (129, 64, 8),
                    (33, 300, 8),
                )
                for causal in (False, True)
            ],
            *[attention(3, 5, lead=lead) for lead in ((), (2,), (2, 1, 3))],
            attention(70, 70, lead=(3,), is_causal=True),
            attention(3, 5, value_width=3),
            attention(3, 5, width=1),
            *[attention(3, 5, scale=scale) for scale in (0.7, 0.0, -1.0)],
            # Scores in the hundreds overflow unless the largest is subtracted.
            attention(3, 70, scale=40.0).only("float64").rough(),
            *[attention(n, n, layout="heads", is_causal=True) for n in (5, 66)],
            *[
                attention(3, 5, mask(*shape))
                for mask in (Mask, bias)
                for shape in ((3, 5), (1, 5), (3, 1), (2, 1, 1, 5), (3, 3, 5), (2, 3, 3, 5))
            ],
            attention(3, 5, bias(3, 5, grad=True)),
            attention(3, 5, bias(2, 1, 3, 5, grad=True)),
            attention(3, 5, T(3, 5, dtype="float32", grad=False)).only("bfloat16", "float16"),
            attention(3, 5, Mask(2, 3, 5), lead=(2,)),
            attention(3, 5, Mask(2, 1, 1, 3, 5), lead=(2, 1, 3)),
            *[attention(70, 131, mask(2, 1, 70, 131)).only(*WIDE) for mask in (Mask, bias)],
            attention(3, 4, V(ALLOWED, "bool")),
            attention(3, 4, V([[0 if x else -INF for x in row] for row in ALLOWED], grad=False)),
            attention(3, 140, LATE_KEYS),
            S(Q, T(1, 4, 5, 8), T(1, 4, 5, 8)),
            S(Q, T(2, 1, 5, 8), T(2, 1, 5, 8)),
            S(Q, T(5, 8), T(5, 2)),
            S(T(3, 8), K, K),
            S(Q, T(2, 2, 5, 8), T(2, 2, 5, 8), enable_gqa=True),
            S(Q, T(2, 2, 5, 8), T(2, 1, 5, 8), is_causal=True, enable_gqa=True),
            attention(3, 5, dropout_p=1.0),
            attention(0, 5),
            attention(3, 0),
            attention(3, 5, lead=(0, 3)),
        ],
        [
            S(T(8), K, K),
            S(Q, T(2, 4, 5, 7), K),
            S(Q, K, T(2, 4, 6, 3)),
            S(Q, T(2, 2, 5, 8), T(2, 2, 5, 8)),
            S(Q, T(2, 3, 5, 8), T(2, 3, 5, 8), enable_gqa=True),
            S(Q, K, T(2, 4, 5, 8, dtype="float64")),
            S(Q, K, K, Mask(5, 3)),
            S(Q, K, K, Mask(7, 2, 4, 3, 5)),
            S(Q, K, K, T(3, 5, dtype="int64")),
            S(Q, K, K, T(3, 5, dtype="float64")),
            S(Q, K, K, dropout_p=1.5),
            S(Q, K, K).only("int64"),
        ],
        FLOATS,
        "summed",
        ties=False,
        # PyTorch's depend on which of its back ends it picks.
        strides=False,
    ),
]
