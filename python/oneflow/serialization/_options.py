"""How a caller wants a checkpoint loaded."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from oneflow import _C
from oneflow._C import UntypedStorage
from oneflow.serialization._errors import CheckpointError

MapLocation: TypeAlias = (
    Callable[[UntypedStorage, str], UntypedStorage | None]
    | Mapping[str, str | _C.device]
    | _C.device
    | str
    | None
)


class Options(NamedTuple):
    map_location: MapLocation
    weights_only: bool
    mmap: bool
    verify: bool
    pickle_module: Any
    pickle_arguments: dict[str, Any]

    @property
    def wants_data(self) -> bool:
        return not (isinstance(self.map_location, _C.device) and self.map_location.type == "meta")

    def place(self, storage: UntypedStorage, location: str) -> UntypedStorage:
        """Moves a storage that was saved from ``location`` to where it is wanted."""
        rule = self.map_location
        if isinstance(rule, _C.device):
            return storage.to(device=rule)
        if isinstance(rule, Mapping) and location in rule:
            return storage.to(device=rule[location])
        if callable(rule) and (placed := rule(storage, location)) is not None:
            if not isinstance(placed, UntypedStorage) or placed.nbytes() != storage.nbytes():
                raise TypeError(f"map_location must return the storage or a copy, got {placed!r}")
            return placed
        try:
            return storage.to(device=location)
        except _C.OutOfMemoryError:
            raise
        except (RuntimeError, AssertionError) as error:
            raise CheckpointError(
                f"it has tensors for the device {location}, which cannot be used here: {error}\n"
                "Pass map_location='cpu' to load them on the CPU"
            ) from error


def checked_map_location(rule: Any) -> MapLocation:
    if isinstance(rule, str):
        return _C.device(rule)
    if not (rule is None or isinstance(rule, (_C.device, Mapping)) or callable(rule)):
        raise TypeError(
            "load: map_location must be a device, a string, a dict or a function, "
            f"got {type(rule).__name__}"
        )
    checked: MapLocation = rule
    return checked
