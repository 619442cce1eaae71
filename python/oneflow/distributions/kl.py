"""Kullback-Leibler divergences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import oneflow as flow
from oneflow import Tensor
from oneflow.distributions._categorical import Categorical, OneHotCategorical
from oneflow.distributions._combined import Independent
from oneflow.distributions._counts import Bernoulli, Geometric, Poisson
from oneflow.distributions._gamma import Beta, Dirichlet, Exponential, Gamma, log_beta
from oneflow.distributions._location_scale import HalfNormal, Laplace, LogNormal, Normal, Uniform
from oneflow.distributions.distribution import Distribution
from oneflow.distributions.multivariate_normal import MultivariateNormal
from oneflow.distributions.utils import _sum_rightmost

Rule = Callable[[Any, Any], Tensor]
_rules: dict[tuple[type, type], Rule] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[Rule], Rule]:
    """Decorates the function that ``kl_divergence`` calls for these classes and those below."""
    for each in (type_p, type_q):
        if not (isinstance(each, type) and issubclass(each, Distribution)):
            raise TypeError(f"register_kl: expected a class of distribution, got {each!r}")

    def register(rule: Rule) -> Rule:
        _rules[type_p, type_q] = rule
        return rule

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean under ``p`` of ``p.log_prob(x) - q.log_prob(x)``, for each member of the batch."""
    for first in type(p).__mro__:
        for second in type(q).__mro__:
            if (first, second) in _rules:
                return _rules[first, second](p, q)
    raise NotImplementedError(f"kl_divergence: no rule for {type(p).__name__}, {type(q).__name__}")


@register_kl(Normal, Normal)
@register_kl(LogNormal, LogNormal)
def _normal(p: Normal, q: Normal) -> Tensor:
    ratio = (p.scale / q.scale).square()
    return 0.5 * (ratio - ratio.log() - 1 + ((p.loc - q.loc) / q.scale).square())


@register_kl(HalfNormal, HalfNormal)
def _half_normal(p: HalfNormal, q: HalfNormal) -> Tensor:
    return _normal(p._whole, q._whole)


@register_kl(Laplace, Laplace)
def _laplace(p: Laplace, q: Laplace) -> Tensor:
    ratio, gap = p.scale / q.scale, (p.loc - q.loc).abs()
    return gap / q.scale + ratio * (-gap / p.scale).exp() - ratio.log() - 1


@register_kl(Uniform, Uniform)
def _uniform(p: Uniform, q: Uniform) -> Tensor:
    return (q.entropy() - p.entropy()).masked_fill((p.low < q.low) | (p.high > q.high), flow.inf)


def _weighed(p: Tensor, q: Tensor, log_ratio: Tensor) -> Tensor:
    return flow.where(p == 0, 0.0, flow.where(q == 0, flow.inf, p * log_ratio.nan_to_num()))


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _categorical(p: Categorical, q: Categorical) -> Tensor:
    return _weighed(p.probs, q.probs, p.logits - q.logits).sum(-1)


@register_kl(Bernoulli, Bernoulli)
def _bernoulli(p: Bernoulli, q: Bernoulli) -> Tensor:
    successes = _weighed(p.probs, q.probs, p._log_odds_of(1, 0) - q._log_odds_of(1, 0))
    return successes + _weighed(
        1 - p.probs, 1 - q.probs, p._log_odds_of(0, 1) - q._log_odds_of(0, 1)
    )


@register_kl(Geometric, Geometric)
def _geometric(p: Geometric, q: Geometric) -> Tensor:
    return -p.entropy() - q._log_odds_of(1, p.mean)


@register_kl(Poisson, Poisson)
def _poisson(p: Poisson, q: Poisson) -> Tensor:
    return flow.xlogy(p.rate, p.rate / q.rate) + q.rate - p.rate


@register_kl(Exponential, Exponential)
def _exponential(p: Exponential, q: Exponential) -> Tensor:
    return q.rate / p.rate - (q.rate / p.rate).log() - 1


@register_kl(Gamma, Gamma)
def _gamma(p: Gamma, q: Gamma) -> Tensor:
    a, b, ratio = p.concentration, q.concentration, q.rate / p.rate
    return (a - b) * a.digamma() + b.lgamma() - a.lgamma() - b * ratio.log() + a * (ratio - 1)


@register_kl(Dirichlet, Dirichlet)
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Tensor:
    a, b = p.concentration, q.concentration
    return log_beta(b) - log_beta(a) + ((a - b) * (a.digamma() - a.sum(-1, True).digamma())).sum(-1)


@register_kl(Beta, Beta)
def _beta(p: Beta, q: Beta) -> Tensor:
    return _dirichlet(p._dirichlet, q._dirichlet)


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normal(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueError(f"kl_divergence: events of shapes {p.event_shape} and {q.event_shape}")
    spread = q._whiten(p._factor).square().sum((-2, -1)) + q._distance(p.loc)
    return q._half_log_det() - p._half_log_det() + 0.5 * (spread - p.event_shape[0])


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("kl_divergence: the events have different numbers of dimensions")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)
