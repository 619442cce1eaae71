"""Schedules given by the user's functions."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from oneflow.optim.lr_scheduler._base import LRScheduler
from oneflow.optim.optimizer import Optimizer

Rule = Callable[[int], float]


def callable_state(function: object) -> dict[str, Any] | None:
    """The attributes of a callable object. Code is never saved, so lambdas do not stop a pickle."""
    return None if inspect.isfunction(function) else dict(getattr(function, "__dict__", {}))


def load_callable_state(function: object, state: dict[str, Any] | None) -> None:
    if state:
        vars(function).update(state)


class _RuleLR(LRScheduler):
    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Rule | Sequence[Rule],
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        last_step: int = -1,
    ) -> None:
        self._attach(optimizer, verbose)
        self.lr_lambdas: list[Rule] = self._per_group("lr_lambda", lr_lambda)
        if not all(map(callable, self.lr_lambdas)):
            raise TypeError(f"{self._class_name}: lr_lambda must be callable, got {lr_lambda!r}")
        super().__init__(optimizer, last_epoch, verbose, last_step=last_step)

    def _scaled(self, rates: list[Any]) -> list[Any]:
        pairs = zip(rates, self.lr_lambdas, strict=False)
        return [rate * rule(self.last_epoch) for rate, rule in pairs]

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "lr_lambdas": list(map(callable_state, self.lr_lambdas))}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        rest = dict(state_dict)
        states = self._per_group("the saved lr_lambdas", rest.pop("lr_lambdas"))
        super().load_state_dict(rest)
        for rule, state in zip(self.lr_lambdas, states, strict=False):
            load_callable_state(rule, state)


class LambdaLR(_RuleLR):
    """Sets the rate to the base rate times ``lr_lambda(step)``; a list gives one for each group."""

    def get_lr(self) -> list[Any]:
        return self._scaled(self.base_lrs)


class MultiplicativeLR(_RuleLR):
    """Multiplies the rate by ``lr_lambda(step)`` at every step; a list gives one for each group."""

    def get_lr(self) -> list[Any]:
        rates = self._current_rates()
        return rates if self._is_initial else self._scaled(rates)
