"""Schedulers that drive other schedulers."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

from oneflow.optim.lr_scheduler._base import LRScheduler
from oneflow.optim.lr_scheduler._plateau import ReduceLROnPlateau
from oneflow.optim.optimizer import Optimizer


class _CompositeLR(LRScheduler):
    def _adopt(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None, verbose: bool
    ) -> None:
        self._schedulers = list(schedulers)
        self._require(bool(self._schedulers), "schedulers", "one or more", schedulers)
        for index, member in enumerate(self._schedulers):
            where = f"{self._class_name}: scheduler {index}"
            if not isinstance(member, LRScheduler):
                raise TypeError(f"{where} must be an LRScheduler, got {type(member).__name__}")
            if isinstance(member, ReduceLROnPlateau):
                raise ValueError(f"{where} is a ReduceLROnPlateau, whose step needs a metric")
            if optimizer is None:
                optimizer = member.optimizer
            if member.optimizer is not optimizer:
                raise ValueError(f"{where} belongs to another optimizer")
        self._attach(self._schedulers[0].optimizer, verbose)

    def _family(self) -> list[LRScheduler]:
        return [self, *(inner for member in self._schedulers for inner in member._family())]

    def state_dict(self) -> dict[str, Any]:
        members = [member.state_dict() for member in self._schedulers]
        return {**super().state_dict(), "_schedulers": members}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        rest = dict(state_dict)
        states, count = rest.pop("_schedulers"), len(self._schedulers)
        self._require(len(states) == count, "the number of saved states", str(count), len(states))
        super().load_state_dict(rest)
        for member, state in zip(self._schedulers, states, strict=True):
            member.load_state_dict(state)


class ChainedScheduler(_CompositeLR):
    """Steps all of ``schedulers``, in order, at every step."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        self._adopt(schedulers, optimizer, verbose=False)
        self._record()

    def step(self) -> None:  # type: ignore[override]
        for member in self._schedulers:
            member.step()
        self._record()

    def _restart(self) -> None:
        for member in self._schedulers:
            member._restart()
        self._record()


class SequentialLR(_CompositeLR):
    """Runs ``schedulers`` one after another, changing at each of the ``milestones``.

    Args:
        interval_rescaling: whether a stage counts its steps from its milestone, or else from the
            start of the run; one flag, or one for each milestone.
    """

    _rescaling: Sequence[bool] = ()

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        last_step: int = -1,
        interval_rescaling: bool | Sequence[bool] = True,
    ) -> None:
        self._adopt(schedulers, optimizer, verbose)
        self._milestones = list(milestones)
        count = len(self._schedulers) - 1
        expected = f"{count} long, one fewer than the schedulers"
        self._require(len(self._milestones) == count, "milestones", expected, milestones)
        given = interval_rescaling
        flags = list(given) if isinstance(given, Sequence) else [given] * count
        self._require(len(flags) == count, "interval_rescaling", expected, given)
        if not all(flags):
            self._rescaling = flags
        resumed = self._resume_point(last_epoch, last_step) + 1
        if last_step == -1:
            self._write(self._initial_rates())
            self._restart()
            self.last_epoch = resumed
        else:
            self._replay(resumed)

    def _restart(self) -> None:
        self.last_epoch = 0
        for member in self._schedulers:
            if not isinstance(member, _CompositeLR):
                member.last_epoch = -1
        self._schedulers[bisect_right(self._milestones, 0)]._restart()
        self._record()

    def step(self) -> None:  # type: ignore[override]
        self.last_epoch += 1
        stage = bisect_right(self._milestones, self.last_epoch)
        member = self._schedulers[stage]
        if stage == 0 or self._milestones[stage - 1] != self.last_epoch:
            member.step()
        elif self._rescaling and not self._rescaling[stage - 1]:
            member._replay(self.last_epoch)
        elif isinstance(member, _CompositeLR):
            member._replay(0)
        else:
            member._move_to(0)
        self._record()


class WarmupLR(_CompositeLR):
    """Starts at ``warmup_factor`` times the base rate, and hands over after ``warmup_iters`` steps.

    Args:
        scheduler_or_optimizer: the scheduler that takes over; an optimizer keeps its base rate.
        warmup_method: "constant" holds the first rate; "linear" ramps to the rate at the handover.
        warmup_prefix: start the scheduler's clock at the handover, not at the start of the run.
    """

    def __init__(
        self,
        scheduler_or_optimizer: LRScheduler | Optimizer,
        warmup_factor: float = 1.0 / 3,
        warmup_iters: int = 5,
        warmup_method: str = "linear",
        warmup_prefix: bool = False,
        last_step: int = -1,
        verbose: bool = False,
        *,
        last_epoch: int = -1,
    ) -> None:
        valid = warmup_method in ("constant", "linear")
        self._require(valid, "warmup_method", "'constant' or 'linear'", warmup_method)
        self._require(warmup_factor >= 0, "warmup_factor", ">= 0", warmup_factor)
        valid = warmup_iters >= 0 and warmup_iters % 1 == 0
        self._require(valid, "warmup_iters", "a whole number >= 0", warmup_iters)
        self.warmup_factor, self.warmup_iters = warmup_factor, int(warmup_iters)
        self.warmup_method, self.warmup_prefix = warmup_method, warmup_prefix
        self._handover_lrs: list[Any] = []
        if isinstance(scheduler_or_optimizer, LRScheduler):
            self._adopt([scheduler_or_optimizer], None, verbose)
            optimizer = self.optimizer
            if warmup_method == "linear" and not warmup_prefix:
                scheduler_or_optimizer._replay(self.warmup_iters)
                self._handover_lrs = self._current_rates()
                scheduler_or_optimizer._replay(0)
        else:
            self._schedulers, optimizer = [], scheduler_or_optimizer
        super().__init__(optimizer, last_epoch, verbose, last_step=last_step)

    def get_lr(self) -> list[Any]:
        step = self.last_epoch
        if step >= self.warmup_iters:
            return self._current_rates() if self._schedulers else list(self.base_lrs)
        done = step / self.warmup_iters if self.warmup_method == "linear" else 0
        pairs = zip(self.base_lrs, self._handover_lrs or self.base_lrs, strict=True)
        return [base * self.warmup_factor * (1 - done) + end * done for base, end in pairs]

    def _move_to(self, epoch: int | None) -> None:
        step = self.last_epoch + 1 if epoch is None else epoch
        if self._schedulers and step >= self.warmup_iters:
            if step > self.warmup_iters and step == self.last_epoch + 1 and not self._is_initial:
                self._schedulers[0].step()
            else:
                skipped = self.warmup_iters if self.warmup_prefix else 0
                self._schedulers[0]._replay(int(step) - skipped)
        super()._move_to(epoch)
