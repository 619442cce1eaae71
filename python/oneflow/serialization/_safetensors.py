"""The safetensors format. Its library writes the files, and checks and parses their headers."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Mapping
from typing import Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow._storages import storage_from_bytes
from oneflow._type_info import dtype_name
from oneflow.serialization._dense import placed_dense, read_dense
from oneflow.serialization._errors import CheckpointError
from oneflow.serialization._files import File, path_of
from oneflow.serialization._options import Options
from oneflow.serialization._source import Source
from oneflow.serialization.atomic import atomic_path

_DTYPES = {
    "BOOL": _C.bool,
    "U8": _C.uint8,
    "I8": _C.int8,
    "I16": _C.int16,
    "I32": _C.int32,
    "I64": _C.int64,
    "F16": _C.float16,
    "BF16": _C.bfloat16,
    "F32": _C.float32,
    "F64": _C.float64,
    "C64": _C.complex64,
}


def _on_host(name: object, tensor: object) -> Tensor:
    if not isinstance(name, str) or not isinstance(tensor, Tensor) or name == "__metadata__":
        raise ValueError(
            f"save: safetensors holds only tensors under names, but {name!r} is a "
            f"{type(tensor).__name__}. Use another suffix, such as .pt"
        )
    if tensor.is_global:
        raise AssertionError(f"save: {name!r} is global; use flow.save with global_dst_rank")
    return tensor.detach().cpu().contiguous()


def save_safetensors(
    tensors: Mapping[str, Tensor], f: File, metadata: Mapping[str, str] | None = None
) -> None:
    """Writes a flat dict of tensors as safetensors; to a path, atomically.

    Tensors that share memory are each written in full. ``metadata`` defaults to
    ``{"format": "pt"}``, which Hugging Face's libraries look for.
    """
    import safetensors

    path = path_of(f, "save", "write")
    if not isinstance(tensors, Mapping):
        raise ValueError(f"save: safetensors holds a dict of tensors, got {type(tensors).__name__}")
    host = {name: _on_host(name, tensor) for name, tensor in tensors.items()}
    # The library takes addresses. These keep the memory there, whatever other threads do.
    parts = {
        name: each.untyped_storage()._part(each.storage_offset() * each.itemsize, each.nbytes)
        for name, each in host.items()
        if each.numel()
    }
    spare = _C.UntypedStorage(8, device="cpu")
    specs = {
        name: safetensors.TensorSpec(
            dtype=dtype_name(tensor.dtype),
            shape=list(tensor.shape),
            data_ptr=parts.get(name, spare).data_ptr(),
            data_len=tensor.nbytes,
        )
        for name, tensor in host.items()
    }
    notes = {"format": "pt"} if metadata is None else dict(metadata)
    if path is None:
        file: Any = f
        file.write(safetensors.serialize(specs, notes))
        return
    with atomic_path(path) as staged:
        try:
            safetensors.serialize_file(specs, staged, notes)
        except safetensors.SafetensorError as error:
            found = re.search(r"os error (\d+)", str(error))
            code = int(found[1]) if found else errno.EIO
            raise OSError(code, os.strerror(code)) from error


def _dtype(name: str, code: str) -> _C.dtype:
    if code not in _DTYPES:
        raise CheckpointError(f"its tensor {name!r} has the dtype {code}, which OneFlow lacks")
    return _DTYPES[code]


def _load_file(source: Source, options: Options) -> dict[str, Tensor]:
    import safetensors

    # By descriptor, since a save may have put another file under the name by now.
    opened = f"/proc/self/fd/{source.file.fileno()}"
    library: Any = safetensors
    with library.safe_open(opened if os.path.exists(opened) else source.path, "numpy") as file:
        slices = {name: file.get_slice(name) for name in file.offset_keys()}
        layout = {name: (each.get_dtype(), each.get_shape()) for name, each in slices.items()}
    # The library has checked that the tensors follow the header with no gaps. It cannot hand out
    # bfloat16 without PyTorch, so the bytes are read here.
    offset = 8 + int.from_bytes(source.read(0, 8, "the header"), "little")
    tensors = {}
    for name, (code, shape) in layout.items():
        tensors[name] = read_dense(source, offset, _dtype(name, code), shape, options, repr(name))
        offset += tensors[name].nbytes
    return tensors


def _load_buffer(source: Source, options: Options) -> dict[str, Tensor]:
    import safetensors

    library: Any = safetensors
    source.file.seek(source.start)
    tensors = {}
    for name, entry in library.deserialize(source.file.read()):
        storage = storage_from_bytes(entry.pop("data"))
        tensors[name] = placed_dense(storage, _dtype(name, entry["dtype"]), entry["shape"], options)
    return tensors


def load_safetensors(source: Source, options: Options) -> dict[str, Tensor]:
    import safetensors

    try:
        tensors = (_load_buffer if source.path is None else _load_file)(source, options)
    except safetensors.SafetensorError as error:
        raise CheckpointError(f"it is a truncated or damaged safetensors file: {error}") from error
    return dict(sorted(tensors.items()))
