"""Normalisations that are a few other ops."""

from __future__ import annotations

from collections.abc import Sequence

from oneflow import _C
from oneflow._C import Tensor


def normalize(
    input: Tensor,
    p: float = 2.0,
    dim: int | Sequence[int] | None = 1,
    eps: float = 1e-12,
    out: Tensor | None = None,
) -> Tensor:
    """Divides by the ``p``-norm along ``dim``, or by ``eps`` if that is larger."""
    return _C.div(input, input.norm(p, dim, True).clamp_min(eps), out=out)


def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """Divides by ``(k + alpha * m) ** beta``, for the mean square ``m`` of ``size`` channels."""
    if input.dim() < 3:
        raise ValueError(
            f"local_response_norm: expected 3 or more dimensions, got shape {tuple(input.shape)}"
        )
    if input.numel() == 0:
        return input
    squares = _C.pad(input.square().flatten(2), (0, 0, size // 2, (size - 1) // 2))
    means = _C.avg_pool2d(squares, (size, 1), 1).reshape(input.shape)
    return input / (means * alpha + k).pow(beta)
