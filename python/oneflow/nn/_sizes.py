"""Window arguments, given as one number or as one for each spatial dimension."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

Sizes = int | Sequence[int]


def expand_sizes(value: Any, dims: int) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, Iterable) else (value,) * dims
