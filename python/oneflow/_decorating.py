"""Running a function, or each step of a generator, inside a mode."""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

_F = TypeVar("_F", bound=Callable[..., Any])

# inspect.CO_GENERATOR; importing inspect would take longer than the rest of the package.
_GENERATOR_FLAG = 0x20


def decorate(run: Callable[..., Any], func: _F) -> _F:
    """Wraps ``func`` so that its body runs through ``run(callable, *args, **kwargs)``."""
    if not callable(func):
        raise TypeError(f"a mode decorates a function, got {type(func).__name__}")

    def call(*args: Any, **kwargs: Any) -> Any:
        return run(func, *args, **kwargs)

    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        # The mode holds while the body runs, and not while it is suspended.
        body = func(*args, **kwargs)
        resume, message = body.send, None
        while True:
            try:
                item = run(resume, message)
            except StopIteration as stop:
                return stop.value
            try:
                resume, message = body.send, (yield item)
            except GeneratorExit:
                run(body.close)
                raise
            except BaseException as error:
                resume, message = body.throw, error

    flags = getattr(getattr(func, "__code__", None), "co_flags", 0)
    wrapper: Callable[..., Any] = generate if flags & _GENERATOR_FLAG else call
    return cast(_F, functools.wraps(func)(wrapper))


def decorate_with(make_block: Callable[[], Any], func: _F) -> _F:
    """Wraps ``func`` in ``with make_block()``. A block for each call keeps threads apart."""

    def run(body: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with make_block():
            return body(*args, **kwargs)

    return decorate(run, func)
