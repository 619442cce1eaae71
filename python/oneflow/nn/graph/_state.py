"""A graph's ``state_dict``: its modules, and under flat names all else that training changes."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow.autograd import inference_mode, no_grad
from oneflow.nn.graph._tracing import named_tensors
from oneflow.nn.graph._training import state_name
from oneflow.optim._fused import step_counter

if TYPE_CHECKING:
    from oneflow.nn.graph._runner import Runner

STEP = "System-Train-TrainStep"
SCHEDULE = "System-Train-Schedule"
FREE = "FreeEagerTensor-"


def state_slots(runner: Runner) -> dict[str, tuple[Any, Tensor, str]]:
    """Each name that optimizer state has or can get, with its optimizer, parameter and key."""
    names = {id(tensor): name for name, tensor in named_tensors(runner.modules).items()}
    slots = {}
    for _, optimizer, _, group in runner.trainer.groups():
        keys = list(filter(None, optimizer._state_keys(group)))
        for param in group["params"]:
            for key in (*keys, *optimizer.state.get(param, ())) if id(param) in names else ():
                slots[state_name(names[id(param)], key)] = optimizer, param, key
    return slots


def optimizer_tensors(runner: Runner) -> dict[str, Tensor]:
    return {
        name: value
        for name, (optimizer, param, key) in state_slots(runner).items()
        if isinstance(value := optimizer.state.get(param, {}).get(key), Tensor)
    }


def own_tensors(runner: Runner) -> dict[str, Tensor]:
    """The tensors that the graph's modules and optimizers have, by name."""
    with inference_mode(False):
        operands = runner.trainer.operands()
    return named_tensors(runner.modules) | optimizer_tensors(runner) | operands


def free_tensors(runner: Runner) -> dict[str, Tensor]:
    """The other tensors that plans use. Loaded ones keep the names that they were saved under."""
    found = dict(runner.loaded_tensors)
    number = 0
    for tensor in runner.other_tensors(own_tensors(runner) | found):
        while f"{FREE}{number}" in found:
            number += 1
        found[f"{FREE}{number}"] = tensor
    return found


def training_state(runner: Runner) -> dict[str, Any]:
    """The numbers that the host keeps."""
    trainer = runner.trainer
    state: dict[str, Any] = {STEP: _C.tensor([trainer.steps], device="cpu")}
    if trainer.loss_scale is not None:
        state |= trainer.loss_scale.state_dict()
    schedules = [
        {
            "param_groups": [
                {name: value for name, value in group.items() if name != "params"}
                for group in optimizer.param_groups
            ],
            "lr_scheduler": None if scheduler is None else scheduler.state_dict(),
        }
        for optimizer, scheduler in zip(trainer.optimizers, trainer.schedulers, strict=True)
    ]
    return state | ({SCHEDULE: copy.deepcopy(dict(enumerate(schedules)))} if schedules else {})


def state_dict(runner: Runner, destination: Any) -> Any:
    for name, module in runner.modules.items():
        destination[name] = module.state_dict()
    plans = runner.all_plans()
    if runner.trainer.steps or any(compiled.trains for compiled in plans):
        destination.update(training_state(runner))
    flat = optimizer_tensors(runner) | free_tensors(runner) | runner.pending
    destination.update({name: tensor.detach() for name, tensor in flat.items()})
    return destination


def _check_like(name: str, value: Any, shape: Any) -> None:
    if not isinstance(value, Tensor) or value.shape != shape:
        got = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
        raise RuntimeError(
            f"load_state_dict: {name} must be a tensor of shape {tuple(shape)}, got {got}"
        )


