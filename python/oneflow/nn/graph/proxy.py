"""Proxies, which stand for a graph's modules and carry that graph's settings for them."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from typing import Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow._global import device_of
from oneflow._nesting import rebuild
from oneflow.nn.graph._debug import Debug
from oneflow.nn.modules.module import Module
from oneflow.nn.parameter import Parameter

_LISTINGS = frozenset(
    {"children", "modules", "named_children", "named_modules", "items", "values", "get_submodule"}
)


class Settings:
    """One graph's settings, found by a module's identity, so that any path to it sees them."""

    def __init__(self, debug: Debug) -> None:
        self.debug = debug
        self.by_module: dict[int, GraphModule] = {}
        self.checkpointed: dict[int, Module] = {}
        self.stages: dict[int, Any] = {}  # The placement that a module's arguments move to.

    def of(self, module: Module, path: str) -> GraphModule:
        if id(module) not in self.by_module:
            self.by_module[id(module)] = GraphModule(module, path, self)
        return self.by_module[id(module)]

    def debug_of(self, module: Module) -> Debug:
        known = self.by_module.get(id(module))
        return self.debug if known is None or known._own_debug is None else known._own_debug


class _Member:
    __slots__ = ("_origin", "name", "name_prefix")

    def __init__(self, origin: Any, path: str) -> None:
        self._origin = origin
        prefix, dot, self.name = path.rpartition(".")
        self.name_prefix = prefix + dot


class GraphTensor(_Member):
    """Where a graph has a parameter or a buffer."""

    __slots__ = ("type",)

    def __init__(self, origin: Tensor, path: str) -> None:
        super().__init__(origin, path)
        self.type = "PARAMETER" if isinstance(origin, Parameter) else "BUFFER"


class GraphModule(_Member):
    """A graph's settings for one module."""

    __slots__ = ("_checkpointing", "_own_debug", "_settings", "_stage_id")
    type = "MODULE"

    def __init__(self, origin: Module, path: str, settings: Settings) -> None:
        super().__init__(origin, path)
        self._settings = settings
        self._checkpointing: bool | None = None
        self._own_debug: Debug | None = None
        self._stage_id: int | None = None

    @property
    def activation_checkpointing(self) -> bool | None:
        """Whether the module's activations are dropped, and computed again for backward."""
        return self._checkpointing

    @activation_checkpointing.setter
    def activation_checkpointing(self, mode: bool | None) -> None:
        self._checkpointing = mode
        if mode:
            self._settings.checkpointed[id(self._origin)] = self._origin
        else:
            self._settings.checkpointed.pop(id(self._origin), None)

    @property
    def stage_id(self) -> int | None:
        """The number that ``set_stage`` was given, or None."""
        return self._stage_id

    @stage_id.setter
    def stage_id(self, stage_id: int | None) -> None:
        warnings.warn("stage_id = i is deprecated; use set_stage(i)", FutureWarning, stacklevel=2)
        self._stage_id = stage_id

    def set_stage(self, stage_id: int | None = None, placement: Any = None) -> None:
        """Moves the module's global arguments to ``placement``, where its parameters should be.

        ``stage_id`` only names the stage: the schedule follows from how tensors move.
        """
        if placement is None:
            self._settings.stages.pop(id(self._origin), None)
        else:
            device_of(placement)
            self._settings.stages[id(self._origin)] = placement
        self._stage_id = stage_id

    @property
    def stage_placement(self) -> Any:
        """The placement that ``set_stage`` was given, or None."""
        return self._settings.stages.get(id(self._origin))

    @property
    def _debug(self) -> bool:
        return self._settings.debug_of(self._origin).level >= 0

    def debug(
        self,
        v_level: int = 0,
        *,
        ranks: int | list[int] | None = None,
        max_py_stack_depth: int = 2,
        only_user_py_stack: bool = True,
        op_repr_with_py_stack: bool = False,
    ) -> None:
        """Like ``Graph.debug``, for the calls of this module and its descendants."""
        debug = Debug.parse(v_level, ranks, op_repr_with_py_stack)
        for path, module in self._origin.named_modules(prefix=self.name_prefix + self.name):
            self._settings.of(module, path)._own_debug = debug

    def __repr__(self) -> str:
        chosen = {"stage_id": self._stage_id, "activation_checkpointing": self._checkpointing}
        text = "".join(f"{name}={value}, " for name, value in chosen.items() if value is not None)
        return f"(GraphModule:{self.name_prefix}{self.name}({text}))"


