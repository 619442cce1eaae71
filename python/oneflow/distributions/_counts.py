"""Distributions of trials that succeed or fail, and of counts."""

from __future__ import annotations

from typing import Any

import oneflow as flow
from oneflow import Size, Tensor
from oneflow.distributions import constraints
from oneflow.distributions._gamma import Beta, standard_gamma
from oneflow.distributions._location_scale import uniform
from oneflow.distributions.distribution import Distribution, Shape, Value
from oneflow.distributions.utils import (
    broadcast_all,
    lazy_property,
    logits_to_probs,
    probs_to_logits,
)

# Each round of drawing a binomial halves the trials that are left.
_MOST_ROUNDS = 64


def chosen(caller: object, probs: Any, logits: Any) -> tuple[str, Any]:
    if (probs is None) == (logits is None):
        raise ValueError(f"{type(caller).__name__}: give either probs or logits")
    return ("logits", logits) if probs is None else ("probs", probs)


class Trials(Distribution):
    """Takes the chance of success as ``probs`` or as ``logits``, and works out the other."""

    arg_constraints: Any = {"probs": constraints.unit_interval, "logits": constraints.real}
    support: Any = constraints.nonnegative_integer

    def __init__(
        self,
        probs: Value | None = None,
        logits: Value | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._given, value = chosen(self, probs, logits)
        [vars(self)[self._given]] = broadcast_all(value)
        super().__init__(self._param.shape, validate_args=validate_args)

    @property
    def _param(self) -> Tensor:
        param: Tensor = vars(self)[self._given]
        return param

    @property
    def param_shape(self) -> Size:
        """The shape of ``probs`` and ``logits``."""
        return self._param.shape

    @lazy_property
    def probs(self) -> Tensor:
        """The probability that a trial succeeds."""
        return logits_to_probs(self.logits, is_binary=True)

    @lazy_property
    def logits(self) -> Tensor:
        """The logarithm of the odds that a trial succeeds."""
        return probs_to_logits(self.probs, is_binary=True)

    def _log_odds_of(self, successes: Value, failures: Value) -> Tensor:
        """Of one order of outcomes. What never happens may be impossible."""
        total = flow.zeros_like(self.logits)
        for count, logits in ((successes, self.logits), (failures, -self.logits)):
            chance = flow.nn.functional.logsigmoid(logits)
            total = total + count * chance.clamp(min=flow.finfo(chance.dtype).min)
        return total


class Bernoulli(Trials):
    """1 with the chance ``probs``, or else 0."""

    support = constraints.boolean
    has_enumerate_support = True

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, flow.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return flow.bernoulli(self.probs.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_odds_of(self._checked(value), 1 - value)

    def entropy(self) -> Tensor:
        return -self._log_odds_of(self.probs, 1 - self.probs)

    def _events(self) -> Tensor:
        return self._param.new_tensor([0, 1])


class Geometric(Trials):
    """The number of failures before the first success."""

    arg_constraints = Trials.arg_constraints | {"probs": constraints.interval(1e-45, 1.0)}

    @property
    def mean(self) -> Tensor:
        return 1 / self.probs - 1

    @property
    def mode(self) -> Tensor:
        return flow.zeros_like(self.probs)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        draws = uniform(self._extended_shape(sample_shape), self.probs)
        return (draws.log() / (-self.probs.detach()).log1p()).floor()

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_odds_of(1, self._checked(value))

    def entropy(self) -> Tensor:
        return -self._log_odds_of(1, self.mean)


class _Repeated(Trials):
    def __init__(
        self,
        total_count: Value = 1,
        probs: Value | None = None,
        logits: Value | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, value = chosen(self, probs, logits)
        value, count = broadcast_all(value, total_count)
        self.total_count = count.to(value.dtype)
        super().__init__(**{name: value}, validate_args=validate_args)


class Binomial(_Repeated):
    """The number of successes in ``total_count`` trials."""

    arg_constraints = {"total_count": constraints.nonnegative_integer} | Trials.arg_constraints
    has_enumerate_support = True

    @property
    def support(self) -> Any:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def mode(self) -> Tensor:
        return ((self.total_count + 1) * self.probs).floor().minimum(self.total_count)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    @flow.no_grad()
    def sample(self, sample_shape: Shape = ()) -> Tensor:
        # Successes are uniform draws below p. The median of n such draws is a beta variable, and
        # settles those on one side of it.
        shape = self._extended_shape(sample_shape)
        left, p = self.total_count.double().expand(shape), self.probs.double().expand(shape)
        successes = flow.zeros_like(p)
        for _ in range(_MOST_ROUNDS):
            if not (left.is_lazy or left.any()):
                break
            rank = (left / 2).floor() + 1
            median = Beta(rank, (left + 1 - rank).clamp(min=1), False).sample()
            below = (median < p) & (left > 0)
            successes = successes + below * rank
            left = flow.where(below, left - rank, rank - 1)
            p = flow.where(below, (p - median) / (1 - median), p / median)
        return successes.to(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        n, k = self.total_count, self._checked(value)
        orders = (n + 1).lgamma() - (k + 1).lgamma() - (n - k + 1).lgamma()
        return orders + self._log_odds_of(k, n - k)

    def entropy(self) -> Tensor:
        log_prob = self.log_prob(self.enumerate_support(False))
        return -(log_prob.exp() * log_prob).sum(0)

    def _events(self) -> Tensor:
        most = int(self.total_count.max())
        if self.total_count.min() != most:
            raise NotImplementedError("Binomial: the batch has several values of total_count")
        return flow.arange(most + 1, dtype=self._param.dtype, device=self._param.device)


class NegativeBinomial(_Repeated):
    """The number of successes before ``total_count`` failures."""

    arg_constraints = {
        "total_count": constraints.nonnegative,
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Tensor:
        return ((self.total_count - 1) * self.logits.exp()).floor().clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.mean / (-self.logits).sigmoid()

    @flow.no_grad()
    def sample(self, sample_shape: Shape = ()) -> Tensor:
        rate = standard_gamma(self.total_count, self._extended_shape(sample_shape))
        return flow.poisson(rate * self.logits.exp())

    def log_prob(self, value: Tensor) -> Tensor:
        n, k = self.total_count, self._checked(value)
        orders = (n + k).lgamma() - (k + 1).lgamma() - n.lgamma()
        return orders.masked_fill(n + k == 0, 0) + self._log_odds_of(k, n)


class Poisson(Distribution):
    """The number of independent events, of which ``rate`` are expected."""

    arg_constraints = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer

    def __init__(self, rate: Value, validate_args: bool | None = None) -> None:
        [self.rate] = broadcast_all(rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def mode(self) -> Tensor:
        return self.rate.floor()

    @property
    def variance(self) -> Tensor:
        return self.rate

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return flow.poisson(self.rate.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        return flow.xlogy(self._checked(value), self.rate) - self.rate - (value + 1).lgamma()
