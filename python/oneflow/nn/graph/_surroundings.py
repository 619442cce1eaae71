"""The Python state that traced code can reach: modules, their attributes, closures and globals.

The core sees tensors only. This finds the places that hold them, so that a plan is dropped when one
is filled anew, and so that what the trace itself put in one can be taken out again.
"""

from __future__ import annotations

import builtins
import dis
import functools
import sys
from collections import deque
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from oneflow._C import Tensor
from oneflow.nn.graph._guards import Guards
from oneflow.nn.graph._places import MISSING, Cell, Entry, Items, Place
from oneflow.nn.graph.proxy import Proxy, unwrap
from oneflow.nn.modules import _calling
from oneflow.nn.modules._lookup import TABLES
from oneflow.nn.modules.module import Module
from oneflow.optim.optimizer import Optimizer

# Of a longer container only the size is guarded: its items would cost more than a graph saves.
_MAX_ITEMS = 256
_MAX_DEPTH = 5

_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_hook_keys")
_BACKWARD_HOOKS = ("_backward_pre_hooks", "_backward_hooks")
_BOOKKEEPING = frozenset(vars(Module())) - {"training"}
_LIBRARIES = (sys.stdlib_module_names - {"__main__"}) | {"numpy", "oneflow"}


def _is_users(definition: Any) -> bool:
    return str(definition.__module__).partition(".")[0] not in _LIBRARIES


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[tuple[str, ...], frozenset[str]]:
    """The globals that the code uses, and all of its names, attributes included."""
    used = [step.argval for step in dis.get_instructions(code) if step.opname.endswith("_GLOBAL")]
    names = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            inner_used, inner_names = _names_in(constant)
            used += inner_used
            names |= inner_names
    return tuple(dict.fromkeys(used)), frozenset(names)


