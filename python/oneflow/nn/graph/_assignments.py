"""Tensors that traced code stores in Python objects, as in ``self.state = state``.

Note [Assigned tensors]: no lazy tensor outlives its trace. A value that the next call reads, and
that keeps its shape, is *carried*: the job copies it into the tensor that was there. Any other is
an extra output, stored after each call. Carrying overwrites, and a plain attribute may hold a
tensor that the user has elsewhere too, so it first gets a copy that graphs own. Whether a value is
read is known only from the finished job, which is then traced once more.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow.autograd import no_grad
from oneflow.nn.graph._global_ports import Ports
from oneflow.nn.graph._guards import Guards
from oneflow.nn.graph._places import Place
from oneflow.nn.graph._structure import Objects, flatten, holds_lazy, unflatten
from oneflow.nn.graph._surroundings import Surroundings
from oneflow.nn.parameter import Parameter

_owned: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()


def storage_of(tensor: Tensor) -> int:
    return tensor.untyped_storage()._cdata


def _outline(value: Any) -> Any:
    """What code can learn of a value whose tensors it does not use, their shapes aside."""
    if isinstance(value, Tensor):
        return value.numel() == 0
    if isinstance(value, dict):
        return list(value), [*map(_outline, value.values())]
    return [*map(_outline, value)] if isinstance(value, tuple | list) else type(value)


class Assignment:
    def __init__(self, place: Place, is_buffer: bool) -> None:
        self.place = place
        value = place.get()
        self._structure, self._new = flatten(value, Objects.COPY)
        if any(isinstance(tensor, Parameter) and tensor.is_lazy for tensor in self._new):
            raise _C.TracingError(
                f"{place.name!r} gets new parameters while a graph is traced; "
                "call the module once eagerly first"
            )
        self._old_structure, self._old = flatten(place.before, Objects.COPY)
        self._same_form = self._structure == self._old_structure and all(
            (old.shape, old.dtype, old.device) == (new.shape, new.dtype, new.device)
            for old, new in zip(self._old, self._new, strict=True)
        )
        self.carried = self._same_form and all(
            id(old) in _owned or (is_buffer and old.is_contiguous() and not old.requires_grad)
            for old in self._old
        )
        self.needs_grad = any(tensor.requires_grad for tensor in self._new if tensor.is_lazy)
        # For each tensor: itself if it is eager, or else its output and its traced shape.
        self._sources: list[Tensor | tuple[int, _C.Size]] = []
        self.is_read = False

    def trace_outputs(self, ports: Ports) -> None:
        for tensor in self._new:
            self._sources.append((len(ports.outputs), tensor.shape) if tensor.is_lazy else tensor)
            if tensor.is_lazy:
                ports.trace_output(tensor)

    def learn_reads(self, storages: set[int]) -> None:
        kept = {id(source) for source in self._sources}
        # A job shows only its own rank's reads of a global tensor, and all ranks must act alike.
        self.is_read = any(
            id(old) in kept or old.is_global or storage_of(old) in storages for old in self._old
        )
        self._new = []  # They hold the trace's whole backward graph.

    def start_carrying(self) -> bool:
        """Gives the place tensors of its own if the next trace should carry it."""
        if not (self.is_read and self._same_form):
            return False
        copies = [old.detach().clone() for old in self._old]
        _owned.update((id(tensor), tensor) for tensor in copies)
        self.place.put(unflatten(self._old_structure, copies))
        return True

    def add_guard(self, guards: Guards) -> None:
        place, outline = self.place, _outline(self.place.before)
        guards.check(lambda: bool(_outline(place.get()) == outline))

    def store(self, outputs: Sequence[Tensor]) -> None:
        tensors = []
        for source in self._sources:
            if isinstance(source, Tensor):
                tensors.append(source)
                continue
            output, shape = outputs[source[0]], source[1]
            if output.shape != shape:  # Micro-batches are joined, and the last one counts.
                output = output[-shape[0] :] if shape else output[-1]
            tensors.append(output)
        self.place.put(unflatten(self._structure, tensors))


def take_assignments(surroundings: Surroundings) -> list[Assignment]:
    """Finds where the trace has stored tensors, and puts back what was there."""
    found = []
    for place in surroundings.changed():
        is_buffer = id(place.holder) in surroundings.buffer_tables
        if holds_lazy(place.get()):
            found.append(Assignment(place, is_buffer))
            place.matter()
    for assignment in found:
        assignment.place.put(assignment.place.before)
    return found


@no_grad()
def trace_carries(assignments: list[Assignment]) -> None:
    # One new value may be another's old one, so all are read before any is written.
    pairs = [
        (old, new.clone())
        for assignment in assignments
        for old, new in zip(assignment._old, assignment._new, strict=True)
    ]
    for old, new in pairs:
        old.copy_(new)
