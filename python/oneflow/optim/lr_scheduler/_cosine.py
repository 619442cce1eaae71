"""Schedules that follow a cosine."""

from __future__ import annotations

import math
from typing import Any

from oneflow.optim.lr_scheduler._base import LRScheduler
from oneflow.optim.optimizer import Optimizer


def cosine_fall(done: float) -> float:
    """Falls from 1 to 0 as ``done`` goes from 0 to 1."""
    return (1 + math.cos(math.pi * done)) / 2


class CosineAnnealingLR(LRScheduler):
    """Falls to ``eta_min`` in ``T_max`` steps along a cosine, which then rises again."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_max: int,
        eta_min: float = 0.0,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        last_step: int = -1,
    ) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch, verbose, last_step=last_step)

    def get_lr(self) -> list[Any]:
        rates, step = self._current_rates(), self.last_epoch
        if self._is_initial:
            return rates
        length, low = self._divisor("T_max"), self.eta_min
        height = cosine_fall(step / length)
        if (step - 1) % (2 * length) == length:
            # No factor leads out of the trough, so this one step adds.
            pairs = zip(rates, self.base_lrs, strict=False)
            return [rate + (base - low) * height for rate, base in pairs]
        factor = height / cosine_fall((step - 1) / length)
        return [low + (rate - low) * factor for rate in rates]

    def _get_closed_form_lr(self) -> list[Any]:
        height = cosine_fall(self.last_epoch / self._divisor("T_max"))
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]


class CosineDecayLR(LRScheduler):
    """Falls to ``alpha`` times the base rate in ``decay_steps`` steps, and stays there."""

    def __init__(
        self,
        optimizer: Optimizer,
        decay_steps: int,
        alpha: float = 0.0,
        last_step: int = -1,
        verbose: bool = False,
        *,
        last_epoch: int = -1,
    ) -> None:
        self._require(decay_steps > 0, "decay_steps", "positive", decay_steps)
        self.decay_steps, self.alpha = decay_steps, alpha
        super().__init__(optimizer, last_epoch, verbose, last_step=last_step)

    def get_lr(self, base_lr: float, step: int) -> float:
        height = cosine_fall(min(step / self.decay_steps, 1))
        return base_lr * (self.alpha + (1 - self.alpha) * height)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Falls towards ``eta_min`` along a cosine, then jumps back up and falls again.

    Args:
        T_0: the length of the first cycle.
        T_mult: how many times longer each cycle is than the one before.
        decay_rate: cycle c starts from the base rate times ``decay_rate ** c``.
        restart_limit: after this many cycles the rate stays at ``eta_min``; 0 for no limit.
    """

    decay_rate = 1.0
    restart_limit = 0

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        last_step: int = -1,
        decay_rate: float = 1.0,
        restart_limit: int = 0,
    ) -> None:
        self._require(T_0 > 0 and isinstance(T_0, int), "T_0", "an int >= 1", T_0)
        self._require(T_mult > 0 and isinstance(T_mult, int), "T_mult", "an int >= 1", T_mult)
        self._require(isinstance(eta_min, (int, float)), "eta_min", "a number", eta_min)
        self._require(restart_limit >= 0, "restart_limit", ">= 0", restart_limit)
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        self.T_i = T_0
        self.T_cur: float = self._resume_point(last_epoch, last_step)
        counts_cycles = decay_rate != 1 or restart_limit != 0
        if counts_cycles:
            self.decay_rate, self.restart_limit = decay_rate, restart_limit
        # PyTorch's last_epoch resumes as if at most one cycle were over.
        if counts_cycles or last_step != -1:
            _, self.T_cur, self.T_i = self._locate(self.T_cur)
        super().__init__(optimizer, last_epoch, verbose, last_step=last_step)

    def _locate(self, step: float) -> tuple[int, float, int]:
        """The cycle that holds ``step``, the place in it, and its length."""
        if self.T_mult == 1:
            return int(step // self.T_0), step % self.T_0, self.T_0
        cycle, length = 0, self.T_0
        while step >= length:
            cycle, step, length = cycle + 1, step - length, length * self.T_mult
        return cycle, step, length

    def get_lr(self) -> list[Any]:
        cycle = self._locate(self.last_epoch)[0]
        height = 0 if 0 < self.restart_limit <= cycle else cosine_fall(self.T_cur / self.T_i)
        peak = math.pow(self.decay_rate, cycle)
        return [self.eta_min + (base * peak - self.eta_min) * height for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Moves on by one step, or to ``epoch``, which may be fractional."""
        if epoch is None and self.last_epoch >= 0:
            epoch = self.last_epoch + 1
            self.T_cur += 1
            if self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur % self.T_i, self.T_i * self.T_mult
        else:
            epoch = epoch or 0
            self._require(0 <= epoch < math.inf, "epoch", "finite and >= 0", epoch)
            _, self.T_cur, self.T_i = self._locate(epoch)
        self._move_to(math.floor(epoch))