class Surroundings:
    """``everything`` guards every place found, not only those that lead to tensors or modules."""

    def __init__(self, everything: bool, on_module: Callable[[Module], None] | None = None) -> None:
        self.everything = everything
        self.places: list[Place] = []
        self.paths: dict[int, str] = {}
        self.tensors: list[tuple[Tensor, bool]] = []
        self.names: set[str] = set()
        self.buffer_tables: set[int] = set()
        self._on_module = on_module
        self._seen: dict[int, object] = {}
        self._large: set[Place] = set()
        self._classes: set[type] = set()
        self._known_entries: set[tuple[int, Any]] = set()
        # Each dict whose new keys count, with the keys it had, its parent, and if its size does.
        self._tables: list[tuple[dict[Any, Any], set[Any], Place | None, bool]] = []
        for hooks in (_calling.global_pre_hooks, _calling.global_hooks):
            self._table(hooks, None, 0, fixed=True)

    def add(self, value: Any, parent: Place | None = None, depth: int = 0) -> None:
        if issubclass(type(value), Proxy):
            # A graph guards its own modules, and a guard on its attributes would keep it alive.
            value, parent = unwrap(value), None
        if parent is not None and isinstance(value, Tensor | Module):
            parent.matter()
        if id(value) in self._seen or type(value) in (int, float, bool, str, type(None)):
            return
        if isinstance(value, Module):
            self.add_module(value, type(value).__name__)
            return
        if depth > _MAX_DEPTH and not isinstance(value, Tensor):
            return
        self._seen[id(value)] = value
        if isinstance(value, Tensor):
            self.tensors.append((value, value.requires_grad))
            self._tables.append((vars(value), set(vars(value)), None, False))
            for name in tuple(vars(value)):
                self._entry(vars(value), name, None, depth + 1)
        elif isinstance(value, Optimizer):
            return  # It leads to every parameter, and its step is never traced.
        elif isinstance(value, dict | list | deque | tuple):
            self._container(value, parent, depth + 1)
        elif isinstance(value, FunctionType):
            self._function(value, parent, depth + 1)
        elif isinstance(value, MethodType):
            self._each((value.__self__, value.__func__), parent, depth)
        elif isinstance(value, functools.partial):
            self._each((value.func, *value.args, *value.keywords.values()), parent, depth)
        elif not isinstance(value, type | ModuleType) and hasattr(value, "__dict__"):
            if _is_users(type(value)) or type(value).__name__.endswith("Namespace"):
                self._container(vars(value), parent, depth + 1)
                self._methods(type(value), depth)

    def add_module(self, module: Module, path: str) -> None:
        module = unwrap(module)
        if id(module) in self._seen:
            return
        self._seen[id(module)] = module
        self.paths[id(module)] = path
        if self._on_module is not None:
            self._on_module(module)
        for name, child in module._modules.items():
            if child is not None:
                self.add_module(child, f"{path}.{name}")
        own = vars(module)
        self.buffer_tables.add(id(own["_buffers"]))
        for name in (*TABLES, *_HOOKS):
            self._table(own[name], None, 0, fixed=True)
        for name in _BACKWARD_HOOKS:
            self._each([getattr(hook, "hook", hook) for hook in own[name].values()], None, 0)
        self._tables.append((own, set(own), None, self.everything))
        for name, value in tuple(own.items()):
            if name not in _BOOKKEEPING:
                # None is where a tensor may come later.
                self._entry(own, name, None, 0, value is None)
        self._methods(type(module), 0)

    def changed(self) -> list[Place]:
        """The places that hold something else than before, new entries of dicts among them."""
        for table, keys, parent, _ in self._tables:
            for key in [key for key in tuple(table) if key not in keys]:
                keys.add(key)
                place = Entry(table, key, parent)
                place.before = MISSING
                self.places.append(place)
        return [place for place in self.places if place.changed()]

    def restore(self) -> None:
        for place in self.changed():
            place.put(place.before)

    def add_guards(self, guards: Guards, exempt: Iterable[Place] = ()) -> None:
        """Guards the state from before the trace, as that is what the trace read."""
        skipped = set(exempt)
        added: dict[int, int] = {}
        for place in self.places:
            if place in self._large and not place.guarded:
                if self.everything:
                    guards.size(place.holder, len(place.before))
            elif (place.guarded or self.everything) and place not in skipped:
                place.add_guard(guards)
            if place.before is MISSING:
                added[id(place.holder)] = added.get(id(place.holder), 0) + 1
        for table, keys, parent, sized in self._tables:
            if sized or (parent is not None and parent.guarded):
                guards.size(table, len(keys) - added.get(id(table), 0))
        for tensor, flag in self.tensors:
            guards.requires_grad(tensor, flag)

    def _each(self, values: Iterable[Any], parent: Place | None, depth: int) -> None:
        for value in values:
            self.add(value, parent, depth)

    def _place(self, place: Place, depth: int) -> None:
        self.places.append(place)
        self.add(place.before, place, depth)

    def _entry(
        self, table: dict[Any, Any], key: Any, parent: Place | None, depth: int, fixed: bool = False
    ) -> None:
        if (id(table), key) not in self._known_entries:
            self._known_entries.add((id(table), key))
            place = Entry(table, key, parent)
            place.guarded = fixed
            self._place(place, depth)

    def _table(self, table: dict[Any, Any], parent: Place | None, depth: int, fixed: bool) -> None:
        self._tables.append((table, set(table), parent, fixed or self.everything))
        for key in tuple(table):
            self._entry(table, key, parent, depth, fixed)

    def _container(self, value: Any, parent: Place | None, depth: int) -> None:
        small = len(value) <= _MAX_ITEMS
        if isinstance(value, tuple):
            self._each(value if small else (), parent, depth)
        elif not isinstance(value, dict):
            place = Items(value, "a list" if parent is None else parent.name, parent)
            self.places.append(place)
            if small:
                self._each(place.before, place, depth)
            else:
                self._large.add(place)
        elif small:
            self._table(value, parent, depth, fixed=False)
        else:
            self._tables.append((value, set(value), parent, self.everything))

    def _methods(self, cls: type, depth: int) -> None:
        """The methods that a call can start in, and those that these name in turn."""
        if cls in self._classes:
            return
        self._classes.add(cls)
        names = ["__call__", "forward"]
        for name in names:
            for base in filter(_is_users, cls.__mro__):
                method = vars(base).get(name)
                if isinstance(method, FunctionType):
                    self.add(method, None, depth)
                    names += sorted(_names_in(method.__code__)[1].difference(names))

    def _function(self, function: FunctionType, parent: Place | None, depth: int) -> None:
        self.add(vars(function).get("__wrapped__"), parent, depth - 1)
        if str(function.__globals__.get("__name__")).partition(".")[0] in _LIBRARIES:
            return
        code = function.__code__
        used, names = _names_in(code)
        self.names |= names
        self._each(function.__defaults__ or (), parent, depth)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if id(cell) not in self._seen and name != "__class__":
                self._seen[id(cell)] = cell
                self._place(Cell(cell, name, parent), depth)
        for name in used:
            if name in function.__globals__ or name not in vars(builtins):
                self._entry(function.__globals__, name, parent, depth)
