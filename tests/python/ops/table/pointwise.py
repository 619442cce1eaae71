import operator as py

from ops.rows import (
    ALL,
    BIG_IMAGES,
    FLOATS,
    IMAGES,
    INF,
    INTEGERS,
    NAN,
    POSITIVE,
    SPECIALS,
    UNIT,
    Mask,
    Op,
    S,
    T,
    V,
)

ANY = (-2.0, 2.0)
# One short of, at and past the widths of vectors and of unrolled loops.
TAILS = [(n,) for n in (1, 7, 16, 33, 127)]
SHAPES = [(), (0,), (2, 0, 3), *TAILS, (5, 9), (2, 3, 4, 5), IMAGES, BIG_IMAGES]
EXTREMES = [sign * x for x in (1e-30, 1e-8, 1e-3, 10.0, 30.0, 80.0, 1e3, 1e30) for sign in (1, -1)]
PAIRS = [
    ((), ()),
    ((0, 3), (3,)),
    ((33,), (33,)),
    ((5, 9), (5, 9)),
    ((5, 9), ()),
    ((), (17,)),
    ((5, 9), (9,)),
    ((5, 1), (1, 9)),
    ((2, 3, 4, 5), (3, 1, 5)),
    (IMAGES, IMAGES),
    (IMAGES, (1, 16, 1, 1)),
    (IMAGES, (3, 5)),
    ((2, 16, 1, 1), IMAGES),
    (BIG_IMAGES, BIG_IMAGES),
    ((331, 317), (331, 1)),
]
MIXES = [("int32", None), (None, "float64"), ("uint8", "int8"), ("bool", None)]
BITS = (*INTEGERS, "bool", "float32")
MISMATCH = S(T(2, 3), T(4))


def unary_samples(within=ANY):
    plain = [S(T(*shape, within=within)) for shape in SHAPES]
    return [*plain, S(V(SPECIALS * 3)).special(), S(V(EXTREMES)).special()]


def unary(name, within=ANY, accuracy="relative", more=(), **options):
    return Op(name, [*unary_samples(within), *more], accuracy=accuracy, **options)


def binary(name, left=ANY, right=ANY, scalars="", more=(), bad=(), **options):
    """`scalars` says on which sides a Python number may stand: "r" or "lr"."""
    floating = options.get("dtypes", ALL)[0] in FLOATS
    samples = [S(T(*a, within=left), T(*b, within=right)) for a, b in PAIRS]
    for a, b in MIXES if floating else MIXES[::2]:
        if not (a == "bool" and name == "sub"):
            samples.append(S(T(3, 7, within=left, dtype=a), T(7, within=right, dtype=b)))
    numbers = (3, 1.5) if floating else (3,)
    if floating:
        samples.append(S(V([[x] for x in SPECIALS]), V(SPECIALS)).special())
        samples.append(S(T(9, within=left), T(within=right, dtype="float64")))
    if "r" in scalars:
        samples += [S(T(*shape, within=left), n) for n in numbers for shape in ((19,), IMAGES)]
    if "l" in scalars:
        samples += [S(n, T(19, within=right)) for n in numbers]
    options.setdefault("accuracy", "pointwise")
    return Op(name, [*samples, *more], [MISMATCH, S(T(2), "text"), *bad], **options)


def comparison(name, operator):
    more = [S(V([0, 1, 2]), V([1, 1, 1])), S(V([0, 1, 2]), 1), S(V([NAN, 1.0]), NAN).special()]
    more += [S(V([2**53, 2**53 + 1]), V([2**53 + 1] * 2)).only("int64")]
    return binary(name, scalars="r", more=more, operators=[operator], accuracy="exact", grad=False)


def bitwise(name, operators, right=ANY):
    return binary(
        name, ANY, right, "lr", dtypes=BITS, operators=operators, accuracy="exact", grad=False
    )


def division(name, scalars, **options):
    signs = S(V([[7], [-7], [6], [-6], [0]]), V([2, -2, 3, -3])).only("float32", "int64", "int8")
    by_zero = S(V([1, 2]), V([1, 0])).only("int64")
    return binary(name, ANY, "nonzero", scalars, [signs], [by_zero], **options)


