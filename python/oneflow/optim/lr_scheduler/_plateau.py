"""The scheduler that follows a metric instead of a clock."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import SupportsFloat

from oneflow.optim.lr_scheduler._base import LRScheduler
from oneflow.optim.optimizer import Optimizer


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by ``factor`` after more than ``patience`` steps without a new best.

    Args:
        mode: whether the best metric is the "min" or the "max".
        threshold: the margin by which a metric must beat the best.
        threshold_mode: whether that margin is "rel" to the best, or "abs".
        cooldown: the steps after a reduction that do not count against ``patience``.
        min_lr: the lowest rate, or one for each group.
        eps: a reduction no larger than this is skipped.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
        verbose: bool = False,
    ) -> None:
        self._require(factor < 1, "factor", "below 1", factor)
        self._attach(optimizer, verbose)
        self._require(mode in ("min", "max"), "mode", "'min' or 'max'", mode)
        valid = threshold_mode in ("rel", "abs")
        self._require(valid, "threshold_mode", "'rel' or 'abs'", threshold_mode)
        self.mode, self.threshold, self.threshold_mode = mode, threshold, threshold_mode
        self.factor, self.patience, self.cooldown, self.eps = factor, patience, cooldown, eps
        self.min_lrs = self._per_group("min_lr", min_lr)
        self.default_min_lr = None if isinstance(min_lr, (list, tuple)) else min_lr
        self.best = self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.cooldown_counter = self.num_bad_epochs = 0
        self._last_lr = self._current_rates()

    @property
    def in_cooldown(self) -> bool:
        """Whether the rate was cut within the last ``cooldown`` steps."""
        return self.cooldown_counter > 0

    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:  # type: ignore[override]
        """Takes the latest value of the metric."""
        metric = float(metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.num_bad_epochs += 1
        if self._is_better(metric, self.best):
            self.best, self.num_bad_epochs = metric, 0
        if self.in_cooldown:
            self.cooldown_counter -= 1
            self.num_bad_epochs = 0
        if self.num_bad_epochs > self.patience:
            self._reduce()
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            self._record()
        else:
            self._last_lr = self._current_rates()

    def _is_better(self, metric: float, best: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = best * (1 + margin) if self.threshold_mode == "rel" else best + margin
        return metric < bar if self.mode == "min" else metric > bar

    def _reduce(self) -> None:
        rates = list(map(float, self._current_rates()))
        if len(rates) != len(self.min_lrs):
            if self.default_min_lr is None:
                raise RuntimeError(
                    f"{self._class_name}: the optimizer now has {len(rates)} groups, "
                    f"but min_lrs has {len(self.min_lrs)} values; update it"
                )
            self.min_lrs = [self.default_min_lr] * len(rates)
        for index, (rate, floor) in enumerate(zip(rates, self.min_lrs, strict=True)):
            lower = max(rate * self.factor, floor)
            if rate - lower > self.eps:
                rates[index] = lower
        self._write(rates)
