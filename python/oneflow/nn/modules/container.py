"""Lists and dicts whose items are registered."""

from __future__ import annotations

import itertools
import operator
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from oneflow._C import Tensor
from oneflow.nn.modules.module import Module
from oneflow.nn.parameter import Parameter

_S = TypeVar("_S", bound="_ModuleSequence")


def _position(container: Any, index: int) -> int:
    position, size = operator.index(index), len(container)
    if not -size <= position < size:
        raise IndexError(f"{type(container).__name__}: index {index} is outside its {size} items")
    return position % size


def _pairs(items: Any) -> list[tuple[str, Any]]:
    pairs = list(items.items() if hasattr(items, "items") else items)
    for index, pair in enumerate(pairs):
        if len(pair) != 2:
            raise ValueError(f"item {index} must be a (key, value) pair, got {len(pair)} values")
    return pairs


def _as_parameter(value: Any) -> Any:
    plain = isinstance(value, Tensor) and not isinstance(value, Parameter)
    return Parameter(value) if plain else value


def _describe(key: object, value: Any) -> str:
    if isinstance(value, Tensor):
        size = "x".join(map(str, value.shape))
        return f"  ({key}): Parameter containing: [{value.dtype} of size {size}]"
    return f"  ({key}): Object of type: {type(value).__name__}"


class _ModuleSequence(Module):
    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Module]:
        return iter(self._modules.values())

    def _key(self, index: int) -> str:
        return list(self._modules)[_position(self, index)]

    def _renumber(self, modules: list[Module]) -> None:
        self._modules.clear()
        self._modules.update((str(index), module) for index, module in enumerate(modules))

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(self._key(index), module)

    def __delitem__(self, index: int | slice) -> None:
        modules = list(self)
        del modules[index if isinstance(index, slice) else _position(self, index)]
        self._renumber(modules)

    def __iadd__(self: _S, modules: Iterable[Module]) -> _S:
        return self.extend(modules)

    def append(self: _S, module: Module) -> _S:
        """Adds a module at the end."""
        # A slice keeps its numbers, so the next one may be taken.
        free = (key for key in map(str, itertools.count(len(self))) if key not in self._modules)
        self.add_module(next(free), module)
        return self

    def extend(self: _S, modules: Iterable[Module]) -> _S:
        """Adds modules at the end."""
        for module in list(modules):
            self.append(module)
        return self

    def insert(self: _S, index: int, module: Module) -> _S:
        """Adds a module before ``index``, and renumbers the items."""
        self._check_kind(str(index), module, Module)
        modules = list(self)
        modules.insert(index if index == len(self) else _position(self, index), module)
        self._renumber(modules)
        return self

    def pop(self, key: int | slice) -> Any:
        """Removes and returns an item or a slice."""
        item = self[key]
        del self[key]
        return item

    def _slice(self, index: slice) -> Module:
        raise NotImplementedError

    def __getitem__(self, index: int | slice) -> Any:
        return self._slice(index) if isinstance(index, slice) else self._modules[self._key(index)]


class Sequential(_ModuleSequence):
    """Feeds each module the output of the one before. Takes modules, or one dict of them."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        named = len(args) == 1 and isinstance(args[0], dict)
        pairs = args[0].items() if named else zip(map(str, itertools.count()), args, strict=False)
        for name, module in pairs:
            self.add_module(name, module)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input

    def _slice(self, index: slice) -> Module:
        return type(self)(OrderedDict(list(self._modules.items())[index]))

    def __add__(self, other: Iterable[Module]) -> Sequential:
        if not isinstance(other, Sequential):
            raise ValueError(f"Sequential: can only add a Sequential, got {type(other).__name__}")
        return Sequential(*self, *other)

    def __mul__(self, count: int) -> Sequential:
        if operator.index(count) <= 0:
            raise ValueError(f"Sequential: the repeat count must be positive, got {count}")
        return Sequential(*list(self) * count)

    __rmul__ = __mul__

    def __imul__(self, count: int) -> Sequential:
        return self.extend(list(self * count)[len(self) :])


class ModuleList(_ModuleSequence):
    """A list of modules."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.extend(modules)

    def _key(self, index: int) -> str:
        return str(_position(self, index))

    def _slice(self, index: slice) -> Module:
        return type(self)(list(self)[index])

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])

    def _child_reprs(self) -> list[str]:
        lines, start = [], 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            last = start + count - 1
            lines.append(
                f"({start}-{last}): {count} x {text}" if count > 1 else f"({start}): {text}"
            )
            start += count
        return lines


