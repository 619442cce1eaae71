"""Comparing tensors in tests."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

import oneflow as flow
from oneflow import Tensor
from oneflow._type_info import dtype_name

__all__ = ["assert_close"]

# (rtol, atol). Other dtypes must be equal.
_TOLERANCES = {
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
    "complex64": (1.3e-6, 1e-5),
    "complex128": (1e-7, 1e-7),
}


def _pairs(actual: Any, expected: Any, path: str) -> Iterator[tuple[Any, Any, str]]:
    if isinstance(actual, Mapping) and isinstance(expected, Mapping):
        if differing := actual.keys() ^ expected.keys():
            raise AssertionError(f"only one side has the keys {sorted(map(repr, differing))}{path}")
        keys: Any = actual
    elif all(isinstance(x, Sequence) and not isinstance(x, str) for x in (actual, expected)):
        if len(actual) != len(expected):
            raise AssertionError(f"the lengths differ{path}: {len(actual)} and {len(expected)}")
        keys = range(len(actual))
    else:
        yield actual, expected, path
        return
    for key in keys:
        yield from _pairs(actual[key], expected[key], f"{path or ' at '}[{key!r}]")


def _as_tensors(actual: Any, expected: Any, allow_subclasses: bool) -> list[Tensor]:
    kinds = type(actual), type(expected)
    if allow_subclasses or kinds[0] is kinds[1]:
        if all(issubclass(kind, Number | np.bool_) for kind in kinds):
            values = [
                each.item() if isinstance(each, np.generic) else each for each in (actual, expected)
            ]
            return [flow.tensor(np.array(each), device="cpu") for each in values]
        if all(issubclass(kind, Tensor) for kind in kinds):
            return [actual.detach(), expected.detach()]
        if all(issubclass(kind, np.ndarray) for kind in kinds):
            return [flow.tensor(each, device="cpu") for each in (actual, expected)]
    raise TypeError(
        f"assert_close: cannot compare a {kinds[0].__name__} with a {kinds[1].__name__}"
    )


def _difference(a: Tensor, b: Tensor, rtol: float, atol: float, equal_nan: bool) -> str | None:
    found, wanted = (each.numpy(force=True) for each in (a, b))
    with np.errstate(all="ignore"):
        if rtol == atol == 0 and found.dtype.kind in "biu" and wanted.dtype.kind in "biu":
            wrong = found != wanted
        else:
            wide = np.result_type(found, wanted, np.float64)
            wrong = ~np.isclose(found.astype(wide), wanted.astype(wide), rtol, atol, equal_nan)
        if not wrong.any():
            return None
        gap = np.where(wrong, abs(found * 1.0 - wanted * 1.0), 0)
        lines = [f"{wrong.sum()} of {wrong.size} elements differ"]
        for name, values, limit in (
            ("absolute", gap, atol),
            ("relative", gap / abs(wanted * 1.0), rtol),
        ):
            index = tuple(
                map(int, np.unravel_index(np.where(wrong, values, -1).argmax(), gap.shape))
            )
            lines.append(
                f"largest {name} difference: {values[index]:g} at {index}; limit {limit:g}"
            )
    return "\n".join(lines)


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raises AssertionError unless ``abs(actual - expected) <= atol + rtol * abs(expected)``.

    It takes tensors, arrays, numbers, and sequences or mappings of them. The tolerances default to
    what suits the dtype. ``msg`` replaces the message, or makes one from it. ``check_layout`` has
    no effect, as there is one layout.
    """
    if (rtol is None) != (atol is None):
        raise ValueError("assert_close: give both rtol and atol, or neither")
    try:
        for first, second, path in _pairs(actual, expected, ""):
            if first is None and second is None:
                continue
            a, b = _as_tensors(first, second, allow_subclasses)
            is_number = not isinstance(first, Tensor | np.ndarray)
            for name, checked, one, other in (
                ("shapes", True, a.shape, b.shape),
                ("devices", check_device, a.device, b.device),
                ("dtypes", check_dtype and not is_number, a.dtype, b.dtype),
                ("strides", check_stride, a.stride(), b.stride()),
            ):
                if checked and one != other:
                    raise AssertionError(f"the {name} differ{path}: {one} and {other}")
            usual = [_TOLERANCES.get(dtype_name(each.dtype), (0.0, 0.0)) for each in (a, b)]
            limits = max(usual) if rtol is None or atol is None else (rtol, atol)
            if not (a.is_meta or b.is_meta) and (text := _difference(a, b, *limits, equal_nan)):
                raise AssertionError(f"the values are not close{path}: {text}")
    except AssertionError as error:
        if msg is None:
            raise
        raise AssertionError(msg if isinstance(msg, str) else msg(str(error))) from None
