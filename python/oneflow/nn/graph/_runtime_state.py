"""A graph's jobs and tensors as plain data, which runs without the source of the model.

``exe_plan`` lists the jobs, as the core saves them. ``manifest`` is JSON that says, for each, which
call it serves, the structure of its result and the names of its tensors; ``checksum`` covers it
and the order of the jobs.
"""

from __future__ import annotations

import copy
import json
import warnings
import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import oneflow
from oneflow import _C
from oneflow._C import Tensor
from oneflow._type_info import dtype_name
from oneflow.autograd import inference_mode, no_grad
from oneflow.nn.graph import _portable, _state
from oneflow.nn.graph._assignments import storage_of
from oneflow.nn.graph._build_tracer import BuildTracer
from oneflow.nn.graph._guards import Guards
from oneflow.nn.graph._structure import unflatten
from oneflow.nn.graph._tracing import Compiled, named_tensors

if TYPE_CHECKING:
    from oneflow.nn.graph._runner import Runner

_FORMAT = 1


def _checksum(manifest: str, jobs: list[bytes]) -> int:
    total = zlib.crc32(manifest.encode())
    for job in jobs:
        total = zlib.crc32(job, total)
    return total


def _geometry(tensor: Tensor) -> list[Any]:
    shape, strides = list(tensor.shape), list(tensor.stride())
    return [dtype_name(tensor.dtype), shape, strides, tensor.storage_offset()]


def _current_plans(graph: Any, runner: Runner) -> dict[str, Compiled]:
    """Every plan by the text of its call. One that is out of date is traced again."""
    for key, compiled in list(runner.plans.items()):
        if compiled.ports:
            raise RuntimeError(
                "runtime_state_dict: a plan on global tensors holds for one rank of one job, and "
                "cannot be saved; save the state_dict()"
            )
        if not compiled.guards.hold():
            examples = [
                _C.empty(shape, dtype=dtype, device=device, requires_grad=flag)
                for shape, dtype, device, flag, _ in key[2:]
            ]
            runner.prepare(graph, key, examples)
    plans = {text: each for text, each in runner.loaded.items() if each.guards.hold()}
    plans |= {_portable.call_text(key, strict=True): each for key, each in runner.plans.items()}
    for assignment in (each for compiled in plans.values() for each in compiled.assignments):
        if assignment.is_read:
            raise RuntimeError(
                f"runtime_state_dict: {assignment.place.name!r} changes shape from call to call, "
                "which a saved job cannot follow"
            )
    if not plans:
        raise RuntimeError("runtime_state_dict: the graph has no plan yet; call it first")
    return plans


def save(graph: Any, runner: Runner, with_eager: bool) -> dict[str, Any]:
    plans = _current_plans(graph, runner)
    named = _state.own_tensors(runner) | _state.free_tensors(runner)
    by_storage = {storage_of(tensor): name for name, tensor in reversed(named.items())}
    used, entries = {}, []
    for text, compiled in plans.items():
        states = []
        for _, tensor in compiled.plan.states():
            name = by_storage[storage_of(tensor)]
            used[name] = named[name].detach()
            states.append([name, _geometry(tensor)])
        result = _portable.encode(compiled.result, named=True)
        entries.append(
            {"call": text, "result": result, "states": states, "trains": compiled.trains}
        )
    trainer = runner.trainer
    manifest = json.dumps(
        {
            "format": _FORMAT,
            "plans": entries,
            "tensors": {name: _geometry(tensor) for name, tensor in used.items()},
            "update": repr(trainer.structure()),
            "scheduled": any(scheduler is not None for scheduler in trainer.schedulers),
        }
    )
    left_out = () if with_eager else named_tensors(runner.modules)
    jobs = [compiled.plan.save() for compiled in plans.values()]
    inputs, _, outputs = next(iter(plans.values())).plan.boundary()
    return {
        "oneflow_version": oneflow.__version__,
        "graph_name": runner.name,
        "job_id": _checksum("", jobs),
        "inputs": [(tuple(shape), dtype_name(dtype)) for _, shape, dtype in inputs],
        "outputs": [(tuple(shape), dtype_name(dtype)) for _, shape, dtype in outputs],
        "states": copy.deepcopy({name: used[name] for name in used if name not in left_out}),
        "training": _state.training_state(runner) if any(e["trains"] for e in entries) else {},
        "exe_plan": jobs,
        "manifest": manifest,
        "checksum": _checksum(manifest, jobs),
    }


