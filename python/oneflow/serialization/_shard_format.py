"""The folder of a sharded checkpoint, and reading parts of its tensors.

    manifest.pt             replacing it commits a save
    shards-<hex>/<rank>.pt  {number of a tensor: that rank's piece}

Both are ordinary checkpoints. Version 1 of the manifest is a dict of ``format``, ``version``,
``world_size``, ``shards`` (the folder's name), ``object`` and ``tensors``. In ``object``, a meta
tensor stands for each global one. ``tensors`` has a dict for each of those:

    stand_in  that same meta tensor, with the shape and dtype
    type      of the placement
    ranks     of the placement, nested
    sbp       for each axis of the mesh, the dimension that is split, or None
    writers   the ranks whose pieces, between them, hold each element once
"""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from oneflow import _C
from oneflow._C import Tensor
from oneflow._placement import placement
from oneflow.sbp import broadcast, sbp, split
from oneflow.serialization._errors import CheckpointError

FORMAT, VERSION = "oneflow sharded checkpoint", 1
MANIFEST = "manifest.pt"
SHARDS = re.compile(r"shards-[0-9a-f]{16}")
# A start and a stop for each dimension.
Box = tuple[tuple[int, int], ...]


class Layout(NamedTuple):
    placement: placement
    splits: tuple[int | None, ...]

    @property
    def sbp(self) -> list[sbp]:
        return [broadcast if dim is None else split(dim) for dim in self.splits]

    def box(self, shape: tuple[int, ...], rank: int) -> Box:
        """Where the piece of ``rank`` lies in the whole."""
        box = [(0, size) for size in shape]
        position, mesh = self.placement._ranks.index(rank), self.placement._mesh
        for axis, dim in enumerate(self.splits):
            if dim is not None:
                index, (start, stop) = (
                    position // math.prod(mesh[axis + 1 :]) % mesh[axis],
                    box[dim],
                )
                least, longer = divmod(stop - start, mesh[axis])
                start += index * least + min(index, longer)
                box[dim] = start, start + least + (index < longer)
        return tuple(box)

    def holders(self, shape: tuple[int, ...]) -> dict[Box, list[int]]:
        """The ranks that have each piece that is not empty."""
        found: dict[Box, list[int]] = {}
        for rank in self.placement._ranks:
            found.setdefault(self.box(shape, rank), []).append(rank)
        return {box: ranks for box, ranks in found.items() if 0 not in shape_of(box)}


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(stop - start for start, stop in box)


def _part(tensor: Tensor, origin: Box, part: Box) -> Tensor:
    for dim, ((offset, _), (start, stop)) in enumerate(zip(origin, part, strict=True)):
        tensor = tensor.narrow(dim, start - offset, stop - start)
    return tensor


def shard_path(folder: str, shards: str, rank: int) -> str:
    return os.path.join(folder, shards, f"{rank}.pt")


class Entry(NamedTuple):
    stand_in: Tensor
    layout: Layout
    pieces: dict[Box, int]

    @staticmethod
    def checked(record: dict[str, Any]) -> Entry:
        stand_in, splits = record["stand_in"], tuple(record["sbp"])
        layout = Layout(placement._unchecked(record["type"], record["ranks"]), splits)
        shape = tuple(stand_in.shape)
        if len(splits) != len(layout.placement._mesh) or {*splits} - {None, *range(len(shape))}:
            raise ValueError(f"the sbp {splits} does not suit the shape {shape}")
        pieces = {layout.box(shape, rank): rank for rank in record["writers"]}
        if pieces.keys() != layout.holders(shape).keys():
            raise ValueError(f"the pieces do not make up a tensor of shape {shape}")
        return Entry(stand_in, layout, pieces)


class Reader:
    """``load(path, **options)`` opens the files."""

    def __init__(self, folder: str, load: Callable[..., Any], **options: Any) -> None:
        self._folder, self._load = folder, load
        if not os.path.isfile(path := os.path.join(folder, MANIFEST)):
            os.listdir(folder)
            raise CheckpointError(f"{folder} has no {MANIFEST}: no save to it has been completed")
        manifest = load(path, **options)
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise CheckpointError(f"{path} is not the manifest of a sharded checkpoint")
        if manifest.get("version") != VERSION:
            raise CheckpointError(
                f"{path} is of format version {manifest.get('version')}, and this OneFlow reads "
                f"up to {VERSION}"
            )
        try:
            self.object, self.world_size = manifest["object"], manifest["world_size"]
            self.entries = [Entry.checked(record) for record in manifest["tensors"]]
            self._shards = manifest["shards"]
            if not SHARDS.fullmatch(self._shards):
                raise ValueError(f"{self._shards!r} is no folder of shards")
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise CheckpointError(f"{path} is damaged: {error!r}") from error
        self.writers = sorted({rank for each in self.entries for rank in each.pieces.values()})
        self._opened: dict[int, Any] = {}

    def open(self, rank: int, verify: bool) -> Any:
        """Maps the file, so that only what is copied out of it need be read."""
        if rank not in self._opened:
            if not os.path.isfile(path := shard_path(self._folder, self._shards, rank)):
                raise CheckpointError(f"the shard {path} is missing")
            self._opened[rank] = self._load(path, "cpu", mmap=True, verify=verify)
        return self._opened[rank]

    def read(self, number: int, box: Box, into: Tensor) -> None:
        entry = self.entries[number]
        for saved, rank in entry.pieces.items():
            both = tuple((max(a, c), min(b, d)) for (a, b), (c, d) in zip(box, saved, strict=True))
            if any(size <= 0 for size in shape_of(both)):
                continue
            shard = self.open(rank, verify=False)
            piece = shard.get(number) if isinstance(shard, dict) else None
            expected = shape_of(saved), entry.stand_in.dtype
            if not isinstance(piece, Tensor) or (piece.shape, piece.dtype) != expected:
                raise CheckpointError(
                    f"the shard {shard_path(self._folder, self._shards, rank)} does not belong to "
                    f"this checkpoint: it lacks a piece of shape {expected[0]} and {expected[1]}"
                )
            _part(into, box, both).copy_(_part(piece, saved, both))

    def read_whole(self, device: _C.device | str, verify: bool) -> Any:
        """The object, with local tensors."""
        for rank in self.writers:
            self.open(rank, verify)
        for number, (stand_in, *_) in enumerate(self.entries):
            whole = _C.empty_like(stand_in, device=device)
            self.read(number, tuple((0, size) for size in whole.shape), whole)
            stand_in.data = whole
        return self.object