def ternary(name, last=ANY, more=(), **kwargs):
    shapes = [[()] * 3, [(0, 2)] * 3, [(35,)] * 3, [(4, 5), (5,), (4, 1)], [(5,), (4, 5), ()]]
    shapes += [[IMAGES] * 3, [IMAGES, (16, 1, 1), IMAGES], [BIG_IMAGES] * 3]
    samples = [S(T(*a), T(*b), T(*c, within=last)) for a, b, c in shapes]
    samples.append(S(T(9), T(9), T(9, within=last), **kwargs))
    return Op(name, [*samples, *more], [S(T(2), T(2), T(3))], accuracy="pointwise")


KINKS = S(V([-1, 0, 1]))
TIES = S(V([0, 1, 2]), V([1, 1, 1]))
HALVES = S(V([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 0.49999997, 8388609.0])).only(*FLOATS)
CLOSE = [
    S(T(4, 5), T(5)),
    S(T(), T()),
    S(T(0), T(0)),
    S(T(*IMAGES), T(*IMAGES), 0.5, 1.0),
    S(V([1, 2]), V([1, 2])),
    S(V([100, 90]), V([90, 100]), rtol=0.105, atol=0.0).only("float32"),
    *[S(V(SPECIALS), V(SPECIALS), equal_nan=equal).special() for equal in (False, True)],
    S(V([INF, 1.0]), V([-INF, INF])).special(),
]
NOT_CLOSE = [MISMATCH, S(T(2), T(2, dtype="float64")), S(T(2), T(2), rtol=-1.0)]

