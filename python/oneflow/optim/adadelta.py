"""Adadelta."""

from __future__ import annotations

from typing import Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow.optim._fused import FusedOptimizer
from oneflow.optim.optimizer import ParamsT


class Adadelta(FusedOptimizer):
    """Scales the gradient by the root mean square of past steps over that of past gradients.

    Both means decay by ``rho``. ``foreach``, ``capturable`` and ``contiguous_params`` have no
    effect.
    """

    _op = _C.adadelta_update

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
        contiguous_params: bool = False,
    ) -> None:
        if not 0 <= rho <= 1:
            raise ValueError(f"Adadelta: rho must be in [0, 1], got {rho}")
        defaults = {
            "lr": lr,
            "rho": rho,
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
            "capturable": capturable,
            "foreach": foreach,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _hyper_parameters(self, group: dict[str, Any]) -> tuple[Any, ...]:
        return group["lr"], group["rho"], group["eps"], group["weight_decay"]

    def _state_keys(self, group: dict[str, Any]) -> tuple[str | None, ...]:
        return "square_avg", "acc_delta", "step"
