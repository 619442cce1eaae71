"""Turning the recording of history on and off, for the calling thread."""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast, overload

from oneflow._C import _set_grad_enabled, is_grad_enabled

_F = TypeVar("_F", bound=Callable[..., Any])
_SwitchT = TypeVar("_SwitchT", bound="_Switch")

# inspect.CO_GENERATOR; importing inspect would take longer than the rest of the package.
_GENERATOR_FLAG = 0x20


def _call_in_mode(mode: bool, func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    previous = is_grad_enabled()
    _set_grad_enabled(mode)
    try:
        return func(*args, **kwargs)
    finally:
        _set_grad_enabled(previous)


def _decorate(mode: bool, func: _F) -> _F:
    if not callable(func):
        raise TypeError(f"a grad mode decorates a function, got {type(func).__name__}")

    def call(*args: Any, **kwargs: Any) -> Any:
        return _call_in_mode(mode, func, *args, **kwargs)

    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        # The mode holds while the body runs, and not while it is suspended.
        body = func(*args, **kwargs)
        resume, message = body.send, None
        while True:
            try:
                item = _call_in_mode(mode, resume, message)
            except StopIteration as stop:
                return stop.value
            try:
                resume, message = body.send, (yield item)
            except GeneratorExit:
                _call_in_mode(mode, body.close)
                raise
            except BaseException as error:
                resume, message = body.throw, error

    flags = getattr(getattr(func, "__code__", None), "co_flags", 0)
    wrapper: Callable[..., Any] = generate if flags & _GENERATOR_FLAG else call
    return cast(_F, functools.wraps(func)(wrapper))


class _Switch:
    mode: bool

    @overload
    def __new__(cls: type[_SwitchT]) -> _SwitchT: ...
    @overload
    def __new__(cls, func: _F) -> _F: ...  # type: ignore[misc]
    def __new__(cls, func: Any = None) -> Any:
        return super().__new__(cls) if func is None else _decorate(cls.mode, func)

    _outer_modes: tuple[bool, ...] = ()

    def __enter__(self) -> None:
        self._outer_modes += (is_grad_enabled(),)
        _set_grad_enabled(self.mode)

    def __exit__(self, *exc_info: object) -> None:
        _set_grad_enabled(self._outer_modes[-1])
        self._outer_modes = self._outer_modes[:-1]

    def __call__(self, func: _F) -> _F:
        return _decorate(self.mode, func)


class no_grad(_Switch):
    """A ``with`` block or decorator under which operations record no history."""

    mode = False


class enable_grad(_Switch):
    """A ``with`` block or decorator that records history, even inside ``no_grad``."""

    mode = True


class set_grad_enabled:
    """Sets the mode at once; as a ``with`` block or a decorator, only for that scope."""

    def __init__(self, mode: bool) -> None:
        if not isinstance(mode, bool):
            raise TypeError(f"set_grad_enabled: mode must be a bool, got {type(mode).__name__}")
        self.mode = mode
        self.prev = is_grad_enabled()
        _set_grad_enabled(mode)

    def __enter__(self) -> None:
        _set_grad_enabled(self.mode)

    def __exit__(self, *exc_info: object) -> None:
        _set_grad_enabled(self.prev)

    def __call__(self, func: _F) -> _F:
        _set_grad_enabled(self.prev)
        return _decorate(self.mode, func)
