"""What a training graph adds to ``build``: the traced update, and the host's part of each step."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow._global import factory_layout
from oneflow.amp import GradScaler, StaticGradScaler
from oneflow.autograd import inference_mode, no_grad
from oneflow.nn.graph._guards import Guards
from oneflow.nn.graph._loss_scale import LossScale
from oneflow.nn.graph._parallel import reduce_gradients
from oneflow.nn.graph._tracing import paused
from oneflow.nn.utils.clip_grad import get_total_norm
from oneflow.optim._fused import FusedOptimizer
from oneflow.optim.optimizer import Optimizer

Group = dict[str, Any]


def _check_optimizer(optimizer: Any) -> None:
    name = type(optimizer).__name__
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"add_optimizer: expected an Optimizer, got {name}")
    if getattr(optimizer.step, "__func__", None) is not FusedOptimizer.step:
        raise TypeError(
            f"add_optimizer: {name} cannot be traced, as it has a step() of its own; "
            "use one of flow.optim's optimizers, or train eagerly"
        )


def _check_scheduler(scheduler: Any, optimizer: Optimizer) -> None:
    name = type(scheduler).__name__
    if getattr(scheduler, "optimizer", None) is not optimizer:
        raise AssertionError(f"add_optimizer: lr_sch, a {name}, does not schedule this optimizer")
    try:
        inspect.signature(scheduler.step).bind()
    except TypeError:
        raise TypeError(
            f"add_optimizer: {name}.step() needs arguments; "
            "leave lr_sch out and step it yourself between calls"
        ) from None


def _norm_type(group: Group) -> float | None:
    """The order of the norm that the group is clipped by, if it is."""
    if group.get("clip_grad_max_norm") is None or group.get("clip_grad_norm_type") is None:
        return None
    return float(group["clip_grad_norm_type"])


class Trainer:
    """The optimizers, schedulers and loss scale of a graph. All of their state stays theirs."""

    def __init__(self) -> None:
        self.optimizers: list[FusedOptimizer] = []
        self.schedulers: list[Any] = []
        self.loss_scale: LossScale | None = None
        self.steps = 0
        self._max_norms: dict[str, tuple[float, Tensor]] = {}

    def add(self, optimizer: Any, scheduler: Any) -> None:
        _check_optimizer(optimizer)
        if scheduler is not None:
            _check_scheduler(scheduler, optimizer)
        self.optimizers.append(optimizer)
        self.schedulers.append(scheduler)

    def set_scaler(self, scaler: Any) -> None:
        if scaler is not None and not isinstance(scaler, GradScaler | StaticGradScaler):
            raise TypeError(
                "set_grad_scaler: expected a GradScaler or a StaticGradScaler, "
                f"got {type(scaler).__name__}"
            )
        if isinstance(scaler, GradScaler) and not scaler.is_enabled():
            scaler = None
        with inference_mode(False):
            self.loss_scale = None if scaler is None else LossScale(scaler)

    def groups(self) -> Iterator[tuple[str, FusedOptimizer, int, Group]]:
        for number, optimizer in enumerate(self.optimizers):
            for index, group in enumerate(optimizer.param_groups):
                yield f"{number}-{index}", optimizer, index, group

    def parameters(self) -> list[Tensor]:
        return list({id(p): p for *_, group in self.groups() for p in group["params"]}.values())

    def check_parameters(self, names: dict[int, str]) -> None:
        seen = set()
        for _, optimizer, index, group in self.groups():
            for param in {id(each): each for each in group["params"]}.values():
                if param.requires_grad and id(param) not in names:
                    raise ValueError(
                        f"group {index} of {type(optimizer).__name__} has a parameter of shape "
                        f"{tuple(param.shape)} that is in none of the graph's modules"
                    )
                if param.requires_grad and id(param) in seen:
                    raise ValueError(f"{names[id(param)]} belongs to two optimizers")
                seen.add(id(param))

    def operands(self) -> dict[str, Tensor]:
        """The tensors through which a job reads the hyper-parameters, brought up to date."""
        operands = {}
        for label, optimizer, index, group in self.groups():
            scale = float(group.get("lr_scale", 1.0))
            operands[f"System-Hyper-{label}"] = optimizer._hyper_operand(index, group, scale)
            if _norm_type(group) is not None:
                limit, known = float(group["clip_grad_max_norm"]), self._max_norms.get(label)
                if known is None or known[0] != limit:
                    fresh = _C.tensor(limit, dtype=_C.float64, device="cpu")
                    self._max_norms[label] = limit, known[1].copy_(fresh) if known else fresh
                operands[f"System-MaxNorm-{label}"] = self._max_norms[label][1]
        if self.loss_scale is not None:
            self.loss_scale.write(next(iter(operands.values()), self.loss_scale.operand).device)
            operands["System-LossScale"] = self.loss_scale.operand
        return operands

    def before_call(self) -> None:
        self._run_hooks("step_pre")
        with factory_layout(None):
            self.operands()

    def after_call(self, applied: bool) -> None:
        if self.loss_scale is not None:
            self.loss_scale.read()
        if applied:
            self.steps += 1
            self._run_hooks("step_post")
            for scheduler in self.schedulers:
                if scheduler is not None:
                    scheduler.step()

    def _run_hooks(self, event: str) -> None:
        for optimizer in self.optimizers:
            if "_hook_tables" in vars(optimizer):
                for hook in tuple(optimizer._hooks(event).values()):
                    hook(optimizer, (optimizer,), {})

    def structure(self) -> list[Any]:
        """The options that a traced update depends on."""
        return [
            (optimizer._structure(group), _norm_type(group))
            for optimizer in self.optimizers
            for group in optimizer.param_groups
        ]

    def add_guards(self, guards: Guards) -> None:
        guards.size(self.optimizers, len(self.optimizers))
        if not self.optimizers:
            return
        guards.entry(vars(self), "loss_scale", self.loss_scale)
        for optimizer in self.optimizers:
            guards.entry(vars(optimizer), "state", optimizer.state)
            guards.entry(vars(optimizer), "param_groups", optimizer.param_groups)
            guards.items(optimizer.param_groups, list(optimizer.param_groups))
        for _, optimizer, _, group in self.groups():
            guards.entry(group, "params", group["params"])
            guards.items(group["params"], list(group["params"]))
            for param in group["params"]:
                if param in optimizer.state:
                    state = optimizer.state[param]
                    guards.entry(optimizer.state, param, state)
                    for key, value in state.items():
                        if isinstance(value, Tensor):
                            guards.entry(state, key, value)
        structure = self.structure()
        guards.check(lambda: self.structure() == structure)

    @no_grad()
    def trace_update(
        self, micro_batches: int, scaled: bool, names: dict[int, str]
    ) -> Tensor | None:
        """Traces all that follows the backward pass, and returns the gate of the update."""
        params = self.parameters()
        grads = {id(param): grad for param in params if (grad := param.grad) is not None}
        if not grads:
            raise RuntimeError(
                "the graph has an optimizer, but none of its parameters got a gradient; "
                "call loss.backward() in build()"
            )
        if micro_batches > 1:
            grads = _trace_sums(grads)
        _C._trace_section("update")
        grads = reduce_gradients(params, grads)
        if micro_batches > 1:
            grads = {key: total / micro_batches for key, total in grads.items()}
        gate = None
        if self.loss_scale is not None and scaled:
            inverse = self.loss_scale.inverse()
            grads = {key: grad * inverse.to(grad.device) for key, grad in grads.items()}
            gate = _trace_all_finite(list(grads.values()), inverse.device)
            self.loss_scale.trace_adjustment(gate)
        _C._trace_section("apply")
        with paused():
            operands = self.operands()
        for label, optimizer, _, group in self.groups():
            params = [param for param in group["params"] if id(param) in grads]
            if not params:
                continue
            with paused():
                optimizer._ensure_state(group, params)
            for param in params:
                for key, value in optimizer.state.get(param, {}).items():
                    if isinstance(value, Tensor):
                        if value.is_global and value.shape == param.shape:
                            _C._respread(value, _C._sbp_of(param))
                        _C._trace_capture(value, state_name(names[id(param)], key))
            own, order = [grads[id(param)] for param in params], _norm_type(group)
            if order is not None:
                own = _trace_clip(own, operands[f"System-MaxNorm-{label}"], order)
            optimizer._update(group, params, own, operands[f"System-Hyper-{label}"])
        return gate


SHORT_KEYS = {"momentum_buffer": "momentum", "exp_avg": "m", "exp_avg_sq": "v"}


def state_name(parameter: str, key: str) -> str:
    return f"{parameter}-{SHORT_KEYS.get(key, key)}"


def _zeros_for(grad: Tensor) -> Tensor:
    """Unlike ``zeros_like``, contiguous, and partial where ``grad`` is."""
    if grad.is_global:
        return _C.zeros(grad.shape, dtype=grad.dtype, placement=grad.placement, sbp=grad.sbp)
    return _C.zeros(grad.shape, dtype=grad.dtype, device=grad.device)


def _trace_sums(grads: dict[int, Tensor]) -> dict[int, Tensor]:
    _C._trace_section("begin")
    sums = {key: _zeros_for(grad) for key, grad in grads.items()}
    _C._trace_section("step")
    for key, grad in grads.items():
        sums[key].add_(grad)
    return sums


def _trace_all_finite(grads: list[Tensor], device: _C.device) -> Tensor:
    """The same local answer on every rank, for one collective on each placement."""
    faults: dict[_C.device, list[Tensor]] = {}
    for grad in grads:
        fault = (~grad.isfinite()).any() if grad.is_global else ~grad.isfinite().all()
        faults.setdefault(grad.device, []).append(fault)
    return ~_C.stack([_C._gathered(_C.stack(own).any(), device) for own in faults.values()]).any()


def _trace_clip(grads: list[Tensor], max_norm: Tensor, order: float) -> list[Tensor]:
    total = get_total_norm(grads, order)
    scale = (max_norm.to(total.dtype) / (total + 1e-6)).clamp(max=1.0)
    return [grad * scale.to(grad.device, grad.dtype) for grad in grads]
