"""Distributions that are built on others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import oneflow as flow
from oneflow import Tensor
from oneflow.distributions import constraints
from oneflow.distributions.distribution import Distribution, Shape
from oneflow.distributions.transforms import ComposeTransform, Transform
from oneflow.distributions.utils import _sum_rightmost


class _OnBase(Distribution):
    base_dist: Distribution

    def expand(self, batch_shape: Shape, _instance: Any = None) -> Any:
        grown = super().expand(batch_shape, _instance)
        inner = self.base_dist.batch_shape[len(self.batch_shape) :]
        grown.base_dist = self.base_dist.expand((*batch_shape, *inner))
        return grown

    @property
    def has_rsample(self) -> bool:  # type: ignore[override]
        return self.base_dist.has_rsample


class Independent(_OnBase):
    """Takes the last ``reinterpreted_batch_ndims`` dimensions of the batch as one event."""

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        kept = len(base_distribution.batch_shape) - reinterpreted_batch_ndims
        if kept < 0:
            raise ValueError(
                f"Independent: the batch shape {tuple(base_distribution.batch_shape)} has fewer "
                f"than {reinterpreted_batch_ndims} dimensions"
            )
        self.base_dist = base_distribution
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        shape = base_distribution._extended_shape()
        super().__init__(shape[:kept], shape[kept:], validate_args)

    @property
    def support(self) -> Any:
        return constraints.independent(self.base_dist.support, self.reinterpreted_batch_ndims)

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)


class TransformedDistribution(_OnBase):
    """The draws of a distribution, passed through transforms that keep their shape."""

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | Sequence[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = [*transforms] if isinstance(transforms, Sequence) else [transforms]
        if not all(isinstance(each, Transform) for each in self.transforms):
            raise ValueError(f"expected a Transform or a list of them, got {transforms!r}")
        whole, base = ComposeTransform(self.transforms), base_distribution
        shape = whole.forward_shape(base._extended_shape())
        if tuple(shape) != base._extended_shape():
            base = base.expand(shape[: len(shape) - len(base.event_shape)])
        if (missing := whole.event_dim - len(base.event_shape)) > 0:
            base = Independent(base, missing)
        self.base_dist = base
        super().__init__(base.batch_shape, base.event_shape, validate_args)

    @property
    def _whole(self) -> Transform:
        return ComposeTransform(self.transforms)

    @property
    def support(self) -> Any:
        if not self.transforms:
            return self.base_dist.support
        last = self.transforms[-1].codomain
        return constraints.independent(last, len(self.event_shape) - last.event_dim)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        with flow.no_grad():
            return self._whole(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self._whole(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        y, stretch = self._checked(value), flow.zeros((), device=value.device)
        for each in reversed(self.transforms):
            x = each.inv(y)
            dims = len(self.event_shape) - each.event_dim
            y, stretch = x, stretch + _sum_rightmost(each.log_abs_det_jacobian(x, y), dims)
        return self.base_dist.log_prob(y) - stretch

    def _oriented(self, probability: Tensor) -> Tensor:
        oriented: Tensor = self._whole.sign * (probability - 0.5) + 0.5
        return oriented

    def cdf(self, value: Tensor) -> Tensor:
        return self._oriented(self.base_dist.cdf(self._whole.inv(value)))

    def icdf(self, value: Tensor) -> Tensor:
        return self._whole(self.base_dist.icdf(self._oriented(value)))


class MixtureSameFamily(Distribution):
    """Draws from one of the components in a batch's last dimension, chosen by a Categorical."""

    def __init__(
        self,
        mixture_distribution: Any,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        classes = getattr(mixture_distribution, "param_shape", ())[-1:]
        if mixture_distribution.event_shape or component_distribution.batch_shape[-1:] != classes:
            raise ValueError(
                "MixtureSameFamily: expected a Categorical with a class for each component, got "
                f"{mixture_distribution} for a batch of {tuple(component_distribution.batch_shape)}"
            )
        self.mixture_distribution = mixture_distribution
        self.component_distribution = component = component_distribution
        self._axis = -1 - len(component.event_shape)
        super().__init__(component.batch_shape[:-1], component.event_shape, validate_args)

    def expand(self, batch_shape: Shape, _instance: Any = None) -> Any:
        grown, component = super().expand(batch_shape, _instance), self.component_distribution
        grown.mixture_distribution = self.mixture_distribution.expand(batch_shape)
        grown.component_distribution = component.expand((*batch_shape, component.batch_shape[-1]))
        return grown

    def _average(self, values: Tensor) -> Tensor:
        weights: Tensor = self.mixture_distribution.probs
        return (weights[(..., *[None] * len(self.event_shape))] * values).sum(self._axis)

    @property
    def mean(self) -> Tensor:
        return self._average(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        component = self.component_distribution
        offsets = component.mean - self.mean.unsqueeze(self._axis)
        return self._average(component.variance + offsets.square())

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        picks = self.mixture_distribution.expand(self.batch_shape).sample(sample_shape)
        index = picks[(..., *[None] * -self._axis)].expand(*picks.shape, 1, *self.event_shape)
        draws = self.component_distribution.sample(sample_shape)
        return draws.gather(self._axis, index).squeeze(self._axis)

    def log_prob(self, value: Tensor) -> Tensor:
        each = self.component_distribution.log_prob(self._checked(value).unsqueeze(self._axis))
        weights: Tensor = self.mixture_distribution.logits
        return (each + weights.log_softmax(-1)).logsumexp(-1)

    def cdf(self, value: Tensor) -> Tensor:
        return self._average(self.component_distribution.cdf(value.unsqueeze(self._axis)))
