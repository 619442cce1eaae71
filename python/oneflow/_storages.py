"""Storages as bytes: reading them, making them, and laying tensors over them."""

from __future__ import annotations

import os
from typing import Any

from oneflow import _C
from oneflow._C import UntypedStorage
from oneflow._type_info import dtype_name


def bytes_of(storage: UntypedStorage, dtype: _C.dtype = _C.uint8) -> _C.Tensor:
    """A vector over the whole storage."""
    return _C.empty(0, dtype=dtype, device=storage.device).set_(storage)


def host_bytes(storage: UntypedStorage) -> memoryview:
    """The bytes of a CPU storage. Unlike ``memoryview(storage)``, it does not export them."""
    return memoryview(storage._part(0, storage.nbytes()))


def storage_from_bytes(data: bytes | memoryview) -> UntypedStorage:
    storage = UntypedStorage(len(data), device="cpu")
    host_bytes(storage)[:] = data
    return storage


def check_fit(
    storage: UntypedStorage,
    dtype: _C.dtype,
    size: tuple[int, ...],
    stride: tuple[int, ...],
    offset: int,
) -> None:
    numbers = (*size, *stride, offset)
    valid = len(size) == len(stride) and all(type(n) is int and n >= 0 for n in numbers)
    if valid and 0 not in size:
        last = offset + sum((n - 1) * step for n, step in zip(size, stride, strict=True))
        valid = (last + 1) * dtype.itemsize <= storage.nbytes()
    if not valid:
        raise RuntimeError(
            f"a {dtype_name(dtype)} tensor of size {size}, stride {stride} and offset {offset} "
            f"does not fit its storage of {storage.nbytes()} bytes"
        )


def tensor_on(
    storage: UntypedStorage,
    dtype: _C.dtype,
    size: tuple[int, ...],
    stride: tuple[int, ...],
    offset: int,
) -> _C.Tensor:
    """A tensor with this layout. Unlike ``set_``, it raises if the storage is too short."""
    check_fit(storage, dtype, size, stride, offset)
    return _C.empty(0, dtype=dtype, device=storage.device).set_(storage, offset, size, stride)


def subscript(storage: UntypedStorage, index: Any) -> UntypedStorage | int:
    """``storage[index]``: one byte, or a storage on a stretch of the same memory."""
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
    """``UntypedStorage.from_file``."""
    file = os.open(filename, os.O_RDWR | os.O_CREAT if shared else os.O_RDONLY, 0o666)
    try:
        if (size := os.fstat(file).st_size) < nbytes:
            if not shared:
                raise RuntimeError(f"from_file: {filename} has {size} bytes, not {nbytes}")
            os.posix_fallocate(file, 0, nbytes)
        return _C._map_file(file, nbytes, shared, shared)
    finally:
        os.close(file)
