"""Gradient clipping."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable

from oneflow import _C
from oneflow._C import Tensor
from oneflow.autograd import no_grad


def _listed(tensors: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [grad for tensor in _listed(parameters) if (grad := tensor.grad) is not None]


@no_grad()
def get_total_norm(
    tensors: Tensor | Iterable[Tensor],
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of all their elements together. ``foreach`` has no effect."""
    parts, order = _listed(tensors), float(norm_type)
    if not parts:
        return _C.tensor(0.0)
    total = _C.stack([part.norm(order).to(parts[0].device) for part in parts]).norm(order)
    if error_if_nonfinite and not math.isfinite(total.item()):
        raise RuntimeError(f"the gradients' norm is {total.item()}")
    return total


@no_grad()
def clip_grads_with_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    total_norm: Tensor,
    foreach: bool | None = None,
) -> None:
    """``clip_grad_norm_``, given the joint norm. ``foreach`` has no effect."""
    # Multiplying even by 1 keeps the step free of branches on values.
    scale = (float(max_norm) / (total_norm + 1e-6)).clamp(max=1.0)
    for grad in _gradients(parameters):
        grad.mul_(scale.to(grad.device))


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
    params = _listed(parameters)
    total = get_total_norm(_gradients(params), norm_type, error_if_nonfinite)
    clip_grads_with_norm_(params, max_norm, total)
    return total


def clip_grad_norm(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The deprecated name of ``clip_grad_norm_``."""
    warnings.warn("clip_grad_norm is deprecated; call clip_grad_norm_", FutureWarning, 2)
    return clip_grad_norm_(parameters, max_norm, norm_type, error_if_nonfinite, foreach)


@no_grad()
def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Clamps every gradient to [-clip_value, clip_value]. ``foreach`` has no effect."""
    for grad in _gradients(parameters):
        grad.clamp_(-float(clip_value), float(clip_value))
