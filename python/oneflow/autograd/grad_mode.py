"""Turning the recording of history on and off, for the calling thread."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, overload

from oneflow import _C
from oneflow._C import _set_grad_enabled, is_grad_enabled
from oneflow._decorating import decorate, decorate_with

_F = TypeVar("_F", bound=Callable[..., Any])
_SwitchT = TypeVar("_SwitchT", bound="_Switch")


def _call_in_mode(mode: bool, func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    previous = is_grad_enabled()
    _set_grad_enabled(mode)
    try:
        return func(*args, **kwargs)
    finally:
        _set_grad_enabled(previous)


def _decorate(mode: bool, func: _F) -> _F:
    return decorate(functools.partial(_call_in_mode, mode), func)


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


class inference_mode:
    """A ``with`` block or decorator for code whose results never meet autograd.

    No history is recorded, even under ``enable_grad``. ``inference_mode(False)`` turns recording
    back on inside one.
    """

    @overload
    def __new__(cls, mode: bool = True) -> inference_mode: ...
    @overload
    def __new__(cls, mode: _F) -> _F: ...  # type: ignore[misc]
    def __new__(cls, mode: Any = True) -> Any:
        return decorate_with(cls, mode) if callable(mode) else super().__new__(cls)

    def __init__(self, mode: Any = True) -> None:
        if not isinstance(mode, bool):
            raise TypeError(f"inference_mode: mode must be a bool, got {type(mode).__name__}")
        self.mode = mode
        self._outer_modes: list[tuple[bool, bool]] = []

    def __enter__(self) -> None:
        recording = is_grad_enabled()
        self._outer_modes.append((_C._set_inference_mode(self.mode), recording))
        _set_grad_enabled(not self.mode)

    def __exit__(self, *exc_info: object) -> None:
        inference, recording = self._outer_modes.pop()
        _C._set_inference_mode(inference)
        _set_grad_enabled(recording)

    def __call__(self, func: _F) -> _F:
        return decorate_with(functools.partial(inference_mode, self.mode), func)
