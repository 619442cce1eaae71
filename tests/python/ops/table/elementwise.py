"""Special functions, their samplers, and the elementwise ops that are made of others."""

import math

import torch

from ops.rows import (
    FLOATS,
    IMAGES,
    INF,
    INTEGERS,
    NAN,
    NUMBERS,
    POSITIVE,
    PROBABILITY,
    SPECIALS,
    UNIT,
    Composite,
    Lib,
    S,
    T,
    V,
)
from ops.table.pointwise import ANY, MISMATCH, binary, unary

WIDE = ("float32", "float64")
GRID = S(V([[x] for x in SPECIALS]), V(SPECIALS)).special()


def one(name, within=ANY, more=(), edges=SPECIALS, accuracy="pointwise", twice=True, **options):
    samples = [S(T(*shape, within=within)) for shape in ((), (0, 2), (3, 7), IMAGES)]
    samples = samples if twice else [sample.once() for sample in samples]
    samples.append(S(V(edges)).special())
    return Composite(name, [*samples, *more], accuracy=accuracy, **options)


def two(name, left=ANY, right=ANY, more=(GRID,), bad=(), fixed=False, **options):
    shapes = [((), ()), ((0, 3), (3,)), ((4, 5), (5,)), ((4, 1), (1, 5))]
    samples = [S(T(*a, within=left, grad=not fixed), T(*b, within=right)) for a, b in shapes]
    options.setdefault("accuracy", "pointwise")
    return Composite(name, [*samples, *more], [MISMATCH, *bad], **options)


def far(*values):
    return S(V(list(values))).only("float64").special()


def spherical_bessel(x):
    """PyTorch's own has no gradient. The quotient's derivatives are inaccurate near 0."""
    series = sum((-x * x) ** k / math.factorial(2 * k + 1) for k in range(10))
    return series.where(x.abs() < 1, (x.sin() / x).where(~x.isinf(), 0))


def drawing(name, samples, bad=(), **options):
    return Composite(name, samples, bad, WIDE, None, **options)


def filling(name, settings, bad):
    samples = [S(T(*shape), *settings) for shape in ((), (0, 2), (3, 4))]
    return drawing(name, samples, [S(T(3), *bad)])


