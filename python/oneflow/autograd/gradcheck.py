"""Checking gradients against central differences."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow.autograd._gradients import grad
from oneflow.autograd.function import Function
from oneflow.autograd.grad_mode import enable_grad

__all__ = ["GradcheckError", "gradcheck", "gradgradcheck"]

_Func = Callable[..., Any]


class GradcheckError(RuntimeError):
    """A gradient failed ``gradcheck`` or ``gradgradcheck``."""


class _DropGradient(Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        return tensor.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> None:
        return None


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _as_real(value: Any) -> Any:
    """A complex tensor is checked as its two parts, whose gradients its own gradient holds."""
    return _C.view_as_real(value) if isinstance(value, Tensor) and value.is_complex() else value


def _differentiable(values: Sequence[Any]) -> dict[int, Tensor]:
    return {i: v for i, v in enumerate(values) if isinstance(v, Tensor) and v.requires_grad}


def _elements(tensor: Tensor) -> Iterator[tuple[int, ...]]:
    return itertools.product(*map(range, tensor.shape))


def _checked_inputs(args: Sequence[Any]) -> dict[int, Tensor]:
    inputs = _differentiable(args)
    if not inputs:
        raise ValueError("gradcheck: at least one input must be a tensor that requires grad")
    for index, x in inputs.items():
        if x.dtype.to_real() != _C.float64:
            message = f"gradcheck: input {index} is {x.dtype}; differences need float64"
            warnings.warn(message, stacklevel=3)
        if any(step == 0 and size > 1 for size, step in zip(x.shape, x.stride(), strict=True)):
            raise RuntimeError(f"gradcheck: input {index} is expanded; pass a contiguous copy")
    return inputs


def _numerical(
    evaluate: Callable[[], tuple[Any, ...]], x: Tensor, outputs: dict[int, Tensor], eps: float
) -> dict[int, Tensor]:
    """For each output, its Jacobian with respect to ``x`` as a matrix."""
    jacobians = {i: _zeros(y, x) for i, y in outputs.items()}
    # Written in place, so that a function which closes over `x` sees the change too.
    data = _as_real(x.data)
    for column, element in enumerate(_elements(data)):
        original = data[element].clone()
        try:
            for sign in (1, -1):
                data[element] = original + sign * eps
                values = evaluate()
                for i, jacobian in jacobians.items():
                    jacobian[:, column] += sign * values[i].detach().reshape(-1).double()
        finally:
            data[element] = original
    return {i: jacobian / (2 * eps) for i, jacobian in jacobians.items()}


def _zeros(y: Tensor, x: Tensor) -> Tensor:
    return _C.zeros(y.numel(), _as_real(x).numel(), dtype=_C.float64, device=x.device)


def _analytical(y: Tensor, inputs: dict[int, Tensor]) -> dict[int, Tensor]:
    """For each input, the Jacobian of ``y`` as a matrix."""
    jacobians = {j: _zeros(y, x) for j, x in inputs.items()}
    for row, element in enumerate(_elements(y) if y.requires_grad else ()):
        seed = _C.zeros_like(y)
        seed[element] = 1
        grads = grad(y, inputs.values(), seed, retain_graph=True, allow_unused=True)
        for jacobian, gradient in zip(jacobians.values(), grads, strict=True):
            if gradient is not None:
                jacobian[row] = _as_real(gradient).reshape(-1)
    return jacobians


def _require_zero_gradients(roots: list[Tensor], inputs: dict[int, Tensor], given: str) -> None:
    seeds = [_C.zeros_like(root) for root in roots]
    grads = grad(roots, inputs.values(), seeds, retain_graph=True, allow_unused=True)
    for j, gradient in zip(inputs, grads, strict=True):
        if gradient is not None and (gradient != 0).any():
            raise GradcheckError(f"given {given}, backward gave input {j} a gradient that is not 0")


def _check_undefined(outputs: list[Tensor], inputs: dict[int, Tensor]) -> None:
    """Withholds the gradient of each output in turn."""
    for dropped in outputs:
        roots = [_DropGradient.apply(y) if y is dropped else y for y in outputs]
        try:
            _require_zero_gradients(roots, inputs, "None for an output's gradient")
        except GradcheckError:
            raise
        except Exception as error:
            raise GradcheckError(
                "backward failed when an output had no gradient; handle None there, "
                "or pass check_undefined_grad=False"
            ) from error


def gradcheck(
    func: _Func,
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
    masked: bool | None = None,
) -> bool:
    """Compares the Jacobian of ``func(*inputs)`` from backward passes with central differences.

    It checks the inputs that require grad, which should be float64 or complex128. An entry may be
    off by ``atol + rtol * abs(numerical)``, and by ``nondet_tol`` between two backward passes. A
    failure raises ``GradcheckError``, or without ``raise_exception`` returns False.

    ``check_grad_dtypes``, ``check_batched_grad``, ``fast_mode`` and ``masked`` have no effect: the
    whole Jacobian is always compared. There is no forward mode to check.
    """
    if check_forward_ad or check_batched_forward_grad:
        raise NotImplementedError("gradcheck: there is no forward-mode differentiation to check")
    if not check_backward_ad:
        raise AssertionError("gradcheck: with check_backward_ad=False there is nothing to check")
    args = _as_tuple(inputs)
    variables = _checked_inputs(args)

    def evaluate() -> tuple[Any, ...]:
        return tuple(map(_as_real, _as_tuple(func(*args))))

    @enable_grad()
    def check() -> None:
        values = evaluate()
        tracked = _differentiable(values)
        # If nothing has history, the function claims to be constant: the differences must agree.
        outputs = tracked or {
            i: y for i, y in enumerate(values) if isinstance(y, Tensor) and y.is_floating_point()
        }
        analytical = {i: _analytical(y, variables) for i, y in outputs.items()}
        for i, y in outputs.items():
            for j, again in _analytical(y, variables).items():
                if ((again - analytical[i][j]).abs() > nondet_tol).any():
                    raise GradcheckError(
                        f"two backward passes from output {i} gave input {j} gradients that "
                        f"differ by more than nondet_tol={nondet_tol}"
                    )
        for j, x in variables.items():
            for i, numerical in _numerical(evaluate, x, outputs, eps).items():
                if not _C.allclose(analytical[i][j], numerical, rtol=rtol, atol=atol):
                    raise GradcheckError(
                        f"the Jacobian of output {i} with respect to input {j} is wrong.\n"
                        f"From differences:\n{numerical}\nFrom backward:\n{analytical[i][j]}"
                    )
        if tracked:
            _require_zero_gradients(list(tracked.values()), variables, "gradients of 0")
        if check_undefined_grad:
            _check_undefined(list(tracked.values()), variables)

    try:
        check()
    except GradcheckError:
        if raise_exception:
            raise
        return False
    return True


def _random_seed(y: Tensor, strided: bool) -> Tensor:
    drawn = y.new_empty((*y.shape, 2))
    _as_real(drawn).uniform_(-1, 1)
    drawn = drawn[..., 0]
    return (drawn if strided else drawn.contiguous()).detach().requires_grad_()


@enable_grad()
def gradgradcheck(
    func: _Func,
    inputs: Any,
    grad_outputs: Any = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    gen_non_contig_grad_outputs: bool = False,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    fast_mode: bool = False,
    masked: bool = False,
) -> bool:
    """``gradcheck`` of the backward pass, as a function of ``inputs`` and ``grad_outputs``.

    ``grad_outputs`` has an entry for each output that requires grad. By default they are random,
    and with ``gen_non_contig_grad_outputs`` strided. The options are ``gradcheck``'s.
    """
    args = _as_tuple(inputs)
    variables = _differentiable(args)
    if not variables:
        raise ValueError("gradgradcheck: at least one input must be a tensor that requires grad")

    def outputs() -> list[Tensor]:
        return list(_differentiable(_as_tuple(func(*args))).values())

    if grad_outputs is None:
        grad_outputs = [_random_seed(y, gen_non_contig_grad_outputs) for y in outputs()]

    def backward(*operands: Any) -> list[Tensor]:
        seeds = operands[len(args) :]
        grads = grad(outputs(), variables.values(), seeds, create_graph=True, allow_unused=True)
        return [gradient for gradient in grads if gradient is not None]

    return gradcheck(
        backward,
        (*args, *_as_tuple(grad_outputs)),
        eps=eps,
        atol=atol,
        rtol=rtol,
        raise_exception=raise_exception,
        nondet_tol=nondet_tol,
        check_undefined_grad=check_undefined_grad,
        check_forward_ad=check_fwd_over_rev,
        check_backward_ad=check_rev_over_rev,
    )
