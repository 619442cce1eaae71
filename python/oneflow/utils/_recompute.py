"""The two ways in which ``checkpoint`` runs a function again during the backward pass."""

from __future__ import annotations

import contextlib
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from oneflow import _C, autograd, random
from oneflow._C import Tensor
from oneflow._nesting import map_tensors, tensors_in
from oneflow.amp.autocast_mode import capture_autocast
from oneflow.autograd._passes import current_pass
from oneflow.autograd.function import Function
from oneflow.autograd.graph import saved_tensors_hooks


class CheckpointError(RuntimeError):
    """The second run of a checkpointed function did not repeat the first."""


class Call:
    """A call without its tensor arguments, and the modes to repeat it in."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        preserve_rng_state: bool,
    ) -> None:
        values = (*args, *kwargs.values())
        self._function, self._names, self._count = function, tuple(kwargs), len(args)
        self._others = [None if isinstance(value, Tensor) else value for value in values]
        # A tensor passed twice is kept once, so that `is` gives the same answer in both runs.
        first: dict[int, int] = {}
        self._places = {
            place: first.setdefault(id(value), len(first))
            for place, value in enumerate(values)
            if isinstance(value, Tensor)
        }
        generators = random.default_generators() if preserve_rng_state else []
        self._rng_states = [(generator, generator.get_state()) for generator in generators]
        self._autocasts = capture_autocast()

    def tensors_of(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
        values = (*args, *kwargs.values())
        return list({index: values[place] for place, index in self._places.items()}.values())

    def run(self, tensors: tuple[Tensor, ...]) -> Any:
        values = list(self._others)
        for place, index in self._places.items():
            values[place] = tensors[index]
        kwargs = dict(zip(self._names, values[self._count :], strict=True))
        return self._function(*values[: self._count], **kwargs)

    @contextlib.contextmanager
    def original_modes(self) -> Iterator[None]:
        with contextlib.ExitStack() as blocks:
            if self._rng_states:
                blocks.enter_context(random.fork_rng())
                for generator, state in self._rng_states:
                    generator.set_state(state)
            blocks.enter_context(autograd.inference_mode(False))
            for block in self._autocasts():
                blocks.enter_context(block)
            yield


class _Keep(Function):
    """Saves tensors as any node does: checked for changes, and seen by an outer checkpoint."""

    @staticmethod
    def forward(ctx: Any, anchor: Tensor, *tensors: Tensor) -> Tensor:
        ctx.save_for_backward(*tensors)
        return anchor.clone()


class _Enough(BaseException):
    """Ends a second run early. Not an ``Exception``, which the function might catch."""


class _Slot:
    """What a node holds in place of a saved tensor."""

    def __init__(self, region: Region, tensor: Tensor) -> None:
        self.region, self.description = region, _describe(tensor)

    def unpack(self) -> Tensor:
        # A value goes with its slot when the node is released, and otherwise with the pass.
        values = current_pass().state.setdefault(_Slot, weakref.WeakKeyDictionary())
        if self not in values:
            values.update(self.region.recompute())
        entry: tuple[Tensor, int] = values[self]
        tensor, version = entry
        if tensor._version != version:
            raise CheckpointError(
                "checkpoint: the function changed in place a tensor that backward needs "
                f"({self.description}); use the out-of-place operation"
            )
        return tensor


def _describe(tensor: Tensor) -> tuple[Any, ...]:
    return tuple(tensor.shape), tensor.dtype, tensor.device


class Region:
    """Records the function's graph as usual, but with empty slots for the tensors it saves."""

    def __init__(
        self, call: Call, context: AbstractContextManager[Any], compare: bool, early_stop: bool
    ) -> None:
        self._call, self._context = call, context
        self._compare, self._early_stop = compare, early_stop
        self._slots: list[weakref.ref[_Slot]] = []
        self._complete = False

    def record(self, tensors: list[Tensor]) -> Any:
        # Makes a node even when only the function's weights require grad.
        anchor = _C.empty(0, device="cpu", requires_grad=True)
        self._inputs = _Keep.apply(anchor, *tensors).grad_fn
        with saved_tensors_hooks(self._pack, _Slot.unpack):
            result = self._call.run(tuple(tensors))
        self._complete = True
        return result

    def _pack(self, tensor: Tensor) -> _Slot:
        slot = _Slot(self, tensor)
        self._slots.append(weakref.ref(slot))
        return slot

    def recompute(self) -> dict[_Slot, tuple[Tensor, int]]:
        """Runs the function again, for the value and version of each slot that is still held."""
        found: list[tuple[Tensor, int]] = []
        expected = len(self._slots)
        # A function that runs backward itself needs its slots before it has made them all.
        stop = self._early_stop or not self._complete

        def collect(tensor: Tensor) -> Tensor:
            found.append((tensor, tensor._version))
            if stop and len(found) == expected:
                raise _Enough
            return tensor

        inputs = self._inputs.saved_tensors
        with (
            contextlib.suppress(_Enough),
            self._call.original_modes(),
            self._context,
            saved_tensors_hooks(collect, lambda tensor: tensor),
        ):
            self._call.run(inputs)
        if len(found) != expected:
            raise CheckpointError(
                f"checkpoint: the function saved {expected} tensors, but {len(found)} when run "
                "again; it must do the same work both times"
            )
        pairs = zip((ref() for ref in self._slots), found, strict=True)
        values = {slot: value for slot, value in pairs if slot is not None}
        found.clear()
        for slot, (tensor, _) in values.items():
            if self._compare and _describe(tensor) != slot.description:
                raise CheckpointError(
                    f"checkpoint: the function saved {slot.description}, but {_describe(tensor)} "
                    "when run again; it must do the same work both times"
                )
        return values


class _Reentrant(Function):
    """Records nothing, and in backward runs the function and a backward pass of its own."""

    @staticmethod
    def forward(ctx: Any, call: Call, results: list[Any], *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.call = call
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)
        results.append(call.run(tensors))
        return tuple(tensors_in(results[0]))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        if _C.is_grad_enabled() or not current_pass().reaches_every_leaf:
            raise RuntimeError(
                "checkpoint: autograd.grad, inputs= and create_graph need use_reentrant=False"
            )
        needs = ctx.needs_input_grad[2:]
        pairs = zip(ctx.saved_tensors, needs, strict=True)
        inputs = tuple(tensor.detach().requires_grad_(needed) for tensor, needed in pairs)
        with ctx.call.original_modes():
            outputs = tensors_in(ctx.call.run(inputs))
        if len(outputs) != len(grads):
            raise CheckpointError(
                f"checkpoint: the function returned {len(grads)} tensors, but {len(outputs)} "
                "when run again"
            )
        live = [i for i, y in enumerate(outputs) if y.requires_grad and grads[i] is not None]
        if live:
            autograd.backward([outputs[i] for i in live], [grads[i] for i in live])
        return None, None, *(tensor.grad for tensor in inputs)


def run_reentrant(call: Call, tensors: list[Tensor]) -> Any:
    if not any(tensor.requires_grad for tensor in tensors):
        warnings.warn(
            "checkpoint: no argument requires grad, so with use_reentrant=True nothing in the "
            "function gets a gradient",
            stacklevel=3,
        )
    results: list[Any] = []
    tracked = iter(tensors_in(_Reentrant.apply(call, results, *tensors)))
    return map_tensors(lambda _: next(tracked), results.pop())
