"""Running Python code once on lazy tensors, to get a plan and all that calling it takes."""

from __future__ import annotations

import contextlib
import functools
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from oneflow import _C, _resources
from oneflow._C import Tensor
from oneflow.autograd._passes import intercept_backward
from oneflow.nn.graph._assignments import Assignment, storage_of, take_assignments, trace_carries
from oneflow.nn.graph._global_ports import Ports, example_of
from oneflow.nn.graph._guards import Guards
from oneflow.nn.graph._inputs import Input
from oneflow.nn.graph._structure import Objects, Structure, arguments_of, flatten, unflatten
from oneflow.nn.graph._surroundings import Surroundings
from oneflow.nn.modules._calling import intercept_calls
from oneflow.nn.modules.module import Module
from oneflow.nn.parameter import Parameter

# A trace changes modules for a while, and threads may share them.
_one_at_a_time = threading.RLock()


class Compiled:
    """A plan, with what it was traced under and what turns its outputs into a result."""

    def __init__(self, plan: _C._Plan, result: Structure, guards: Guards) -> None:
        self.plan, self.result, self.guards = plan, result, guards
        self.assignments: list[Assignment] = []
        self.resources = _resources.snapshot()
        self.trains = False
        # Those of the arguments, if the job writes to one.
        self.strides: list[tuple[int, ...]] | None = None
        self.last_used = 0
        self.ports: Ports | None = None
        self.run: Callable[[Sequence[Tensor]], tuple[tuple[Tensor, ...], bool] | None] = plan.run

    def use_ports(self, ports: Ports) -> None:
        self.ports, self.run = ports, functools.partial(ports.run, self.plan)
        self.guards.shards(ports.captured)

    def takes(self, tensors: list[Tensor]) -> bool:
        if self.ports is not None and not self.ports.takes(tensors):
            return False
        return self.strides is None or self.strides == [tensor.stride() for tensor in tensors]

    def finish(self, outputs: tuple[Tensor, ...]) -> Any:
        for assignment in self.assignments:
            assignment.store(outputs)
        return unflatten(self.result, outputs)


@contextlib.contextmanager
def paused() -> Iterator[None]:
    previous = _C._pause_tracing(True)
    try:
        yield
    finally:
        _C._pause_tracing(previous)


