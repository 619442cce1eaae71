"""Loading PyTorch's zip format, and the one before it."""

from __future__ import annotations

import contextlib
import io
import pickle
from collections.abc import Iterator, Mapping
from typing import Any

from oneflow import _C
from oneflow._C import Tensor, UntypedStorage
from oneflow._storages import bytes_of, host_bytes
from oneflow.serialization._archive import Archive
from oneflow.serialization._errors import CheckpointError
from oneflow.serialization._options import Options
from oneflow.serialization._restricted import Unpickler
from oneflow.serialization._source import Source
from oneflow.serialization._torch_pickle import TorchReader

# The older format opens with a pickle of this number.
LEGACY_MAGIC = pickle.LONG1 + b"\x0a" + (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
_LEGACY_VERSION = 1001
_MOST_NAMED = 8


def _tensors_by_place(value: Any, place: str, seen: set[int]) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield place, value
    elif isinstance(value, (Mapping, list, tuple)) and id(value) not in seen:
        seen.add(id(value))
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _tensors_by_place(item, f"{place}[{key!r}]", seen)


def _damage(damaged: dict[str, UntypedStorage], result: Any) -> CheckpointError:
    places: dict[int, str] = {}
    for place, tensor in _tensors_by_place(result, "", set()):
        places.setdefault(tensor.untyped_storage()._cdata, place)
    names = [
        f"the tensor {known} (record {record})"
        if (known := places.get(storage._cdata))
        else f"the record {record}"
        for record, storage in damaged.items()
    ]
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return CheckpointError(
        f"it is damaged: the checksum does not match for {', '.join(names[:_MOST_NAMED])}{more}. "
        "To salvage the rest, pass verify=False"
    )


def load_zip(source: Source, options: Options) -> Any:
    archive = Archive(source, options.verify)
    damaged: dict[str, UntypedStorage] = {}

    def fetch(key: str, nbytes: int, dtype: _C.dtype, location: str) -> UntypedStorage:
        record = f"data/{key}"
        if archive.size(record) != nbytes:
            raise CheckpointError(
                f"it is damaged: the record {record} has {archive.size(record)} bytes, "
                f"and should have {nbytes}"
            )
        if not options.wants_data:
            return UntypedStorage(nbytes, device="meta")
        storage, is_intact = archive.storage(record)
        storage = options.place(storage, location)
        if not is_intact:
            damaged[record] = storage  # Reading on tells which tensor it is.
        return storage

    result = None
    with contextlib.closing(TorchReader(options, fetch)) as reader:
        try:
            result = reader.load(io.BytesIO(archive.read("data.pkl")))
        except Exception:
            if not damaged:
                raise
    if damaged:
        raise _damage(damaged, result)
    return result


def load_legacy(source: Source, options: Options) -> Any:
    """Five pickles (magic, version, machine, object, keys), then each key's length and bytes."""

    def next_plain() -> Any:
        return Unpickler(source.stream(), lambda module, name: None, True, encoding="utf-8").load()

    _, version, machine = next_plain(), next_plain(), next_plain()
    if version != _LEGACY_VERSION or not machine["little_endian"]:
        raise CheckpointError(f"it has the unsupported header {version!r}, {machine!r}")
    unread: dict[str, tuple[UntypedStorage, _C.dtype]] = {}

    def fetch(key: str, nbytes: int, dtype: _C.dtype, location: str) -> UntypedStorage:
        source.require(source.start, nbytes, f"storage {key}")
        storage = UntypedStorage(nbytes, device="cpu" if options.wants_data else "meta")
        unread[key] = options.place(storage, location), dtype
        return unread[key][0]

    with contextlib.closing(TorchReader(options, fetch)) as reader:
        result = reader.load(source.stream() if options.weights_only else source.file)
    keys = next_plain()
    if sorted(keys) != sorted(unread):
        raise CheckpointError("it is damaged: its list of storages does not match its tensors")
    offset = source.file.tell()
    for key in keys:
        (storage, dtype), what = unread.pop(key), f"storage {key}"
        nbytes = int.from_bytes(source.read(offset, 8, what), "little") * dtype.itemsize
        if nbytes != storage.nbytes():
            raise CheckpointError(
                f"it is damaged: {what} has {nbytes} bytes, and should have {storage.nbytes()}"
            )
        source.require(offset + 8, nbytes, what)
        if storage.device.type == "cpu":
            source.transfer(offset + 8, nbytes, host_bytes(storage), checksum=False)
        elif storage.device.type != "meta":
            host, _ = source.storage(offset + 8, nbytes, what)
            bytes_of(storage).copy_(bytes_of(host))
        offset += 8 + nbytes
    source.file.seek(offset)
    return result
