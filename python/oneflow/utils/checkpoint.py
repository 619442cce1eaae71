"""Trading time for memory: activations are dropped, and computed again during backward."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

from oneflow._C import _is_tracing, _trace_recompute, is_grad_enabled
from oneflow.utils._recompute import Call, CheckpointError, Region, run_reentrant

__all__ = [
    "CheckpointError",
    "checkpoint",
    "checkpoint_sequential",
    "noop_context_fn",
    "set_checkpoint_early_stop",
]

_Blocks = tuple[AbstractContextManager[Any], AbstractContextManager[Any]]

_early_stop: ContextVar[bool | None] = ContextVar("checkpoint_early_stop", default=None)


def noop_context_fn() -> _Blocks:
    """The default ``context_fn``: two blocks that do nothing."""
    return contextlib.nullcontext(), contextlib.nullcontext()


@contextlib.contextmanager
def set_checkpoint_early_stop(enable: bool) -> Iterator[None]:
    """A ``with`` block that overrides ``early_stop`` for the checkpoints made in it."""
    token = _early_stop.set(enable)
    try:
        yield
    finally:
        _early_stop.reset(token)


def _decorate(run: Callable[..., Any], function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function, updated=())
    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        return run(function, *args, **kwargs)

    return checkpointed


def checkpoint(
    function: Callable[..., Any] | None = None,
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    context_fn: Callable[[], _Blocks] = noop_context_fn,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    respect_saved_tensors_hooks: bool | None = None,
    **kwargs: Any,
) -> Any:
    """Returns ``function(*args, **kwargs)``, keeping its arguments but not its activations.

    The backward pass runs the function again, in the same autocast mode, so it must do the same
    work both times. Without ``function``, the result is a decorator that has these options.

    Args:
        use_reentrant: True runs a nested backward pass, which rules out ``kwargs``,
            ``context_fn``, ``autograd.grad`` and ``create_graph``. The default is False.
        preserve_rng_state: whether the second run draws the same random numbers.
        context_fn: returns two ``with`` blocks, for the first run and for the second.
        determinism_check: "default" compares the shapes, dtypes and devices of the two runs' saved
            tensors; "none" does not.
        debug: has no effect.
        early_stop: whether the second run ends as soon as it has made the last saved tensor.
        respect_saved_tensors_hooks: has no effect; enclosing hooks see the arguments only.
    """
    if determinism_check not in ("default", "none"):
        raise ValueError(
            f'checkpoint: determinism_check must be "default" or "none", got {determinism_check!r}'
        )
    if use_reentrant and (kwargs or context_fn is not noop_context_fn):
        raise ValueError("checkpoint: keyword arguments and context_fn need use_reentrant=False")
    if function is None:
        if args or kwargs:
            raise ValueError("checkpoint: got arguments for a function, but no function")
        configured = functools.partial(
            checkpoint,
            use_reentrant=use_reentrant,
            preserve_rng_state=preserve_rng_state,
            context_fn=context_fn,
            determinism_check=determinism_check,
            early_stop=early_stop,
        )
        return functools.partial(_decorate, configured)
    first_run, second_run = context_fn()
    if not is_grad_enabled():
        with first_run:
            return function(*args, **kwargs)
    if _is_tracing():
        # The job's own pass recomputes.
        outer = _trace_recompute(True)
        try:
            with first_run:
                return function(*args, **kwargs)
        finally:
            _trace_recompute(outer)
    call = Call(function, args, kwargs, preserve_rng_state)
    tensors = call.tensors_of(args, kwargs)
    if use_reentrant:
        return run_reentrant(call, tensors)
    override = _early_stop.get()
    stop = early_stop if override is None else override
    with first_run:
        return Region(call, second_run, determinism_check == "default", stop).record(tensors)


def _run_in_order(functions: list[Callable[[Any], Any]], value: Any) -> Any:
    for function in functions:
        value = function(value)
    return value


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Runs a ``Sequential`` or a list of functions as ``segments`` equal parts.

    Each part is a ``checkpoint`` but the last, whose activations backward needs at once.
    """
    steps = list(functions)
    if not 1 <= segments <= len(steps):
        raise ValueError(
            f"checkpoint_sequential: segments must be from 1 to {len(steps)}, got {segments}"
        )
    size = len(steps) // segments
    last = size * (segments - 1)
    for start in range(0, last, size):
        part = functools.partial(_run_in_order, steps[start : start + size])
        input = checkpoint(
            part, input, use_reentrant=use_reentrant, preserve_rng_state=preserve_rng_state
        )
    return _run_in_order(steps[last:], input)
