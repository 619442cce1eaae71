"""Losses."""

from __future__ import annotations

import math
import warnings

from oneflow import _C
from oneflow._C import Tensor


def resolve_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """The reduction to use, given the two older arguments that override it."""
    if size_average is None and reduce is None:
        return reduction
    if reduce is not None and not reduce:
        reduction = "none"
    else:
        reduction = "mean" if size_average is None or size_average else "sum"
    warnings.warn(
        f"size_average and reduce are deprecated; pass reduction={reduction!r}", stacklevel=3
    )
    return reduction


def reduce_losses(losses: Tensor, reduction: str) -> Tensor:
    if reduction not in ("none", "sum", "mean"):
        raise ValueError(f"reduction must be 'none', 'sum' or 'mean', got {reduction!r}")
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()


def _reduce_weighted(losses: Tensor, weight: Tensor, reduction: str) -> Tensor:
    if weight.shape != losses.shape:
        raise ValueError(
            f"expected a weight of shape {tuple(losses.shape)}, got {tuple(weight.shape)}"
        )
    if reduction == "mean":
        return (losses * weight).sum() / weight.sum()
    return reduce_losses(losses * weight, reduction)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Cross-entropy of logits against class indices or class probabilities."""
    reduction = resolve_reduction(size_average, reduce, reduction)
    return _C.cross_entropy(input, target, weight, ignore_index, reduction, label_smoothing)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The negated log-probability of each target class."""
    reduction = resolve_reduction(size_average, reduce, reduction)
    return _C.nll_loss(input, target, weight, ignore_index, reduction)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """Binary cross-entropy of ``sigmoid(input)``, computed stably."""
    reduction = resolve_reduction(size_average, reduce, reduction)
    return _C.binary_cross_entropy_with_logits(input, target, weight, reduction, pos_weight)


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared difference. With ``weight``, the mean is a weighted mean."""
    reduction = resolve_reduction(size_average, reduce, reduction)
    if weight is None:
        return _C.mse_loss(input, target, reduction)
    return _reduce_weighted(_C.mse_loss(input, target, "none"), weight, reduction)


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute difference. With ``weight``, the mean is a weighted mean."""
    reduction = resolve_reduction(size_average, reduce, reduction)
    if weight is None:
        return _C.l1_loss(input, target, reduction)
    return _reduce_weighted(_C.l1_loss(input, target, "none"), weight, reduction)


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The cross-entropy of probabilities, with each logarithm at least -100."""
    reduction = resolve_reduction(size_average, reduce, reduction)
    return _C.binary_cross_entropy(input, target, weight, reduction)


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """``target * (log(target) - input)``. The reduction "batchmean" gives the KL divergence."""
    reduction = resolve_reduction(size_average, reduce, reduction)
    return _C.kl_div(input, target, reduction, log_target)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """The absolute difference, rounded off to a parabola within ``beta`` of zero."""
    reduction = resolve_reduction(size_average, reduce, reduction)
    return _C.smooth_l1_loss(input, target, reduction, beta)


def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """Half the squared difference up to ``delta``, and its tangent beyond."""
    if weight is None:
        return _C.huber_loss(input, target, reduction, delta)
    return reduce_losses(
        _reduce_weighted(_C.huber_loss(input, target, "none", delta), weight, "none"), reduction
    )


def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the Poisson log-likelihood of counts. ``full`` adds Stirling's term."""
    reduction = resolve_reduction(size_average, reduce, reduction)
    return _C.poisson_nll_loss(input, target, log_input, full, eps, reduction)


def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-likelihood under a normal distribution; ``full`` adds the constant."""
    var = var if isinstance(var, Tensor) else input.new_full((), var)
    if var.dim() and var.shape == input.shape[:-1]:
        var = var.unsqueeze(-1)
    if var.dim() and (
        var.dim() != input.dim()
        or any(v not in (1, n) for v, n in zip(var.shape, input.shape, strict=True))
    ):
        raise ValueError(
            f"gaussian_nll_loss: a var of shape {tuple(var.shape)} does not suit an input of shape "
            f"{tuple(input.shape)}"
        )
    if var.device.type != "meta" and not _C._is_tracing() and (var < 0).any():
        raise ValueError("gaussian_nll_loss: var cannot be negative")
    # The gradient passes through the clamp.
    var = var.detach().clamp_min(eps) + (var - var.detach())
    losses = (var.log() + (input - target).square() / var + full * math.log(2 * math.pi)) / 2
    return reduce_losses(losses, reduction)


def sparse_softmax_cross_entropy(labels: Tensor, logits: Tensor) -> Tensor:
    """The cross-entropy of each row of (..., C) logits against its label."""
    return _C.sparse_softmax_cross_entropy(logits, labels)