def _refuse(reason: str) -> ValueError:
    return ValueError(f"load_runtime_state_dict: {reason}")


def _read_manifest(saved: Mapping[str, Any]) -> Any:
    if saved["checksum"] != _checksum(saved["manifest"], saved["exe_plan"]):
        raise _refuse("the state is damaged: its checksum does not match")
    manifest = json.loads(saved["manifest"])
    if manifest["format"] != _FORMAT:
        raise _refuse(f"the state has format {manifest['format']}; this version reads {_FORMAT}")
    return manifest


def _bind(runner: Runner, manifest: Any, values: Mapping[str, Any]) -> dict[str, Tensor]:
    """The tensor for each name: the graph's own, or else a copy of the saved one."""
    own = _state.own_tensors(runner) | runner.loaded_tensors
    bound = {}
    for name, geometry in manifest["tensors"].items():
        if name not in own and name not in values:
            raise _refuse(
                f"neither the graph nor the state has {name}; "
                "save with runtime_state_dict(with_eager=True), or load into a graph with the model"
            )
        for tensor in (table[name] for table in (own, values) if name in table):
            if not isinstance(tensor, Tensor) or _geometry(tensor) != geometry:
                raise _refuse(f"{name} must have the dtype, shape, strides and offset {geometry}")
        bound[name] = own[name] if name in own else copy.deepcopy(values[name].detach())
    return bound


def _load_plan(runner: Runner, entry: Any, job: bytes, bound: dict[str, Tensor]) -> Compiled:
    def state_for(index: int, _: str) -> Tensor:
        name, geometry = entry["states"][index]
        tensor, (dtype, shape, strides, offset) = bound[name], geometry
        if _geometry(tensor) == geometry:
            return tensor
        return tensor.detach().view(getattr(_C, dtype)).as_strided(shape, strides, offset)

    plan = _C._load_plan(job, runner.workspace, state_for)
    result = _portable.decode(entry["result"])
    unflatten(result, [None] * len(plan.boundary()[2]))
    compiled = Compiled(plan, result, Guards())
    compiled.trains = bool(entry["trains"])
    return compiled


def _check_training(runner: Runner, manifest: Any, training: Any) -> None:
    trainer = runner.trainer
    if trainer.optimizers and manifest["update"] != repr(trainer.structure()):
        raise _refuse("the graph's optimizers differ from those of the saved one")
    if trainer.optimizers and _state.check_flat(runner, training):
        raise _refuse("the graph's grad scaler differs from that of the saved one")
    int(training.get(_state.STEP, 0))


def load(graph: Any, runner: Runner, saved: Mapping[str, Any]) -> None:
    if not isinstance(saved, Mapping):
        raise TypeError(f"load_runtime_state_dict: expected a mapping, got {type(saved).__name__}")
    trainer = runner.trainer
    try:
        with inference_mode(False):
            manifest, values, training = _read_manifest(saved), saved["states"], saved["training"]
            _check_training(runner, manifest, training)
            bound = _bind(runner, manifest, values)
            plans = {
                str(entry["call"]): _load_plan(runner, entry, job, bound)
                for entry, job in zip(manifest["plans"], saved["exe_plan"], strict=True)
            }
        version, frozen = saved["oneflow_version"], manifest["scheduled"] and not trainer.optimizers
    except (LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise _refuse(f"the state is damaged: {error!r}") from error
    if version != oneflow.__version__:
        warnings.warn(f"the graph was saved by OneFlow {version}", stacklevel=3)
    if frozen:
        message = "the graph was saved with a scheduler and has none now, so its rate stays fixed"
        warnings.warn(message, stacklevel=3)

    # Nothing has changed so far.
    slots, operands = _state.state_slots(runner), trainer.operands()
    with no_grad():
        for name, tensor in bound.items():
            if name in values and name not in operands:
                tensor.copy_(values[name])
            if name in slots:
                optimizer, param, key = slots[name]
                optimizer.state[param][key] = tensor
    _state.load_training_state(runner, training)
    own = _state.own_tensors(runner)
    runner.loaded_tensors.update({name: each for name, each in bound.items() if name not in own})
    guards = BuildTracer(runner, graph.build).guards_without_trace()
    for compiled in plans.values():
        compiled.guards = guards
    runner.plans.clear()
    runner.loaded = plans