RATES = [S(T(*shape, within=POSITIVE)).once() for shape in ((), (0, 2), (3, 4))]
SHAPES = S(V([[0.0], [0.01], [3.0], [15.0], [INF]]), V([0.0, 0.5, 4.0, 380.0, INF])).special()
OPS = [
    unary("asinh"),
    unary("acosh", (1.2, 3.0)),
    unary("atanh", UNIT),
    unary("erfc"),
    unary(
        "special_spherical_bessel_j0",
        dtypes=WIDE,
        accuracy="pointwise",
        grad_dtypes=["float64"],
        flags="raw",
        reference=spherical_bessel,
    ),
    *[two(name, dtypes=FLOATS, strides=True) for name in ("hypot", "logaddexp")],
    two(
        "copysign",
        more=[S(V(SPECIALS), V(SPECIALS[1:2] + SPECIALS[:0:-1])).special(), S(T(3), -2)],
        accuracy="exact",
    ),
    binary("xlogy", right=POSITIVE, scalars="lr"),
    two("special_xlog1py", right=POSITIVE, more=[GRID, S(T(3), 2.0), S(2, T(3, within=POSITIVE))]),
    # PyTorch's trigamma has the accuracy of float32.
    one("lgamma", POSITIVE, [far(1e-9, -7.25, 1e9)], twice=False),
    one("digamma", POSITIVE, [far(1e-9, -7.25, -1e6 - 0.5, 1e9)], grad_dtypes=["float32"]),
    Composite(
        "polygamma",
        [S(n, T(3, 4, within=POSITIVE)) for n in (2, 3, 7)] + [S(2, V([-2.25, 80.0])).special()],
        [S(-1, T(3))],
        WIDE,
        "pointwise",
        flags="function out",
    ),
    Composite(
        "mvlgamma",
        [S(T(3, 4, within=(1.5, 4.0)), p).once() for p in (1, 3)],
        [S(T(3), 0)],
        WIDE,
        "pointwise",
    ),
    *[
        two(name, POSITIVE, POSITIVE, [SHAPES], fixed=True, dtypes=WIDE)
        for name in ("igamma", "igammac")
    ],
    *[
        one(name, more=[far(-20.0, 24.9, 25.1, 300.0)], edges=[0.0, NAN])
        for name in ("i0", "special_i0e", "special_i1", "special_i1e")
    ],
    two(
        "special_zeta",
        (1.5, 6.0),
        POSITIVE,
        [
            S(2, T(3, within=POSITIVE)),
            S(V([[0.5], [1.0], [2.5], [3.0]]), V([-2.0, -1.25, 9.0])).special(),
        ],
        fixed=True,
        dtypes=WIDE,
    ),
    one("special_erfcx", more=[far(-20.0, 11.9, 12.1, 1e5)], dtypes=WIDE),
    one("special_ndtr"),
    one("special_log_ndtr", more=[far(-40.0, -1e4, 7.0)], dtypes=WIDE),
    one("special_ndtri", PROBABILITY, [far(1e-300, 1e-20, 1 - 1e-12)], dtypes=WIDE),
    one("special_entr", POSITIVE),
    one("positive", accuracy="exact", dtypes=NUMBERS),
    two("rsub", more=[S(T(3), 2), S(T(3), T(3), alpha=2)], dtypes=NUMBERS),
    *[two(name, accuracy="exact") for name in ("fmax", "fmin")],
    two("heaviside", bad=[S(T(2), T(2, dtype="int64"))], accuracy="exact", grad=False),
    one("signbit", edges=SPECIALS[1:], accuracy="exact", grad=False),
    *[one(name, accuracy="exact", grad=False) for name in ("isposinf", "isneginf")],
    one("sinc", "nonzero"),
    one("logit", PROBABILITY, [S(T(9, within=(-0.2, 1.2)), 0.125).only(*FLOATS)]),
    *[one(name) for name in ("deg2rad", "rad2deg")],
    two("float_power", POSITIVE, more=[S(T(3), 2), S(2, T(3))], grad_dtypes=["float64"]),
    two("ldexp", more=[S(T(4), T(4, dtype="int32")).special()], dtypes=FLOATS),
    one(
        "frexp",
        more=[far(5e-324, 1.7e308, 2.0**40, 2.0**40 - 2**-13)],
        accuracy="exact",
        dtypes=FLOATS,
    ),
    *[
        two(name, range(-40, 40), range(9), [S(V([89, 0]), V([55, 0]))], dtypes=INTEGERS)
        for name in ("gcd", "lcm")
    ],
    Composite("fill", [S(T(3, 4), 2), S(T(3), T())], [S(T(3), T(2))]),
    two("logaddexp2", dtypes=FLOATS),
    Composite(
        "cast",
        [S(T(3, 4, within=POSITIVE), Lib(name)) for name in ("float64", "int32", "bool")],
        [S(T(3), "text")],
        reference=lambda x, dtype: x.type(dtype) if isinstance(dtype, torch.dtype) else -dtype,
    ),
    Composite(
        "bias_add",
        [S(T(2, 3, 4), T(3)), S(T(2, 3, 4), T(2), 0), S(T(2, 3), T(3), axis=-1)],
        [S(T(2, 3), T(2))],
        accuracy="pointwise",
        reference=lambda x, bias, axis=1: (x.movedim(axis, -1) + bias).movedim(-1, axis),
    ),
    Composite(
        "randint_like",
        [S(T(3, 4), 5), S(T(3, 4), 2, 9), S(T(), 5, dtype=Lib("int32"))],
        [S(T(3), 4, 4)],
        NUMBERS,
        None,
        strides=True,
    ),
    drawing("poisson", RATES, [S(V([1.0, -1.0]))]),
    drawing("binomial", [S(V([0, 5, 90]), T(3, within=PROBABILITY, grad=False))]),
    drawing("_standard_gamma", RATES),
    drawing("_sample_dirichlet", RATES[2:]),
    # PyTorch's is a coarse fit. test_samplers.py checks ours against the distribution function.
    drawing("_standard_gamma_grad", [S(T(3, within=POSITIVE), T(3, within=POSITIVE))], grad=False),
    filling("log_normal_", (0.5, 0.25), (0.0, -1.0)),
    filling("cauchy_", (1.0, 2.0), (0.0, 0.0)),
    filling("geometric_", (0.3,), (1.5,)),
]
