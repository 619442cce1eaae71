"""The methods of ``UntypedStorage`` that are written in Python."""

from __future__ import annotations

import os
from typing import Any

from oneflow import _C
from oneflow._C import UntypedStorage
from oneflow._pickling import bytes_of


def subscript(storage: UntypedStorage, index: Any) -> UntypedStorage | int:
    """One byte, or a storage on a stretch of the same memory."""
    chosen = range(storage.nbytes())[index]
    if isinstance(chosen, int):
        return int(bytes_of(storage)[chosen])
    if chosen.step != 1:
        raise RuntimeError(f"a slice of a storage must have the step 1, got {chosen.step}")
    # Either may now be written without the other's knowledge.
    memoryview(storage).release()
    part = storage._part(chosen.start, len(chosen))
    memoryview(part).release()
    return part


def from_file(filename: Any, shared: bool, nbytes: int) -> UntypedStorage:
    file = os.open(filename, os.O_RDWR | os.O_CREAT if shared else os.O_RDONLY, 0o666)
    try:
        if (size := os.fstat(file).st_size) < nbytes:
            if not shared:
                raise RuntimeError(f"from_file: {filename} has {size} bytes, not {nbytes}")
            os.posix_fallocate(file, 0, nbytes)
        return _C._map_file(file, nbytes, shared, shared)
    finally:
        os.close(file)
