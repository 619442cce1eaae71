"""Distributions against PyTorch's, and their draws against their own densities."""

import pickle

import pytest
import torch

import oneflow as flow
from oneflow import distributions as ours

REAL, POSITIVE, CHANCE = [-0.5, 0.3, 2.0], [0.6, 1.5, 4.0], [0.2, 0.45, 0.9]
ROWS = [[0.2, 0.3, 0.5], [3.0, 1.0, 4.0]]
MATRIX = [[2.0, 0.5, 0.1], [0.5, 1.0, 0.3], [0.1, 0.3, 1.5]]
LOWER = [[1.0, 0.0, 0.0], [0.5, 2.0, 0.0], [-0.3, 0.2, 0.7]]


def transformed(make):
    return lambda d, t: d.TransformedDistribution(d.Normal(t(REAL), 0.5), make(d, t))


# `t` makes a parameter.
CASES = {
    "Normal": lambda d, t: d.Normal(t(REAL), t(POSITIVE)),
    "Laplace": lambda d, t: d.Laplace(t(REAL), t(POSITIVE)),
    "Cauchy": lambda d, t: d.Cauchy(t(REAL), t(POSITIVE)),
    "Gumbel": lambda d, t: d.Gumbel(t(REAL), t(POSITIVE)),
    "Uniform": lambda d, t: d.Uniform(t(REAL), t(POSITIVE)),
    "HalfNormal": lambda d, t: d.HalfNormal(t(POSITIVE)),
    "LogNormal": lambda d, t: d.LogNormal(t(REAL), t(CHANCE) / 2),
    "Gamma": lambda d, t: d.Gamma(t(POSITIVE), t(CHANCE)),
    "Chi2": lambda d, t: d.Chi2(t(POSITIVE)),
    "Exponential": lambda d, t: d.Exponential(t(POSITIVE)),
    "Beta": lambda d, t: d.Beta(t(POSITIVE), 2.0),
    "Dirichlet": lambda d, t: d.Dirichlet(t(ROWS) + 1),
    "StudentT": lambda d, t: d.StudentT(t(POSITIVE) + 8, t(REAL), t(CHANCE)),
    "Bernoulli": lambda d, t: d.Bernoulli(t(CHANCE)),
    "Bernoulli of logits": lambda d, t: d.Bernoulli(logits=t(REAL)),
    "Geometric": lambda d, t: d.Geometric(t(CHANCE)),
    "Binomial": lambda d, t: d.Binomial(37, t(CHANCE)),
    "NegativeBinomial": lambda d, t: d.NegativeBinomial(t(POSITIVE), logits=t(REAL)),
    "Poisson": lambda d, t: d.Poisson(t(POSITIVE)),
    "Categorical": lambda d, t: d.Categorical(t(ROWS)),
    "Categorical of logits": lambda d, t: d.Categorical(logits=t(ROWS)),
    "OneHotCategorical": lambda d, t: d.OneHotCategorical(t(ROWS)),
    "Multinomial": lambda d, t: d.Multinomial(5, t(ROWS)),
    "RelaxedBernoulli": lambda d, t: d.RelaxedBernoulli(t(1.5), t(CHANCE)),
    "RelaxedOneHot": lambda d, t: d.RelaxedOneHotCategorical(t(1.5), t(ROWS)),
    "MultivariateNormal": lambda d, t: d.MultivariateNormal(t(ROWS), (m := t(MATRIX)) + m.mT),
    "of a factor": lambda d, t: d.MultivariateNormal(t(ROWS), scale_tril=t(LOWER).tril()),
    "of a precision": lambda d, t: d.MultivariateNormal(t(REAL), None, (m := t(MATRIX)) + m.mT),
    "Independent": lambda d, t: d.Independent(d.Normal(t(ROWS), t(POSITIVE)), 1),
    "Mixture": lambda d, t: d.MixtureSameFamily(d.Categorical(t(ROWS)), d.Normal(t(ROWS), 1.0)),
    "affine": transformed(lambda d, t: d.AffineTransform(t(ROWS), -t(POSITIVE))),
    "affine events": transformed(lambda d, t: d.AffineTransform(1.0, 2.0, event_dim=1)),
    "tanh": transformed(lambda d, t: d.TanhTransform(cache_size=1)),
    "sigmoid": transformed(lambda d, t: d.SigmoidTransform()),
    "composed": transformed(
        lambda d, t: d.ComposeTransform([d.SoftplusTransform(), d.PowerTransform(t(POSITIVE))])
    ),
}
# PyTorch has these too.
UNDEFINED = {("Gamma", "cdf"), ("Chi2", "cdf"), ("Multinomial", "entropy")}
cases = pytest.mark.parametrize("name", CASES)


def build(lib, name, scale=1.0):
    leaves = []

    def parameter(values):
        leaves.append(lib.tensor(values, dtype=lib.float64, requires_grad=True))
        return leaves[-1] * scale

    return CASES[name](lib.distributions, parameter), leaves


def assert_same(found, expected):
    flow.testing.assert_close(found, flow.tensor(expected.detach().numpy()), equal_nan=True)


