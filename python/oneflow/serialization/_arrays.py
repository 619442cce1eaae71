"""NumPy arrays and scalars from a pickle that is not trusted.

NumPy's own functions take flags and pointers from the state, so the values are rebuilt from the
type code, the shape and the bytes alone.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from oneflow.serialization._restricted import Unfinished, refusal


class _DType(Unfinished):
    def __init__(self, code: str, *flags: object) -> None:
        if not re.fullmatch(r"[biufcSU]\d+", code):
            raise refusal(f"a NumPy array of type {code!r}")
        self._code = code

    def finish(self, state: Any) -> Any:
        return np.dtype(state[1] + self._code)


def _from_bytes(data: Any, dtype: Any, shape: Any, order: Any) -> Any:
    if not isinstance(dtype, np.dtype) or dtype.hasobject:
        raise refusal(f"a NumPy array of type {dtype!r}")
    if isinstance(data, str):  # As Python 2 wrote them.
        data = data.encode("latin1")
    flat = np.frombuffer(data, dtype) if dtype.itemsize else np.zeros(shape, dtype)
    return flat.reshape(shape, order=order).copy(order)


class _Array(Unfinished):
    def __init__(self, *arguments: object) -> None:
        pass

    def finish(self, state: Any) -> Any:
        shape, dtype, is_fortran, data = state[-4:]
        return _from_bytes(data, dtype, shape, "F" if is_fortran else "C")


def _scalar(dtype: Any, data: Any) -> Any:
    return _from_bytes(data, dtype, (), "C")[()]


STAND_INS: dict[str, Any] = {"numpy.dtype": _DType, "numpy.ndarray": _Array}
for _core in ("numpy.core", "numpy._core"):
    STAND_INS[f"{_core}.multiarray._reconstruct"] = _Array
    STAND_INS[f"{_core}.multiarray.scalar"] = _scalar
    STAND_INS[f"{_core}.numeric._frombuffer"] = _from_bytes
