"""The base class of distributions."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, TypeVar

import oneflow as flow
from oneflow import Size, Tensor
from oneflow.distributions.constraints import Constraint

Shape = Sequence[int]
Value = Tensor | float
_DistributionT = TypeVar("_DistributionT", bound="Distribution")


def _holds(constraint: Constraint, value: Tensor) -> bool:
    """A tensor that is being traced has no values to check."""
    valid = constraint.check(value).all()
    return valid.is_lazy or valid.is_meta or bool(valid)


class Distribution:
    """A batch of distributions. A sample has the shape ``batch_shape + event_shape``.

    Unless ``validate_args`` is false, parameters and the arguments of ``log_prob`` are checked.
    """

    has_rsample = False
    has_enumerate_support = False
    arg_constraints: Any = {}
    support: Any = None
    _validate_args = True

    def __init__(
        self, batch_shape: Shape = (), event_shape: Shape = (), validate_args: bool | None = None
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        for name, value in self._parameters().items() if self._validate_args else ():
            if not _holds(constraint := self.arg_constraints[name], value):
                raise ValueError(
                    f"{type(self).__name__}: {name} must satisfy {constraint}, got {value}"
                )

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Sets whether distributions check their parameters and values, unless told otherwise."""
        if value not in (True, False):
            raise ValueError(f"set_default_validate_args: expected a bool, got {value!r}")
        Distribution._validate_args = value

    def _parameters(self) -> dict[str, Tensor]:
        """Those that were given or have been worked out."""
        found = {name: vars(self).get(name) for name in self.arg_constraints}
        return {name: value for name, value in found.items() if isinstance(value, Tensor)}

    @property
    def batch_shape(self) -> Size:
        """The shape of the independent distributions that it holds."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one sample of one distribution."""
        return self._event_shape

    def expand(self: _DistributionT, batch_shape: Shape, _instance: Any = None) -> _DistributionT:
        """The same distributions, broadcast to a larger batch."""
        grown: _DistributionT = copy.copy(self) if _instance is None else _instance
        vars(grown).update(vars(self), _batch_shape=Size(batch_shape))
        for name, value in self._parameters().items():
            vars(grown)[name] = value.expand((*batch_shape, *value.shape[len(self.batch_shape) :]))
        return grown

    def _undefined(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not define {name}")

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise self._undefined("mean")

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        raise self._undefined("mode")

    @property
    def variance(self) -> Tensor:
        """The expected squared distance from the mean."""
        raise self._undefined("variance")

    @property
    def stddev(self) -> Tensor:
        """The standard deviation."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws of the shape ``sample_shape + batch_shape + event_shape``, without history."""
        with flow.no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Draws that can be differentiated by the parameters."""
        raise self._undefined("rsample")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density or mass."""
        raise self._undefined("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a sample that is at most ``value``."""
        raise self._undefined("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The quantile of the probability ``value``."""
        raise self._undefined("icdf")

    def entropy(self) -> Tensor:
        """The entropy of each distribution of the batch, in nats."""
        raise self._undefined("entropy")

    def perplexity(self) -> Tensor:
        """``exp(entropy())``."""
        return self.entropy().exp()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every event, along a new first dimension."""
        events = self._events()
        events = events.view(len(events), *[1] * len(self.batch_shape), *self.event_shape)
        return events.expand(self._extended_shape([len(events)])) if expand else events

    def _events(self) -> Tensor:
        raise self._undefined("enumerate_support")

    def _extended_shape(self, sample_shape: Shape = ()) -> Size:
        return Size((*sample_shape, *self.batch_shape, *self.event_shape))

    def _validate_sample(self, value: Tensor) -> None:
        name, expected = type(self).__name__, self._extended_shape()
        if not isinstance(value, Tensor):
            raise ValueError(f"{name}: the value must be a tensor, got {type(value).__name__}")
        pairs = zip(reversed(value.shape), reversed(expected), strict=False)
        event = value.shape[value.dim() - len(self.event_shape) :]
        if event != self.event_shape or any(a != b and 1 not in (a, b) for a, b in pairs):
            raise ValueError(
                f"{name}: a value of shape {tuple(value.shape)} does not suit the batch shape "
                f"{tuple(self.batch_shape)} and event shape {tuple(self.event_shape)}"
            )
        if self.support is not None and not _holds(self.support, value):
            raise ValueError(f"{name}: the value must lie in {self.support}, got {value}")

    def _checked(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return value

    def __repr__(self) -> str:
        shown = (f"{k}: {v if v.numel() == 1 else v.shape}" for k, v in self._parameters().items())
        return f"{type(self).__name__}({', '.join(shown)})"
