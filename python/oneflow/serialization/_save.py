"""``flow.save``."""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Iterator, Mapping
from typing import Any

from oneflow._C import Tensor, UntypedStorage
from oneflow._storages import host_bytes
from oneflow.serialization import _pickler, _ranks
from oneflow.serialization._archive import write_archive
from oneflow.serialization._files import File, path_of
from oneflow.serialization._safetensors import save_safetensors
from oneflow.serialization.atomic import atomic_write


def _records(
    pickled: bytes, storages: dict[str, UntypedStorage]
) -> Iterator[tuple[str, bytes | memoryview]]:
    yield "data.pkl", pickled
    yield "byteorder", b"little"
    for key, storage in storages.items():
        # One at a time, so that a model on a GPU need not fit in the host's memory.
        yield f"data/{key}", host_bytes(storage.cpu())
    yield "version", b"3\n"


def write(obj: Any, f: File, pickle_module: Any, protocol: int, local: _pickler.Localizer) -> None:
    path = path_of(f, "save", "write")
    if path is not None and path.endswith(".safetensors"):
        if isinstance(obj, Mapping):
            obj = {
                k: local(v) if isinstance(v, Tensor) and v.is_global else v for k, v in obj.items()
            }
        save_safetensors(obj, path)
        return
    pickled, storages = _pickler.dumps(obj, pickle_module, protocol, local)
    with contextlib.nullcontext(f) if path is None else atomic_write(path) as file:
        write_archive(file, _records(pickled, storages))


def _refuse_global(tensor: Tensor) -> Tensor:
    raise AssertionError(
        "save: global tensors need global_dst_rank, the rank that writes them whole, or else "
        "flow.serialization.save_sharded"
    )


def save(
    obj: Any,
    f: File,
    pickle_module: Any = pickle,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
    *,
    global_dst_rank: int | None = None,
    save_as_external_data: bool = False,
) -> None:
    """Writes ``obj`` in PyTorch's format, or as safetensors to a path that ends in that suffix.

    A path is replaced atomically: however the save ends, it holds the old file or the new one.
    Views of one storage stay views, and the whole storage is saved.

    Args:
        obj: anything that can be pickled.
        f: a path, or a binary file to write at its position.
        pickle_module: ``pickle``, or a module such as ``dill`` that extends it.
        pickle_protocol: ``torch.load`` opens only the default with its own defaults.
        _use_new_zipfile_serialization: has no effect.
        global_dst_rank: the one rank that writes, with global tensors gathered into ordinary ones.
            All ranks then call, and return or raise when it is done.
        save_as_external_data: has no effect; a checkpoint is one file.
    """
    if global_dst_rank is None:
        write(obj, f, pickle_module, pickle_protocol, _refuse_global)
        return
    rank = _ranks.checked_rank("save: global_dst_rank", global_dst_rank)
    whole = _ranks.gathered_at(rank, _ranks.global_tensors_in(obj, pickle_module))
    _ranks.on_rank(rank, lambda: write(obj, f, pickle_module, pickle_protocol, whole))