class Tracer:
    """One tracing of ``function``. Subclasses say what nn.Graph and ``compile`` do differently."""

    micro_batches = 1
    guards_everything = False

    def __init__(self, function: Callable[..., Any], modules: dict[str, Module]) -> None:
        self.function, self.modules = function, modules
        self.surroundings = Surroundings(self.guards_everything)
        self.guards = Guards()
        self.inputs: list[Input] = []
        self.ports = Ports(1)
        self._exact_strides = False
        self._scope = ""

    def found_module(self, module: Module) -> None:
        """Called for each module that the function can reach, before it runs."""

    def call_module(self, module: Module, path: str, call: Callable[[Any], Any], given: Any) -> Any:
        return call(given)

    def backward(self, roots: tuple[Tensor, ...], seeds: Any, run: Callable[[Any], Any]) -> None:
        run(seeds)

    def call_function(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.function(*args, **kwargs)

    def complete(self, outputs: list[Tensor], assignments: list[Assignment]) -> Tensor | None:
        """Traces what follows the function, and returns the gate of the section "apply"."""
        return None

    def own_tensors(self) -> list[Tensor]:
        """What ``complete`` has used beyond the function's surroundings."""
        return []

    def look_around(self, arguments: Any = None) -> None:
        # Weakly, as a cycle would keep the graph's memory until the collector runs.
        tracer = weakref.proxy(self)
        self.surroundings = Surroundings(self.guards_everything, lambda m: tracer.found_module(m))
        for name, module in self.modules.items():
            self.surroundings.add_module(module, name)
        self.surroundings.add(self.function)
        self._add_leaves(arguments)

    def trace(
        self, key: tuple[Any, ...], tensors: list[Tensor], workspace: _C._Workspace
    ) -> Compiled:
        examples = [self._example(tensor) for tensor in tensors]
        with _one_at_a_time:
            compiled = self._attempt(key, examples, workspace)
            if any(each.is_in_doubt for each in self.inputs):
                self.surroundings.restore()
                self._exact_strides = True
                compiled = self._attempt(key, examples, workspace)
            # See Note [Assigned tensors].
            if any(each.is_read for each in compiled.assignments):
                effects = [(place, place.get()) for place in self.surroundings.changed()]
                self.surroundings.restore()
                if any([each.start_carrying() for each in compiled.assignments]):
                    compiled = self._attempt(key, examples, workspace)
                else:
                    for place, value in effects:
                        place.put(value)
        if self._exact_strides or any(each.is_written for each in self.inputs):
            compiled.strides = [tensor.stride() for tensor in tensors]
        return compiled

    def _add_leaves(self, structure: Any) -> None:
        """Modules and functions among the arguments have state too."""
        if type(structure) is tuple:
            kind, _, detail, children = structure
            if kind == "value":
                self.surroundings.add(detail)
            for child in children:
                self._add_leaves(child)

    def _example(self, tensor: Tensor) -> tuple[Tensor, bool]:
        if type(tensor) is not Tensor and not issubclass(type(tensor), Parameter):
            raise _C.TracingError(
                f"a graph takes plain tensors, got a {type(tensor).__name__}; "
                "pass x.as_subclass(flow.Tensor)"
            )
        example, count = tensor.detach(), self.micro_batches
        if count > 1:
            if example.dim() == 0 or len(example) % count:
                raise RuntimeError(
                    f"gradient accumulation cuts each input into {count} equal parts along "
                    f"dimension 0, got shape {tuple(example.shape)}"
                )
            example = example[: len(example) // count]
        if tensor.is_global:
            example = example_of(tensor, example.shape)
        return example, tensor.requires_grad

    def _around_module(self, module: Module, call: Callable[[Any], Any], given: Any) -> Any:
        outer = self._scope
        if id(module) not in self.surroundings.paths:
            # One made by the traced code itself dies with the trace.
            if any(tensor.is_lazy for tensor in (*module.parameters(), *module.buffers())):
                return call(given)
            self.surroundings.add_module(module, f"{outer}.{type(module).__name__}".lstrip("."))
        self._scope = self.surroundings.paths[id(module)]
        _C._trace_scope(self._scope)
        try:
            return self.call_module(module, self._scope, call, given)
        finally:
            self._scope = outer
            _C._trace_scope(outer)

    def _attempt(
        self, key: tuple[Any, ...], examples: list[tuple[Tensor, bool]], workspace: _C._Workspace
    ) -> Compiled:
        self.guards, self.ports = Guards(), Ports(self.micro_batches)
        self.look_around(key[0])
        _C._begin_trace()
        try:
            result, assignments, gate = self._record(key, examples)
            plan = _C._finish_trace(workspace, self.micro_batches, gate)
        except BaseException:
            _C._abandon_trace()
            self.surroundings.restore()
            raise
        storages = {storage_of(tensor) for _, tensor in plan.states()}
        for assignment in assignments:
            assignment.learn_reads(storages)
        unread = [assignment for assignment in assignments if not assignment.is_read]
        for assignment in unread:
            assignment.add_guard(self.guards)
        self.surroundings.add_guards(self.guards, [assignment.place for assignment in unread])
        # The plan follows its own states. Of the others, the code may have read the shape or dtype.
        self.guards.kinds(
            [
                tensor
                for tensor, _ in self.surroundings.tensors
                if not tensor.is_lazy and storage_of(tensor) not in storages
            ]
        )
        compiled = Compiled(plan, result, self.guards)
        compiled.assignments = assignments
        found = (*named_tensors(self.modules).values(), *(t for t, _ in self.surroundings.tensors))
        captured = {
            id(t): t for t in (*found, *self.own_tensors()) if t.is_global and not t.is_lazy
        }
        self.ports.captured = list(captured.values())
        self.ports.written = [i for i, each in enumerate(self.inputs) if each.is_written]
        if self.ports:
            compiled.use_ports(self.ports)
        return compiled

    def _record(
        self, key: tuple[Any, ...], examples: list[tuple[Tensor, bool]]
    ) -> tuple[Structure, list[Assignment], Tensor | None]:
        for name, tensor in named_tensors(self.modules).items():
            _C._trace_capture(tensor, name)
        self.inputs = [
            Input(example, self.ports.trace_input(example), flag, self._exact_strides)
            for example, flag in examples
        ]
        inputs = [each.tensor for each in self.inputs]
        with intercept_calls(self._around_module), intercept_backward(self.backward):
            value = self.call_function(*arguments_of(key, inputs))
        for each in self.inputs:
            each.write_back()
        result, outputs = flatten(value, Objects.COPY)
        for output in outputs:
            self.ports.trace_output(output)
        assignments = take_assignments(self.surroundings)
        stored = [assignment for assignment in assignments if not assignment.carried]
        for assignment in stored:
            assignment.trace_outputs(self.ports)
        trace_carries([assignment for assignment in assignments if assignment.carried])
        gate = self.complete(outputs, assignments)
        # A search for layouts may have given the parameters new pieces.
        for name, tensor in named_tensors(self.modules).items():
            if tensor.is_global:
                _C._trace_capture(tensor, name)
        # The core has not met a tensor that was used through `data` or `detach()` alone.
        for tensor, _ in self.surroundings.tensors:
            _C._trace_capture(tensor, "")
        return result, stored, gate


def named_tensors(modules: dict[str, Module]) -> dict[str, Tensor]:
    """The parameters and buffers by path; a tied one has its first."""
    found: dict[int, tuple[str, Tensor]] = {}
    for prefix, module in modules.items():
        for name, tensor in (*module.named_parameters(prefix), *module.named_buffers(prefix)):
            found.setdefault(id(tensor), (name, tensor))
    return dict(found.values())
