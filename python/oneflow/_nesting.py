"""Tensors inside nested tuples, lists and dicts."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import Any

from oneflow._C import Tensor


def rebuild(like: tuple[Any, ...] | list[Any], items: Iterable[Any]) -> Any:
    """A sequence of the same class as ``like``, which may be a named tuple."""
    return getattr(like, "_make", type(like))(items)


def map_tensors(func: Callable[[Tensor], Any], value: Any) -> Any:
    """A copy of ``value`` with ``func(tensor)`` in the place of each tensor."""
    if isinstance(value, Tensor):
        return func(value)
    if isinstance(value, tuple | list):
        return rebuild(value, [map_tensors(func, item) for item in value])
    if isinstance(value, dict):
        result = copy.copy(value)
        for key, item in value.items():
            result[key] = map_tensors(func, item)
        return result
    return value


def tensors_in(value: Any) -> list[Tensor]:
    """The tensors of ``value``, in the order that ``map_tensors`` visits them."""
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []
