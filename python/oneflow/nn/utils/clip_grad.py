"""Gradient clipping."""

from __future__ import annotations

import math
from collections.abc import Iterable

from oneflow import _C
from oneflow._C import Tensor
from oneflow.autograd import no_grad


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    tensors: Iterable[Tensor] = [parameters] if isinstance(parameters, Tensor) else parameters
    return [grad for tensor in tensors if (grad := tensor.grad) is not None]


@no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
    *,
    fused: bool = False,
) -> Tensor:
    """Scales the gradients so that their joint norm is at most ``max_norm``.

    Returns the norm from before. ``foreach`` and ``fused`` have no effect.
    """
    grads, order = _gradients(parameters), float(norm_type)
    if not grads:
        return _C.tensor(0.0)
    total = _C.stack([grad.norm(order).to(grads[0].device) for grad in grads]).norm(order)
    if error_if_nonfinite and not math.isfinite(total.item()):
        raise RuntimeError(f"clip_grad_norm_: the gradients' norm is {total.item()}")
    # Multiplying even by 1 keeps the step free of branches on values.
    scale = (float(max_norm) / (total + 1e-6)).clamp(max=1.0)
    for grad in grads:
        grad.mul_(scale.to(grad.device))
    return total


@no_grad()
def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Clamps every gradient to [-clip_value, clip_value]. ``foreach`` has no effect."""
    for grad in _gradients(parameters):
        grad.clamp_(-float(clip_value), float(clip_value))
