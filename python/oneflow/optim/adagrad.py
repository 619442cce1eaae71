"""Adagrad."""

from __future__ import annotations

from typing import Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow.optim._fused import FusedOptimizer
from oneflow.optim.optimizer import ParamsT


class Adagrad(FusedOptimizer):
    """Steps by the gradient over the root of the sum of all its squares so far.

    The sum starts at ``initial_accumulator_value``, and step t, from 0, has the rate
    ``lr / (1 + t * lr_decay)``. ``foreach``, ``fused`` and ``contiguous_params`` have no effect.
    """

    _op = _C.adagrad_update

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        contiguous_params: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "eps": eps,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)
        # Alone among PyTorch's optimizers, Adagrad has its state before the first step.
        for group in self.param_groups:
            self._ensure_state(group, group["params"])

    def _hyper_parameters(self, group: dict[str, Any]) -> tuple[Any, ...]:
        return group["lr"], group["lr_decay"], group["eps"], group["weight_decay"]

    def _state_keys(self, group: dict[str, Any]) -> tuple[str | None, ...]:
        return "sum", "step"

    def _initial_state(self, group: dict[str, Any], param: Tensor, key: str) -> Tensor:
        if key == "sum":
            return _C.full_like(param, group["initial_accumulator_value"])
        return super()._initial_state(group, param, key)
