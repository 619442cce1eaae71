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
    ``-lr * (g + momentum * v)`` with ``nesterov``. ``foreach`` and ``fused`` have no effect.
    """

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

    def _update(
        self, group: dict[str, Any], params: list[Tensor], grads: list[Tensor], hyper: Tensor
    ) -> None:
        velocities, steps = [], []
        if group["momentum"] != 0:
            damped = group["dampening"] != 0
            for param in params:
                state = self.state[param]
                velocity = state.get("momentum_buffer")
                if damped:
                    # The first step is not damped; a velocity without a count is past it.
                    if velocity is None or "step" not in state:
                        state["step"] = step_counter(0 if velocity is None else 1)
                    steps.append(state["step"])
                if velocity is None:
                    velocity = state["momentum_buffer"] = _C.zeros_like(param)
                velocities.append(velocity)
        nesterov, maximize = bool(group["nesterov"]), bool(group["maximize"])
        _C.sgd_update(params, grads, velocities, steps, hyper, nesterov, maximize)
