"""Adam and AdamW."""

from __future__ import annotations

from typing import Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow.optim._fused import FusedOptimizer
from oneflow.optim.optimizer import ParamsT


class MomentOptimizer(FusedOptimizer):
    """The options and state that Adam and LAMB share."""

    def _hyper_parameters(self, group: dict[str, Any]) -> tuple[Any, ...]:
        corrected = bool(group.get("do_bias_correction", True))
        return group["lr"], *group["betas"], group["eps"], group["weight_decay"], corrected

    def _state_keys(self, group: dict[str, Any]) -> tuple[str | None, ...]:
        return "exp_avg", "exp_avg_sq", "max_exp_avg_sq" if group["amsgrad"] else None, "step"


class Adam(MomentOptimizer):
    """Steps by the running mean of the gradient over the root of its running mean square.

    ``betas`` are the decay rates of the two means, which ``do_bias_correction`` corrects for their
    start at zero. ``amsgrad`` divides by the largest mean square so far. Weight decay joins the
    gradient, unless it is decoupled as in ``AdamW``. ``foreach``, ``capturable``, ``fused`` and
    ``contiguous_params`` have no effect.
    """

    _op = _C.adam_update
    _switches = ("decoupled_weight_decay", "maximize")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
        do_bias_correction: bool = True,
        contiguous_params: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        # Left out otherwise, so that the groups have exactly PyTorch's keys.
        if not do_bias_correction:
            defaults["do_bias_correction"] = False
        super().__init__(params, defaults)


class AdamW(Adam):
    """``Adam`` whose weight decay scales each parameter by ``1 - lr * weight_decay``."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        do_bias_correction: bool = True,
        contiguous_params: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            foreach=foreach,
            maximize=maximize,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=True,
            do_bias_correction=do_bias_correction,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:
            group["decoupled_weight_decay"] = True
