"""Probability distributions: sampling, densities, entropies and KL divergences."""

from oneflow.distributions import constraints, transforms
from oneflow.distributions._categorical import Categorical, Multinomial, OneHotCategorical
from oneflow.distributions._combined import Independent, MixtureSameFamily, TransformedDistribution
from oneflow.distributions._counts import Bernoulli, Binomial, Geometric, NegativeBinomial, Poisson
from oneflow.distributions._gamma import Beta, Chi2, Dirichlet, Exponential, Gamma, StudentT
from oneflow.distributions._location_scale import (
    Cauchy,
    Gumbel,
    HalfNormal,
    Laplace,
    LogNormal,
    Normal,
    Uniform,
)
from oneflow.distributions._relaxed import RelaxedBernoulli, RelaxedOneHotCategorical
from oneflow.distributions.distribution import Distribution
from oneflow.distributions.kl import kl_divergence, register_kl
from oneflow.distributions.multivariate_normal import MultivariateNormal
from oneflow.distributions.transforms import (
    AffineTransform,
    ComposeTransform,
    ExpTransform,
    PowerTransform,
    SigmoidTransform,
    SoftplusTransform,
    TanhTransform,
    Transform,
)

__all__ = [
    "AffineTransform",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Chi2",
    "ComposeTransform",
    "Dirichlet",
    "Distribution",
    "ExpTransform",
    "Exponential",
    "Gamma",
    "Geometric",
    "Gumbel",
    "HalfNormal",
    "Independent",
    "Laplace",
    "LogNormal",
    "MixtureSameFamily",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "OneHotCategorical",
    "Poisson",
    "PowerTransform",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
    "SigmoidTransform",
    "SoftplusTransform",
    "StudentT",
    "TanhTransform",
    "Transform",
    "TransformedDistribution",
    "Uniform",
    "constraints",
    "kl_divergence",
    "register_kl",
    "transforms",
]
