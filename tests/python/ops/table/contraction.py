"""Sums of products."""

import numpy as np

from ops.rows import FLOATS, INF, NAN, Composite, S, T, V

DTYPES = (*FLOATS, "int64")
WIDE = FLOATS[:2]


def summing(name, samples, bad=(), dtypes=DTYPES, **options):
    return Composite(name, samples, bad, dtypes, "summed", **options)


def adding(name, shape, *factors, bad):
    # PyTorch's addbmm_ resizes a tensor that it would have to broadcast.
    narrow = shape if name == "addbmm" else shape[-1:]
    samples = [S(T(*shape), *factors), S(T(*narrow), *factors, beta=2, alpha=3)]
    samples.append(S(V(np.full(narrow, NAN).tolist()), *factors, beta=0).special())
    return summing(name, samples, [S(T(7), *factors), S(T(*shape), *bad)])


EINSUMS = [
    S("ij,jk->ik", T(3, 4), T(4, 5)),
    S("bhqd, bhkd -> bhqk", [T(2, 3, 4, 5), T(2, 3, 6, 5)]),
    S("ii", T(4, 4)),
    S("iji->ji", T(3, 2, 3)),
    S("bA", T(2, 3)),
    S("i,j", T(3), T(4)),
    S("i,i", T(3), T(3)),
    S(",i->i", T(), T(3)),
    S("ij,ij->i", T(3, 1), T(1, 4)),
    S("ij,k->k", T(2, 3), T(4)),
    S("...ij,...jk", T(2, 1, 3, 4), T(5, 4, 2)),
    S("a...b->b...", T(2, 3, 4, 5)),
    S("a...->a", T(2, 3, 4)),
    S("bn,anm,bm->ba", T(2, 5), T(3, 5, 4), T(2, 4)).only(*WIDE),
    S("ab,cd,bc,d->a", T(2, 3), T(4, 5), T(3, 4), T(5)).only(*WIDE),
    S("ij,jk->ik", T(3, 0), T(0, 5)),
    S(T(3, 4), [0, 1], T(2, 4), [..., 1], [..., 0]),
]
BAD_EINSUMS = [
    *[
        S(text, T(2, 3))
        for text in ("i", "ijk", "ii", "ij->k", "ij->ii", "i1", "ij,j", "i..j", "......")
    ],
    S("ij,jk", T(2, 3), T(4, 5)),
    S("ij"),
    S(T(2), [52]),
]
OPS = [
    summing("einsum", EINSUMS, BAD_EINSUMS, flags="function"),
    summing(
        "tensordot",
        [
            S(T(2, 3, 4), T(3, 4, 5)),
            S(T(2), T(3), 0),
            S(T(3, 2, 4), T(4, 3), ([0, -1], [1, 0])),
            S(T(2, 3), T(1, 4), 1),
        ],
        [S(T(2, 3), T(4, 5), 1), S(T(2), T(2), 2), S(T(2, 2), T(2, 2), ([0, 0], [0, 1]))],
        flags="function out",
    ),
    summing("inner", [S(T(3), T(3)), S(T(2, 3), T(4, 5, 3)), S(T(), T(2))], [S(T(2), T(3))]),
    summing("vdot", [S(T(5), T(5))], [S(T(2), T(3)), S(T(2, 2), T(2))]),
    adding("baddbmm", (2, 3, 5), T(2, 3, 4), T(2, 4, 5), bad=(T(2, 3, 4), T(1, 4, 5))),
    adding("addbmm", (3, 5), T(2, 3, 4), T(2, 4, 5), bad=(T(2, 3, 4), T(2, 1, 5))),
    adding("addmv", (3,), T(3, 4), T(4), bad=(T(3, 4), T(5))),
    adding("addr", (3, 4), T(3), T(4), bad=(T(3, 1), T(4))),
    summing(
        "kron",
        [
            S(*[T(2, 3, layout="contiguous")] * 2),
            S(T(4), T(3)),
            S(T(2), T(2, 1, 3, layout="contiguous")),
            S(T(), T(2)),
        ],
    ),
    summing(
        "cross",
        [S(T(3), T(3)), S(T(3, 3), T(3, 3)), S(T(4, 3), T(1, 3), -1)],
        [S(T(2), T(2)), S(T(3, 2), T(3, 2), 1), S(T(2, 3), T(3), -1)],
    ),
    summing("trace", [S(T(3, 3)), S(T(2, 4)), S(T(0, 2))], [S(T(3))]),
    summing(
        "dist", [S(T(3, 4), T(4)), S(T(5), T(5), 1), S(T(5), T(5), INF)], [S(T(2), T(3))], FLOATS
    ),
    summing(
        "cdist",
        [
            *[S(T(2, 3, 4), T(5, 4), p) for p in (2.0, 1.0, 0.0, 3.0, INF)],
            S(T(27, 9), T(3, 9)),
            S(T(3, 9), T(2, 9), 2.0, "use_mm_for_euclid_dist"),
            S(V([[1, 2]]), V([[1, 2], [0, 2]])),
        ],
        [
            S(T(3), T(3)),
            S(T(2, 3), T(2, 4)),
            S(T(2, 3), T(2, 3), -1.0),
            S(T(2, 3), T(2, 3), 2.0, "fast"),
        ],
        WIDE,
    ),
]
