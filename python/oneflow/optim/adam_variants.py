"""Adamax, NAdam and RAdam. Their updates are ordinary ops, which a graph fuses."""

from __future__ import annotations

from typing import Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow.autograd import no_grad
from oneflow.optim._fused import FusedOptimizer
from oneflow.optim.optimizer import ParamsT


class _AdamVariant(FusedOptimizer):
    """``foreach`` and ``capturable`` have no effect."""

    _keys: tuple[str, ...] = ("exp_avg", "exp_avg_sq")
    _switches = ("maximize", "decoupled_weight_decay")

    def __init__(self, params: ParamsT, arguments: dict[str, Any]) -> None:
        options = {k: v for k, v in arguments.items() if k not in ("self", "params", "__class__")}
        super().__init__(params, {"decoupled_weight_decay": False} | options)

    def _hyper_parameters(self, group: dict[str, Any]) -> tuple[Any, ...]:
        decays = group["weight_decay"], group.get("momentum_decay", 0)
        return group["lr"], *group["betas"], group["eps"], *decays

    def _state_keys(self, group: dict[str, Any]) -> tuple[str | None, ...]:
        return *self._keys, "step"

    def _direction(self, state: dict[str, Tensor], grad: Tensor, t: Tensor, hyper: Any) -> Tensor:
        """What is subtracted at the rate 1. The mean of the gradients is up to date."""
        raise NotImplementedError

    @no_grad()
    def _update_on_one_device(
        self, group: dict[str, Any], params: list[Tensor], grads: list[Tensor], hyper: Tensor
    ) -> None:
        if any(param.is_complex() for param in params):
            raise NotImplementedError(
                f"{type(self).__name__}: not defined for complex parameters; "
                "optimise their view_as_real"
            )
        numbers = hyper.unbind()
        rate, beta1, _, _, decay, _ = numbers
        for param, grad in zip(params, grads, strict=True):
            state, grad = self.state[param], -grad if group["maximize"] else grad
            if group["decoupled_weight_decay"]:
                param.mul_(1 - rate * decay)
            else:
                grad = grad + decay * param
            state["exp_avg"].mul_(beta1).add_((1 - beta1) * grad)
            param.sub_(rate * self._direction(state, grad, state["step"].add_(1).double(), numbers))


def _root_mean_square(state: dict[str, Tensor], grad: Tensor, beta: Tensor) -> Tensor:
    return state["exp_avg_sq"].mul_(beta).add_((1 - beta) * grad.square()).sqrt()


class Adamax(_AdamVariant):
    """Adam that divides by a fading maximum of the gradient's size."""

    _keys = ("exp_avg", "exp_inf")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    def _direction(self, state: dict[str, Tensor], grad: Tensor, t: Tensor, hyper: Any) -> Tensor:
        _, beta1, beta2, eps, *_ = hyper
        largest = state["exp_inf"].copy_(_C.maximum(state["exp_inf"] * beta2, grad.abs() + eps))
        return state["exp_avg"].div(largest).div(1 - beta1**t)


class NAdam(_AdamVariant):
    """Adam with Nesterov's momentum, which ``momentum_decay`` raises towards the first beta."""

    _keys = ("mu_product", "exp_avg", "exp_avg_sq")
    _scalar_keys = ("step", "mu_product")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    def _initial_state(self, group: dict[str, Any], param: Tensor, key: str) -> Tensor:
        state = super()._initial_state(group, param, key)
        return state.fill_(1) if key == "mu_product" else state

    def _direction(self, state: dict[str, Tensor], grad: Tensor, t: Tensor, hyper: Any) -> Tensor:
        _, beta1, beta2, eps, _, fading = hyper
        now, next = (beta1 * (1 - 0.5 * 0.96 ** (each * fading)) for each in (t, t + 1))
        product = state["mu_product"].mul_(now).double()
        ahead = grad * ((1 - now) / (1 - product)) + state["exp_avg"] * (
            next / (1 - product * next)
        )
        return _C.div(ahead, _root_mean_square(state, grad, beta2) / (1 - beta2**t).sqrt() + eps)


class RAdam(_AdamVariant):
    """Adam that relies on the gradient's variance only as far as it is known."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    def _direction(self, state: dict[str, Tensor], grad: Tensor, t: Tensor, hyper: Any) -> Tensor:
        _, beta1, beta2, eps, *_ = hyper
        seen, most = 1 - beta2**t, 2 / (1 - beta2) - 1
        length = most - 2 * t * beta2**t / seen
        trust = ((length - 4) * (length - 2) * most / ((most - 4) * (most - 2) * length)).sqrt()
        scale = trust * seen.sqrt() / (_root_mean_square(state, grad, beta2) + eps)
        return _C.where(length > 5, scale, 1.0).mul(state["exp_avg"]).div(1 - beta1**t)
