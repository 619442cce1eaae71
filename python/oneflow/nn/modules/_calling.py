"""A call of a module that has hooks."""

from __future__ import annotations

import _thread
import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from oneflow._hooks import Hook, RemovableHandle, add_hook
from oneflow.nn.modules._backward_hooks import global_hook_keys, watch_call

if TYPE_CHECKING:
    from oneflow.nn.modules.module import Module

global_pre_hooks: dict[int, Hook] = {}
global_hooks: dict[int, Hook] = {}
_global_with_kwargs: dict[int, bool] = {}
_global_always_called: dict[int, bool] = {}


class _Intercepting(_thread._local):
    around: Callable[[Module, Callable[[Any], Any], Any], Any] | None = None


_intercepting = _Intercepting()


@contextlib.contextmanager
def intercept_calls(around: Callable[[Module, Callable[[Any], Any], Any], Any]) -> Iterator[None]:
    """Makes each module call of this thread ``around(module, call, (args, kwargs))``.

    ``call`` takes such a pair too. This counts as a global hook, so that other calls pay nothing
    for the possibility.
    """
    with RemovableHandle(global_hook_keys) as handle:
        global_hook_keys[handle.id] = True
        outer, _intercepting.around = _intercepting.around, around
        try:
            yield
        finally:
            _intercepting.around = outer


def register_module_forward_pre_hook(hook: Hook) -> RemovableHandle:
    """Like ``Module.register_forward_pre_hook`` for every module, ahead of their own hooks."""
    return add_hook(global_pre_hooks, hook, False, (global_hook_keys, True))


def register_module_forward_hook(
    hook: Hook, *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """Like ``Module.register_forward_hook`` for every module, ahead of their own hooks."""
    options = (_global_with_kwargs, with_kwargs), (_global_always_called, always_call)
    return add_hook(global_hooks, hook, False, *options, (global_hook_keys, True))


def _run_pre_hook(
    module: Module, hook: Hook, with_kwargs: bool, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    result = hook(module, args, kwargs) if with_kwargs else hook(module, args)
    if result is None:
        return args, kwargs
    if not with_kwargs:
        return result if isinstance(result, tuple) else (result,), kwargs
    if not isinstance(result, tuple) or len(result) != 2:
        raise RuntimeError(f"a forward pre-hook must return None or (args, kwargs), got {result!r}")
    return result


def _post_hooks(module: Module) -> list[tuple[Hook, bool, bool]]:
    """Each hook, whether it takes kwargs, and whether it runs after a failure too."""
    own = module._forward_hooks, module._forward_hooks_with_kwargs
    return [
        (hook, key in with_kwargs, key in always)
        for hooks, with_kwargs, always in (
            (global_hooks, _global_with_kwargs, _global_always_called),
            (*own, module._forward_hooks_always_called),
        )
        for key, hook in hooks.items()
    ]


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    around = _intercepting.around
    if around is None:
        return _call(module, args, kwargs)
    return around(module, lambda given: _call(module, *given), (args, kwargs))


def _call(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    output = None
    pending = None

    def run(hook: Hook, with_kwargs: bool) -> Any:
        result = hook(module, args, kwargs, output) if with_kwargs else hook(module, args, output)
        return output if result is None else result

    try:
        for hook in tuple(global_pre_hooks.values()):
            args, kwargs = _run_pre_hook(module, hook, False, args, kwargs)
        for key, hook in tuple(module._forward_pre_hooks.items()):
            with_kwargs = key in module._forward_pre_hooks_with_kwargs
            args, kwargs = _run_pre_hook(module, hook, with_kwargs, args, kwargs)
        watched = watch_call(module)
        if watched:
            args = watched.tap_inputs(args)
        output = module.forward(*args, **kwargs)
        pending = _post_hooks(module)
        while pending:
            hook, with_kwargs, _ = pending.pop(0)
            output = run(hook, with_kwargs)
        return watched.tap_output(output) if watched else output
    except Exception:
        for hook, with_kwargs, always in _post_hooks(module) if pending is None else pending:
            if always:
                try:
                    output = run(hook, with_kwargs)
                except Exception as error:
                    warnings.warn(f"a forward hook failed after an error: {error!r}", stacklevel=4)
        raise