class _Dictionary(Module):
    def _entries(self) -> dict[str, Any]:
        raise NotImplementedError

    def __setitem__(self, key: str, value: Any) -> None:
        raise NotImplementedError

    def __getitem__(self, key: str) -> Any:
        return self._entries()[key]

    def __delitem__(self, key: str) -> None:
        del self._entries()[key]

    def __len__(self) -> int:
        return len(self._entries())

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def __contains__(self, key: object) -> bool:
        return key in self._entries()

    def keys(self) -> Iterable[str]:
        """The keys, in order."""
        return self._entries().keys()

    def values(self) -> Iterable[Any]:
        """The values, in order."""
        return [self[key] for key in self]

    def items(self) -> Iterable[tuple[str, Any]]:
        """The pairs of key and value, in order."""
        return [(key, self[key]) for key in self]

    def pop(self, key: str) -> Any:
        """Removes an entry, and returns its value."""
        value = self[key]
        del self[key]
        return value

    def clear(self) -> None:
        """Removes all entries."""
        for key in list(self):
            del self[key]

    def update(self, items: Any) -> None:
        """Adds the entries of a mapping, or (key, value) pairs."""
        for key, value in _pairs(items):
            self[key] = value


class ModuleDict(_Dictionary):
    """A dict of modules, in order of insertion."""

    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        if modules is not None:
            self.update(modules)

    def _entries(self) -> dict[str, Any]:
        return self._modules

    def __setitem__(self, key: str, value: Module | None) -> None:
        self.add_module(key, value)


class ParameterDict(_Dictionary):
    """A dict in which tensors become parameters. A plain dict is added in order of its keys."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self._keys: dict[str, None] = {}
        if parameters is not None:
            self.update(parameters)

    def _entries(self) -> dict[str, Any]:
        return self._keys

    def __getitem__(self, key: str) -> Any:
        # An attribute, not a table entry: the value need not be a parameter.
        return getattr(self, key)

    def __setitem__(self, key: str, value: Any) -> None:
        self._check_name(key, self._keys)
        setattr(self, key, _as_parameter(value))
        self._keys[key] = None

    def __delitem__(self, key: str) -> None:
        del self._keys[key]
        delattr(self, key)

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._keys)

    def update(self, items: Any) -> None:
        """Adds the entries of a mapping, or (key, value) pairs."""
        unordered = isinstance(items, Mapping) and not isinstance(items, OrderedDict)
        super().update(sorted(items.items()) if unordered else items)

    def get(self, key: str, default: Any = None) -> Any:
        """The value of ``key``, or ``default`` if it has none."""
        return self[key] if key in self._keys else default

    def setdefault(self, key: str, default: Any = None) -> Any:
        """The value of ``key``, which is first set to ``default`` if it has none."""
        if key not in self:
            self[key] = default
        return self[key]

    def popitem(self) -> tuple[str, Any]:
        """Removes the last entry, and returns its key and value."""
        if not self._keys:
            raise KeyError("popitem: the ParameterDict is empty")
        key = next(reversed(self))
        return key, self.pop(key)

    def copy(self) -> ParameterDict:
        """A new dictionary of the same parameters."""
        return ParameterDict(self.items())

    def fromkeys(self, keys: Iterable[str], default: Any = None) -> ParameterDict:
        """A new dictionary with ``default`` at each of ``keys``."""
        return ParameterDict((key, default) for key in keys)

    def __or__(self, other: Any) -> ParameterDict:
        return self.copy().__ior__(other)

    def __ror__(self, other: Any) -> ParameterDict:
        return ParameterDict(other).__ior__(self)

    def __ior__(self, other: Any) -> ParameterDict:
        self.update(other)
        return self

    def extra_repr(self) -> str:
        return "\n".join(_describe(key, value) for key, value in self.items())


class ParameterList(Module):
    """A list in which tensors become parameters."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self._size = 0
        if values is not None:
            self.extend(values)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(self._size))

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return type(self)(list(self)[index])
        return getattr(self, str(_position(self, index)))

    def __setitem__(self, index: int, value: Any) -> None:
        setattr(self, str(_position(self, index)), _as_parameter(value))

    def __iadd__(self, values: Iterable[Any]) -> ParameterList:
        return self.extend(values)

    def append(self, value: Any) -> ParameterList:
        """Adds a value at the end."""
        setattr(self, str(self._size), _as_parameter(value))
        self._size += 1
        return self

    def extend(self, values: Iterable[Any]) -> ParameterList:
        """Adds values at the end."""
        if isinstance(values, Tensor):
            raise TypeError("ParameterList.extend: expected an iterable of tensors, got one tensor")
        for value in list(values):
            self.append(value)
        return self

    def extra_repr(self) -> str:
        return "\n".join(_describe(index, value) for index, value in enumerate(self))