@cases
def test_values_and_gradients(name):
    torch.manual_seed(0)
    draws = build(torch, name)[0].sample((4,)).numpy()
    queries = {
        **{key: (lambda d, x, key=key: getattr(d, key)) for key in ("mean", "mode", "stddev")},
        "entropy": lambda d, x: d.entropy(),
        "log_prob": lambda d, x: d.log_prob(x),
        "cdf": lambda d, x: d.cdf(x),
        "icdf": lambda d, x: d.icdf(d.cdf(x).detach()),
        "expand": lambda d, x: d.expand((4, *d.batch_shape)).log_prob(x),
        "enumerate_support": lambda d, x: d.enumerate_support(),
    }
    for key, query in queries.items():
        (mine, my_leaves), (theirs, their_leaves) = build(flow, name), build(torch, name)
        try:
            expected = query(theirs, torch.tensor(draws))
        except NotImplementedError:
            continue
        if (name, key.removeprefix("i")) in UNDEFINED:
            continue
        found = query(mine, flow.tensor(draws))
        # PyTorch counts the support of a decreasing map from the other end only in cdf.
        if (name, key) != ("affine", "icdf"):
            assert_same(found, expected)
        if key in ("entropy", "log_prob"):
            found.sum().backward()
            expected.sum().backward()
            for a, b in zip(my_leaves, their_leaves, strict=True):
                assert (a.grad is None) == (b.grad is None)
                if b.grad is not None:
                    assert_same(a.grad, b.grad)
    assert (mine.batch_shape, mine.event_shape) == (theirs.batch_shape, theirs.event_shape)
    assert mine.has_rsample == theirs.has_rsample


@cases
def test_draws_are_distributed_as_pytorchs(name):
    flow.manual_seed(0)
    torch.manual_seed(0)
    (mine, leaves), theirs = build(flow, name), build(torch, name)[0]
    found, expected = mine.sample((4000,)), flow.tensor(theirs.sample((4000,)).numpy())
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert not found.requires_grad and mine.log_prob(found).isfinite().all()
    # Kolmogorov and Smirnov's statistic; the bound is passed by chance once in a million.
    points = expected[:100, None]
    assert ((found <= points).double() - (expected <= points).double()).mean(1).abs().max() < 0.06
    if mine.has_rsample:
        mine.rsample((2,)).square().sum().backward()
        assert all(leaf.grad.isfinite().all() for leaf in leaves)


@cases
def test_kl_divergence(name):
    pairs = [[build(lib, name, scale)[0] for scale in (0.8, 1.0)] for lib in (flow, torch)]
    try:
        found = ours.kl_divergence(*pairs[0])
    except NotImplementedError:
        assert name not in ("Normal", "Categorical", "Beta", "MultivariateNormal", "Independent")
    else:
        assert_same(found, torch.distributions.kl_divergence(*pairs[1]))


def test_impossible_classes_have_no_weight(lib):
    masked = lib.distributions.Categorical(logits=lib.tensor([0.0, -lib.inf, 0.0]))
    even = lib.distributions.Categorical(lib.ones(3))
    assert masked.entropy().item() == pytest.approx(0.693147)
    assert lib.distributions.kl_divergence(masked, even).item() == pytest.approx(0.405465)
    assert lib.distributions.kl_divergence(even, masked).item() == lib.inf
    assert 1 not in masked.sample((100,))


@pytest.mark.parametrize(
    "make",
    [
        lambda d, t: d.Normal(0.0, -1.0),
        lambda d, t: d.Normal(t([flow.nan]), 1.0),
        lambda d, t: d.Normal("0", 1.0),
        lambda d, t: d.Uniform(1.0, 0.0),
        lambda d, t: d.Bernoulli(),
        lambda d, t: d.Bernoulli(0.5, 0.0),
        lambda d, t: d.Geometric(0.0),
        lambda d, t: d.Categorical(t(0.5)),
        lambda d, t: d.Categorical(t([1.0, 1.0])).log_prob(t(2)),
        lambda d, t: d.Normal(t(REAL), 1.0).log_prob(t([1.0, 2.0])),
        lambda d, t: d.Exponential(1.0).log_prob(t(-1.0)),
        lambda d, t: d.MultivariateNormal(t(REAL), -t(MATRIX)),
        lambda d, t: d.Independent(d.Normal(0.0, 1.0), 1),
    ],
)
def test_bad_arguments(lib, make):
    with pytest.raises(ValueError):
        make(lib.distributions, lib.tensor)


def test_a_policy_can_be_traced():
    def act(logits):
        policy = ours.Categorical(logits=logits)
        return policy.log_prob(policy.sample()), ours.Normal(logits, 1.0).rsample()

    results = []
    for run in (act, flow.nn.Graph.trace(act)):
        flow.manual_seed(0)
        results.append(run(flow.tensor(ROWS)))
    flow.testing.assert_close(*results)


@cases
def test_pickling(name):
    distribution, _ = build(flow, name)
    copy, support = pickle.loads(pickle.dumps((distribution, distribution.support)))
    value = distribution.sample()
    flow.testing.assert_close(copy.log_prob(value), distribution.log_prob(value))
    assert support is None or support.check(value).all()


def test_the_sigmoid_keeps_values_near_zero_apart(lib):
    sigmoid, tiny = lib.distributions.SigmoidTransform(), lib.tensor(1e-12)
    assert sigmoid(sigmoid.inv(tiny)).item() == pytest.approx(1e-12, rel=1e-4, abs=0)
    relaxed = lib.distributions.RelaxedBernoulli(lib.tensor(0.1), lib.tensor(0.3))
    assert relaxed.log_prob(tiny).item() == pytest.approx(23.13794)
