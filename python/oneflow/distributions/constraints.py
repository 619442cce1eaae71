"""Sets of values: where a distribution's parameters and samples may lie."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import oneflow as flow
from oneflow import Tensor


class Constraint:
    """``check(value)`` tells which events lie in the set. An event has ``event_dim`` dimensions."""

    is_discrete = False
    event_dim = 0

    def check(self, value: Tensor) -> Tensor:
        """Whether each event of ``value`` meets the constraint."""
        raise NotImplementedError(f"{type(self).__name__} does not define check()")


class _Test(Constraint):
    def __init__(
        self, name: str, test: Callable[..., Tensor], event_dim: int = 0, **fields: Any
    ) -> None:
        self._name, self._test, self.event_dim = name, test, event_dim
        vars(self).update(fields)

    def check(self, value: Tensor) -> Tensor:
        return self._test(value)

    def __repr__(self) -> str:
        return self._name


def greater_than(lower_bound: Any) -> Constraint:
    """Values above ``lower_bound``."""
    return _Test(f"GreaterThan({lower_bound})", lambda x: x > lower_bound, lower_bound=lower_bound)


def greater_than_eq(lower_bound: Any) -> Constraint:
    """Values of at least ``lower_bound``."""
    name = f"GreaterThanEq({lower_bound})"
    return _Test(name, lambda x: x >= lower_bound, lower_bound=lower_bound)


def less_than(upper_bound: Any) -> Constraint:
    """Values below ``upper_bound``."""
    return _Test(f"LessThan({upper_bound})", lambda x: x < upper_bound, upper_bound=upper_bound)


class interval(Constraint):
    """Values between the bounds, both included."""

    def __init__(self, lower_bound: Any, upper_bound: Any) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    def check(self, value: Tensor) -> Tensor:
        return value.ge(self.lower_bound) & value.le(self.upper_bound)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.lower_bound}, {self.upper_bound})"


class half_open_interval(interval):
    """Values from ``lower_bound`` up to, but not including, ``upper_bound``."""

    def check(self, value: Tensor) -> Tensor:
        return value.ge(self.lower_bound) & value.lt(self.upper_bound)


class integer_interval(interval):
    """Whole numbers between the bounds, both included."""

    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return super().check(value) & (value % 1 == 0)


class independent(Constraint):
    """Takes the last ``reinterpreted_batch_ndims`` of the base's results as one event."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint = base_constraint
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.is_discrete = base_constraint.is_discrete
        self.event_dim = base_constraint.event_dim + reinterpreted_batch_ndims

    def check(self, value: Tensor) -> Tensor:
        valid = self.base_constraint.check(value)
        for _ in range(self.reinterpreted_batch_ndims):
            valid = valid.all(-1)
        return valid

    def __repr__(self) -> str:
        return f"independent({self.base_constraint}, {self.reinterpreted_batch_ndims})"


def _is_lower_cholesky(x: Tensor) -> Tensor:
    return (x == x.tril()).flatten(-2).all(-1) & (x.diagonal(0, -2, -1) > 0).all(-1)


def _is_positive_definite(x: Tensor) -> Tensor:
    symmetric = flow.isclose(x, x.mT, atol=1e-6).flatten(-2).all(-1)
    factored: Tensor = flow.linalg.cholesky_ex(x.detach())[1] == 0
    return symmetric & factored


real = _Test("Real()", lambda x: ~x.isnan())
real_vector = independent(real, 1)
positive = greater_than(0.0)
nonnegative = greater_than_eq(0.0)
unit_interval = interval(0.0, 1.0)
boolean = integer_interval(0, 1)
nonnegative_integer = integer_interval(0, flow.inf)
positive_integer = integer_interval(1, flow.inf)
simplex = _Test("Simplex()", lambda x: (x >= 0).all(-1) & ((x.sum(-1) - 1).abs() < 1e-6), 1)
lower_cholesky = _Test("LowerCholesky()", _is_lower_cholesky, 2)
positive_definite = _Test("PositiveDefinite()", _is_positive_definite, 2)


def multinomial(upper_bound: int) -> Constraint:
    """Vectors of counts that sum to at most ``upper_bound``."""

    def test(x: Tensor) -> Tensor:
        return (x >= 0).all(-1) & (x.sum(-1) <= upper_bound)

    return _Test(f"Multinomial({upper_bound})", test, 1, is_discrete=True, upper_bound=upper_bound)


one_hot = _Test("OneHot()", lambda x: boolean.check(x).all(-1) & (x.sum(-1) == 1), 1)
one_hot.is_discrete = True
