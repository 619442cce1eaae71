"""Stochastic gradient descent."""

from __future__ import annotations

from typing import Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow.optim._fused import FusedOptimizer, step_counter
from oneflow.optim.optimizer import ParamsT


class SGD(FusedOptimizer):
    """Gradient descent, with optional momentum and L2 weight decay.

    With ``g = grad + weight_decay * p``, the velocity starts as ``g`` and then follows
    ``v = momentum * v + (1 - dampening) * g``. The parameter moves by ``-lr * v``, or by
    ``-lr * (g + momentum * v)`` with ``nesterov``. ``foreach``, ``fused`` and
    ``contiguous_params`` have no effect.
    """

    _op = _C.sgd_update
    _switches = ("nesterov", "maximize")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float | Tensor = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
        contiguous_params: bool = False,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError(
                f"SGD: nesterov needs momentum > 0 and dampening 0, got {momentum} and {dampening}"
            )
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
            "foreach": foreach,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)

    def _hyper_parameters(self, group: dict[str, Any]) -> tuple[Any, ...]:
        return group["lr"], group["momentum"], group["dampening"], group["weight_decay"]

    def _state_keys(self, group: dict[str, Any]) -> tuple[str | None, ...]:
        if group["momentum"] == 0:
            return None, None
        return "momentum_buffer", "step" if group["dampening"] != 0 else None

    def _initial_state(self, group: dict[str, Any], param: Tensor, key: str) -> Tensor:
        # The first step is not damped; a velocity without a count is past it.
        state = self.state[param]
        if key == "step":
            return step_counter(0 if state.get("momentum_buffer") is None else 1, param)
        if "step" in state:
            state["step"].zero_()
        return _C.zeros_like(param)
