"""Makes the tensor that a `T` describes, with the same values and strides in any framework."""

import functools
import math

import numpy as np

from ops.rows import COMPLEX, FLOATS

LAYOUTS = ("contiguous", "transposed", "sliced", "offset", "expanded", "channels_last")
# Fills the gaps of a strided tensor, so that reading or writing one shows.
GAP = 77


def matrices(rng, shape, definite):
    """Singular values in [1, 2] keep rounding small, and their gaps the vectors well defined."""
    *batch, rows, columns = shape
    size = min(rows, columns)
    left, right = (np.linalg.qr(rng.normal(size=(*batch, n, size)))[0] for n in (rows, columns))
    return left * np.linspace(2, 1, size) @ (left if definite else right).swapaxes(-1, -2)


def draw(spec, dtype, seed):
    """Flat values. Integers are four times the floats, so that they spread."""
    if spec.values is not None:
        return np.array(spec.values).ravel()
    count, rng = math.prod(spec.shape), np.random.default_rng(seed)
    if dtype in COMPLEX:
        return draw(spec, "float64", seed) + 1j * draw(spec, "float64", seed + 100)
    if spec.within in ("definite", "regular"):
        return matrices(rng, spec.shape, spec.within == "definite").ravel()
    if isinstance(spec.within, range):
        return rng.integers(spec.within.start, spec.within.stop, count)
    if spec.within == "distinct":
        values = (rng.permutation(count) - (0 if dtype == "uint8" else count // 2)) / 4
    elif spec.within == "nonzero":
        values = rng.uniform(0.3, 3.0, count) * rng.choice([-1, 1], count)
    else:
        values = rng.uniform(*spec.within, count)
    if dtype in FLOATS:
        return values
    whole = np.rint(values * 4).astype(np.int64)
    return whole % 2 if dtype == "bool" else abs(whole) if dtype == "uint8" else whole


def strides_and_offset(shape, layout):
    order = list(reversed(range(len(shape))))
    if layout == "transposed":
        order.reverse()
    elif layout == "channels_last" and len(shape) == 4:
        order = [1, 3, 2, 0]
    elif layout == "heads":
        # [batch, length, heads, width] memory, as attention is usually given.
        order = [3, 1, 2, 0]
    sliced = layout == "sliced"
    strides, step = [0] * len(shape), 2 if sliced else 1
    for dim in order:
        strides[dim] = step
        step = step * max(shape[dim], 1) + sliced
    if layout == "expanded" and shape and shape[0] > 1:
        strides[0] = 0
    return strides, 3 if layout in ("sliced", "offset") else 0


@functools.lru_cache(maxsize=16)
def memory(spec, dtype, layout, seed):
    strides, offset = strides_and_offset(spec.shape, layout)
    values = draw(spec, dtype, seed).reshape(spec.shape)
    if layout == "expanded" and spec.shape:
        values = values[:1]
    span = sum((size - 1) * stride for size, stride in zip(spec.shape, strides, strict=True)) + 1
    carrier = "float32" if dtype in ("float16", "bfloat16") else dtype
    flat = np.full(2 * offset + (span if values.size else 0), GAP).astype(carrier)
    steps = [stride * flat.itemsize for stride in strides]
    with np.errstate(over="ignore"):
        np.lib.stride_tricks.as_strided(flat[offset:], values.shape, steps)[...] = values
    return flat, strides, offset


def make(lib, spec, dtype="float32", layout="contiguous", seed=0, *, device="cpu", widen=False):
    """The tensor and all the memory under it. `widen` holds the same floats in float64."""
    dtype = spec.dtype or dtype
    flat, strides, offset = memory(spec, dtype, spec.layout or layout, seed)
    base = lib.tensor(flat).to(getattr(lib, dtype)).to(device)
    if widen and dtype in FLOATS:
        base = base.to(lib.float64)
    elif widen and dtype in COMPLEX:
        base = base.to(lib.complex128)
    return base.as_strided(spec.shape, strides, offset).detach(), base
