"""Schedules that multiply the rate by a factor at each step, and so can be chained."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

from oneflow.optim.lr_scheduler._base import LRScheduler
from oneflow.optim.optimizer import Optimizer


class _FactorLR(LRScheduler):
    def _step_factor(self, step: int) -> float:
        """What the rate is multiplied by on reaching ``step``."""
        raise NotImplementedError

    def _total_factor(self, step: int) -> float:
        """The product of the factors up to ``step``."""
        raise NotImplementedError

    def get_lr(self) -> list[Any]:
        factor = self._step_factor(self.last_epoch)
        return [rate * factor for rate in self._current_rates()]

    def _get_closed_form_lr(self) -> list[Any]:
        factor = self._total_factor(self.last_epoch)
        return [base * factor for base in self.base_lrs]


class StepLR(_FactorLR):
    """Multiplies the rate by ``gamma`` every ``step_size`` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        step_size: int,
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        last_step: int = -1,
    ) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch, verbose, last_step=last_step)

    def _step_factor(self, step: int) -> float:
        return self.gamma if step != 0 and step % self._divisor("step_size") == 0 else 1

    def _total_factor(self, step: int) -> float:
        return math.pow(self.gamma, step // self._divisor("step_size"))


class MultiStepLR(_FactorLR):
    """Multiplies the rate by ``gamma`` at each of the ``milestones``."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        last_step: int = -1,
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch, verbose, last_step=last_step)

    def _step_factor(self, step: int) -> float:
        return self.gamma ** self.milestones.get(step, 0)

    def _total_factor(self, step: int) -> float:
        return self.gamma ** sum(count for at, count in self.milestones.items() if at <= step)


class ExponentialLR(_FactorLR):
    """Multiplies the rate by ``gamma`` at every step."""

    def __init__(
        self,
        optimizer: Optimizer,
        gamma: float,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        last_step: int = -1,
    ) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch, verbose, last_step=last_step)

    def _step_factor(self, step: int) -> float:
        return 1 if self._is_initial else self.gamma

    def _total_factor(self, step: int) -> float:
        return math.pow(self.gamma, step)


class ConstantLR(_FactorLR):
    """Scales the rate by ``factor`` for the first ``total_iters`` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1.0 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        last_step: int = -1,
    ) -> None:
        self._require(0 <= factor <= 1, "factor", "in [0, 1]", factor)
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch, verbose, last_step=last_step)

    def _step_factor(self, step: int) -> float:
        if step == 0:
            return self.factor
        return 1 / self._divisor("factor") if step == self.total_iters else 1

    def _total_factor(self, step: int) -> float:
        return self.factor if step < self.total_iters else 1


class LinearLR(_FactorLR):
    """Scales the rate by a factor that goes from start to end in ``total_iters`` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1.0 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        last_step: int = -1,
    ) -> None:
        self._require(0 < start_factor <= 1, "start_factor", "in (0, 1]", start_factor)
        self._require(0 <= end_factor <= 1, "end_factor", "in [0, 1]", end_factor)
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch, verbose, last_step=last_step)

    def _step_factor(self, step: int) -> float:
        if step == 0:
            return self.start_factor
        if self._is_initial or step > self.total_iters:
            return 1
        return self._total_factor(step) / self._total_factor(step - 1)

    def _total_factor(self, step: int) -> float:
        done: float = min(step, self.total_iters) / self._divisor("total_iters")
        return self.start_factor * (1 - done) + self.end_factor * done


class PolynomialLR(_FactorLR):
    """Scales the rate by ``(1 - step / total_iters) ** power``, down to 0.

    With any of the following, the rate is computed from the base rate alone and does not chain.

    Args:
        decay_batch: replaces ``total_iters``.
        end_learning_rate: the rate to end at, in place of 0; 1e-4 if not given.
        cycle: past the end, stretch the decay to the next multiple of its length.
    """

    end_learning_rate: float | None = None
    cycle = False

    def __init__(
        self,
        optimizer: Optimizer,
        total_iters: int = 5,
        power: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        last_step: int = -1,
        decay_batch: int | None = None,
        end_learning_rate: float | None = None,
        cycle: bool = False,
    ) -> None:
        self.total_iters = total_iters if decay_batch is None else decay_batch
        self.power = power
        if decay_batch is not None or end_learning_rate is not None or cycle:
            self._require(self.total_iters > 0, "decay_batch", "positive", self.total_iters)
            self.end_learning_rate = 1e-4 if end_learning_rate is None else end_learning_rate
            self.cycle = cycle
        super().__init__(optimizer, last_epoch, verbose, last_step=last_step)

    def _step_factor(self, step: int) -> float:
        if self._is_initial or step > self.total_iters:
            return 1
        return math.pow((self.total_iters - step) / (self.total_iters - step + 1), self.power)

    def _total_factor(self, step: int) -> float:
        length = self._divisor("total_iters")
        if self.cycle:
            step = max(step, 1)
            length *= math.ceil(step / length)
        return math.pow(1 - min(step, length) / length, self.power)

    def get_lr(self) -> list[Any]:
        return super().get_lr() if self.end_learning_rate is None else self._get_closed_form_lr()

    def _get_closed_form_lr(self) -> list[Any]:
        end, factor = self.end_learning_rate or 0.0, self._total_factor(self.last_epoch)
        return [end + (base - end) * factor for base in self.base_lrs]
