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
    """``test`` is a function with a name, so that a transform which holds this can be pickled."""

    def __init__(self, name: str, test: Callable[[Tensor], Tensor], event_dim: int = 0) -> None:
        self._name, self._test, self.event_dim = name, test, event_dim

    def check(self, value: Tensor) -> Tensor:
        return self._test(value)

    def __repr__(self) -> str:
        return self._name


class greater_than(Constraint):
    """Values above ``lower_bound``."""

    def __init__(self, lower_bound: Any) -> None:
        self.lower_bound = lower_bound

    def check(self, value: Tensor) -> Tensor:
        return value.gt(self.lower_bound)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.lower_bound})"


class greater_than_eq(greater_than):
    """Values of at least ``lower_bound``."""

    def check(self, value: Tensor) -> Tensor:
        return value.ge(self.lower_bound)


class less_than(Constraint):
    """Values below ``upper_bound``."""

    def __init__(self, upper_bound: Any) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return value.lt(self.upper_bound)

    def __repr__(self) -> str:
        return f"less_than({self.upper_bound})"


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


class multinomial(Constraint):
    """Vectors of counts that sum to at most ``upper_bound``."""

    is_discrete = True
    event_dim = 1

    def __init__(self, upper_bound: int) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & (value.sum(-1) <= self.upper_bound)

    def __repr__(self) -> str:
        return f"multinomial({self.upper_bound})"


def _is_number(x: Tensor) -> Tensor:
    return ~x.isnan()


def _is_simplex(x: Tensor) -> Tensor:
    return (x >= 0).all(-1) & ((x.sum(-1) - 1).abs() < 1e-6)


def _is_one_hot(x: Tensor) -> Tensor:
    return boolean.check(x).all(-1) & (x.sum(-1) == 1)


def _is_lower_cholesky(x: Tensor) -> Tensor:
    return (x == x.tril()).flatten(-2).all(-1) & (x.diagonal(0, -2, -1) > 0).all(-1)


def _is_positive_definite(x: Tensor) -> Tensor:
    symmetric = flow.isclose(x, x.mT, atol=1e-6).flatten(-2).all(-1)
    factored: Tensor = flow.linalg.cholesky_ex(x.detach())[1] == 0
    return symmetric & factored


real = _Test("Real()", _is_number)
real_vector = independent(real, 1)
positive = greater_than(0.0)
nonnegative = greater_than_eq(0.0)
unit_interval = interval(0.0, 1.0)
boolean = integer_interval(0, 1)
nonnegative_integer = integer_interval(0, flow.inf)
positive_integer = integer_interval(1, flow.inf)
simplex = _Test("Simplex()", _is_simplex, 1)
lower_cholesky = _Test("LowerCholesky()", _is_lower_cholesky, 2)
positive_definite = _Test("PositiveDefinite()", _is_positive_definite, 2)
one_hot = _Test("OneHot()", _is_one_hot, 1)
one_hot.is_discrete = True