def _check_schedule(runner: Runner, saved: Any) -> None:
    trainer = runner.trainer
    expected = [
        (len(optimizer.param_groups), scheduler is not None)
        for optimizer, scheduler in zip(trainer.optimizers, trainer.schedulers, strict=True)
    ]
    try:
        entries = [saved[number] for number in range(len(saved))]
        got = [(len(each["param_groups"]), each["lr_scheduler"] is not None) for each in entries]
    except (TypeError, LookupError):
        raise RuntimeError(f"load_state_dict: {SCHEDULE} is damaged") from None
    if got != expected:
        raise RuntimeError(
            f"load_state_dict: the graph's optimizers have (groups, scheduler) {expected}, "
            f"but the saved ones {got}"
        )


def check_flat(runner: Runner, flat: Mapping[str, Any]) -> list[str]:
    """Raises if an entry does not fit, and returns the names that mean nothing to this graph."""
    slots, free, host = state_slots(runner), free_tensors(runner), training_state(runner)
    unexpected = []
    for name, value in flat.items():
        if name == SCHEDULE and name in host:
            _check_schedule(runner, value)
        elif name in host:
            _check_like(name, value, (1,))
        elif name in slots:
            optimizer, param, key = slots[name]
            _check_like(name, value, () if key in optimizer._scalar_keys else param.shape)
        elif name in free:
            _check_like(name, value, free[name].shape)
        elif not (str(name).startswith(FREE) and isinstance(value, Tensor)):
            unexpected.append(name)
    return unexpected


def load_flat(runner: Runner, flat: Mapping[str, Any]) -> None:
    slots, free = state_slots(runner), free_tensors(runner)
    with inference_mode(False), no_grad():
        for name, (optimizer, param, key) in slots.items():
            if name in flat:
                state = optimizer.state[param]
                if state.get(key) is None:
                    is_scalar = key in optimizer._scalar_keys
                    state[key] = step_counter(0, param) if is_scalar else _C.empty_like(param)
                state[key].copy_(flat[name])
            elif STEP in flat:  # The saved run had not made this yet.
                optimizer.state.get(param, {}).pop(key, None)
        for name, value in flat.items():
            if name in free:
                free[name].copy_(value)
            elif name.startswith(FREE):
                runner.pending[name] = value.detach().clone()
    load_training_state(runner, flat)


def load_training_state(runner: Runner, flat: Mapping[str, Any]) -> None:
    trainer = runner.trainer
    trainer.steps = int(flat.get(STEP, trainer.steps))
    if trainer.loss_scale is not None:
        trainer.loss_scale.load_state_dict(dict(flat))
    if SCHEDULE in flat:
        for number, optimizer in enumerate(trainer.optimizers):
            saved = copy.deepcopy(flat[SCHEDULE][number])
            for group, options in zip(optimizer.param_groups, saved["param_groups"], strict=True):
                group.update(options, params=group["params"])
            if trainer.schedulers[number] is not None:
                trainer.schedulers[number].load_state_dict(saved["lr_scheduler"])


def load_state_dict(runner: Runner, state: Mapping[str, Any], strict: bool) -> None:
    if not isinstance(state, Mapping):
        raise TypeError(f"load_state_dict: expected a mapping, got {type(state).__name__}")
    flat = {name: value for name, value in state.items() if name not in runner.modules}
    unexpected = check_flat(runner, flat)
    missing = [name for name in runner.modules if name not in state]
    if strict and (missing or unexpected):
        raise RuntimeError(
            f"load_state_dict: the state does not fit {runner.name}: "
            f"missing key(s) {missing}, unexpected key(s) {unexpected}"
        )
    for name, module in runner.modules.items():
        if name in state:
            module.load_state_dict(state[name], strict)
    load_flat(runner, {name: value for name, value in flat.items() if name not in unexpected})


def apply_pending(runner: Runner) -> None:
    """Gives the free tensors that a trace has found the values loaded for them."""
    for name, tensor in free_tensors(runner).items() if runner.pending else ():
        if name in runner.pending:
            value = runner.pending.pop(name)
            _check_like(name, value, tensor.shape)
            with no_grad():
                tensor.copy_(value)
