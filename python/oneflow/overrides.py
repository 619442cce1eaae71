"""The ``__torch_function__`` protocol, through which a type takes over operations on it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from oneflow import _C
from oneflow._nesting import rebuild

__all__ = [
    "DisableTorchFunction",
    "handle_torch_function",
    "has_torch_function",
    "has_torch_function_unary",
    "has_torch_function_variadic",
    "is_tensor_like",
]


class DisableTorchFunction:
    """Within this block, operations treat every subclass as a plain tensor."""

    def __enter__(self) -> None:
        self._previous = _C._set_torch_function_enabled(False)

    def __exit__(self, *exc_info: object) -> None:
        _C._set_torch_function_enabled(self._previous)


def is_tensor_like(value: object) -> bool:
    """Whether ``value`` is a tensor or implements ``__torch_function__``."""
    return hasattr(type(value), "__torch_function__")


def _overrides(value: object) -> bool:
    disabled = _C._disabled_torch_function_impl
    kind = type(value)
    return kind is not _C.Tensor and getattr(kind, "__torch_function__", disabled) is not disabled


def has_torch_function(values: Iterable[object]) -> bool:
    """Whether an operation on ``values`` would go to a ``__torch_function__``."""
    if not any(map(_overrides, values)):
        return False
    enabled = _C._set_torch_function_enabled(False)
    _C._set_torch_function_enabled(enabled)
    return enabled


def has_torch_function_variadic(*values: object) -> bool:
    """The same, for values that are given one by one."""
    return has_torch_function(values)


has_torch_function_unary = has_torch_function_variadic


def handle_torch_function(
    public_api: Callable[..., Any], relevant_args: Iterable[object], *args: Any, **kwargs: Any
) -> Any:
    """Hands a call of ``public_api`` to the overrides among ``relevant_args``."""
    return _dispatch(public_api, filter(_overrides, relevant_args), args, kwargs)


def _dispatch(
    func: Callable[..., Any],
    overloaded_args: Iterable[Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any] | None,
) -> Any:
    """Asks each type once: subclasses before their bases, otherwise from left to right."""
    candidates: list[Any] = []
    for arg in overloaded_args:
        if all(type(arg) is not type(seen) for seen in candidates):
            bases = (i for i, seen in enumerate(candidates) if isinstance(arg, type(seen)))
            candidates.insert(next(bases, len(candidates)), arg)
    types = tuple(map(type, candidates))
    for arg in candidates:
        result = arg.__torch_function__(func, types, args, kwargs or {})
        if result is not NotImplemented:
            return result
    names = ", ".join(kind.__name__ for kind in types)
    raise TypeError(
        f"{getattr(func, '__name__', func)}: __torch_function__ returned NotImplemented for {names}"
    )


def _as_class(value: Any, cls: type[_C.Tensor]) -> Any:
    if isinstance(value, _C.Tensor):
        return value if isinstance(value, cls) else value._alias_as(cls)
    if isinstance(value, (tuple, list)) and any(isinstance(item, _C.Tensor) for item in value):
        return rebuild(value, [_as_class(item, cls) for item in value])
    return value


def _default_torch_function(
    cls: type[_C.Tensor],
    func: Callable[..., Any],
    types: Iterable[type],
    args: tuple[Any, ...] = (),
    kwargs: dict[str, Any] | None = None,
) -> Any:
    """Runs the operation as on plain tensors, and gives its results the class ``cls``."""
    if not all(issubclass(cls, kind) for kind in types):
        return NotImplemented
    with DisableTorchFunction():
        return _as_class(func(*args, **(kwargs or {})), cls)
