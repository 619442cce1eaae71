"""LAMB."""

from __future__ import annotations

from oneflow import _C
from oneflow._C import Tensor
from oneflow.optim.adam import MomentOptimizer
from oneflow.optim.optimizer import ParamsT


class LAMB(MomentOptimizer):
    """``Adam`` with a rate for each parameter, which suits large batches.

    A parameter ``p`` moves by ``-lr * trust * (d + weight_decay * p)``, where ``d`` is Adam's
    direction and ``trust = norm(p) / norm(d)``, or 1 if either is 0. Without ``adam_w_mode`` the
    decay joins the gradient instead. ``contiguous_params`` has no effect.
    """

    _op = _C.lamb_update
    _switches = ("adam_w_mode",)

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        adam_w_mode: bool = True,
        do_bias_correction: bool = True,
        amsgrad: bool = False,
        contiguous_params: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "adam_w_mode": adam_w_mode,
            "do_bias_correction": do_bias_correction,
            "amsgrad": amsgrad,
        }
        super().__init__(params, defaults)
