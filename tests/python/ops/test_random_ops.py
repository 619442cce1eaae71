"""Distributions and determinism of the random ops. Seeds are fixed, so no test is flaky."""

import math

import numpy as np
import pytest

import oneflow as flow

N = 100_003
erf = np.vectorize(math.erf)


def uniform(a=0.0, b=1.0):
    return lambda x: (x - a) / (b - a)


def normal(mean=0.0, std=1.0):
    return lambda x: (1 + erf((x - mean) / std / math.sqrt(2))) / 2


def strided(dtype):
    return flow.empty(N, 2, dtype=dtype)[:, 1]


# How to draw, and the distribution function.
CONTINUOUS = {
    "rand": (lambda d, **g: flow.rand(N, dtype=d, **g), uniform()),
    "rand_like": (lambda d, **g: flow.rand_like(strided(d), **g), uniform()),
    "uniform_": (lambda d, **g: strided(d).uniform_(-2, 5, **g), uniform(-2, 5)),
    "randn": (lambda d, **g: flow.randn(N, dtype=d, **g), normal()),
    "randn_like": (lambda d, **g: flow.randn_like(strided(d), **g), normal()),
    "normal": (lambda d, **g: flow.normal(1.0, 3.0, (N,), dtype=d, **g), normal(1, 3)),
    "normal of tensors": (
        lambda d, **g: flow.normal(flow.ones(N, dtype=d), flow.full((N,), 3, dtype=d), **g),
        normal(1, 3),
    ),
    "normal_": (lambda d, **g: strided(d).normal_(-1, 2, **g), normal(-1, 2)),
    "exponential_": (lambda d, **g: strided(d).exponential_(2, **g), lambda x: 1 - np.exp(-2 * x)),
}
WEIGHTS = [1.0, 0.0, 5.0, 2.0]
SHARES = {0: 1 / 8, 2: 5 / 8, 3: 2 / 8}
COIN = {0: 0.7, 1: 0.3}


def equally(low, high):
    return dict.fromkeys(range(low, high), 1 / (high - low))


# How to draw, and the chance of each value.
DISCRETE = {
    "randint": (lambda **g: flow.randint(-3, 4, (N,), **g), equally(-3, 4)),
    # A plain remainder of 64 random bits would favour the low values.
    "randint, wide": (lambda **g: flow.randint(3 << 61, (N,), **g) >> 61, equally(0, 3)),
    "random_": (lambda **g: strided(flow.float32).random_(2, 7, **g), equally(2, 7)),
    "random_, uint8": (lambda **g: strided(flow.uint8).random_(**g), equally(0, 256)),
    "random_, bool": (lambda **g: strided(flow.bool).random_(**g), equally(0, 2)),
    "bernoulli": (lambda **g: flow.bernoulli(flow.full((N,), 0.3), **g), COIN),
    "bernoulli_": (lambda **g: strided(flow.int32).bernoulli_(0.3, **g), COIN),
    "multinomial": (lambda **g: flow.multinomial(flow.tensor(WEIGHTS), N, True, **g), SHARES),
    "multinomial, first of three": (
        lambda **g: flow.multinomial(flow.tensor(WEIGHTS).expand(N, 4), 3, **g)[:, 0],
        SHARES,
    ),
    "randperm": (lambda **g: flow.randperm(N, **g)[: N // 10] * 4 // N, equally(0, 4)),
}
DRAWS = {name: lambda f=f, **g: f(flow.float32, **g) for name, (f, _) in CONTINUOUS.items()}
DRAWS |= {name: draw for name, (draw, _) in DISCRETE.items()}


@pytest.fixture(autouse=True)
def seeded():
    flow.manual_seed(0)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_distribution(name, dtype):
    draw, distribution = CONTINUOUS[name]
    values = draw(getattr(flow, dtype)).double().numpy()
    levels = distribution(np.sort(values))
    assert np.isfinite(values).all() and levels[0] >= 0 and levels[-1] <= 1
    # Kolmogorov and Smirnov's bound at one in a million, plus the dtype's own steps.
    bound = 2.7 / math.sqrt(N) + flow.finfo(getattr(flow, dtype)).eps
    assert abs(levels - (np.arange(N) + 0.5) / N).max() < bound
    for lag in (1, 2, 4, 16):
        assert abs(np.corrcoef(values[lag:], values[:-lag])[0, 1]) < 5 / math.sqrt(N)


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_distribution(name):
    draw, chances = DISCRETE[name]
    values, counts = np.unique(draw().long().numpy(), return_counts=True)
    assert values.tolist() == list(chances)
    expected = np.array(list(chances.values())) * counts.sum()
    assert (abs(counts - expected) < 5 * np.sqrt(expected)).all()


@pytest.mark.parametrize("name", DRAWS)
def test_a_seed_fixes_the_values(name):
    draw = DRAWS[name]
    first, second = draw(), draw()
    assert not flow.equal(first, second)
    flow.manual_seed(0)
    own = draw(generator=flow.Generator().manual_seed(5))
    assert flow.equal(draw(), first), "a private generator moved the default one"
    state = flow.get_rng_state()
    assert flow.equal(draw(), second)
    flow.set_rng_state(state)
    assert flow.equal(draw(), second)
    assert flow.equal(draw(generator=flow.Generator().manual_seed(5)), own)
    assert not flow.equal(own, first)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_rounding_never_reaches_the_upper_bound(dtype):
    assert flow.rand(N, dtype=getattr(flow, dtype)).max().item() < 1


def test_draws_without_replacement_do_not_repeat():
    assert sorted(flow.randperm(1000).tolist()) == list(range(1000))
    rows = flow.multinomial(flow.tensor(WEIGHTS).expand(500, 4), 3).tolist()
    assert all(sorted(row) == [0, 2, 3] for row in rows)


def test_certain_outcomes():
    assert flow.bernoulli(flow.tensor([0.0, 1.0] * 500)).tolist() == [0, 1] * 500


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("name", ["dropout", "feature_dropout"])
def test_dropout(name, in_place):
    drop = getattr(flow, name + "_" * in_place)
    x = (flow.rand(200, 48, 2, 3) + 1).requires_grad_()
    y = drop(x.clone(), 0.25, True)
    y.sum().backward()
    kept = y.detach().numpy() != 0
    assert abs(kept.mean() - 0.75) < 0.025
    assert (kept == kept[:, :, :1, :1]).all() == (name == "feature_dropout")
    np.testing.assert_allclose(y.detach().numpy(), x.detach().numpy() * kept / 0.75, rtol=1e-6)
    np.testing.assert_allclose(x.grad.numpy(), kept / 0.75, rtol=1e-6)
    assert flow.equal(drop(x.clone(), 0.25, False), x)
    assert flow.equal(drop(x.clone(), 0.0, True), x)
    assert not drop(x.clone(), 1.0, True).any()
