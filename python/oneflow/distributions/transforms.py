"""Invertible maps, for ``TransformedDistribution``."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import oneflow as flow
from oneflow import Tensor
from oneflow.distributions import constraints
from oneflow.distributions.utils import _sum_rightmost, broadcast_all


class Transform:
    """A subclass defines ``_call``, ``_inverse`` and ``log_abs_det_jacobian``.

    With ``cache_size=1``, the inverse of the last result is its argument, however that rounded.
    """

    bijective = False
    domain: Any = constraints.real
    codomain: Any = constraints.real
    sign: Any

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"cache_size must be 0 or 1, got {cache_size}")
        self._cache_size = cache_size
        self._last: tuple[Any, Any] = (None, None)

    @property
    def event_dim(self) -> int:
        """The number of trailing dimensions that it maps together."""
        return int(self.domain.event_dim)

    @property
    def inv(self) -> Transform:
        """The inverse transform."""
        return _Inverse(self)

    def __call__(self, x: Tensor) -> Tensor:
        y: Tensor = self._last[1] if x is self._last[0] else self._call(x)
        self._last = (x, y) if self._cache_size else self._last
        return y

    def _inv_call(self, y: Tensor) -> Tensor:
        x: Tensor = self._last[0] if y is self._last[1] else self._inverse(y)
        self._last = (x, y) if self._cache_size else self._last
        return x

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define _call()")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define _inverse()")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """How much the map stretches volume at ``x``, whose image is ``y``, as a logarithm."""
        raise NotImplementedError(f"{type(self).__name__} does not define log_abs_det_jacobian()")

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """The shape of the result for an input of ``shape``."""
        return shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class _Inverse(Transform):
    def __init__(self, original: Transform) -> None:
        super().__init__()
        self._original, self.bijective = original, original.bijective
        self.domain, self.codomain = original.codomain, original.domain

    @property
    def sign(self) -> Any:
        return self._original.sign

    @property
    def inv(self) -> Transform:
        return self._original

    def _call(self, x: Tensor) -> Tensor:
        return self._original._inv_call(x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._original.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._original.forward_shape(shape)


class ComposeTransform(Transform):
    """Applies ``parts`` in order."""

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = list(parts)
        self.bijective = all(part.bijective for part in parts)
        if parts:
            dims = max(part.event_dim for part in parts)
            self.domain, self.codomain = (
                constraints.independent(each, dims - each.event_dim)
                for each in (parts[0].domain, parts[-1].codomain)
            )

    @property
    def sign(self) -> Any:
        """The sign of the derivative."""
        return math.prod(part.sign for part in self.parts)

    def _call(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        for part in reversed(self.parts):
            y = part.inv(y)
        return y

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        total = _sum_rightmost(flow.zeros_like(x), self.event_dim)
        for part in self.parts:
            stretch = part.log_abs_det_jacobian(x, image := part(x))
            x, total = image, total + _sum_rightmost(stretch, self.event_dim - part.event_dim)
        return total

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape


identity_transform = ComposeTransform([])


class _Increasing(Transform):
    bijective = True
    sign: Any = 1


class AffineTransform(_Increasing):
    """``loc + scale * x``."""

    def __init__(self, loc: Any, scale: Any, event_dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        self.domain = self.codomain = constraints.independent(constraints.real, event_dim)

    @property
    def sign(self) -> Any:
        """The sign of the derivative."""
        return self.scale.sign() if isinstance(self.scale, Tensor) else math.copysign(1, self.scale)

    def _call(self, x: Tensor) -> Tensor:
        y: Tensor = self.loc + self.scale * x
        return y

    def _inverse(self, y: Tensor) -> Tensor:
        x: Tensor = (y - self.loc) / self.scale
        return x

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _sum_rightmost(broadcast_all(x, self.scale)[1].abs().log(), self.event_dim)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        shapes = (getattr(each, "shape", ()) for each in (self.loc, self.scale))
        return flow.broadcast_shapes(shape, *shapes)


class ExpTransform(_Increasing):
    """``exp(x)``."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


class PowerTransform(_Increasing):
    """``x ** exponent``."""

    domain = codomain = constraints.positive

    def __init__(self, exponent: Tensor | float, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        [self.exponent] = broadcast_all(exponent)
        self.sign = self.exponent.sign()

    def _call(self, x: Tensor) -> Tensor:
        return x.pow(self.exponent)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.pow(1 / self.exponent)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (self.exponent * y / x).abs().log()

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return flow.broadcast_shapes(shape, self.exponent.shape)


class SigmoidTransform(_Increasing):
    """``sigmoid(x)``, kept inside (0, 1)."""

    codomain = constraints.unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return self._inside(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        y = self._inside(y)
        return y.log() - (-y).log1p()

    @staticmethod
    def _inside(y: Tensor) -> Tensor:
        # Floats come far nearer to 0 than to 1.
        limits = flow.finfo(y.dtype)
        return y.clamp(limits.tiny, 1 - limits.eps)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return flow._C.logsigmoid(x) + flow._C.logsigmoid(-x)


class SoftplusTransform(_Increasing):
    """``log(1 + exp(x))``."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return flow._C.softplus(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return flow._C.logsigmoid(x)


class TanhTransform(_Increasing):
    """``tanh(x)``."""

    codomain = constraints.interval(-1.0, 1.0)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        # 1 - tanh(x)^2 is 4 sigmoid(2x) sigmoid(-2x), which does not round to 0.
        return math.log(4) + flow._C.logsigmoid(2 * x) + flow._C.logsigmoid(-2 * x)
