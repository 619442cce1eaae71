"""Taking arguments and results apart into tensors and a structure, and putting them back.

A structure is the position of a tensor, or ``(kind, class, detail, children)``. That of arguments
is hashable, and equal only for arguments that trace alike.
"""

from __future__ import annotations

import copy
import copyreg
import enum
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Sequence
from types import ModuleType, SimpleNamespace
from typing import Any

from oneflow import _C
from oneflow._C import Tensor

Structure = Any

_VALUES = frozenset(
    {type(None), bool, int, str, bytes, range, type(...), object}
    | {_C.dtype, _C.device, _C.Size, _C.layout, _C.memory_format, _C.Generator}
)


class Objects(enum.Enum):
    """What becomes of an object that is neither a container nor a value."""

    REFUSE = enum.auto()
    BY_IDENTITY = enum.auto()
    COPY = enum.auto()


class UnsupportedValue(TypeError):
    """A value that a graph can neither key a plan on nor rebuild."""


def attributes_of(value: object) -> dict[str, Any]:
    slots = vars(copyreg)["_slotnames"](type(value))
    found = {name: getattr(value, name) for name in slots if hasattr(value, name)}
    return {**getattr(value, "__dict__", {}), **found}


def holds_lazy(value: Any) -> bool:
    pending, seen = [value], {}
    while pending:
        value = pending.pop()
        if id(value) in seen or isinstance(value, type | ModuleType):
            continue
        seen[id(value)] = value
        if isinstance(value, Tensor):
            if value.is_lazy:
                return True
            continue
        if isinstance(value, dict):
            pending += value.values()
        elif isinstance(value, tuple | list | deque | set):
            pending += value
        pending += attributes_of(value).values()
    return False


class _Flattener:
    def __init__(self, objects: Objects) -> None:
        self.objects = objects
        self.tensors: list[Tensor] = []
        self.positions: dict[int, int] = {}

    def __call__(self, value: Any) -> Structure:
        if isinstance(value, Tensor):
            position = self.positions.setdefault(id(value), len(self.tensors))
            if position == len(self.tensors):
                self.tensors.append(value)
            return position
        cls = type(value)
        if cls in _VALUES:
            return "value", cls, value, ()
        if cls is tuple or cls is list:
            return "sequence", cls, None, tuple(map(self, value))
        if cls is dict:
            return "dict", cls, tuple(map(self, value)), tuple(map(self, value.values()))
        if cls is float:
            # As text, NaN equals itself and the two zeros differ.
            return "float", cls, value.hex(), ()
        return self._rarer(value, cls)

    def _rarer(self, value: Any, cls: Any) -> Structure:
        numpy = sys.modules.get("numpy")
        if numpy and (cls is numpy.ndarray or isinstance(value, numpy.generic)):
            if value.dtype.hasobject or value.dtype.names:
                raise UnsupportedValue(f"a graph cannot take or return an array of {value.dtype}")
            return "array", cls, (value.dtype.str, value.shape, value.tobytes()), ()
        if isinstance(value, enum.Enum):
            return "value", cls, value, ()
        if cls is slice:
            return "slice", cls, None, tuple(map(self, (value.start, value.stop, value.step)))
        if cls is deque:
            return "deque", cls, value.maxlen, tuple(map(self, value))
        if cls in (set, frozenset, bytearray):
            return "sequence", cls, None, tuple(map(self, value))
        if isinstance(value, tuple | list):
            return "subclass", cls, None, (self(list(value)), self(attributes_of(value)))
        if isinstance(value, dict):
            # Some classes make their items their attributes, with `self.__dict__ = self`.
            own = None if getattr(value, "__dict__", None) is value else attributes_of(value)
            if own is not None and isinstance(value, defaultdict):
                own["default_factory"] = value.default_factory
            base: Any = OrderedDict if isinstance(value, OrderedDict) else dict
            return "subclass", cls, None, (self(dict(base.items(value))), self(own))
        record = hasattr(cls, "__dataclass_fields__") or cls is SimpleNamespace
        # Functions and modules count by identity, and what hashes by value is immutable.
        keyed = callable(value) or (cls.__hash__ is not object.__hash__ and not record)
        if keyed and cls.__hash__ and not (self.objects is Objects.COPY and holds_lazy(value)):
            return "value", cls, value, ()
        if record or (self.objects is Objects.COPY and cls.__new__ is object.__new__):
            return "object", cls, None, (self(attributes_of(value)),)
        if self.objects is Objects.COPY:
            if holds_lazy(value):
                raise UnsupportedValue(f"a graph cannot rebuild the {cls.__name__} that it made")
            return "copy", cls, value, ()
        if self.objects is Objects.BY_IDENTITY and cls.__hash__ and hasattr(value, "__dict__"):
            return "value", cls, value, ()
        raise UnsupportedValue(
            f"a graph cannot tell when an argument of type {cls.__name__} changes; "
            "pass its contents, or make it a dataclass"
        )


