"""The ranks that hold a global tensor."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from oneflow import _C

_TYPES = ("cpu", "cuda", "meta")


def _mesh_of(ranks: Any, depth: int = 0) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shape of nested lists, and their numbers in order."""
    if hasattr(ranks, "tolist"):
        ranks = ranks.tolist()
    if depth > 0 and hasattr(ranks, "__index__") and not isinstance(ranks, bool):
        return (), (operator.index(ranks),)
    if not isinstance(ranks, Sequence) or isinstance(ranks, str | bytes) or depth == 64:
        raise TypeError(f"placement: ranks must be nested lists of ints, got {ranks!r:.80}")
    rows = [_mesh_of(row, depth + 1) for row in ranks]
    if len({shape for shape, _ in rows}) != 1:
        raise ValueError(f"placement: ranks must fill a mesh, got {ranks!r}")
    return (len(rows), *rows[0][0]), tuple(rank for _, row in rows for rank in row)


def _nested(mesh: Sequence[int], ranks: Sequence[int]) -> list[Any]:
    if len(mesh) == 1:
        return list(ranks)
    step = len(ranks) // mesh[0]
    return [_nested(mesh[1:], ranks[i : i + step]) for i in range(0, len(ranks), step)]


def _from_machines(devices: Mapping[int, Any], hierarchy: Sequence[int]) -> list[Any]:
    from oneflow import env

    warnings.warn(
        "placement(type, {node: devices}) is deprecated; list the ranks", FutureWarning, 3
    )
    each = env.get_world_size() // env.get_node_size()
    ranks = [
        node * each + index
        for node, own in sorted(devices.items())
        for index in ([own] if isinstance(own, int) else own)
    ]
    if hierarchy and math.prod(hierarchy) != len(ranks):
        raise ValueError(f"placement: {len(ranks)} ranks do not fill a mesh of {tuple(hierarchy)}")
    return _nested(hierarchy or [len(ranks)], ranks)


class placement:
    """Devices of one type, "cpu", "cuda" or "meta", on the ranks of a mesh.

    ``ranks`` is a nested list or an array, whose shape is that of the mesh.
    """

    __module__ = "oneflow"
    __slots__ = ("_mesh", "_ranks", "_resolved", "_type")

    def __init__(self, type: str, ranks: Any, hierarchy: Sequence[int] = ()) -> None:
        if type not in _TYPES:
            raise ValueError(f"placement: the type must be one of {_TYPES}, got {type!r}")
        if isinstance(ranks, Mapping):
            ranks = _from_machines(ranks, hierarchy)
        elif hierarchy:
            raise TypeError(
                "placement: hierarchy goes with a dict of nodes; nest the ranks instead"
            )
        self._type = type
        self._mesh, self._ranks = _mesh_of(ranks)
        self._resolved: _C.device | None = None
        # Checks the ranks, and needs no GPU.
        _C._global_device("meta", self._mesh, self._ranks)

    @staticmethod
    def all(type: str) -> placement:
        """Every rank of the job, in a line."""
        from oneflow import env

        return placement(type, range(env.get_world_size()))

    @staticmethod
    def _of(device: _C.device) -> placement | None:
        found = _C._placement_of(device)
        if found is None:
            return None
        self = object.__new__(placement)
        self._type, (self._mesh, self._ranks), self._resolved = device.type, found, device
        return self

    @staticmethod
    def _unchecked(type: str, ranks: Any) -> placement:
        """One that a job of another size may have used."""
        self = object.__new__(placement)
        self._type, (self._mesh, self._ranks), self._resolved = type, _mesh_of(ranks), None
        return self

    def _nested_ranks(self) -> list[Any]:
        return _nested(self._mesh, self._ranks)

    @property
    def _device(self) -> _C.device:
        if self._resolved is None:
            self._resolved = _C._global_device(self._type, self._mesh, self._ranks)
        return self._resolved

    @property
    def type(self) -> str:
        """The kind of device: "cpu", "cuda" or "meta"."""
        return self._type

    @property
    def ranks(self) -> Any:
        """A NumPy array in the shape of the mesh."""
        import numpy

        return numpy.array(self._ranks, dtype=numpy.int64).reshape(self._mesh)

    @property
    def device_type(self) -> str:
        """A deprecated name for ``type``."""
        warnings.warn("placement.device_type is deprecated; use type", FutureWarning, 2)
        return self._type

    @property
    def hierarchy(self) -> _C.Size:
        """The shape of the mesh. It is deprecated for ``ranks.shape``."""
        warnings.warn("placement.hierarchy is deprecated; use ranks.shape", FutureWarning, 2)
        return _C.Size(self._mesh)

    def _key(self) -> tuple[Any, ...]:
        return self._type, self._mesh, self._ranks

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, placement) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def __reduce__(self) -> tuple[Any, ...]:
        return placement, (self._type, self._nested_ranks())

    def __repr__(self) -> str:
        return f'oneflow.placement(type="{self._type}", ranks={self._nested_ranks()})'
