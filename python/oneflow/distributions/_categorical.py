"""Distributions over the classes of the last dimension."""

from __future__ import annotations

from typing import Any

import oneflow as flow
from oneflow import Size, Tensor
from oneflow.distributions import constraints
from oneflow.distributions._counts import chosen
from oneflow.distributions.distribution import Distribution, Shape
from oneflow.distributions.utils import lazy_property, logits_to_probs, probs_to_logits


class Classes(Distribution):
    """Takes ``probs`` or ``logits``, normalises them, and works out the other."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    _events_are_vectors = True

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, value = chosen(self, probs, logits)
        if value.dim() == 0:
            raise ValueError(f"{type(self).__name__}: {name} must have at least one dimension")
        vars(self)[name] = value.log_softmax(-1) if probs is None else value / value.sum(-1, True)
        self._num_events: int = value.size(-1)
        event_shape = value.shape[-1:] if self._events_are_vectors else ()
        super().__init__(value.shape[:-1], event_shape, validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        """The probability of each class."""
        return logits_to_probs(self.logits)

    @lazy_property
    def logits(self) -> Tensor:
        """The logarithm of each class's probability."""
        return probs_to_logits(self.probs)

    @property
    def param_shape(self) -> Size:
        """The shape of ``probs`` and ``logits``."""
        return Size((*self.batch_shape, self._num_events))

    def _draw_classes(self, sample_shape: Shape) -> Tensor:
        rows, count = self.probs.detach().reshape(-1, self._num_events), Size(sample_shape).numel()
        draws = flow.multinomial(rows, count, True) if count else rows[:, :0].long()
        return draws.T.reshape((*sample_shape, *self.batch_shape))

    def _finite_logits(self) -> Tensor:
        return self.logits.clamp(min=flow.finfo(self.logits.dtype).min)

    def _entropy_of_one(self) -> Tensor:
        return -(self._finite_logits() * self.probs).sum(-1)

    def _one_hot(self, classes: Tensor) -> Tensor:
        return flow.nn.functional.one_hot(classes, self._num_events).to(self.probs.dtype)


class Categorical(Classes):
    """The number of one class."""

    has_enumerate_support = True
    _events_are_vectors = False

    @property
    def support(self) -> Any:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Tensor:
        return self.probs.new_full(self.batch_shape, flow.nan)

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    @property
    def variance(self) -> Tensor:
        return self.mean

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self._draw_classes(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        index, logits = flow.broadcast_tensors(self._checked(value).long()[..., None], self.logits)
        return logits.gather(-1, index[..., :1]).squeeze(-1)

    def entropy(self) -> Tensor:
        return self._entropy_of_one()

    def _events(self) -> Tensor:
        return flow.arange(self._num_events, device=self.probs.device)


class OneHotCategorical(Classes):
    """A vector with 1 at one class."""

    support = constraints.one_hot
    has_enumerate_support = True

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return self._one_hot(self.probs.argmax(-1))

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self._one_hot(self._draw_classes(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return flow.where(self._checked(value) != 0, self.logits, 0.0).sum(-1)

    def entropy(self) -> Tensor:
        return self._entropy_of_one()

    def _events(self) -> Tensor:
        return flow.eye(self._num_events, dtype=self.probs.dtype, device=self.probs.device)


class Multinomial(Classes):
    """How often each class comes in ``total_count`` draws."""

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError("Multinomial: total_count must be one int for the batch")
        self.total_count = total_count
        super().__init__(probs, logits, validate_args)

    @property
    def support(self) -> Any:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        classes = self._draw_classes((self.total_count, *sample_shape)).movedim(0, -1)
        counts = self.probs.new_zeros(self._extended_shape(sample_shape))
        return counts.scatter_add(-1, classes, counts.new_ones(classes.shape))

    def log_prob(self, value: Tensor) -> Tensor:
        orders = (self._checked(value).sum(-1) + 1).lgamma() - (value + 1).lgamma().sum(-1)
        return orders + (flow.where(value != 0, self.logits, 0.0) * value).sum(-1)
