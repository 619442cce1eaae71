"""RMSprop."""

from __future__ import annotations

from typing import Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow.optim._fused import FusedOptimizer
from oneflow.optim.optimizer import ParamsT


class RMSprop(FusedOptimizer):
    """Steps by the gradient over the root of its running mean square, which decays by ``alpha``.

    ``centered`` divides by the running standard deviation instead, and ``momentum`` accumulates
    the steps. ``capturable``, ``foreach`` and ``contiguous_params`` have no effect.
    """

    _op = _C.rmsprop_update

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        *,
        contiguous_params: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "alpha": alpha,
            "eps": eps,
            "centered": centered,
            "weight_decay": weight_decay,
            "capturable": capturable,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _hyper_parameters(self, group: dict[str, Any]) -> tuple[Any, ...]:
        return group["lr"], group["alpha"], group["eps"], group["weight_decay"], group["momentum"]

    def _state_keys(self, group: dict[str, Any]) -> tuple[str | None, ...]:
        velocity = "momentum_buffer" if group["momentum"] > 0 else None
        return "square_avg", velocity, "grad_avg" if group["centered"] else None, "step"
