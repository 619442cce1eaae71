"""Memory that processes share, and how a storage in it crosses from one to another.

It lies in files that have no name, so the kernel frees it with its last user, however that ends.
"""

from __future__ import annotations

import errno
import os
import tempfile
from multiprocessing import reduction
from typing import Any

from oneflow import _C, _pickling
from oneflow._C import UntypedStorage


def _memory_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("oneflow")
    # Conda builds Python against a libc that is too old to have it.
    import ctypes

    close_on_exec = 1
    file: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"oneflow", close_on_exec)
    if file < 0:
        raise OSError(ctypes.get_errno(), "memfd_create failed")
    return file


def _new_file() -> int:
    try:
        # Unlike a file in /dev/shm, this is not held to that mount's size: 64 MB in Docker.
        return _memory_file()
    except OSError:
        with tempfile.TemporaryFile(dir="/dev/shm") as file:
            return os.dup(file.fileno())


def allocate(nbytes: int) -> UntypedStorage:
    """Raises OSError if there is no room, where touching an unreserved page would be SIGBUS."""
    try:
        file = _new_file()
        try:
            os.posix_fallocate(file, 0, max(nbytes, 1))
            return _C._map_file(file, nbytes, shared=True, keep_file=True, populate=True)
        finally:
            os.close(file)
    except OSError as error:
        hint = ". Each shared storage keeps a file open: see ulimit -n"
        reason = f"{error.strerror}{hint if error.errno == errno.EMFILE else ''}"
        raise OSError(
            error.errno, f"cannot get {nbytes} bytes of shared memory: {reason}"
        ) from None


def share(storage: UntypedStorage) -> None:
    if storage.device.type == "cpu" and not storage.is_shared():
        storage._move_to(allocate(storage.nbytes()))


def _attach(handle: Any, nbytes: int) -> UntypedStorage:
    try:
        file = handle.detach()
    except (FileNotFoundError, ConnectionError, EOFError) as error:
        raise ConnectionRefusedError(
            "cannot receive a shared tensor: the process that sent it has ended. "
            "It must stay until the tensor is received, or send tensor.numpy()"
        ) from error
    try:
        return _C._map_file(file, nbytes, shared=True, keep_file=True)
    finally:
        os.close(file)


def reduce_storage(storage: UntypedStorage, move: bool) -> tuple[Any, ...]:
    """A handle if it is in shared memory, where ``move`` puts it first. Otherwise its bytes."""
    if move and storage.nbytes():
        share(storage)
    if storage._shared_file() < 0:
        return _pickling.StorageRecord(storage).__reduce__()
    return _attach, (reduction.DupFd(storage._shared_file()), storage.nbytes())


def register_reductions(move: bool) -> None:
    """Tensors of every class pickle their storage as a record, so this reaches them all."""
    register = reduction.ForkingPickler.register
    register(UntypedStorage, lambda storage: reduce_storage(storage, move))
    register(_pickling.StorageRecord, lambda record: reduce_storage(record.storage, move))


register_reductions(move=False)
