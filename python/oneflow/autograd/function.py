"""User-defined differentiable operations."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ClassVar

from oneflow import _C
from oneflow._C import Tensor
from oneflow.autograd.grad_mode import no_grad

__all__ = ["Function", "FunctionCtx", "once_differentiable"]


def _require_tensors(method: str, values: tuple[Any, ...], allow_none: bool = False) -> None:
    for position, value in enumerate(values):
        if not (isinstance(value, Tensor) or (allow_none and value is None)):
            raise (TypeError if allow_none else RuntimeError)(
                f"{method}: argument {position} must be a tensor, but is {type(value).__name__}."
                " Keep other values as attributes of ctx"
            )


class FunctionCtx(_C.Node):
    """The `ctx` of one application of a `Function`, and the `grad_fn` of its results."""

    _function: ClassVar[type[Function]]
    needs_input_grad: tuple[bool, ...]
    _to_save: tuple[Tensor | None, ...] = ()
    _dirty: tuple[Tensor, ...] = ()
    _non_differentiable: tuple[Tensor, ...] = ()
    _materialize_grads = True
    _is_tensor: list[bool]

    def __getattr__(self, name: str) -> Any:
        # Defined so that type checkers accept the attributes that users set.
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `saved_tensors`, until the backward pass has used them."""
        _require_tensors("save_for_backward", tensors, allow_none=True)
        self._to_save = tensors

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given. Raises if one was changed in place since."""
        return self._saved_tensors()

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Declares the inputs that forward changed in place. It must return them too."""
        _require_tensors("mark_dirty", tensors)
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Declares the outputs that carry no gradient."""
        _require_tensors("mark_non_differentiable", tensors)
        self._non_differentiable = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """With False, backward gets None, not zeros, for an output that received no gradient."""
        self._materialize_grads = value

    def _run_forward(self, args: tuple[Any, ...], needs_grad: tuple[bool, ...]) -> tuple[Any, ...]:
        function = self._function
        self.needs_input_grad = needs_grad
        self._is_tensor = [isinstance(arg, Tensor) for arg in args]
        if function._sets_up_context:
            result = function.forward(*args)
            function.setup_context(self, args, result)
        else:
            result = function.forward(self, *args)
        # Left here, a declared output would keep its own node alive.
        take = self.__dict__.pop
        declared = take("_dirty", ()), take("_non_differentiable", ()), take("_to_save", ())
        return result, *declared, self._materialize_grads

    def _run_backward(self, output_grads: tuple[Tensor | None, ...]) -> tuple[Tensor | None, ...]:
        result = self._function.backward(self, *output_grads)
        grads = result if isinstance(result, tuple) else (result,)
        count = len(self._is_tensor)
        if len(grads) < count or any(grad is not None for grad in grads[count:]):
            raise RuntimeError(
                f"{self.name()} returned an incorrect number of gradients (expected {count}, got"
                f" {len(grads)}). Return a tensor or None for each argument of forward"
            )
        for position, (grad, is_tensor) in enumerate(zip(grads, self._is_tensor, strict=False)):
            if grad is not None and not (is_tensor and isinstance(grad, Tensor)):
                raise RuntimeError(
                    f"{self.name()} returned {type(grad).__name__} at position {position}, but must"
                    f" return {'a tensor or ' if is_tensor else ''}None for that argument"
                )
        return grads[:count]


class Function:
    """An operation with its own gradient.

    Define static `forward(ctx, *args)` and `backward(ctx, *grads)`, and call `apply`. Alternatively
    define `forward(*args)` together with `setup_context(ctx, inputs, output)`. An instance has
    `apply` too, and can be called.
    """

    _context_class: ClassVar[type[FunctionCtx]]
    _sets_up_context: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        members = {"_function": cls, "__module__": cls.__module__}
        cls._context_class = type(f"{cls.__name__}Backward", (FunctionCtx,), members)
        cls._sets_up_context = cls.setup_context is not Function.setup_context

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Computes the results, with gradients off."""
        raise NotImplementedError("a Function must define a static forward")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        """Fills `ctx`, for a `forward` that does not take it."""
        raise NotImplementedError("setup_context is not defined")

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        """Takes a gradient for each result, and returns one, or None, for each argument."""
        if hasattr(ctx._function, "vjp"):
            return ctx._function.vjp(ctx, *grad_outputs)
        raise NotImplementedError(f"{ctx._function.__name__} must define a static backward")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Runs `forward` and records it. Keyword arguments count as the positions they name."""
        if kwargs or cls._sets_up_context:
            args = cls._positional(args, kwargs)
        return _C._apply_function(cls._context_class, args)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.apply(*args, **kwargs)

    @classmethod
    def _positional(cls, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        import inspect  # Slow to import, and most Functions never get here.

        context = () if cls._sets_up_context else (None,)
        bound = inspect.signature(cls.forward).bind(*context, *args, **kwargs)
        bound.apply_defaults()
        if bound.kwargs:
            raise TypeError(f"{cls.__name__}.apply: keyword-only arguments are not supported")
        return bound.args[len(context) :]


Function._context_class = type("FunctionBackward", (FunctionCtx,), {"_function": Function})


class _Undifferentiable(Function):
    """Passes gradients on, and raises if they are differentiated."""

    @staticmethod
    def forward(ctx: Any, count: int, *grads_then_sources: Any) -> Any:
        return tuple(g.detach() if isinstance(g, Tensor) else g for g in grads_then_sources[:count])

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        raise RuntimeError(
            "trying to differentiate twice a function that was marked with @once_differentiable"
        )


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a `backward` that autograd cannot follow, so that differentiating it raises."""

    @functools.wraps(backward)
    def guarded(ctx: Any, *grad_outputs: Any) -> Any:
        with no_grad():
            result = backward(ctx, *grad_outputs)
        if not _C.is_grad_enabled():
            return result
        grads = result if isinstance(result, tuple) else (result,)
        return _Undifferentiable.apply(len(grads), *grads, *grad_outputs)

    return guarded
