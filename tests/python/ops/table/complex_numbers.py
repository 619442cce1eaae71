"""The ops that exist for complex numbers. test_complex.py runs all other rows on them."""

from ops.rows import ALL, COMPLEX, NUMBERS, POSITIVE, SPECIALS, Composite, S, T, V

WIDE = ("float32", "float64")
SAMPLES = [S(T()), S(T(0, 2)), S(T(3, 4))]
ZEROS = S(V([0, -2, 3]))


def copied(result):
    """PyTorch's conjugate is a view, and ours a copy."""
    return result.clone()


OPS = [
    Composite("view_as_real", SAMPLES[::2], [S(T(2, dtype="float32"))], COMPLEX, strides=True),
    Composite(
        "view_as_complex",
        [S(T(2, layout="contiguous")), S(T(3, 4, 2, layout="contiguous"))],
        [
            S(T(3)),
            S(T()),
            S(T(3, 2, dtype="int64")),
            S(T(3, 2, layout="transposed")),
        ],
        WIDE,
        strides=True,
    ),
    Composite("real", SAMPLES, dtypes=COMPLEX + WIDE, strides=True),
    Composite("imag", SAMPLES, [S(T(2, dtype="float32"))], COMPLEX, strides=True),
    Composite(
        "complex",
        [S(T(), T()), S(T(3, 1), T(4))],
        [
            S(T(2), T(3)),
            S(T(2), T(2, dtype="float64")),
            S(T(2, dtype="int64"), T(2, dtype="int64")),
        ],
        WIDE,
    ),
    Composite("polar", [S(T(3, 1, within=POSITIVE), T(4))], [S(T(2), T(3))], WIDE, "pointwise"),
    Composite("conj", SAMPLES, dtypes=COMPLEX + WIDE, then=copied),
    Composite("conj_physical", SAMPLES, dtypes=COMPLEX + WIDE),
    Composite("resolve_conj", SAMPLES, dtypes=COMPLEX + WIDE),
    Composite("is_conj", SAMPLES, dtypes=COMPLEX + WIDE, grad=False),
    Composite("adjoint", [S(T(2, 3, 4))], [S(T(3))], COMPLEX + WIDE, then=copied),
    Composite(
        "angle",
        [*SAMPLES, ZEROS.once(), S(V(SPECIALS)).special()],
        [],
        COMPLEX + NUMBERS,
        "pointwise",
    ),
    Composite("sgn", [*SAMPLES, ZEROS, S(V(SPECIALS)).special()], [], COMPLEX + ALL, "pointwise"),
    Composite("isreal", [*SAMPLES, ZEROS], dtypes=COMPLEX + ALL, grad=False),
]
