"""The Python state that a plan was traced under, checked before each call."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter, is_
from typing import Any

from oneflow._C import Tensor, _shard_stamp

_SCALARS = (bool, int, float, str, bytes)
_requires_grad = attrgetter("requires_grad")
_kind = attrgetter("shape", "dtype", "device")
_get = dict.get


def same_value(now: Any, then: Any) -> bool:
    """Identity, or equality for plain scalars and tuples of them."""
    if now is then or type(now) is not type(then):
        return now is then
    if type(now) is tuple:
        return len(now) == len(then) and all(map(same_value, now, then))
    return type(now) in _SCALARS and repr(now) == repr(then)


class Guards:
    """Kept in columns, so that checking thousands of entries takes no loop in Python."""

    def __init__(self) -> None:
        self._tables: list[dict[Any, Any]] = []
        self._keys: list[Any] = []
        self._values: list[Any] = []
        self._sized: list[Any] = []
        self._sizes: list[int] = []
        self._tensors: list[Tensor] = []
        self._trainable: list[bool] = []
        self._checks: list[Callable[[], bool]] = []

    def entry(self, table: dict[Any, Any], key: Any, value: Any) -> None:
        """``table[key]`` is still ``value``; a missing entry counts as None."""
        self._tables.append(table)
        self._keys.append(key)
        self._values.append(value)

    def size(self, container: Any, size: int) -> None:
        self._sized.append(container)
        self._sizes.append(size)

    def table(self, table: dict[Any, Any]) -> None:
        self.size(table, len(table))
        for key, value in table.items():
            self.entry(table, key, value)

    def items(self, sequence: Any, items: list[Any]) -> None:
        self.size(sequence, len(items))
        self.check(lambda: all(map(is_, sequence, items)) or all(map(same_value, sequence, items)))

    def requires_grad(self, tensor: Tensor, flag: bool) -> None:
        self._tensors.append(tensor)
        self._trainable.append(flag)

    def kinds(self, tensors: list[Tensor]) -> None:
        """Each keeps its shape, dtype and device."""
        if tensors:
            kinds = [*map(_kind, tensors)]
            self.check(lambda: [*map(_kind, tensors)] == kinds)

    def shards(self, tensors: list[Tensor]) -> None:
        """Each global tensor keeps its piece."""
        stamps = [*map(_shard_stamp, tensors)]
        self.check(lambda: [*map(_shard_stamp, tensors)] == stamps)

    def check(self, holds: Callable[[], bool]) -> None:
        self._checks.append(holds)

    def hold(self) -> bool:
        if not (
            all(map(is_, map(_get, self._tables, self._keys), self._values))
            or all(map(same_value, map(_get, self._tables, self._keys), self._values))
        ):
            return False
        if [*map(len, self._sized)] != self._sizes:
            return False
        if [*map(_requires_grad, self._tensors)] != self._trainable:
            return False
        for holds in self._checks:
            if not holds():
                return False
        return True
