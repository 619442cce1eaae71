"""The samplers of distributions.schema draw from their distributions."""

import math

import pytest
import torch

import oneflow as flow

COUNT = 20000


def filled(value):
    flow.manual_seed(3)
    return flow.full((COUNT,), value, dtype=flow.float64)


def assert_follows(samples, cdf):
    """Kolmogorov's test at 1 in 10,000. It is safe for counts too."""
    values, counts = torch.tensor(samples.tolist(), dtype=torch.float64).unique(return_counts=True)
    assert (counts.cumsum(0) / COUNT - cdf(values)).abs().max() < 2.3 / math.sqrt(COUNT)


@pytest.mark.parametrize("shape", [0.05, 0.9, 1.0, 7.5, 1e4])
def test_gamma(shape):
    assert_follows(flow._standard_gamma(filled(shape)), lambda x: torch.igamma(x * 0 + shape, x))


@pytest.mark.parametrize("rate", [0.0, 0.3, 9.0, 17.0, 450.0, 1e6])
def test_poisson(rate):
    assert_follows(flow.poisson(filled(rate)), lambda k: torch.igammac(k + 1, k * 0 + rate))


@pytest.mark.parametrize(("count", "p"), [(5, 0.5), (17, 0.1), (1000, 0.93)])
def test_binomial(count, p):
    exact = torch.distributions.Binomial(count, torch.tensor(p, dtype=torch.float64))
    cdf = exact.log_prob(torch.arange(count + 1.0)).exp().cumsum(0)
    assert_follows(flow.binomial(filled(count), filled(p)), lambda k: cdf[k.long()])


def test_fillers():
    assert_follows(filled(0).log_normal_(1, 0.5), lambda x: torch.special.ndtr(2 * x.log() - 2))
    assert_follows(filled(0).cauchy_(1, 2), lambda x: 0.5 + ((x - 1) / 2).atan() / math.pi)
    assert_follows(filled(0).geometric_(0.3), lambda k: 1 - 0.7**k)
    assert_follows(flow.randint_like(filled(0), 2, 6), lambda k: (k - 1) / 4)


def test_dirichlet():
    samples = flow._sample_dirichlet(flow.stack([filled(1.0), filled(3.0)], 1))
    assert_follows(samples[:, 0], lambda x: 1 - (1 - x) ** 3)


@pytest.mark.parametrize("shape", [0.1, 1.0, 4.0, 15.0])
def test_a_gamma_sample_moves_with_its_quantile(shape):
    a = filled(shape)[:200].requires_grad_()
    samples = flow._standard_gamma(a)
    samples.sum().backward()
    x, step = torch.tensor(samples.tolist(), dtype=torch.float64), 1e-5
    rise = torch.igamma(x * 0 + shape + step, x) - torch.igamma(x * 0 + shape - step, x)
    density = ((shape - 1) * x.log() - x - math.lgamma(shape)).exp()
    assert a.grad.tolist() == pytest.approx((-rise / (2 * step) / density).tolist(), rel=1e-5)
    assert flow._standard_gamma_grad(a.detach(), samples.detach()).equal(a.grad)


def test_extreme_parameters_end():
    odd = flow.tensor([0.0, 1e-300, 1e300, math.inf, math.nan], dtype=flow.float64)
    assert flow._standard_gamma(odd)[:4].gt(0).all()
    assert flow.poisson(odd[:4]).tolist() == pytest.approx([0, 0, 1e300, math.inf])
    assert flow.binomial(odd[:3], flow.tensor(0.5)).tolist() == pytest.approx([0, 0, 5e299])
