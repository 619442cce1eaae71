"""The normal distribution of vectors."""

from __future__ import annotations

import oneflow as flow
from oneflow import Tensor
from oneflow.distributions import constraints
from oneflow.distributions._location_scale import HALF_LOG_TAU
from oneflow.distributions.distribution import Distribution, Shape
from oneflow.distributions.utils import lazy_property


class MultivariateNormal(Distribution):
    """Takes its covariance, the inverse of that, or its lower Cholesky factor ``scale_tril``."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }
    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        names = list(self.arg_constraints)[1:]
        matrices = zip(names, (covariance_matrix, precision_matrix, scale_tril), strict=True)
        given = [(name, matrix) for name, matrix in matrices if matrix is not None]
        if len(given) != 1:
            raise ValueError(f"MultivariateNormal: give exactly one of {', '.join(names)}")
        [(self._given, matrix)] = given
        if loc.dim() == 0 or matrix.shape[-2:] != loc.shape[-1:] * 2:
            raise ValueError(
                f"MultivariateNormal: {self._given} of shape {tuple(matrix.shape)} does not suit "
                f"loc of shape {tuple(loc.shape)}"
            )
        batch = flow.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc, vars(self)[self._given] = loc.expand(*batch, -1), matrix.expand(*batch, -1, -1)
        super().__init__(batch, loc.shape[-1:], validate_args)
        # Not broadcast, so that a matrix that the batch shares is factored once.
        if precision_matrix is not None:
            matrix = flow.linalg.inv(matrix)
        self._factor: Tensor = matrix if scale_tril is not None else flow.linalg.cholesky(matrix)

    def _for_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self.batch_shape, -1, -1)

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The covariance's lower Cholesky factor."""
        return self._for_batch(self._factor)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance of each pair of components."""
        return self._for_batch(self._factor @ self._factor.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        inverse = self._whiten(flow.eye(*self.event_shape).to(self.loc))
        return self._for_batch(inverse.mT @ inverse)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._factor.square().sum(-1).expand_as(self.loc)

    def _whiten(self, columns: Tensor) -> Tensor:
        return flow.linalg.solve_triangular(self._factor, columns, upper=False)

    def _half_log_det(self) -> Tensor:
        return self._factor.diagonal(0, -2, -1).log().sum(-1)

    def _distance(self, value: Tensor) -> Tensor:
        """The square of Mahalanobis's."""
        return self._whiten((value - self.loc)[..., None]).square().sum((-2, -1))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape)).normal_()
        return self.loc + (self._factor @ noise[..., None]).squeeze(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        constant = self.event_shape[0] * HALF_LOG_TAU + self._half_log_det()
        return -0.5 * self._distance(self._checked(value)) - constant

    def entropy(self) -> Tensor:
        total = self.event_shape[0] * (0.5 + HALF_LOG_TAU) + self._half_log_det()
        return total.expand(self.batch_shape)
