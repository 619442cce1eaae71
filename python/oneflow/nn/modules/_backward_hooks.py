"""Backward hooks of modules: identity nodes around a call, whose backward runs the hooks."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from oneflow._C import Tensor, is_grad_enabled, zeros
from oneflow._hooks import Hook, RemovableHandle, add_hook
from oneflow._nesting import rebuild
from oneflow.autograd._passes import current_pass
from oneflow.autograd.function import Function

if TYPE_CHECKING:
    from oneflow.nn.modules.module import Module

_Values = tuple[Any, ...]

_global_pre_hooks: dict[int, Hook] = {}
_global_hooks: dict[int, Hook] = {}
# The keys of every global hook, forward ones too, so that a call tests for them once.
global_hook_keys: dict[int, bool] = {}


class _Copying:
    """Marks a hook from ``register_backward_hook``, whose module may work in place."""

    def __init__(self, hook: Hook) -> None:
        self.hook = hook

    def __call__(self, *args: Any) -> Any:
        return self.hook(*args)


def add_backward_hook(
    hooks: dict[int, Hook],
    keys: dict[int, bool],
    hook: Hook,
    prepend: bool = False,
    full: bool = True,
) -> RemovableHandle:
    if any(isinstance(other, _Copying) == full for other in hooks.values()):
        raise RuntimeError("full and plain backward hooks cannot be mixed: use one kind")
    marked = _Copying(hook) if callable(hook) and not full else hook
    return add_hook(hooks, marked, prepend, (keys, True))


def register_module_full_backward_pre_hook(hook: Hook) -> RemovableHandle:
    """Like ``Module.register_full_backward_pre_hook`` for every module, ahead of their own."""
    return add_hook(_global_pre_hooks, hook, False, (global_hook_keys, True))


def register_module_full_backward_hook(hook: Hook) -> RemovableHandle:
    """Like ``Module.register_full_backward_hook`` for every module, ahead of their own hooks."""
    return add_backward_hook(_global_hooks, global_hook_keys, hook)


def register_module_backward_hook(hook: Hook) -> RemovableHandle:
    """Like ``Module.register_backward_hook`` for every module, ahead of their own hooks."""
    return add_backward_hook(_global_hooks, global_hook_keys, hook, full=False)


class _Tap(Function):
    """The identity. One node for all its tensors, so that their gradients arrive together."""

    @staticmethod
    def forward(ctx: Any, on_gradients: Hook, copy: bool, *tensors: Tensor) -> _Values:
        ctx.on_gradients = on_gradients
        ctx.set_materialize_grads(False)
        return tuple(tensor.clone() for tensor in tensors) if copy else tensors

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> _Values:
        return None, None, *ctx.on_gradients(grads)


def _tap(values: _Values, on_gradients: Callable[[_Values], _Values], copy: bool) -> _Values:
    """``on_gradients`` takes and gives an entry for each value, with or without a gradient."""
    places = [i for i, v in enumerate(values) if isinstance(v, Tensor) and v.requires_grad]
    if not places:
        return values
    count = len(values)

    def spread(items: _Values, others: _Values) -> _Values:
        placed = dict(zip(places, items, strict=True))
        return tuple(placed.get(i, other) for i, other in enumerate(others))

    def relay(grads: _Values) -> _Values:
        results = on_gradients(spread(grads, (None,) * count))
        return tuple(results[i] for i in places)

    tapped = _Tap.apply(relay, copy, *(values[i] for i in places))
    return spread(tapped if isinstance(tapped, tuple) else (tapped,), values)


def _replaced(grads: _Values, result: Any, kind: str) -> _Values:
    if result is None:
        return grads
    if not isinstance(result, tuple | list) or len(result) != len(grads):
        raise RuntimeError(f"a {kind} must return None or a tuple of {len(grads)} gradients")
    return tuple(result)


class WatchedCall:
    """One call of a module, with the backward hooks that it had then."""

    def __init__(self, module: Module, pre_hooks: list[Hook], hooks: list[Hook]) -> None:
        self._module, self._pre_hooks, self._hooks = module, pre_hooks, hooks
        self._copy = not pre_hooks and all(isinstance(hook, _Copying) for hook in hooks)
        # For each argument that is a tensor, a maker of its gradient when it gets none.
        self._zeros: list[Callable[[], Tensor] | None] = []
        self._inputs_tapped = False
        self._copies: list[tuple[Tensor, Tensor, int]] = []

    def tap_inputs(self, args: _Values) -> _Values:
        tapped = _tap(args, self._on_input_gradients, self._copy) if self._hooks else args
        self._inputs_tapped = tapped is not args
        self._zeros = [
            partial(zeros, a.shape, dtype=a.dtype, device=a.device)
            if isinstance(a, Tensor)
            else None
            for a in args
        ]
        if self._copy:
            pairs = zip(args, tapped, strict=True)
            self._copies = [(arg, copy, copy._version) for arg, copy in pairs if copy is not arg]
        return tapped

    def tap_output(self, output: Any) -> Any:
        while self._copies:
            arg, copy, version = self._copies.pop()
            if copy._version != version:
                arg.copy_(copy)
        if isinstance(output, Tensor):
            return _tap((output,), self._on_output_gradients, self._copy)[0]
        if isinstance(output, tuple):
            return rebuild(output, _tap(output, self._on_output_gradients, self._copy))
        warnings.warn(
            "backward hooks run only for a module that returns a tensor or a tuple, but "
            f"{type(self._module).__name__} returned {type(output).__name__}",
            stacklevel=4,
        )
        return output

    def _on_output_gradients(self, grads: _Values) -> _Values:
        for hook in self._pre_hooks:
            grads = _replaced(grads, hook(self._module, grads), "backward pre-hook")
        if self._inputs_tapped:
            current_pass().state[self] = grads
        elif any(g is not None for g in self._run_hooks((None,) * len(self._zeros), grads)):
            raise RuntimeError("a backward hook returned a gradient, but no input requires one")
        return grads

    def _on_input_gradients(self, grads: _Values) -> _Values:
        # A second-order pass can reach the inputs without passing through the outputs.
        grad_output = current_pass().state.pop(self, None)
        if grad_output is None:
            return grads
        pairs = zip(grads, self._zeros, strict=True)
        filled = tuple(make() if grad is None and make else grad for grad, make in pairs)
        return self._run_hooks(filled, grad_output)

    def _run_hooks(self, grads: _Values, grad_output: _Values) -> _Values:
        for hook in self._hooks:
            grads = _replaced(grads, hook(self._module, grads, grad_output), "backward hook")
        return grads


def watch_call(module: Module) -> WatchedCall | None:
    """None unless the call records history and has backward hooks."""
    pre_hooks = [*_global_pre_hooks.values(), *module._backward_pre_hooks.values()]
    hooks = [*_global_hooks.values(), *module._backward_hooks.values()]
    if (pre_hooks or hooks) and is_grad_enabled():
        return WatchedCall(module, pre_hooks, hooks)
    return None
