from ops.rows import (
    ALL,
    BIG_IMAGES,
    CASE_DTYPE,
    CHANNELS_LAST,
    FLOATS,
    IMAGES,
    INF,
    NAN,
    NUMBERS,
    SPECIALS,
    Lib,
    Op,
    S,
    T,
    V,
)

X, IMAGE = T(3, 4, 5), T(*IMAGES)
TENSORS = [X, T(), T(2, 0, 3), T(2, 3, 4, 5), T(2, 1, 4, 1), IMAGE]
SIZES = [(), (0, 3), (33,), (2, 3, 4), (331, 317)]
BAD_SIZES = [(-1,), (2, -3), (2**62, 4), (2.5,)]
FORMATS = [CHANNELS_LAST, Lib("contiguous_format"), Lib("preserve_format")]
BASE = ("float32",)


def sized(name, *rest, more=(), bad=(), **options):
    samples = [S(size, *rest, dtype=CASE_DTYPE) for size in SIZES]
    samples += [S((2, 3), *rest).only(*BASE)] + ([] if rest else [S(2, 3).only(*BASE)])
    return Op(name, [*samples, *more], [*(S(size, *rest) for size in BAD_SIZES), *bad], **options)


def like(name, *rest, **options):
    samples = [S(x, *rest) for x in TENSORS] + [S(X, *rest, dtype=Lib("float64"))]
    samples += [S(X, *rest, requires_grad=True).only(*BASE)]
    samples += [S(IMAGE, *rest, memory_format=chosen) for chosen in FORMATS]
    return Op(name, samples, [S(X, *rest, memory_format=CHANNELS_LAST), S(3, *rest)], **options)


def new(name, *rest, **options):
    samples = [S(X, size, *rest) for size in SIZES[:4]] + [S(X, (2,), *rest, dtype=Lib("int16"))]
    return Op(name, samples, [S(X, size, *rest) for size in BAD_SIZES], **options)


OPS = [
    sized("empty", more=[S(IMAGES, memory_format=CHANNELS_LAST).only(*BASE)], accuracy=None),
    sized(
        "zeros",
        bad=[S(2, dtype=Lib("int64"), requires_grad=True)],
    ),
    sized("ones"),
    sized(
        "full",
        3,
        more=[S((2,), value).only(*BASE) for value in (True, 1.5, NAN, 2**53 + 1)],
        bad=[S((2,), 300, dtype=Lib("int8")), S((2,), "text")],
    ),
    Op(
        "empty_strided",
        [S(*args, dtype=CASE_DTYPE) for args in (((2, 3), (1, 2)), ((2, 3), (0, 7)), ((), ()))],
        [S((2,), (1, 1)), S((-1,), (1,)), S((2,), (-1,)), S((4,), (2**62,))],
        accuracy=None,
    ),
    like("empty_like", accuracy=None),
    like("zeros_like"),
    like("ones_like"),
    like("full_like", 1),
    new("new_empty", accuracy=None),
    new("new_zeros"),
    new("new_ones"),
    new("new_full", 1),
    Op(
        "arange",
        [
            *[S(*args, dtype=CASE_DTYPE) for args in ((0,), (35,), (2, 9), (9, 2, -3), (3, 3))],
            *[
                S(*args).only(*BASE)
                for args in (
                    (5,),
                    (2.5,),
                    (0, 1, 0.1),
                    (-1, 1.0, 0.3),
                    (100_003,),
                    (2**53, 2**53 + 3),
                )
            ],
        ],
        [S(0, 5, 0), S(5, 0), S(0, 5, -1), S(INF), S(0, NAN), S(0, 1e30)],
        NUMBERS,
        "pointwise",
    ),
    Op(
        "linspace",
        [
            *[S(0, 8, steps, dtype=CASE_DTYPE) for steps in (0, 1, 2, 5)],
            S(1.5, -2, 35, dtype=CASE_DTYPE).only(*FLOATS),
            # In float16, PyTorch rounds so small a step to zero.
            S(0, 1, 100_003, dtype=CASE_DTYPE).only("float32", "float64"),
            S(0, 1, 3).only(*BASE),
        ],
        [S(0, 1, -1)],
        NUMBERS,
        "pointwise",
    ),
    Op(
        "eye",
        [*[S(*size, dtype=CASE_DTYPE) for size in ((0,), (4,), (2, 5), (5, 2))], S(3).only(*BASE)],
        [S(-1), S(2, -1)],
    ),
    Op(
        "clone",
        [
            *map(S, TENSORS),
            S(T(*BIG_IMAGES)),
            S(T(331, 317)),
            *[S(IMAGE, memory_format=f) for f in FORMATS],
        ],
        [S(X, memory_format=CHANNELS_LAST)],
    ),
    Op(
        "contiguous",
        [
            *map(S, TENSORS),
            S(T(331, 317)),
            *[S(T(*s), memory_format=CHANNELS_LAST) for s in (IMAGES, BIG_IMAGES)],
        ],
        [S(X, memory_format=CHANNELS_LAST)],
    ),
    Op(
        "copy_",
        [
            *[S(x, x) for x in TENSORS],
            S(X, T(4, 1)),
            S(X, T()),
            S(X, 1),
            S(IMAGE, T(16, 1, 1)),
            S(T(331, 317), T(331, 317, layout="transposed")),
            S(T(11), V(SPECIALS, "float32")).special(),
            *[S(T(35), T(35, within=(0, 9), dtype=dtype)) for dtype in ALL],
        ],
        [S(X, T(4)), S(T(5), X), S(X, "text")],
    ),
    Op(
        "fill_",
        [*[S(x, 1) for x in TENSORS], S(X, T()), S(X, 2.5), S(T(331, 317), 3)],
        [S(X, T(2)), S(T(2), 300).only("int8")],
    ),
    Op("zero_", [*map(S, TENSORS), S(V(SPECIALS)).special()]),
    Op(
        "type_as",
        [
            S(x, T(1, dtype=dtype))
            for x in (X, IMAGE)
            for dtype in (None, "float64", "int32", "bool")
        ],
        [S(X, 1)],
    ),
]
