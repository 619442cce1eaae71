"""The release of PyTorch whose behaviour OneFlow follows."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import Any

__all__ = ["TorchVersion", "__version__"]


def _release(version: object) -> tuple[int, ...]:
    text = ".".join(map(str, version)) if isinstance(version, tuple) else str(version)
    found = re.match(r"\d+(\.\d+)*", text)
    if found is None:
        raise ValueError(f"{version!r} is not a version")
    return (*map(int, found[0].split(".")), 0, 0)[:3]


def _comparison(compare: Callable[[Any, Any], Any]) -> Any:
    def method(self: str, other: object) -> Any:
        try:
            return compare(_release(self), _release(other))
        except ValueError:
            return compare(str(self), other)

    return method


class TorchVersion(str):
    """Compares as a version, with strings and with tuples."""

    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(
        _comparison, (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
    )
    __hash__ = str.__hash__


__version__ = TorchVersion("2.14.1+oneflow")
