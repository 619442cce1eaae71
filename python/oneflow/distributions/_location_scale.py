"""Distributions that shift and stretch a standard one, and those made from the normal one."""

from __future__ import annotations

import math
from typing import Any

import oneflow as flow
from oneflow import Tensor
from oneflow.distributions import constraints
from oneflow.distributions._combined import TransformedDistribution
from oneflow.distributions.distribution import Distribution, Shape, Value
from oneflow.distributions.transforms import ExpTransform
from oneflow.distributions.utils import broadcast_all

EULER = 0.5772156649015329
HALF_LOG_TAU = 0.5 * math.log(math.tau)


def uniform(shape: Shape, like: Tensor) -> Tensor:
    """Strictly between 0 and 1."""
    draws = flow.rand(shape, dtype=like.dtype, device=like.device)
    return draws.clamp(min=flow.finfo(like.dtype).eps / 4)


class _LocationScale(Distribution):
    """A subclass describes the standard distribution, of ``(value - loc) / scale``."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True
    _mean, _variance, _entropy = 0.0, 1.0, 0.0

    def __init__(self, loc: Value, scale: Value, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    def _log_density(self, z: Tensor) -> Tensor:
        raise NotImplementedError

    def _below(self, z: Tensor) -> Tensor:
        raise NotImplementedError

    def _quantile(self, p: Tensor) -> Tensor:
        raise NotImplementedError

    def _standardized(self, value: Tensor) -> Tensor:
        return (self._checked(value) - self.loc) / self.scale

    @property
    def mean(self) -> Tensor:
        return self.loc + self._mean * self.scale if self._mean else self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._variance * self.scale.square()

    @property
    def stddev(self) -> Tensor:
        return self.scale * math.sqrt(self._variance)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.icdf(uniform(self._extended_shape(sample_shape), self.loc))

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_density(self._standardized(value)) - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return self._below(self._standardized(value))

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * self._quantile(value)

    def entropy(self) -> Tensor:
        return self.scale.log() + self._entropy


class Normal(_LocationScale):
    """The normal distribution, whose standard deviation is ``scale``."""

    _entropy = 0.5 + HALF_LOG_TAU

    def _log_density(self, z: Tensor) -> Tensor:
        return -0.5 * z.square() - HALF_LOG_TAU

    def _below(self, z: Tensor) -> Tensor:
        return 0.5 * (1 + (z * math.sqrt(0.5)).erf())

    def _quantile(self, p: Tensor) -> Tensor:
        return math.sqrt(2) * (2 * p - 1).erfinv()

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return (
            self.loc + self.scale * self.loc.new_empty(self._extended_shape(sample_shape)).normal_()
        )


class Laplace(_LocationScale):
    """The density falls exponentially on both sides of ``loc``."""

    _variance, _entropy = 2.0, 1 + math.log(2)

    def _log_density(self, z: Tensor) -> Tensor:
        return -z.abs() - math.log(2)

    def _below(self, z: Tensor) -> Tensor:
        return 0.5 - 0.5 * z.sign() * (-z.abs()).expm1()

    def _quantile(self, p: Tensor) -> Tensor:
        return (p - 0.5).sign() * -(2 * flow.minimum(p, 1 - p)).log()


class Cauchy(_LocationScale):
    """The ratio of two normal variables. It has no mean."""

    _mean, _variance, _entropy = math.nan, math.inf, math.log(4 * math.pi)

    def _log_density(self, z: Tensor) -> Tensor:
        return -z.square().log1p() - math.log(math.pi)

    def _below(self, z: Tensor) -> Tensor:
        return z.atan() / math.pi + 0.5

    def _quantile(self, p: Tensor) -> Tensor:
        return (math.pi * (p - 0.5)).tan()


class Gumbel(_LocationScale):
    """The distribution of maxima."""

    _mean, _variance, _entropy = EULER, math.pi**2 / 6, 1 + EULER

    def _log_density(self, z: Tensor) -> Tensor:
        return -z - (-z).exp()

    def _below(self, z: Tensor) -> Tensor:
        return (-(-z).exp()).exp()

    def _quantile(self, p: Tensor) -> Tensor:
        return -(-p.log()).log()


class Uniform(Distribution):
    """Uniform from ``low`` up to, but without, ``high``."""

    has_rsample = True

    def __init__(self, low: Value, high: Value, validate_args: bool | None = None) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low.shape, validate_args=validate_args)

    @property
    def arg_constraints(self) -> Any:
        return {"low": constraints.less_than(self.high), "high": constraints.real}

    @property
    def support(self) -> Any:
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Tensor:
        return self.high * math.nan

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low).square() / 12

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.icdf(self.low.new_empty(self._extended_shape(sample_shape)).uniform_())

    def log_prob(self, value: Tensor) -> Tensor:
        inside = (self._checked(value) >= self.low) & (value < self.high)
        return inside.to(self.low.dtype).log() - self.entropy()

    def cdf(self, value: Tensor) -> Tensor:
        return ((self._checked(value) - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()


class HalfNormal(Distribution):
    """The absolute value of a normal variable with mean 0."""

    arg_constraints = {"scale": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True

    def __init__(self, scale: Value, validate_args: bool | None = None) -> None:
        [self.scale] = broadcast_all(scale)
        super().__init__(self.scale.shape, validate_args=validate_args)

    @property
    def _whole(self) -> Normal:
        return Normal(0, self.scale, validate_args=False)

    @property
    def mean(self) -> Tensor:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def mode(self) -> Tensor:
        return flow.zeros_like(self.scale)

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * (1 - 2 / math.pi)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self._whole.rsample(sample_shape).abs()

    def log_prob(self, value: Tensor) -> Tensor:
        folded = self._whole.log_prob(self._checked(value)) + math.log(2)
        return folded.masked_fill(value < 0, -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        return 2 * self._whole.cdf(self._checked(value)) - 1

    def icdf(self, value: Tensor) -> Tensor:
        return self._whole.icdf((value + 1) / 2)

    def entropy(self) -> Tensor:
        return self._whole.entropy() - math.log(2)


class LogNormal(TransformedDistribution):
    """The exponential of a normal variable with mean ``loc`` and deviation ``scale``."""

    arg_constraints = Normal.arg_constraints

    def __init__(self, loc: Value, scale: Value, validate_args: bool | None = None) -> None:
        base = Normal(loc, scale, validate_args)
        self.loc, self.scale = base.loc, base.scale
        super().__init__(base, ExpTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def mode(self) -> Tensor:
        return (self.loc - self.scale.square()).exp()

    @property
    def variance(self) -> Tensor:
        return self.scale.square().expm1() * self.mean.square()

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc
