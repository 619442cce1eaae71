"""Schedules that raise and lower the rate while momentum moves the other way."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from oneflow.optim.lr_scheduler._base import LRScheduler
from oneflow.optim.lr_scheduler._cosine import cosine_fall
from oneflow.optim.lr_scheduler._lambdas import callable_state, load_callable_state
from oneflow.optim.optimizer import Optimizer

PerGroup = float | Sequence[float]


class _MomentumLR(LRScheduler):
    def _momentum_bounds(self, cycle: bool, low: PerGroup, high: PerGroup) -> dict[str, list[Any]]:
        self.cycle_momentum = cycle
        if not cycle:
            return {}
        options = self.optimizer.defaults
        if "momentum" not in options and "betas" not in options:
            raise ValueError(
                f"{self._class_name}: {type(self.optimizer).__name__} has neither momentum "
                "nor betas; pass cycle_momentum=False"
            )
        self.use_beta1 = "betas" in options
        bounds = {"base_momentum": low, "max_momentum": high}
        return {name: self._per_group(name, given) for name, given in bounds.items()}

    def _store(self, options: dict[str, list[Any]]) -> None:
        for name, values in options.items():
            for group, value in zip(self.optimizer.param_groups, values, strict=True):
                group[name] = value

    def _set_momentum(self, group: dict[str, Any], momentum: float) -> None:
        if self.use_beta1:
            group["betas"] = (momentum, *group["betas"][1:])
        else:
            group["momentum"] = momentum


class CyclicLR(_MomentumLR):
    """Moves the rate from ``base_lr`` to ``max_lr`` and back in straight lines, over and over.

    Args:
        step_size_up, step_size_down: the steps in each half of a cycle; equal by default.
        mode: "triangular" keeps the amplitude, "triangular2" halves it every cycle, and
            "exp_range" scales it by ``gamma ** step``.
        scale_fn: replaces ``mode``. It gets the cycle, counted from 1, if ``scale_mode`` is
            "cycle", and otherwise the step.
        cycle_momentum: move momentum, or the first beta, from ``max_momentum`` towards
            ``base_momentum`` as the rate rises.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: PerGroup,
        max_lr: PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.8,
        max_momentum: PerGroup = 0.9,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        last_step: int = -1,
    ) -> None:
        self._attach(optimizer, verbose)
        if scale_fn is None:
            modes = ("triangular", "triangular2", "exp_range")
            self._require(mode in modes, "mode", f"one of {modes}", mode)
            scale_mode = "iterations" if mode == "exp_range" else "cycle"
        self.mode, self.gamma, self.scale_mode = mode, gamma, scale_mode
        self._scale_fn_custom = scale_fn
        down = step_size_up if step_size_down is None else step_size_down
        if step_size_up == 0 or step_size_up + down == 0:
            raise ZeroDivisionError(
                f"{self._class_name}: a cycle needs steps, got {step_size_up} up and {down} down"
            )
        self.total_size = float(step_size_up + down)
        self.step_ratio = step_size_up / self.total_size
        base_lrs = self._per_group("base_lr", base_lr)
        self.max_lrs = self._per_group("max_lr", max_lr)
        bounds = self._momentum_bounds(cycle_momentum, base_momentum, max_momentum)
        if bounds:
            self.base_momentums, self.max_momentums = bounds.values()
        if self._resume_point(last_epoch, last_step) == -1:
            self._write(base_lrs)
            self._store(bounds)
        super().__init__(optimizer, last_epoch, verbose, last_step=last_step)
        self.base_lrs = base_lrs

    def scale_fn(self, x: float) -> float:
        """The amplitude in cycle ``x``, or at step ``x``, as a share of the full one."""
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        if self.mode == "triangular":
            return 1.0
        return math.pow(0.5, x - 1) if self.mode == "triangular2" else math.pow(self.gamma, x)

    def get_lr(self) -> list[Any]:
        cycle, place = divmod(self.last_epoch, self.total_size)
        done, top = place / self.total_size, self.step_ratio
        height = done / top if done <= top else (1 - done) / (1 - top)
        height *= self.scale_fn(int(cycle) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            groups = self.optimizer.param_groups
            for group, low, high in zip(
                groups, self.base_momentums, self.max_momentums, strict=False
            ):
                self._set_momentum(group, high - (high - low) * height)
        pairs = zip(self.base_lrs, self.max_lrs, strict=False)
        return [low + (high - low) * height for low, high in pairs]

    def state_dict(self) -> dict[str, Any]:
        custom = self._scale_fn_custom
        saved = None if custom is None else callable_state(custom)
        return {**super().state_dict(), "_scale_fn_custom": saved}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        rest = dict(state_dict)
        load_callable_state(self._scale_fn_custom, rest.pop("_scale_fn_custom"))
        super().load_state_dict(rest)


def _phase(end_step: float, rates: Sequence[str], momentums: Sequence[str]) -> dict[str, Any]:
    """A phase names the group options between which it moves."""
    keys = ("end_step", "start_lr", "end_lr", "start_momentum", "end_momentum")
    return dict(zip(keys, (end_step, *rates, *momentums), strict=True))


class OneCycleLR(_MomentumLR):
    """Rises from ``max_lr / div_factor`` to ``max_lr``, then falls far below where it began.

    Args:
        total_steps: the length of the run; ``epochs * steps_per_epoch`` if not given.
        pct_start: the share of the run spent rising.
        anneal_strategy: "cos" or "linear".
        cycle_momentum: move momentum, or the first beta, from ``max_momentum`` to
            ``base_momentum`` and back.
        final_div_factor: the first rate over the last.
        three_phase: fall back to the first rate as fast as it rose, and only then to the last.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.85,
        max_momentum: PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        last_step: int = -1,
    ) -> None:
        self._attach(optimizer, verbose)
        if total_steps is not None:
            self.total_steps = self._count("total_steps", total_steps)
        elif epochs is None or steps_per_epoch is None:
            raise ValueError(
                f"{self._class_name}: give total_steps, or both epochs and steps_per_epoch"
            )
        else:
            self.total_steps = self._count("epochs", epochs)
            self.total_steps *= self._count("steps_per_epoch", steps_per_epoch)
        valid = 0 <= pct_start <= 1 and isinstance(pct_start, float)
        self._require(valid, "pct_start", "a float in [0, 1]", pct_start)
        valid = anneal_strategy in ("cos", "linear")
        self._require(valid, "anneal_strategy", "'cos' or 'linear'", anneal_strategy)
        self._anneal_func_type = anneal_strategy

        rise, last = pct_start * self.total_steps - 1, self.total_steps - 1
        low, high = "base_momentum", "max_momentum"
        self._schedule_phases = [_phase(rise, ("initial_lr", "max_lr"), (high, low))]
        if three_phase:
            self._schedule_phases += [
                _phase(2 * rise, ("max_lr", "initial_lr"), (low, high)),
                _phase(last, ("initial_lr", "min_lr"), (high, high)),
            ]
        else:
            self._schedule_phases += [_phase(last, ("max_lr", "min_lr"), (low, high))]

        peaks = self._per_group("max_lr", max_lr)
        bounds = self._momentum_bounds(cycle_momentum, base_momentum, max_momentum)
        if self._resume_point(last_epoch, last_step) == -1:
            firsts = [peak / div_factor for peak in peaks]
            lasts = [first / final_div_factor for first in firsts]
            self._store({"initial_lr": firsts, "max_lr": peaks, "min_lr": lasts, **bounds})
        super().__init__(optimizer, last_epoch, verbose, last_step=last_step)

    def _count(self, argument: str, count: int) -> int:
        self._require(isinstance(count, int) and count > 0, argument, "an int >= 1", count)
        return count

    def get_lr(self) -> list[Any]:
        step = self.last_epoch
        self._require(step <= self.total_steps, "the step", f"at most {self.total_steps}", step)
        start = 0
        for phase in self._schedule_phases:
            if step <= phase["end_step"] or phase is self._schedule_phases[-1]:
                break
            start = phase["end_step"]
        if phase["end_step"] == start:
            raise ZeroDivisionError(f"{self._class_name}: pct_start leaves a phase with no steps")
        done = (step - start) / (phase["end_step"] - start)
        left = cosine_fall(done) if self._anneal_func_type == "cos" else 1 - done

        def between(group: dict[str, Any], option: str) -> Any:
            end = group[phase[f"end_{option}"]]
            return end + (group[phase[f"start_{option}"]] - end) * left

        if self.cycle_momentum:
            for group in self.optimizer.param_groups:
                self._set_momentum(group, between(group, "momentum"))
        return [between(group, "lr") for group in self.optimizer.param_groups]
