"""What the optimizers whose step is one op for each parameter group have in common."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, ClassVar

from oneflow import _C
from oneflow._C import Tensor
from oneflow._global import factory_layout
from oneflow.autograd import enable_grad
from oneflow.optim.optimizer import Optimizer, ParamsT

_device_of = operator.attrgetter("device")
_NOT_NEGATIVE = (
    "lr",
    "momentum",
    "eps",
    "weight_decay",
    "alpha",
    "lr_decay",
    "initial_accumulator_value",
)


def _operand_device(param: Tensor) -> _C.device | str:
    """A GPU's kernel reads counts and rates from its own memory, so that it can be replayed."""
    return _C._local_device(param.device) if param.is_cuda else "cpu"


def step_counter(count: float, param: Tensor) -> Tensor:
    # Ranks outside a parameter's placement do not count its steps, but may have to save them.
    device = param.device if param.is_global else _operand_device(param)
    with factory_layout(None):
        return _C.full((), count, dtype=_C.float32, device=device)


class FusedOptimizer(Optimizer):
    """Hyper-parameters and step counts are operands of the update op, not constants in it.

    A traced step therefore stays right when the rate changes or the count advances. A graph calls
    ``_ensure_state`` and ``_hyper_operand`` eagerly, traces ``_update``, and traces it again when
    ``_structure`` changes.
    """

    # The update op. It takes the parameters, the gradients, a list for each of `_state_keys`, the
    # hyper-parameters, and then the options that `_switches` names.
    _op: ClassVar[Callable[..., None]]
    _switches: ClassVar[tuple[str, ...]] = ("maximize",)

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        name = type(self).__name__
        if defaults.get("differentiable"):
            raise NotImplementedError(f"{name}: differentiable=True is not supported")
        for option in _NOT_NEGATIVE:
            value = defaults.get(option, 0)
            if (isinstance(value, Tensor) and value.numel() != 1) or not value >= 0:
                raise ValueError(f"{name}: {option} must be one number >= 0, got {value}")
        betas = defaults.get("betas", (0, 0))
        if len(betas) != 2 or not all(0 <= float(beta) < 1 for beta in betas):
            raise ValueError(f"{name}: expected two betas in [0, 1), got {betas}")
        super().__init__(params, defaults)

    def _hyper_parameters(self, group: dict[str, Any]) -> tuple[Any, ...]:
        """The group's numbers, in the order that the update op reads them. The rate is first."""
        raise NotImplementedError

    def _state_keys(self, group: dict[str, Any]) -> tuple[str | None, ...]:
        """The key in ``state`` of each list that the op takes, or None for one left empty."""
        raise NotImplementedError

    def _initial_state(self, group: dict[str, Any], param: Tensor, key: str) -> Tensor:
        return step_counter(0, param) if key in self._scalar_keys else _C.zeros_like(param)

    def _ensure_state(self, group: dict[str, Any], params: list[Tensor]) -> None:
        """Makes any state that is missing."""
        # The count comes last in the op, but first in PyTorch's state.
        keys = sorted(filter(None, self._state_keys(group)), key="step".__ne__)
        for param in params if keys else ():
            state = self.state[param]
            for key in keys:
                if state.get(key) is None:
                    state[key] = self._initial_state(group, param, key)

    def _structure(self, group: dict[str, Any]) -> tuple[Any, ...]:
        """All that ``_update`` takes from the group's options."""
        return self._state_keys(group), *[bool(group[name]) for name in self._switches]

    def _update(
        self, group: dict[str, Any], params: list[Tensor], grads: list[Tensor], hyper: Tensor
    ) -> None:
        """Calls the update op for each device. It makes no state and reads no value."""
        devices = list(map(_device_of, params))
        if set(devices) == {hyper.device}:
            self._update_on_one_device(group, params, grads, hyper)
            return
        for device in dict.fromkeys(devices):
            own, own_grads = (
                [tensor for tensor, each in zip(tensors, devices, strict=True) if each == device]
                for tensors in (params, grads)
            )
            self._update_on_one_device(group, own, own_grads, hyper.to(_operand_device(own[0])))

    def _update_on_one_device(
        self, group: dict[str, Any], params: list[Tensor], grads: list[Tensor], hyper: Tensor
    ) -> None:
        keys, *switches = self._structure(group)
        states = [self.state[param] for param in params] if any(keys) else []
        lists = [[state[key] for state in states] if key else [] for key in keys]
        type(self)._op(params, grads, *lists, hyper, *switches)

    def _hyper_operand(self, index: int, group: dict[str, Any], lr_scale: float = 1.0) -> Tensor:
        """One lasting tensor for each group, rewritten when its options change."""
        operands: dict[int, tuple[list[float], Tensor]] = vars(self).setdefault("_operands", {})
        values = list(map(float, self._hyper_parameters(group)))
        values[0] *= lr_scale
        known = operands.get(index)
        first = group["params"][0] if group["params"] else _C.empty(0, device="cpu")
        if known is not None and known[1].get_device() != first.get_device():
            known = None
        if known is None or known[0] != values:
            with factory_layout(None):
                fresh = _C.tensor(values, dtype=_C.float64, device="cpu")
            operand = known[1] if known else _C.empty_like(fresh, device=_operand_device(first))
            known = operands[index] = (values, operand.copy_(fresh, non_blocking=True))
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
                self._ensure_state(group, params)
                self._update(group, params, grads, self._hyper_operand(index, group))
        return loss

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Older checkpoints lack the newer options, and hold step counts as plain numbers.
        super().__setstate__(state)
        for group in self.param_groups:
            for option, default in self.defaults.items():
                group.setdefault(option, default)
            for param in group["params"]:
                own = self.state.get(param, {})
                for key in own.keys() & self._scalar_keys:
                    own[key] = step_counter(float(own[key]), param)
