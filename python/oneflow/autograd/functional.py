"""Derivatives of a function at a point: Jacobians, Hessians and their products with a vector.

``inputs``, ``v`` and the result of ``func`` are each a tensor or a tuple of tensors, and results
are nested like them. The inputs need not require grad, and their ``grad`` is left alone. Results
are detached unless ``create_graph`` is set. A derivative that is zero because nothing depends on
the input comes back as zeros, or with ``strict`` raises.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow.autograd._gradients import grad
from oneflow.autograd.grad_mode import inference_mode

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

_Tensors = tuple[Tensor, ...]
_Nested = Tensor | _Tensors
_Func = Callable[..., Any]

# Records history whatever the caller's mode; enable_grad would not, inside inference mode.
_recording = inference_mode(False)


def _pull_back(
    outputs: Sequence[Tensor | None], inputs: _Tensors, seeds: _Tensors, create_graph: bool
) -> tuple[Tensor | None, ...]:
    """Like ``grad``, but skips outputs without history. The graph may be the caller's: it stays."""
    live = [
        (y, v) for y, v in zip(outputs, seeds, strict=True) if y is not None and y.requires_grad
    ]
    if not live or not inputs:
        return (None,) * len(inputs)
    roots, weights = zip(*live, strict=True)
    return grad(roots, inputs, weights, True, create_graph, allow_unused=True)


class _Evaluation:
    """One call of the user's function, with the history from its inputs to its outputs."""

    def __init__(
        self, caller: str, func: _Func, inputs: _Nested, create_graph: bool, strict: bool
    ) -> None:
        self.caller, self.create_graph, self.strict = caller, create_graph, strict
        # Each input gets a node of its own, so that a tensor passed twice has two derivatives.
        self.inputs = tuple(
            x.view_as(x) if create_graph and x.requires_grad else x.detach().requires_grad_()
            for x in self._as_tuple(inputs, "inputs")
        )
        result = func(*self.inputs)
        self.outputs = self._as_tuple(result, "the result of func")
        self._tuple_in, self._tuple_out = isinstance(inputs, tuple), isinstance(result, tuple)
        self._require_history(self.outputs, "output")

    def _as_tuple(self, value: object, role: str) -> _Tensors:
        items = value if isinstance(value, tuple) else (value,)
        for item in items:
            if not isinstance(item, Tensor):
                raise TypeError(
                    f"{self.caller}: {role} must be a tensor or a tuple of tensors, "
                    f"found {type(item).__name__}"
                )
        return items

    def _independent(self, what: str) -> None:
        if self.strict:
            raise RuntimeError(f"{self.caller}: {what}; with strict=False this counts as zeros")

    def _require_history(self, tensors: _Tensors, role: str) -> None:
        for index, tensor in enumerate(tensors):
            if not tensor.requires_grad:
                self._independent(f"{role} {index} does not depend on the inputs")

    def _or_zeros(self, found: Sequence[Tensor | None], like: _Tensors, role: str) -> _Tensors:
        for index, tensor in enumerate(found):
            if tensor is None:
                self._independent(f"{role} {index} has no derivative")
        pairs = zip(found, like, strict=True)
        return tuple(_C.zeros_like(other) if tensor is None else tensor for tensor, other in pairs)

    def _result(self, found: Sequence[Tensor | None], like: _Tensors, role: str) -> _Tensors:
        results = self._or_zeros(found, like, role)
        if self.create_graph:
            self._require_history(results, f"the derivative for {role}")
        return self._released(results)

    def _released(self, tensors: _Tensors) -> _Tensors:
        return tensors if self.create_graph else tuple(tensor.detach() for tensor in tensors)

    def like_inputs(self, items: tuple[Any, ...]) -> Any:
        return items if self._tuple_in else items[0]

    def like_outputs(self, items: tuple[Any, ...]) -> Any:
        return items if self._tuple_out else items[0]

    def value(self) -> Any:
        return self.like_outputs(self._released(self.outputs))

    def vector(self, v: _Nested | None, like: _Tensors, role: str) -> _Tensors:
        """Checks ``v`` against the inputs or the outputs."""
        if v is None:
            if len(like) != 1 or like[0].numel() != 1:
                raise RuntimeError(f"{self.caller}: v is required unless the {role} is one number")
            return (_C.ones_like(like[0]),)
        given = self._as_tuple(v, "v")
        expected, received = ([tuple(t.shape) for t in tensors] for tensors in (like, given))
        if expected != received:
            raise RuntimeError(
                f"{self.caller}: v must have the {role} shapes {expected}, got {received}"
            )
        return given

    def gradient(self) -> _Tensors:
        """The differentiable gradient of a function that returns one number."""
        if self._tuple_out or self.outputs[0].numel() != 1:
            got = "a tuple" if self._tuple_out else f"shape {tuple(self.outputs[0].shape)}"
            raise RuntimeError(f"{self.caller}: func must return a one-element tensor, got {got}")
        found = _pull_back(self.outputs, self.inputs, (_C.ones_like(self.outputs[0]),), True)
        gradient = self._or_zeros(found, self.inputs, "input")
        self._require_history(gradient, "the gradient for input")
        return gradient

    def backward_product(self, outputs: _Tensors, v: _Tensors) -> _Tensors:
        found = _pull_back(outputs, self.inputs, v, self.create_graph)
        return self._result(found, self.inputs, "input")

    def forward_product(self, outputs: _Tensors, v: _Tensors) -> _Tensors:
        # u -> u J is linear, so pulling v back through it gives J v, whatever u is.
        u = tuple(_C.zeros_like(y, requires_grad=y.requires_grad) for y in outputs)
        linear = _pull_back(outputs, self.inputs, u, True)
        self._require_history(self._or_zeros(linear, self.inputs, "input"), "the product for input")
        live = tuple(seed for seed in u if seed.requires_grad)
        products = iter(_pull_back(linear, live, v, self.create_graph))
        found = [next(products) if seed.requires_grad else None for seed in u]
        return self._result(found, outputs, "output")

    def jacobian(self, output: Tensor) -> Any:
        """One block for each input, from one backward pass for each element of ``output``."""
        if output.is_complex():
            raise RuntimeError("jacobian: an output is complex; return its view_as_real instead")
        flat = output.reshape(-1)
        rows = []
        for index in range(len(flat)):
            seed = _C.zeros_like(flat)
            seed[index] = 1
            rows.append(self.backward_product((flat,), (seed,)))
        blocks = []
        for index, x in enumerate(self.inputs):
            block = _C.stack([row[index] for row in rows]) if rows else x.new_zeros(0)
            blocks.append(block.reshape((*output.shape, *x.shape)))
        return self.like_inputs(tuple(blocks))


