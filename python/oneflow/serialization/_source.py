"""Reading ranges of a file or a buffer straight into storages."""

from __future__ import annotations

import functools
import io
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any

from oneflow import _C
from oneflow._C import UntypedStorage
from oneflow._storages import host_bytes
from oneflow.serialization._errors import CheckpointError

# Small enough to be in the cache still when its checksum is taken.
CHUNK = 512 << 10
_LEAST_FOR_A_THREAD = 1 << 20
_MOST_THREADS = 8


def _regular_descriptor(file: Any) -> int | None:
    """Only for plain files: the descriptor of a ``GzipFile``, say, has other bytes."""
    raw = file.raw if type(file) in (io.BufferedReader, io.BufferedRandom) else file
    if type(raw) is not io.FileIO or not stat.S_ISREG(os.fstat(raw.fileno()).st_mode):
        return None
    return raw.fileno()


class Source:
    """A seekable binary file. Its checkpoint lies from ``start`` on, and ``end`` is its size."""

    def __init__(self, file: Any, path: str | None, mmap: bool) -> None:
        self.file, self.path = file, path
        self.start: int = file.tell()
        file.seek(0, os.SEEK_END)
        self.end: int = file.tell()
        file.seek(self.start)
        self._descriptor = _regular_descriptor(file)
        self._threads = 1 if self._descriptor is None else min(_C.get_num_threads(), _MOST_THREADS)
        self._pool: ThreadPoolExecutor | None = None
        self._mapping: UntypedStorage | None = None
        if mmap:
            if self._descriptor is None:
                raise CheckpointError("mmap=True needs a path, or a file on a disk")
            self._mapping = _C._map_file(self._descriptor, self.end, False)

    def close(self) -> None:
        self._mapping = None
        if self._pool is not None:
            self._pool.shutdown()

    def require(self, offset: int, nbytes: int, what: str) -> None:
        if offset < 0 or nbytes < 0 or offset + nbytes > self.end:
            raise CheckpointError(
                f"it is truncated or damaged: {what} needs {nbytes} bytes at offset {offset}, "
                f"and the file has {self.end}"
            )

    def stream(self) -> Any:
        """The file, for an unpickler, which would allocate any length that a pickle names."""
        file, end = self.file, self.end
        return SimpleNamespace(read=lambda size: file.read(min(size, end)), readline=file.readline)

    def read(self, offset: int, nbytes: int, what: str) -> bytes:
        self.require(offset, nbytes, what)
        data = bytearray(nbytes)
        self._fill(memoryview(data), offset)
        return bytes(data)

    def storage(
        self, offset: int, nbytes: int, what: str, checksum: bool = False, alignment: int = 1
    ) -> tuple[UntypedStorage, int]:
        """The range as a storage, mapped if that was asked for, and its CRC-32 if ``checksum``."""
        self.require(offset, nbytes, what)
        if self._mapping is not None and offset % alignment == 0:
            # Read through a scratch buffer, so that the mapping's pages stay untouched.
            crc = self.transfer(offset, nbytes, None, True) if checksum else 0
            return self._mapping._part(offset, nbytes), crc
        storage = UntypedStorage(nbytes, device="cpu")
        return storage, self.transfer(offset, nbytes, host_bytes(storage), checksum)

    def transfer(self, offset: int, nbytes: int, into: memoryview | None, checksum: bool) -> int:
        """Reads a range, on several threads if it is long, and returns its CRC-32."""
        run = functools.partial(self._transfer_part, offset, into, checksum)
        parts = min(self._threads, nbytes // _LEAST_FOR_A_THREAD)
        if parts <= 1:
            return run(0, nbytes)
        self._pool = self._pool or ThreadPoolExecutor(self._threads - 1, "oneflow-load")
        edges = [nbytes * part // parts for part in range(parts + 1)]
        spans = list(zip(edges[1:-1], edges[2:], strict=True))
        others = [self._pool.submit(run, *span) for span in spans]
        crc = run(0, edges[1])
        for (begin, end), other in zip(spans, others, strict=True):
            crc = _C._crc32_combine(crc, other.result(), end - begin)
        return crc

    def _transfer_part(
        self, offset: int, into: memoryview | None, checksum: bool, begin: int, end: int
    ) -> int:
        crc, scratch = 0, memoryview(bytearray(min(CHUNK, end - begin) if into is None else 0))
        for position in range(begin, end, CHUNK):
            length = min(CHUNK, end - position)
            chunk = scratch[:length] if into is None else into[position : position + length]
            self._fill(chunk, offset + position)
            if checksum:
                crc = _C._crc32(chunk, crc)
        return crc

    def _fill(self, view: memoryview, offset: int) -> None:
        while view:
            if self._descriptor is not None:
                count = os.preadv(self._descriptor, [view], offset)
            else:
                self.file.seek(offset)
                data = self.file.read(len(view))
                count = len(data)
                view[:count] = data
            if not count:
                raise CheckpointError("it became shorter while it was being read")
            view, offset = view[count:], offset + count
