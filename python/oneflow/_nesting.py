"""Tensors inside nested tuples, lists and dicts."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import Any

from oneflow._C import Tensor


def rebuild(like: tuple[Any, ...] | list[Any], items: Iterable[Any]) -> Any:
    """A sequence of the same class as ``like``, which may be a named tuple."""
    return getattr(like, "_make", type(like))(items)


def map_leaves(func: Callable[[Any], Any], value: Any) -> Any:
    """A copy of ``value`` with ``func(leaf)`` in the place of all that is no container."""
    if isinstance(value, tuple | list):
        return rebuild(value, [map_leaves(func, item) for item in value])
    if isinstance(value, dict):
        result = copy.copy(value)
        for key, item in value.items():
            result[key] = map_leaves(func, item)
        return result
    return func(value)


def map_tensors(func: Callable[[Tensor], Any], value: Any) -> Any:
    """The same for tensors alone."""
    return map_leaves(lambda leaf: func(leaf) if isinstance(leaf, Tensor) else leaf, value)


def tensors_in(value: Any) -> list[Tensor]:
    """The tensors of ``value``, in the order that ``map_tensors`` visits them."""
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []
