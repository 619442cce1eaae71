"""PyTorch's container: a zip file of uncompressed, aligned records in one folder."""

from __future__ import annotations

import errno
import struct
import zipfile
import zlib
from collections.abc import Iterable
from typing import Any

from oneflow._C import UntypedStorage
from oneflow._storages import host_bytes
from oneflow.serialization._errors import CheckpointError
from oneflow.serialization._source import CHUNK, Source

_ALIGNMENT = 64
# The signature, then the lengths of the name and of the extra fields, which follow.
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_FIELD_HEADER = struct.Struct("<2sH")
_ZIP64_FIELD_BYTES = 20
_ZIP64_FROM = 1 << 30
_NEWEST_VERSION = 10


class _Sink:
    """Hides ``seek``, so that a pipe, a file opened to append and a buffer get the same bytes."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._position = 0
        self.failed = False

    def write(self, data: bytes) -> int:
        rest = b"" if self.failed else data
        while rest:
            # An unbuffered file may take less than it is given; some writers return nothing.
            count = self._file.write(rest)
            if count == 0:
                raise OSError(errno.EIO, "The file takes no more bytes")
            rest = rest[count:] if isinstance(count, int) else b""
        self._position += len(data)
        return len(data)

    def tell(self) -> int:
        return self._position

    def flush(self) -> None:
        if not self.failed and hasattr(self._file, "flush"):
            self._file.flush()


def write_archive(file: Any, records: Iterable[tuple[str, bytes | memoryview]]) -> None:
    sink: Any = _Sink(file)
    with zipfile.ZipFile(sink, "w") as archive:
        try:
            for name, data in records:
                _write_record(archive, sink, f"archive/{name}", data)
        except BaseException:
            # Without its directory, a part of an archive cannot pass for the whole.
            sink.failed = True
            raise


def _write_record(
    archive: zipfile.ZipFile, sink: _Sink, name: str, data: bytes | memoryview
) -> None:
    large = len(data) >= _ZIP64_FROM
    header = _LOCAL_HEADER.size + len(name) + _FIELD_HEADER.size + large * _ZIP64_FIELD_BYTES
    padding = -(sink.tell() + header) % _ALIGNMENT
    info = zipfile.ZipInfo(name)
    info.extra = _FIELD_HEADER.pack(b"FB", padding) + bytes(padding)
    with archive.open(info, "w", force_zip64=large) as record:
        for position in range(0, len(data), CHUNK):
            # A copy, so that the checksum fits even if another process is writing the tensor.
            record.write(bytes(data[position : position + CHUNK]))
    info.extra = b""


class Archive:
    """The records of a checkpoint, by their names within its folder."""

    def __init__(self, source: Source, verify: bool) -> None:
        self._source = source
        try:
            self._zip = zipfile.ZipFile(source.file)
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError) as error:
            raise CheckpointError(
                f"it is truncated or damaged: it starts as a zip archive, but its "
                f"{source.end - source.start} bytes do not end with a valid directory"
            ) from error
        entries = [entry for entry in self._zip.infolist() if entry.filename[-1:] != "/"]
        pickles = [each.filename for each in entries if each.filename.endswith("/data.pkl")]
        if not pickles:
            names = ", ".join(repr(entry.filename) for entry in entries[:3])
            raise CheckpointError(
                f"it is a zip archive without data.pkl, so it is damaged or is not a checkpoint. "
                f"Its first entries are {names or 'none'}"
            )
        folder = min(pickles, key=len).removesuffix("data.pkl")
        self._entries = {entry.filename.removeprefix(folder): entry for entry in entries}
        # PyTorch can be told to write zeros in place of all checksums.
        self._verify = verify and any(entry.CRC for entry in entries)
        self._check_kind()

    def _check_kind(self) -> None:
        if "constants.pkl" in self._entries:
            raise CheckpointError("it is a TorchScript program; save the model's state_dict")
        if "byteorder" in self._entries and self.read("byteorder") != b"little":
            raise CheckpointError("it was saved on a big-endian machine, which is not supported")
        if "version" in self._entries and int(self.read("version")) > _NEWEST_VERSION:
            raise CheckpointError("its format is newer than this version of OneFlow")

    def _entry(self, name: str) -> zipfile.ZipInfo:
        if name not in self._entries:
            raise CheckpointError(f"it is damaged: the record {name} is missing")
        return self._entries[name]

    def size(self, name: str) -> int:
        return self._entry(name).file_size

    def read(self, name: str) -> bytes:
        storage, is_intact = self.storage(name)
        if not is_intact:
            raise CheckpointError(f"it is damaged: the record {name} fails its checksum")
        return bytes(host_bytes(storage))

    def storage(self, name: str) -> tuple[UntypedStorage, bool]:
        """A record, and whether it passes its checksum."""
        entry, what = self._entry(name), f"the record {name}"
        if entry.compress_type != zipfile.ZIP_STORED:
            return self._inflate(entry, what), True
        header = self._source.read(entry.header_offset, _LOCAL_HEADER.size, what)
        signature, name_length, extra_length = _LOCAL_HEADER.unpack(header)
        if signature != b"PK\3\4" or entry.compress_size != entry.file_size:
            raise CheckpointError(f"it is damaged: the header of {what} is not valid")
        offset = entry.header_offset + _LOCAL_HEADER.size + name_length + extra_length
        storage, crc = self._source.storage(offset, entry.file_size, what, self._verify, 8)
        return storage, not self._verify or crc == entry.CRC

    def _inflate(self, entry: zipfile.ZipInfo, what: str) -> UntypedStorage:
        """For a checkpoint that was unpacked, and packed again by a zip tool."""
        self._source.require(entry.header_offset, entry.compress_size, what)
        # Deflate cannot shrink anything further than this.
        if entry.compress_type != zipfile.ZIP_DEFLATED or entry.file_size > (
            1032 * entry.compress_size
        ):
            raise CheckpointError(f"it is damaged, or {what} is compressed in an unknown way")
        storage = UntypedStorage(entry.file_size, device="cpu")
        view = host_bytes(storage)
        try:
            with self._zip.open(entry) as record:
                for position in range(0, len(view), CHUNK):
                    view[position : position + CHUNK] = record.read(CHUNK)
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
            raise CheckpointError(f"it is damaged: {what} cannot be unpacked: {error}") from error
        return storage
