"""Normalisation within each sample."""

from __future__ import annotations

import operator
from collections.abc import Iterable

from oneflow import _C
from oneflow._C import Tensor
from oneflow.nn import functional as F
from oneflow.nn import init
from oneflow.nn.modules._settings import settings
from oneflow.nn.modules.module import Module
from oneflow.nn.parameter import Parameter


def _as_shape(sizes: int | Iterable[int]) -> tuple[int, ...]:
    return tuple(map(operator.index, sizes if isinstance(sizes, Iterable) else [sizes]))


class _ScaledNorm(Module):
    weight: Parameter | None
    bias: Parameter | None

    def _add_parameters(
        self,
        shape: tuple[int, ...],
        device: _C.device | str | None,
        dtype: _C.dtype | None,
        **wanted: bool,
    ) -> None:
        for name, present in wanted.items():
            param = Parameter(_C.empty(shape, device=device, dtype=dtype)) if present else None
            self.register_parameter(name, param)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Sets the weight to 1, and any bias to 0."""
        for name, fill in (("weight", init.ones_), ("bias", init.zeros_)):
            if (param := getattr(self, name, None)) is not None:
                fill(param)


class LayerNorm(_ScaledNorm):
    """Gives the last dimensions, of sizes ``normalized_shape``, mean 0 and variance 1.

    With ``elementwise_affine`` it then applies a learned scale and, with ``bias``, a shift.
    """

    def __init__(
        self,
        normalized_shape: int | Iterable[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: _C.device | str | None = None,
        dtype: _C.dtype | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = _as_shape(normalized_shape)
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        affine = elementwise_affine
        self._add_parameters(
            self.normalized_shape, device, dtype, weight=affine, bias=affine and bias
        )

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        options = settings(self, "eps", "elementwise_affine")
        return f"{self.normalized_shape}, {options}, bias={self.bias is not None}"


class RMSNorm(_ScaledNorm):
    """Divides the last dimensions, of sizes ``normalized_shape``, by their root mean square."""

    def __init__(
        self,
        normalized_shape: int | Iterable[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: _C.device | str | None = None,
        dtype: _C.dtype | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = _as_shape(normalized_shape)
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        self._add_parameters(self.normalized_shape, device, dtype, weight=elementwise_affine)

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, {settings(self, 'eps', 'elementwise_affine')}"


class RMSLayerNorm(RMSNorm):
    """``RMSNorm`` of the last dimension, as T5 has it."""

    def __init__(self, hidden_size: int, eps: float = 1e-6) -> None:
        super().__init__(hidden_size, eps)


class GroupNorm(_ScaledNorm):
    """Normalises each of ``num_groups`` runs of channels in each sample of an (N, C, ...) input."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: _C.device | str | None = None,
        dtype: _C.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if num_groups <= 0 or num_channels % num_groups:
            raise ValueError(
                f"GroupNorm: {num_channels} channels do not divide into {num_groups} groups"
            )
        self.num_groups = num_groups
        self.num_channels = num_channels
        self.eps = eps
        self.affine = affine
        self._add_parameters((num_channels,), device, dtype, weight=affine, bias=affine and bias)

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        options = settings(self, "eps", "affine")
        return f"{self.num_groups}, {self.num_channels}, {options}, bias={self.bias is not None}"


class LocalResponseNorm(Module):
    """Divides by ``(k + alpha * m) ** beta``, for the mean square ``m`` of ``size`` channels."""

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__()
        self.size = size
        self.alpha = alpha
        self.beta = beta
        self.k = k

    def forward(self, input: Tensor) -> Tensor:
        return F.local_response_norm(input, self.size, self.alpha, self.beta, self.k)

    def extra_repr(self) -> str:
        return f"{self.size}, {settings(self, 'alpha', 'beta', 'k')}"
