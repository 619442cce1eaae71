"""The sizes that layers take: of windows, and of stacks of layers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

Sizes = int | Sequence[int]
# Each layer is small, so more would slowly fill the memory where one allocation would fail.
_MOST_LAYERS = 4096


def expand_sizes(value: Any, dims: int) -> tuple[Any, ...]:
    """From one number, or one for each spatial dimension."""
    return tuple(value) if isinstance(value, Iterable) else (value,) * dims


def require_few_layers(owner: object, num_layers: int) -> None:
    if num_layers > _MOST_LAYERS:
        raise ValueError(
            f"{type(owner).__name__}: num_layers may be up to {_MOST_LAYERS}, got {num_layers}"
        )