def _check_strategy(caller: str, strategy: str) -> None:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise AssertionError(
            f'{caller}: the strategy must be "reverse-mode" or "forward-mode", got {strategy!r}'
        )


@_recording
def vjp(
    func: _Func,
    inputs: _Nested,
    v: _Nested | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """Returns ``func(*inputs)``, and ``v`` (shaped like the outputs) times the Jacobian."""
    at = _Evaluation("vjp", func, inputs, create_graph, strict)
    product = at.backward_product(at.outputs, at.vector(v, at.outputs, "output"))
    return at.value(), at.like_inputs(product)


@_recording
def jvp(
    func: _Func,
    inputs: _Nested,
    v: _Nested | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """Returns ``func(*inputs)``, and the Jacobian times ``v`` (shaped like the inputs).

    It takes two backward passes, so ``func`` must be differentiable twice.
    """
    at = _Evaluation("jvp", func, inputs, create_graph, strict)
    product = at.forward_product(at.outputs, at.vector(v, at.inputs, "input"))
    return at.value(), at.like_outputs(product)


@_recording
def vhp(
    func: _Func,
    inputs: _Nested,
    v: _Nested | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """Returns the one number ``func(*inputs)``, and ``v`` times its Hessian."""
    at = _Evaluation("vhp", func, inputs, create_graph, strict)
    product = at.backward_product(at.gradient(), at.vector(v, at.inputs, "input"))
    return at.value(), at.like_inputs(product)


@_recording
def hvp(
    func: _Func,
    inputs: _Nested,
    v: _Nested | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """Returns the one number ``func(*inputs)``, and its Hessian times ``v``.

    Where the Hessian is symmetric, ``vhp`` gives the same with one backward pass fewer.
    """
    at = _Evaluation("hvp", func, inputs, create_graph, strict)
    product = at.forward_product(at.gradient(), at.vector(v, at.inputs, "input"))
    return at.value(), at.like_inputs(product)


@_recording
def jacobian(
    func: _Func,
    inputs: _Nested,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """Returns the Jacobian: block ``[i][j]`` has the shape of output i followed by input j's.

    ``vectorize`` and ``strategy`` have no effect: each row takes one backward pass.
    """
    _check_strategy("jacobian", strategy)
    at = _Evaluation("jacobian", func, inputs, create_graph, strict)
    return at.like_outputs(tuple(map(at.jacobian, at.outputs)))


@_recording
def hessian(
    func: _Func,
    inputs: _Nested,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """Returns the Hessian: block ``[i][j]`` has the shape of input i followed by input j's.

    ``vectorize`` and ``outer_jacobian_strategy`` have no effect: each row takes one backward pass.
    """
    _check_strategy("hessian", outer_jacobian_strategy)
    at = _Evaluation("hessian", func, inputs, create_graph, strict)
    return at.like_inputs(tuple(map(at.jacobian, at.gradient())))