OPS = [
    *map(unary, "square exp exp2 expm1 sin cos atan sinh cosh tanh erf sigmoid".split()),
    *[unary(name, POSITIVE) for name in "sqrt rsqrt log log2 log10 log1p".split()],
    *[unary(name, UNIT) for name in "tan asin acos erfinv".split()],
    *[unary(name, (-9, 9), "exact", [HALVES]) for name in "floor ceil trunc frac".split()],
    *[unary(name, ANY, "exact") for name in "isnan isinf isfinite".split()],
    # PyTorch's in-place logical ops keep the old value's history; ours give it no gradient.
    unary("logical_not", ANY, "exact", grad=False),
    unary("reciprocal", "nonzero"),
    unary("neg", ANY, "exact", operators=[py.neg]),
    unary("abs", ANY, "exact", [KINKS], operators=[py.abs]),
    unary("sign", ANY, "exact", [KINKS]),
    unary(
        "round",
        (-9, 9),
        more=[HALVES, *[S(T(19, within=(-99, 99)), decimals=n).only(*FLOATS[:2]) for n in (1, -1)]],
    ),
    unary("nan_to_num", ANY, "exact", [S(V(SPECIALS), 1.0, 2.0, -3.0).only(*FLOATS)]),
    Op(
        "bitwise_not",
        [S(T(*shape)) for shape in SHAPES],
        dtypes=BITS,
        operators=[py.invert],
        grad=False,
    ),
    *[
        binary(
            name,
            scalars="lr",
            operators=operators,
            more=[S(T(19), T(19), alpha=2), S(T(19), 3, alpha=-0.5).only(*FLOATS)],
            bad=[S(T(2), T(2), alpha=0.5).only("int64")],
        )
        for name, operators in (("add", [py.add, py.iadd]), ("sub", [py.sub, py.isub]))
    ],
    binary("mul", scalars="lr", more=[S(T(9), True)], operators=[py.mul, py.imul]),
    binary(
        "div",
        ANY,
        "nonzero",
        "lr",
        operators=[py.truediv, py.itruediv],
        more=[
            S(T(5, 9, within=(-9, 9)), other, rounding_mode=mode)
            for mode in ("trunc", "floor", None)
            for other in (T(9, within="nonzero"), 2)
        ],
        bad=[S(T(2), T(2), rounding_mode="up"), S(T(2), 0, rounding_mode="trunc").only("int64")],
    ),
    binary("true_divide", ANY, "nonzero", "r"),
    division("floor_divide", "r", operators=[py.floordiv, py.ifloordiv]),
    division("remainder", "lr", operators=[py.mod, py.imod]),
    division("fmod", "r"),
    binary(
        "pow",
        POSITIVE,
        ANY,
        "lr",
        operators=[py.pow, py.ipow],
        more=[
            *[S(T(19), n) for n in (0, 1, 2, 3)],
            *[S(T(19, within=POSITIVE), n).only(*FLOATS) for n in (0.5, -0.5, -1, -2)],
            *[S(V(SPECIALS), n).special() for n in (2, 3, -1, 2.5)],
            S(V([0, 0, 2]), V([0, 2, 0])),
        ],
        bad=[S(T(2), -1).only("int64")],
    ),
    binary("atan2", "nonzero", "nonzero"),
    *[binary(name, more=[TIES], accuracy="exact") for name in ("maximum", "minimum")],
    *[
        binary(name, scalars="r", more=[TIES, S(V([0, 1, 2]), 1)], accuracy="exact")
        for name in ("clamp_min", "clamp_max")
    ],
    Op(
        "clamp",
        [
            *[S(T(*shape), 0, 1) for shape in SHAPES],
            S(T(19), -0.5, 0.5),
            S(T(19), min=1),
            S(T(19), max=1),
            S(T(19), 1, 0),
            S(T(4, 5), T(5), T(4, 1)),
            S(T(5), max=T(4, 5)),
            S(V([0, 1, 2]), 0, 2),
            S(V(SPECIALS), -1, 1).special(),
            S(T(3), NAN, 1).special(),
        ],
        [S(T(2)), MISMATCH],
    ),
    ternary("lerp", more=[S(T(19), T(19), weight) for weight in (0.3, 0.8, 1)]),
    ternary("addcmul", value=3),
    ternary("addcdiv", "nonzero", value=-0.5),
    *[comparison(name, getattr(py, name)) for name in "eq ne lt le gt ge".split()],
    *[binary(f"logical_{name}", accuracy="exact", grad=False) for name in ("and", "or", "xor")],
    bitwise("bitwise_and", [py.and_, py.iand]),
    bitwise("bitwise_or", [py.or_, py.ior]),
    bitwise("bitwise_xor", [py.xor, py.ixor]),
    bitwise("bitwise_left_shift", [py.lshift, py.ilshift], (-0.5, 18)),
    bitwise("bitwise_right_shift", [py.rshift, py.irshift], (-0.5, 18)),
    Op(
        "where",
        [
            *[S(Mask(*a), T(*a), T(*b)) for a, b in PAIRS],
            S(Mask(4, 1), T(5), 2),
            S(Mask(5), 1.5, T(5)),
            S(Mask(5), 1, 2.5),
            S(Mask(5), T(5, dtype="int32"), T(5)),
            S(Mask(11), V(SPECIALS), 0).special(),
        ],
        [S(T(2), T(2), T(2)), S(Mask(3), T(2), T(2))],
        flags="function out",
    ),
    Op("where", [S(T(4, 5), Mask(5), T(4, 1)), S(T(5), Mask(5), 2)], flags="method"),
    Op(
        "where",
        [S(Mask(4, 5)), S(T(9)), S(T(0, 2))],
        flags="function",
        meta=False,
        traceable=False,
        strides=False,
    ),
    Op(
        "masked_fill",
        [
            *[S(T(*a), Mask(*b), 1) for a, b in PAIRS],
            S(T(4, 5), Mask(5), T()),
            S(T(4, 5), Mask(4, 1), -INF).only(*FLOATS),
        ],
        [S(T(2), T(2), 1), S(T(2), Mask(3), 1), S(T(2), Mask(2), T(2))],
    ),
    Op("isclose", CLOSE, NOT_CLOSE),
    Op("allclose", CLOSE, NOT_CLOSE, meta=False, traceable=False),
    Op(
        "equal",
        [
            S(V([[1, 2], [3, 4]]), V([[1, 2], [3, 4]])).eager(),
            S(V([1, 1]), V([[1, 1]])),
            S(T(0), T(0)).eager(),
            S(T(*IMAGES), T(*IMAGES)).eager(),
            S(V([NAN]), V([NAN])).special().eager(),
            S(V([1, 0]), V([1, 0], "int64")).eager(),
        ],
        [S(T(2), 1)],
        meta=False,
    ),
]
