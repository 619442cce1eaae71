"""What the optimizers whose step is one op for each parameter group have in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow.autograd import enable_grad
from oneflow.optim.optimizer import Optimizer, ParamsT


def step_counter(count: float) -> Tensor:
    return _C.full((), count, dtype=_C.float32, device="cpu")


class FusedOptimizer(Optimizer):
    """Hyper-parameters and step counts are operands of the update op, not constants in it.

    A recorded step therefore stays right when the rate changes or the count advances.
    """

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        name = type(self).__name__
        if defaults["differentiable"]:
            raise NotImplementedError(f"{name}: differentiable=True is not supported")
        for option in ("lr", "momentum", "eps", "weight_decay"):
            value = defaults.get(option, 0)
            if (isinstance(value, Tensor) and value.numel() != 1) or not value >= 0:
                raise ValueError(f"{name}: {option} must be one number >= 0, got {value}")
        super().__init__(params, defaults)

    def _hyper_parameters(self, group: dict[str, Any]) -> tuple[Any, ...]:
        """The group's numbers, in the order that the update op reads them."""
        raise NotImplementedError

    def _update(
        self, group: dict[str, Any], params: list[Tensor], grads: list[Tensor], hyper: Tensor
    ) -> None:
        """Makes any state that is missing, then calls the update op."""
        raise NotImplementedError

    def _hyper_operand(self, index: int, group: dict[str, Any]) -> Tensor:
        """One lasting tensor for each group, rewritten when its options change."""
        operands: dict[int, tuple[list[float], Tensor]] = vars(self).setdefault("_operands", {})
        values = list(map(float, self._hyper_parameters(group)))
        known = operands.get(index)
        if known is None or known[0] != values:
            fresh = _C.tensor(values, dtype=_C.float64, device="cpu")
            known = operands[index] = (values, fresh if known is None else known[1].copy_(fresh))
        return known[1]

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates each parameter that has a gradient, and returns ``closure()`` if given."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        for index, group in enumerate(self.param_groups):
            params, grads = [], []
            for param in group["params"]:
                grad = param.grad
                if grad is not None:
                    params.append(param)
                    grads.append(grad)
            if params:
                self._update(group, params, grads, self._hyper_operand(index, group))
        return loss

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Older checkpoints lack the newer options, and hold step counts as plain numbers.
        super().__setstate__(state)
        for group in self.param_groups:
            for option, default in self.defaults.items():
                group.setdefault(option, default)
            for param in group["params"]:
                if "step" in self.state.get(param, ()):
                    self.state[param]["step"] = step_counter(float(self.state[param]["step"]))
