"""Custom ops. One that is written in Python runs; other registrations have no effect."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from oneflow.autograd import Function
from oneflow.mock_torch._placeholders import absent

__all__ = [
    "Library",
    "custom_op",
    "define",
    "impl",
    "impl_abstract",
    "register_autocast",
    "register_autograd",
    "register_fake",
    "register_vmap",
]

_ops: dict[str, CustomOp] = {}


def _no_effect(*args: Any, **kwargs: Any) -> Any:
    """Serves as a call, as a decorator, and as a call that makes one."""
    given = [each for each in (*args, *kwargs.values()) if inspect.isfunction(each)]
    return given[-1] if given else lambda function: function


define = impl = impl_abstract = register_autocast = register_fake = register_vmap = _no_effect


class Library:
    """Has no effect: calling an op that it defines raises."""

    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        self.ns, self.kind, self.dispatch_key = ns, kind, dispatch_key

    define = impl = fallback = _register_fake = staticmethod(_no_effect)


class CustomOp:
    register_autocast = register_fake = register_vmap = staticmethod(_no_effect)

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._function = self._call = function
        self.default = _ops[name] = self
        namespace, _, own = name.partition("::")
        setattr(absent(f"torch.ops.{namespace}"), own, self)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def register_autograd(self, backward: Any, /, *, setup_context: Any = None) -> None:
        function, signature = self._function, inspect.signature(self._function)

        def call(*args: Any, **kwargs: Any) -> Any:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            keywords = {"keyword_only_inputs": bound.kwargs} if bound.kwargs else {}

            def forward(ctx: Any, *inputs: Any) -> Any:
                output = function(*inputs, **bound.kwargs)
                if setup_context is not None:
                    setup_context(ctx=ctx, inputs=inputs, output=output, **keywords)
                return output

            methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
            made: Any = type(function.__name__, (Function,), methods)
            return made.apply(*bound.args)

        self._call = call


def custom_op(name: str, fn: Callable[..., Any] | None = None, /, **hints: Any) -> Any:
    """Its keywords, such as ``mutates_args``, have no effect."""
    return functools.partial(CustomOp, name) if fn is None else CustomOp(name, fn)


def register_autograd(
    op: Any, backward: Any, /, *, setup_context: Any = None, lib: Any = None
) -> None:
    """Has no effect on an op that is not written in Python, since that cannot be called."""
    found = _ops.get(op) if isinstance(op, str) else op
    if isinstance(found, CustomOp):
        found.register_autograd(backward, setup_context=setup_context)
