"""Checkpoints of which each rank writes, and reads, only its part."""

from __future__ import annotations

import contextlib
import os
import pickle
import shutil
from typing import Any

from oneflow import _C, _global, env
from oneflow._C import Tensor
from oneflow._placement import placement
from oneflow.sbp import broadcast, partial_sum
from oneflow.serialization import _shard_format
from oneflow.serialization._load import load
from oneflow.serialization._ranks import global_tensors_in, on_rank, stand_in, together
from oneflow.serialization._save import save, write
from oneflow.serialization._shard_format import MANIFEST, SHARDS, Entry, Layout, Reader, shard_path
from oneflow.serialization.atomic import make_folder


def _record(number: int, tensor: Tensor) -> tuple[dict[str, Any], Tensor]:
    """The manifest's entry, and this rank's piece."""
    if tensor.is_meta:
        raise ValueError("save_sharded: a global tensor on the meta device has no values to save")
    sbp = [broadcast if each == partial_sum else each for each in tensor.sbp]
    layout = Layout(tensor.placement, tuple(None if s == broadcast else s._code for s in sbp))
    # Ranks with copies of the same piece take turns.
    writers = [ranks[number % len(ranks)] for ranks in layout.holders(tensor.shape).values()]
    record = {
        "stand_in": tensor,
        "type": layout.placement.type,
        "ranks": layout.placement._nested_ranks(),
        "sbp": list(layout.splits),
        "writers": writers,
    }
    return record, tensor.detach().to_global(sbp=sbp).to_local()


def _compact(piece: Tensor) -> Tensor:
    return piece.clone() if piece.untyped_storage().nbytes() > piece.nbytes else piece


def _begin(folder: str) -> str:
    shards = f"shards-{os.urandom(8).hex()}"
    make_folder(folder)
    make_folder(os.path.join(folder, shards))
    return shards


def _require_shared(path: str) -> None:
    if not os.path.exists(path):
        raise FileNotFoundError(
            f"save_sharded: rank {env.get_rank()} cannot see {path}. All ranks must name one "
            "folder, on a file system that they share"
        )


def save_sharded(obj: Any, folder: str | os.PathLike[str]) -> None:
    """Saves ``obj``, each rank writing its own pieces of the global tensors. All ranks call it.

    Whatever else ``obj`` holds is saved as rank 0 has it. The folder must be on a file system that
    the ranks share. However the save ends, it holds the old checkpoint or the new one.
    """
    folder, rank = os.fsdecode(folder), env.get_rank()
    tensors = global_tensors_in(obj)
    records, pieces = [], {}
    with _global.factory_layout(None):
        for number, tensor in enumerate(tensors):
            record, piece = _record(number, tensor)
            records.append(record)
            if rank in record["writers"]:
                pieces[number] = _compact(piece)
    shards = on_rank(0, lambda: _begin(folder))

    def write_pieces() -> None:
        _require_shared(os.path.join(folder, shards))
        save(pieces, shard_path(folder, shards, rank))

    def commit() -> None:
        for writer in range(env.get_world_size()):
            _require_shared(shard_path(folder, shards, writer))
        manifest = {"format": _shard_format.FORMAT, "version": _shard_format.VERSION}
        manifest |= {"world_size": env.get_world_size(), "shards": shards}
        manifest |= {"object": obj, "tensors": records}
        write(manifest, os.path.join(folder, MANIFEST), pickle, 2, stand_in)
        # Also those of saves that were killed.
        for name in os.listdir(folder):
            if SHARDS.fullmatch(name) and name != shards:
                shutil.rmtree(os.path.join(folder, name), ignore_errors=True)

    try:
        together(write_pieces)
    except Exception:
        with contextlib.suppress(OSError):
            shutil.rmtree(os.path.join(folder, shards))
        raise
    on_rank(0, commit)


def _layout_here(entry: Entry, saved_ranks: int, device_type: str | None) -> Layout:
    saved, splits = entry.layout
    if saved_ranks == env.get_world_size():
        return Layout(placement(device_type or saved.type, saved._nested_ranks()), splits)
    dim = next((dim for dim in splits if dim is not None), None)
    # A pipeline's stages must not each land whole on every rank.
    if dim is None and len(saved._ranks) < saved_ranks and entry.stand_in.dim() > 0:
        dim = 0
    return Layout(placement.all(device_type or saved.type), (dim,))


def load_sharded(
    folder: str | os.PathLike[str],
    map_location: str | None = None,
    *,
    weights_only: bool = True,
    verify: bool = True,
) -> Any:
    """Reads what ``save_sharded`` wrote, each rank only its own pieces. All ranks call it.

    With as many ranks as saved it, global tensors come back in their layouts, and partial sums
    broadcast. Otherwise they lie on all ranks: broadcast if every rank had them whole, and else
    split. ``load_state_dict`` brings them into a model's layouts.

    Args:
        map_location: "cpu" or "cuda", in place of the type of device that was saved from.
        weights_only: as for ``load``.
        verify: compare the checksums of all shards, which the ranks divide among them.
    """
    folder, rank, size = os.fsdecode(folder), env.get_rank(), env.get_world_size()
    device_type = None if map_location is None else _C.device(map_location).type
    reader: Any = None

    def open_files() -> None:
        nonlocal reader
        reader = Reader(folder, load, map_location=device_type, weights_only=weights_only)
        for writer in reader.writers[rank::size]:
            reader.open(writer, verify)

    def read_pieces() -> None:
        for number, entry in enumerate(reader.entries):
            layout, like = _layout_here(entry, reader.world_size, device_type), entry.stand_in
            data = _C.empty(
                like.shape, dtype=like.dtype, placement=layout.placement, sbp=layout.sbp
            )
            piece = data.to_local()
            if rank in layout.placement._ranks:
                reader.read(number, layout.box(tuple(like.shape), rank), piece)
            like.data = data

    with _global.factory_layout(None):
        together(open_files)
        together(read_pieces)
    return reader.object
