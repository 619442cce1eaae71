"""Continuous stand-ins for discrete draws, which near them as ``temperature`` falls to 0."""

from __future__ import annotations

import math

import oneflow as flow
from oneflow import Tensor
from oneflow.distributions import constraints
from oneflow.distributions._categorical import Classes
from oneflow.distributions._counts import Trials
from oneflow.distributions._location_scale import uniform
from oneflow.distributions.distribution import Shape, Value
from oneflow.distributions.transforms import SigmoidTransform
from oneflow.distributions.utils import probs_to_logits


class RelaxedBernoulli(Trials):
    """A number between 0 and 1."""

    support = constraints.unit_interval
    has_rsample = True

    def __init__(
        self,
        temperature: Value,
        probs: Value | None = None,
        logits: Value | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(probs, logits, validate_args)
        self.temperature = flow.as_tensor(temperature)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = probs_to_logits(uniform(self._extended_shape(sample_shape), self.logits), True)
        return SigmoidTransform()((self.logits + noise) / self.temperature)

    def log_prob(self, value: Tensor) -> Tensor:
        def log_slope(x: Tensor) -> Tensor:
            return x - 2 * flow.nn.functional.softplus(x)

        odds = SigmoidTransform().inv(self._checked(value))
        noise = odds * self.temperature - self.logits
        return self.temperature.log() + log_slope(noise) - log_slope(odds)


class RelaxedOneHotCategorical(Classes):
    """A vector of probabilities: the Gumbel-softmax distribution."""

    support = constraints.simplex
    has_rsample = True

    def __init__(
        self,
        temperature: Value,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(probs, logits, validate_args)
        self.temperature = flow.as_tensor(temperature)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = -(-uniform(self._extended_shape(sample_shape), self.logits).log()).log()
        return ((self.logits + noise) / self.temperature).softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        count, logs = self._num_events, self._checked(value).log()
        scores = (self.logits - self.temperature * logs).log_softmax(-1)
        return math.lgamma(count) + (count - 1) * self.temperature.log() + (scores - logs).sum(-1)
