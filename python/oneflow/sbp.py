"""How a global tensor lies along one axis of its placement's mesh."""

from __future__ import annotations

import operator
import warnings
from typing import Any

__all__ = ["broadcast", "partial_sum", "sbp", "split"]

_BROADCAST, _PARTIAL = -1, -2


class sbp:
    """One of ``split(dim)``, ``broadcast`` and ``partial_sum``. Calling it returns itself."""

    __slots__ = ("_code",)

    def __init__(self, code: int) -> None:
        self._code = code

    def __call__(self) -> sbp:
        return self

    def __eq__(self, other: object) -> bool:
        return self._code == other._code if isinstance(other, sbp) else NotImplemented

    def __hash__(self) -> int:
        return hash((sbp, self._code))

    def __reduce__(self) -> Any:
        if self._code >= 0:
            return split, (self._code,)
        return "broadcast" if self._code == _BROADCAST else "partial_sum"

    def __repr__(self) -> str:
        if self._code >= 0:
            return f"oneflow.sbp.split(dim={self._code})"
        return f"oneflow.sbp.{self.__reduce__()}"


broadcast = sbp(_BROADCAST)
"""Each rank has the whole value."""

partial_sum = sbp(_PARTIAL)
"""The value is the sum of the ranks' pieces."""


def split(dim: int | None = None, *, axis: int | None = None) -> sbp:
    """Each rank has a stretch of ``dim``. The first ``length % ranks`` stretches are longer by one.

    ``axis`` is the older name of ``dim``.
    """
    if axis is not None and dim is None:
        warnings.warn("split(axis=) is deprecated; use split(dim=)", FutureWarning, stacklevel=2)
        dim, axis = axis, None
    if dim is None or axis is not None or isinstance(dim, bool):
        raise TypeError("split: expected one dimension")
    if operator.index(dim) < 0:
        raise RuntimeError(f"split: the axis {dim} is out of range; count from the front")
    return sbp(operator.index(dim))


def _from_code(code: int) -> sbp:
    return sbp(code) if code >= 0 else broadcast if code == _BROADCAST else partial_sum
