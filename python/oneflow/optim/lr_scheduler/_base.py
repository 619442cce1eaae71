"""The base class of schedulers: the clock, the writing of rates and the saved state."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any

from oneflow._C import Tensor
from oneflow.optim.optimizer import Optimizer


@functools.lru_cache(maxsize=128)
def _takes_base_and_step(get_lr: Callable[..., Any]) -> bool:
    try:
        inspect.signature(get_lr).bind(None)
    except TypeError:
        return True
    return False


def _snapshot(rate: Any) -> Any:
    return rate.detach().clone() if isinstance(rate, Tensor) else rate


class LRScheduler:
    """Sets the rate of each parameter group, once when it is made and then at every ``step()``.

    A subclass defines either ``get_lr(self)``, which returns the rates of all groups at
    ``self.last_epoch``, or ``get_lr(self, base_lr, step)``, which returns one.

    Args:
        optimizer: the optimizer whose rates are set.
        last_epoch: the last step already taken; -1 starts afresh.
        verbose: print the rates whenever they are set.
        last_step: as ``last_epoch``, but resumes at the schedule's own value for the next step,
            whatever rate the optimizer holds.
    """

    verbose = False
    _step_count = 0
    _is_initial = False
    _get_lr_called_within_step = False
    _last_lr: list[Any]

    def __init__(
        self,
        optimizer: Optimizer,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        last_step: int = -1,
    ) -> None:
        self._attach(optimizer, verbose)
        self.last_epoch = self._resume_point(last_epoch, last_step)
        if self.last_epoch == -1:
            for group in optimizer.param_groups:
                group.setdefault("initial_lr", _snapshot(group["lr"]))
        self.base_lrs = self._initial_rates()
        if last_step != -1 and hasattr(self, "_get_closed_form_lr"):
            self._step_count = 1
            self._move_to(last_step + 1)
        else:
            self._initial_step()

    @property
    def last_step(self) -> int:
        """Another name for ``last_epoch``."""
        step: int = vars(self).get("last_step", self.last_epoch)
        return step

    @last_step.setter
    def last_step(self, step: int) -> None:
        # In a subclass written for PyTorch the name is free, and may mean anything.
        get_lr = type(self).get_lr
        if get_lr.__module__.startswith("oneflow.") or _takes_base_and_step(get_lr):
            self.last_epoch = step
        else:
            vars(self)["last_step"] = step

    def get_lr(self, *args: Any, **kwargs: Any) -> Any:
        """Computes the next rates for ``step()``. To read the rates, use ``get_last_lr()``."""
        raise NotImplementedError(f"{self._class_name} does not define get_lr()")

    def get_last_lr(self) -> list[Any]:
        """The rate that this scheduler last gave each group."""
        return self._last_lr

    def step(self, epoch: int | None = None) -> None:
        """Moves on by one step, or to ``epoch``. Call it after ``optimizer.step()``."""
        self._step_count += 1
        self._move_to(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Every attribute but the optimizer, whose own state holds the current rates."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Takes over what ``state_dict()`` returned."""
        vars(self).update(state_dict)

    @property
    def _class_name(self) -> str:
        return type(self).__name__

    def _attach(self, optimizer: Optimizer, verbose: bool) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(
                f"{self._class_name}: expected an Optimizer, got {type(optimizer).__name__}"
            )
        self.optimizer = optimizer
        # Options that PyTorch lacks stay class defaults until used, so the saved keys are its own.
        if verbose:
            self.verbose = verbose

    def _resume_point(self, last_epoch: int, last_step: int) -> int:
        for given in (last_epoch, last_step):
            if isinstance(given, bool) or not isinstance(given, (Real, Tensor)):
                raise TypeError(f"{self._class_name}: last_epoch must be a number, got {given!r}")
        if last_epoch != -1 and last_step != -1:
            raise TypeError(f"{self._class_name}: give last_epoch or last_step, not both")
        return last_epoch if last_step == -1 else last_step

    def _require(self, holds: bool, argument: str, expected: str, received: object) -> None:
        if not holds:
            raise ValueError(f"{self._class_name}: {argument} must be {expected}, got {received!r}")

    def _divisor(self, argument: str) -> Any:
        """An attribute that may be 0 until a step has to divide by it."""
        value = getattr(self, argument)
        if value == 0:
            raise ZeroDivisionError(f"{self._class_name}: cannot step with {argument}=0")
        return value

    def _per_group(self, argument: str, given: Any) -> list[Any]:
        count = len(self.optimizer.param_groups)
        values = list(given) if isinstance(given, (list, tuple)) else [given] * count
        self._require(len(values) == count, argument, f"one value or {count}, one a group", given)
        return list(map(_snapshot, values))

    def _initial_rates(self) -> list[Any]:
        for index, group in enumerate(self.optimizer.param_groups):
            if "initial_lr" not in group:
                raise KeyError(
                    f"{self._class_name}: group {index} has no 'initial_lr'; "
                    "to resume with last_epoch, load the optimizer's state first"
                )
        return [_snapshot(group["initial_lr"]) for group in self.optimizer.param_groups]

    def _current_rates(self) -> list[Any]:
        return [_snapshot(group["lr"]) for group in self.optimizer.param_groups]

    def _write(self, rates: Iterable[Any]) -> None:
        # A group that was added later has no base rate, and keeps its own.
        for group, rate in zip(self.optimizer.param_groups, list(rates), strict=False):
            if isinstance(group["lr"], Tensor):
                group["lr"].detach().fill_(float(rate))
            else:
                group["lr"] = _snapshot(rate)

    def _record(self) -> None:
        self._last_lr = self._current_rates()
        if self.verbose:
            rates = ", ".join(f"{float(rate):.4e}" for rate in self._last_lr)
            print(f"{self._class_name}: learning rate {rates}")

    def _next_rates(self) -> Any:
        if _takes_base_and_step(type(self).get_lr):
            return [self.get_lr(base, self.last_epoch) for base in self.base_lrs]
        return self.get_lr()

    def _move_to(self, epoch: int | None) -> None:
        """Most schedules scale the current rate, so that they chain; a jump needs a closed form."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        rule = self._next_rates
        if epoch is not None and not _takes_base_and_step(type(self).get_lr):
            rule = getattr(self, "_get_closed_form_lr", rule)
        self._get_lr_called_within_step = True
        try:
            self._write(rule())
        finally:
            self._get_lr_called_within_step = False
        self._record()

    def _initial_step(self) -> None:
        self._step_count = 0
        self._is_initial = True
        try:
            self.step()
        finally:
            self._is_initial = False

    def _restart(self) -> None:
        """Applies step 0 again, on top of the current rates."""
        self.last_epoch = -1
        self._initial_step()

    def _family(self) -> list[LRScheduler]:
        """This scheduler and all that it drives."""
        return [self]

    def _replay(self, steps: int) -> None:
        """Silently runs from the initial rates to step ``steps``; this needs no closed form."""
        loud = {member: member.verbose for member in self._family() if member.verbose}
        for member in loud:
            member.verbose = False
        try:
            self._write(self._initial_rates())
            self._restart()
            for _ in range(steps):
                self.step()
        finally:
            for member, verbose in loud.items():
                member.verbose = verbose