class Proxy:
    """Passes everything on to the module or tensor that it stands for, but ``to(a class)``."""

    __slots__ = ("_origin", "_path", "_settings")
    _origin: Any
    _path: str
    _settings: Settings

    def __init__(self, origin: Any, path: str, settings: Settings) -> None:
        for name, value in zip(Proxy.__slots__, (origin, path, settings), strict=True):
            object.__setattr__(self, name, value)

    def to(self, *args: Any, **kwargs: Any) -> Any:
        """The settings for ``GraphModule`` or ``GraphTensor``; the original for its own class."""
        origin, target = self._origin, args[0] if len(args) == 1 else None
        if target is GraphModule and isinstance(origin, Module):
            return self._settings.of(origin, self._path)
        if target is GraphTensor and isinstance(origin, Tensor):
            return GraphTensor(origin, self._path)
        if isinstance(target, type) and isinstance(origin, target):
            return origin
        return origin.to(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_origin"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._origin, name, unwrap(value))

    def __delattr__(self, name: str) -> None:
        delattr(self._origin, name)

    def __hash__(self) -> int:
        return hash(self._origin)

    def __repr__(self) -> str:
        return repr(self._origin)


def unwrap(value: Any) -> Any:
    return value._origin if issubclass(type(value), Proxy) else value


class ProxyModule(Proxy):
    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._origin)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._origin(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name == "config" and not hasattr(self._origin, name):
            return self.to(GraphModule)
        value = super().__getattr__(name)
        if name in _LISTINGS and callable(value) and not isinstance(value, Module):
            return lambda *args, **kwargs: self._wrap_all(value(*args, **kwargs))
        return self._wrap(value, name)

    def __getitem__(self, key: Any) -> Any:
        return self._wrap(self._origin[key], str(key))

    def __iter__(self) -> Iterator[Any]:
        return (self._wrap(item, str(index)) for index, item in enumerate(self._origin))

    def _wrap(self, value: Any, name: str) -> Any:
        if isinstance(value, Module):
            return ProxyModule(unwrap(value), f"{self._path}.{name}", self._settings)
        # Traced code gets the tensors themselves.
        if isinstance(value, Tensor) and not _C._is_tracing():
            return ProxyTensor(value, f"{self._path}.{name}", self._settings)
        return value

    def _wrap_all(self, listing: Any) -> Any:
        paths = {id(module): path for path, module in self._origin.named_modules(None, self._path)}

        def wrap(item: Any) -> Any:
            if type(item) is tuple:
                return tuple(map(wrap, item))
            return ProxyModule(item, paths[id(item)], self._settings) if id(item) in paths else item

        if id(listing) in paths:
            return wrap(listing)
        return map(wrap, listing) if isinstance(listing, Iterator) else [*map(wrap, listing)]


class ProxyTensor(Proxy):
    __slots__ = ()

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def bare(value: Any) -> Any:
            nested = isinstance(value, tuple | list)
            return rebuild(value, map(bare, value)) if nested else unwrap(value)

        return func(*bare(args), **{name: bare(value) for name, value in (kwargs or {}).items()})


def _forward_operators(cls: type[Proxy], names: str) -> None:
    def forwarding(name: str) -> Callable[..., Any]:
        builtin: Any = {"__bool__": bool, "__len__": len}.get(name)
        if builtin is not None:
            return lambda self: builtin(self._origin)
        return lambda self, *args: getattr(self._origin, name)(*map(unwrap, args))

    for name in names.split():
        setattr(cls, f"__{name}__", forwarding(f"__{name}__"))


_forward_operators(Proxy, "bool len contains setitem eq ne dir")
_forward_operators(ProxyModule, "delitem")
_forward_operators(
    ProxyTensor,
    "getitem iter array float int neg abs lt le gt ge add radd sub rsub mul rmul truediv rtruediv "
    "pow rpow matmul rmatmul",
)
