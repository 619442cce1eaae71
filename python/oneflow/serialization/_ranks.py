"""Saving and loading by one rank on behalf of all, and steps that succeed or fail on all ranks."""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable
from typing import Any, TypeVar

import oneflow
from oneflow import _C, _global, _pickling, env
from oneflow._C import Tensor
from oneflow._placement import placement
from oneflow.sbp import broadcast
from oneflow.serialization import _pickler

T = TypeVar("T")


def _portable(error: Exception) -> Exception:
    try:
        copied: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(repr(error))
    return copied


def together(step: Callable[[], T]) -> list[T]:
    """Each rank's result of ``step``. If it raises on one rank, this raises on all."""
    result = failure = None
    try:
        result = step()
    except Exception as error:
        failure = error
    outcomes: list[Any] = [None] * env.get_world_size()
    with _global.factory_layout(None):
        oneflow.distributed.all_gather_object(outcomes, (result, failure and _portable(failure)))
    if failure is not None:
        raise failure
    for rank, (_, theirs) in enumerate(outcomes):
        if theirs is not None:
            raise theirs from RuntimeError(f"the error was raised on rank {rank}")
    return [result for result, _ in outcomes]


def on_rank(rank: int, step: Callable[[], T]) -> T:
    """The result of ``step``, which only ``rank`` runs."""
    result: Any = together(lambda: step() if env.get_rank() == rank else None)[rank]
    return result  # type: ignore[no-any-return]


def checked_rank(name: str, rank: object) -> int:
    if not isinstance(rank, int) or isinstance(rank, bool):
        raise TypeError(f"{name} must be an int, got {type(rank).__name__}")
    if not 0 <= rank < env.get_world_size():
        raise ValueError(f"{name} must be from 0 to {env.get_world_size() - 1}, got {rank}")
    return rank


def stand_in(tensor: Tensor) -> Tensor:
    with _global.factory_layout(None):
        return _C.empty(tensor.shape, dtype=tensor.dtype, device="meta")


def global_tensors_in(obj: object, pickle_module: Any = pickle) -> list[Tensor]:
    """In an order that all ranks share, or else they all raise."""
    found: dict[int, Tensor] = {}

    def note(tensor: Tensor) -> Tensor:
        return stand_in(found.setdefault(id(tensor), tensor))

    def describe() -> list[str]:
        _pickler.dumps(obj, pickle_module, pickle.DEFAULT_PROTOCOL, note)
        return [f"{tuple(t.shape)} {t.dtype} {t.placement} {t.sbp}" for t in found.values()]

    first, *others = together(describe)
    for rank, theirs in enumerate(others, 1):
        for expected, got in zip([*first, "nothing"], [*theirs, "nothing"], strict=False):
            if expected != got:
                raise RuntimeError(
                    "save: all ranks must pass the same global tensors, but where rank 0 has "
                    f"{expected}, rank {rank} has {got}"
                )
    return list(found.values())


def gathered_at(rank: int, tensors: list[Tensor]) -> Callable[[Tensor], Tensor]:
    """A function that, on ``rank``, gives the whole value of each of ``tensors``."""
    wholes = {}
    for tensor in tensors:
        target = placement("meta" if tensor.is_meta else "cpu", [rank])
        wholes[id(tensor)] = tensor.detach().to_global(target, broadcast).to_local()

    def whole(tensor: Tensor) -> Tensor:
        if id(tensor) not in wholes:
            raise TypeError("save: a __getstate__ or __reduce__ may not compute global tensors")
        return wholes[id(tensor)]

    return whole


def _outline(obj: object, tensors: dict[int, Tensor]) -> bytes:
    """A pickle that only describes the tensors, which go to ``tensors`` by their ids."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, obj: Any) -> Any:
            return id(tensors.setdefault(id(obj), obj)) if issubclass(type(obj), Tensor) else None

    buffer = io.BytesIO()
    pickler = Pickler(buffer, pickle.HIGHEST_PROTOCOL)
    pickler.dump(obj)
    pickler.dump({key: _pickling.python_state(tensor) for key, tensor in tensors.items()})
    return buffer.getvalue()


def load_at(rank: int, read: Callable[[], Any], target: placement | None) -> Any:
    """What ``read`` returns on ``rank``, with global tensors there or broadcast on ``target``."""
    local: dict[int, Tensor] = {}

    def read_outline() -> tuple[bytes, dict[int, Any]]:
        outline = _outline(read(), local)
        kinds = {k: (type(t), t.device.type, t.requires_grad) for k, t in local.items()}
        return outline, kinds

    outline, kinds = on_rank(rank, read_outline)
    made: dict[int, Tensor] = {}
    with _global.factory_layout(None):
        for key, (cls, device_type, requires_grad) in kinds.items():
            piece = local.pop(key).detach() if local else _C.empty(0, device="cpu")
            data = piece.to_global(placement(device_type, [rank]), broadcast)
            if target is not None:
                data = data.to_global(target, [broadcast] * len(target._mesh))
            made[key] = Tensor._make_subclass(cls, data, requires_grad)

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: Any) -> Tensor:
            return made[key]

    unpickler = Unpickler(io.BytesIO(outline))
    obj = unpickler.load()
    for key, state in unpickler.load().items():
        if state is not None:
            _pickling.restore_state(made[key], state)
    return obj
