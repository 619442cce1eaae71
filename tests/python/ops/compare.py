"""Compares tensors and exceptions across frameworks."""

import os
from dataclasses import dataclass

import numpy as np

FULL = os.environ.get("ONEFLOW_TEST_FULL") == "1"

# One rounding's worth for the half types, and room for a few dozen in the others.
RELATIVE = {"float64": 1e-11, "float32": 4e-6, "float16": 2e-3, "bfloat16": 1.6e-2}
SMALLEST = {"float64": 1e-300, "float32": 1e-37, "float16": 1e-7, "bfloat16": 1e-37}
for pair, part in (("complex64", "float32"), ("complex128", "float64")):
    RELATIVE[pair], SMALLEST[pair] = RELATIVE[part], SMALLEST[part]
# What the relative error is relative to. Sums cancel, so theirs follows the largest result.
ACCURACIES = {
    "exact": lambda size, dtype: 0.0,
    "relative": lambda size, dtype: RELATIVE[dtype] * size + SMALLEST[dtype],
    "pointwise": lambda size, dtype: RELATIVE[dtype] * (size + 0.5),
    "summed": lambda size, dtype: RELATIVE[dtype] * (size + max(size.max(), 2.0)),
    "differenced": lambda size, dtype: 1e-6 * (size + 1),
}


@dataclass
class Snapshot:
    dtype: str
    shape: tuple
    strides: tuple | None
    values: np.ndarray | None


def snapshot(tensor, *, strides=True, values=True):
    dtype, shape = str(tensor.dtype).split(".")[-1], tuple(tensor.shape)
    steps = array = None
    if strides and 0 not in shape:
        steps = tuple(s if n > 1 else "_" for n, s in zip(shape, tensor.stride(), strict=True))
    if values and tensor.device.type != "meta":
        plain = tensor.detach().to("cpu").resolve_conj().resolve_neg()
        # PyTorch has symbolic zeros, which have no memory to read.
        if hasattr(plain, "_is_zerotensor") and plain._is_zerotensor():
            plain = plain.new_zeros(shape)
        array = np.array((plain.float() if dtype == "bfloat16" else plain).numpy())
    return Snapshot(dtype, shape, steps, array)


def wrong_elements(got, want, dtype, accuracy):
    wrong = got != want
    if dtype not in RELATIVE or not wrong.any():
        return wrong
    wide = np.result_type(got, np.float64)
    got, want = got.astype(wide), want.astype(wide)
    size = np.where(np.isfinite(want), abs(want), 0.0)
    with np.errstate(all="ignore"):
        close = abs(got - want) <= ACCURACIES[accuracy](size, dtype)
    return wrong & ~close & ~(np.isnan(got) & np.isnan(want))


def difference(got, want, accuracy, truth=lambda: None):
    """One line on how two snapshots differ, or None.

    `truth` gives the result computed in float64. Being nearer to it than the reference is no fault,
    and where a long sum cancels, neither is twice the reference's own error.
    """
    for field in ("dtype", "shape", "strides"):
        if getattr(got, field) != getattr(want, field):
            return f"{field} {getattr(got, field)}, expected {getattr(want, field)}"
    if got.values is None or want.values is None:
        return None
    wrong = wrong_elements(got.values, want.values, got.dtype, accuracy)
    if wrong.any() and accuracy != "exact" and got.dtype in RELATIVE:
        if (exact := truth()) is not None:
            wrong = wrong & wrong_elements(got.values, exact.values, got.dtype, accuracy)
            if accuracy == "summed" and wrong.any():
                with np.errstate(all="ignore"):
                    usual = np.nan_to_num(abs(want.values - exact.values), posinf=0).max()
                    wrong = wrong & ~(abs(got.values - exact.values) <= 2 * usual)
    if not wrong.any():
        return None
    at = tuple(np.argwhere(wrong)[0].tolist())
    return (
        f"{got.values[at]} at {list(at)}, expected {want.values[at]}"
        f" ({wrong.sum()} of {wrong.size} wrong)"
    )


def assert_same(got, want, accuracy="exact", *, strides=True, note=""):
    found = difference(snapshot(got, strides=strides), snapshot(want, strides=strides), accuracy)
    if found:
        raise AssertionError(f"{note}: {found}" if note else found)


def error_type(error):
    """The built-in type that callers would catch."""
    kinds = (IndexError, ValueError, TypeError, OverflowError, RuntimeError)
    return next((kind for kind in kinds if isinstance(error, kind)), type(error))


def attempt(function, *args):
    """The result and None, or None and the type of the exception."""
    try:
        return function(*args), None
    except (IndexError, ValueError, TypeError, OverflowError, RuntimeError) as error:
        return None, error_type(error)