def flatten(value: Any, objects: Objects) -> tuple[Structure, list[Tensor]]:
    """The structure of ``value``, and its tensors, each once."""
    flattener = _Flattener(objects)
    try:
        return flattener(value), flattener.tensors
    except RecursionError:
        raise UnsupportedValue(
            "a graph cannot take or return a value that holds itself, or is nested too deeply"
        ) from None


def _instance(cls: Any, items: Any, attributes: dict[str, Any] | None) -> Any:
    """Fills an object in without its constructor, whose arguments are unknown."""
    if issubclass(cls, tuple):
        # A struct sequence, such as the result of `max`, is made only by its own constructor.
        made = cls(items) if hasattr(cls, "n_fields") else tuple.__new__(cls, items)
    elif issubclass(cls, list):
        made = list.__new__(cls)
        list.extend(made, items)
    elif issubclass(cls, dict):
        base: Any = OrderedDict if issubclass(cls, OrderedDict) else dict
        made = base.__new__(cls)
        for key, item in items.items():
            base.__setitem__(made, key, item)
    else:
        made = SimpleNamespace() if cls is SimpleNamespace else object.__new__(cls)
    if attributes is None:
        object.__setattr__(made, "__dict__", made)
    for name, item in (attributes or {}).items():
        object.__setattr__(made, name, item)
    return made


def unflatten(structure: Structure, tensors: Sequence[Any]) -> Any:
    """A value that shares nothing mutable with any other made from ``structure``."""
    if type(structure) is int:
        return tensors[structure]
    kind, cls, detail, children = structure
    if kind == "value":
        return detail
    items = [unflatten(child, tensors) for child in children]
    if kind == "sequence":
        return cls(items)
    if kind == "deque":
        return deque(items, detail)
    if kind == "dict":
        return {unflatten(key, tensors): item for key, item in zip(detail, items, strict=True)}
    if kind == "subclass":
        return _instance(cls, *items)
    if kind == "object":
        return _instance(cls, None, *items)
    if kind == "float":
        return float.fromhex(detail)
    if kind == "slice":
        return slice(*items)
    if kind == "array":
        import numpy

        dtype, shape, data = detail
        array = numpy.ndarray(shape, dtype, bytearray(data))
        return array if cls is numpy.ndarray else array[()]
    return copy.deepcopy(detail)


def signature(
    args: tuple[Any, ...], kwargs: dict[str, Any], objects: Objects
) -> tuple[tuple[Any, ...], list[Tensor]]:
    """The key of a call, and its tensors.

    The key is the structure, the autocast dtypes, and then a description of each tensor. None
    stands for the commonest structure: distinct tensors, passed by position.
    """
    key: list[Any] = [None, (_C._get_autocast("cpu"), _C._get_autocast("cuda"))]
    if not kwargs:
        for x in args:
            if not isinstance(x, Tensor):
                break
            key.append((x.shape, x.dtype, x.device, x.requires_grad, type(x)))
        else:
            if len(args) < 2 or len(set(map(id, args))) == len(args):
                return tuple(key), list(args)
    structure, tensors = flatten((args, kwargs), objects)
    described = [(x.shape, x.dtype, x.device, x.requires_grad, type(x)) for x in tensors]
    return (structure, key[1], *described), tensors


def arguments_of(key: tuple[Any, ...], tensors: Sequence[Any]) -> Any:
    """The ``(args, kwargs)`` of a call with this key."""
    return (tuple(tensors), {}) if key[0] is None else unflatten(key[0], tensors)
