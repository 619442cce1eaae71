"""`oneflow.linalg`, and its spellings in `oneflow`."""

from ops.rows import COMPLEX, INF, NAN, Composite, Lib, S, T, V

WIDE = ("float32", "float64")


def A(*shape):
    return T(*shape, within="regular")


def definite(*shape):
    return T(*shape, within="definite")


def row(name, samples, bad=(), dtypes=WIDE, **options):
    return Composite(name, samples, bad, dtypes, "summed", **{"ties": False, **options})


def symmetric(*args, **kwargs):
    """One triangle is read, but the gradient is that of a symmetric matrix."""
    return S(*args, **kwargs).rough()


def without_signs(results):
    """Only as many singular vectors as values are defined."""
    size = results[1].shape[-1]
    return results[0][..., :size] ** 2, results[1] + 0, results[2][..., :size, :size] ** 2


def spectrum(values):
    return values.real.sum(-1), (values.imag**2).sum(-1), values.abs().amax(-1)


def eigenpairs(results):
    values, vectors = results
    return (vectors.abs() ** 2 * values.abs().unsqueeze(-2)).sum(-1), *spectrum(values)


SQUARES = [A(1, 1), A(4, 4), A(2, 3, 3), T(0, 0), T(0, 2, 2)]
SHAPES = [*SQUARES[:3], A(5, 3), A(2, 2, 4), T(3, 0)]
DEFINITE = [definite(1, 1), definite(4, 4), definite(2, 3, 3), T(0, 0)]
SINGULAR, INDEFINITE = V([[1, 2], [2, 4]]), V([[1, 2], [2, 1]])
LOWER = V([[2, 0, 0], [1, 3, 0], [-1, 0.5, 2]])
NOT_MATRICES = [S(T(3)), S(T(2, 2, dtype="int64"))]
NOT_SQUARE = [*NOT_MATRICES, S(T(2, 3))]
EACH_SQUARE, EACH_SHAPE = list(map(S, SQUARES)), list(map(S, SHAPES))
DETERMINANTS = [*EACH_SQUARE, S(SINGULAR).only(*WIDE).special()]
SYSTEMS = [S(A(3, 3), T(3, 2)), S(A(2, 3, 3), T(3)), S(A(2, 3, 3), T(2, 3)), S(A(3, 3), T(4, 3, 1))]
SYSTEMS += [S(A(3, 3), T(2, 3), left=False), S(T(0, 0), T(0, 2))]
POWERS = [S(A(2, 3, 3), n) for n in (0, 1, 2, 5, -3)]
EXPONENTIALS = [S(T(3, 3, within=(-0.5, 0.5))), S(T(2, 2, 2)), S(T(0, 0))]
ORDERS = (1, -1, 2, -2, INF, -INF, "fro", "nuc")
LOW_RANK = V([[1, 2, 0], [2, 4, 0], [0, 1, 1], [1, 3, 1]])
FACTORED = V([[4, 1, 2], [0.5, 3, 1], [0.25, -0.5, 2]]), V([3, 3, 3], "int32")
OPS = [
    row(
        "linalg_vector_norm",
        [
            S(T(3, 4)),
            S(T(3, 4), 1, 0),
            S(T(2, 3, 4), INF, (0, 2), True),
            S(T(5), 3, dtype=Lib("float64")),
        ],
        [S(T(3), 2, 1), S(T(3, dtype="int64"))],
        (*WIDE, *COMPLEX[1:]),
    ),
    row(
        "linalg_matrix_norm",
        [S(A(3, 4)), *(S(A(2, 3, 4), order) for order in ORDERS), S(T(2, 3, 4), 1, (2, 0), True)],
        [*NOT_MATRICES, S(A(2, 2), 3), S(A(2, 2), "max"), S(A(2, 2), 1, (0, 0))],
    ),
    row(
        "linalg_norm",
        [
            S(T(2, 3, 4)),
            S(T(5), 3),
            S(A(3, 4), 2),
            S(A(3, 4), "nuc"),
            S(T(2, 3, 4), 1, (0, 1), True),
            S(T(3, 4), dim=1),
        ],
        [S(T(2, 3, 4), 2), S(T(3), "fro"), S(T(2, 3, 4), dim=(0, 1, 2))],
    ),
    row(
        "linalg_cond",
        [
            S(A(4, 3)),
            S(A(2, 3, 3), -2),
            *(S(A(2, 3, 3), p).only(*WIDE).special() for p in (1, "fro")),
            S(SINGULAR, 1).only(*WIDE).special(),
        ],
        NOT_MATRICES,
    ),
    row("linalg_cross", [S(T(3, 3), T(3, 3)), S(T(3, 2), T(3, 1), dim=0)], [S(T(3, 2), T(3, 2))]),
    row(
        "linalg_vecdot",
        [S(T(2, 3), T(3)), S(T(2, 3), T(2, 1), dim=0)],
        [S(T(2), T(3))],
        WIDE + COMPLEX,
    ),
    row("linalg_diagonal", [S(T(2, 3, 4)), S(T(2, 3, 4), offset=1, dim1=0)], strides=True),
    row(
        "linalg_multi_dot",
        [S([T(2, 3), T(3, 4)]), S([T(5), T(5, 2), T(2, 6), T(6)]), S([T(6, 2), T(2, 6), T(6, 1)])],
        [S([T(2, 2)]), S([T(2, 3), T(2, 3)]), S([T(2), T(2), T(2)])],
    ),
    *[row(name, DETERMINANTS, NOT_SQUARE) for name in ("linalg_det", "det")],
    *[
        row(name, [*EACH_SQUARE, S(SINGULAR).only(*WIDE).special()], NOT_SQUARE)
        for name in ("linalg_slogdet", "slogdet")
    ],
    row("logdet", [*map(S, DEFINITE), S(INDEFINITE).only(*WIDE).special()], NOT_SQUARE),
    *[
        row(name, EACH_SQUARE, [*NOT_SQUARE, S(SINGULAR)], WIDE + COMPLEX[1:])
        for name in ("linalg_inv", "inverse")
    ],
    row("linalg_inv_ex", EACH_SQUARE[1:3], [S(SINGULAR, check_errors=True)]),
    row(
        "linalg_solve",
        SYSTEMS,
        [S(SINGULAR, T(2)), S(A(3, 3), T(2, 2)), S(T(2, 3), T(2))],
        WIDE + COMPLEX[1:],
    ),
    row("linalg_solve_ex", SYSTEMS[:2], [S(SINGULAR, T(2), check_errors=True)]),
    row(
        "linalg_solve_triangular",
        [
            *(
                S(definite(2, 3, 3), T(3, 3), upper=up, left=left)
                for up in (True, False)
                for left in (True, False)
            ),
            S(A(3, 3), T(2, 3, 1), upper=False, unitriangular=True),
        ],
        [
            S(A(3, 3), T(2, 2), upper=True),
            S(A(3, 3), T(3), upper=True),
            S(T(2, 3), T(2, 2), upper=True),
        ],
    ),
    row("linalg_lu", EACH_SHAPE[:-1], NOT_MATRICES),
    row("linalg_lu_factor", EACH_SHAPE[:-1], [*NOT_MATRICES, S(SINGULAR)]),
    row(
        "linalg_lu_solve",
        [
            S(*FACTORED, T(2, 3, 3), left=left, adjoint=adjoint)
            for left in (True, False)
            for adjoint in (True, False)
        ],
        [S(*FACTORED, T(2, 2))],
    ),
    *[
        row(name, POWERS, [S(T(2, 3), 2), S(SINGULAR, -1)])
        for name in ("linalg_matrix_power", "matrix_power")
    ],
    *[
        row(name, EXPONENTIALS, NOT_SQUARE, meta=False, traceable=False)
        for name in ("linalg_matrix_exp", "matrix_exp")
    ],
    row(
        "linalg_matrix_rank",
        [
            *EACH_SHAPE,
            S(LOW_RANK),
            S(A(4, 4), atol=1.5),
            S(A(4, 4), rtol=0.6),
            S(A(4, 4), 1.1),
            S(INDEFINITE, hermitian=True),
        ],
        NOT_MATRICES,
        grad=False,
    ),
    row(
        "linalg_pinv",
        [
            *EACH_SHAPE,
            S(LOW_RANK, rtol=1e-4),
            S(V([[1, 0], [0, 1]])),
            S(A(4, 4), atol=1.5).rough(),
            symmetric(definite(3, 3), hermitian=True),
        ],
        NOT_MATRICES,
    ),
    row("pinverse", [S(A(2, 4, 3)), S(LOW_RANK, 1e-4)], NOT_MATRICES),
    row(
        "linalg_lstsq",
        [
            S(A(5, 3), T(5, 2)),
            S(A(2, 2, 4), T(2, 2)),
            S(LOW_RANK, T(4, 1), 1e-4, driver="gelss").only(*WIDE).special().eager(),
            S(A(5, 3), T(5, 2), driver="gels").only(*WIDE).special(),
        ],
        [S(A(5, 3), T(4, 2)), S(A(3, 3), T(3), driver="fast")],
        meta=False,
    ),
    row(
        "cholesky_solve",
        [
            S(T(2, 3, 2), V(LOWER.values, grad=False)),
            S(T(3, 1), T(3, 3, within="definite", grad=False), True).only(*WIDE).special(),
        ],
        [S(T(2, 2), LOWER)],
    ),
    row(
        "triangular_solve",
        [
            S(T(3, 2, grad=False), definite(2, 3, 3), up, turned)
            for up, turned in [(True, False), (False, True)]
        ],
        [S(T(2, 2), A(3, 3))],
    ),
    row("cholesky_inverse", [S(LOWER)], [S(T(2, 3)), S(V([[0, 0], [1, 1]]))], grad=False),
    row(
        "linalg_cholesky",
        [*map(symmetric, DEFINITE), symmetric(definite(3, 3), upper=True)],
        [*NOT_SQUARE, S(INDEFINITE), S(V([[NAN]]))],
    ),
    row("linalg_cholesky_ex", [symmetric(definite(2, 3, 3))], [S(INDEFINITE, check_errors=True)]),
    row(
        "linalg_qr",
        [
            *EACH_SHAPE,
            S(A(2, 4), "complete"),
            *(
                S(x, mode).only(*WIDE).special()
                for x, mode in [(A(4, 2), "complete"), (T(3, 0), "complete"), (A(4, 2), "r")]
            ),
        ],
        [*NOT_MATRICES, S(A(2, 2), "full")],
    ),
    row(
        "linalg_svd",
        [*EACH_SHAPE[:-1], S(A(5, 3), False), S(A(2, 4), full_matrices=False)],
        [*NOT_MATRICES, S(V([[NAN, 1.0], [1.0, 1.0]]))],
        flags="raw",
        then=without_signs,
    ),
    row(
        "svd",
        [S(A(5, 3)), S(A(2, 2, 4), False), S(A(3, 2), compute_uv=False).only(*WIDE).special()],
        NOT_MATRICES,
        flags="function method",
        then=without_signs,
    ),
    row("linalg_svdvals", [*EACH_SHAPE, S(V([[2, 0], [0, 2]])).once()], NOT_MATRICES),
    row(
        "linalg_eigh",
        [*map(symmetric, DEFINITE), symmetric(A(3, 3), "U")],
        [*NOT_SQUARE, S(A(2, 2), "X")],
        flags="raw",
        then=lambda results: (results[0] + 0, results[1] ** 2),
    ),
    row("linalg_eigvalsh", [*map(symmetric, DEFINITE), symmetric(A(3, 3), UPLO="U")], NOT_SQUARE),
    row("linalg_eig", EACH_SQUARE[:3], NOT_SQUARE, flags="raw", then=eigenpairs),
    row("linalg_eigvals", EACH_SQUARE[:3], NOT_SQUARE, flags="raw", then=spectrum),
]
