"""Replacing a file so that a reader, or a crash, meets either the old one or the new one."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import re
import shutil
import stat
import time
from collections.abc import Iterator
from typing import BinaryIO

_STAGING = re.compile(r"\.oneflow-[0-9a-f]{16}\.tmp")
# Age, since locks cannot tell whether a writer on another machine is alive.
_ABANDONED_AFTER_SECONDS = 3600


class _MissingFolderError(FileNotFoundError, RuntimeError):
    """PyTorch raises a RuntimeError here."""


def _staging_name() -> str:
    return f".oneflow-{os.urandom(8).hex()}.tmp"


@functools.lru_cache(maxsize=256)
def _sweep_once(folder: str) -> None:
    """Removes what killed writers left. Once, as a folder may hold millions of files."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in (each for each in entries if _STAGING.fullmatch(each.name)):
            is_folder = entry.is_dir(follow_symlinks=False)
            members = [entry, *(os.scandir(entry) if is_folder else ())]
            touched = max(member.stat(follow_symlinks=False).st_mtime for member in members)
            if time.time() - touched > _ABANDONED_AFTER_SECONDS:
                (shutil.rmtree if is_folder else os.unlink)(entry.path)


def _is_device_or_pipe(path: str) -> bool:
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _destination(path: str) -> str:
    """The file to replace: a link's target. Raises what opening it for writing would."""
    target = os.path.realpath(path)
    if os.path.isdir(target) or path.endswith(os.sep):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    if not os.path.isdir(os.path.dirname(target)):
        raise _MissingFolderError(errno.ENOENT, "The parent directory does not exist", path)
    if os.path.exists(target) and not os.access(target, os.W_OK, effective_ids=True):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    _sweep_once(os.path.dirname(target))
    return target


def _finish(descriptor: int, target: str) -> None:
    """Gives the new file the owner and mode of the old one, and puts it on the disk."""
    with contextlib.suppress(OSError):
        old = os.stat(target)
        with contextlib.suppress(OSError):
            os.fchown(descriptor, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
    _sync(descriptor)


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some FUSE and network file systems have nothing to offer here.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):
            raise


@contextlib.contextmanager
def _opened(path: str) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _sync_folder_of(path: str) -> None:
    with contextlib.suppress(PermissionError), _opened(os.path.dirname(path)) as folder:
        _sync(folder)


def _replace(staged: str, target: str) -> None:
    os.replace(staged, target)
    _sync_folder_of(target)


def make_folder(path: str) -> None:
    """Makes it unless it is there, and puts its name on the disk."""
    if not os.path.isdir(path):
        os.mkdir(path)
        _sync_folder_of(os.path.abspath(path))


@contextlib.contextmanager
def _blaming(path: str) -> Iterator[None]:
    """Makes the system's errors name the user's file, where they name none or a staged one."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or _STAGING.search(str(error.filename))):
            error.filename = path
        raise


@contextlib.contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[str]:
    """Gives a name to write to, whose file replaces ``path`` if the block succeeds.

    It is for libraries that open files themselves. A killed process leaves a hidden folder, which
    a later one removes.
    """
    path = os.fsdecode(path)
    if _is_device_or_pipe(path):
        raise OSError(errno.EINVAL, "Not a regular file", path)
    target = _destination(path)
    folder = os.path.join(os.path.dirname(target), _staging_name())
    staged = os.path.join(folder, os.path.basename(target))
    try:
        with _blaming(path):
            os.mkdir(folder, 0o700)
            # The writer may put a private file of its own in this one's place.
            with open(staged, "xb") as empty:
                mode = stat.S_IMODE(os.fstat(empty.fileno()).st_mode)
            yield staged
            with _opened(staged) as descriptor:
                with contextlib.suppress(OSError):
                    os.fchmod(descriptor, mode)
                _finish(descriptor, target)
            _replace(staged, target)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _open_unnamed(folder: str) -> BinaryIO | None:
    """A file that vanishes with its process unless it is linked. Not all file systems have them."""
    if not os.path.isdir("/proc/self/fd"):
        return None
    try:
        return open(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    except OSError:
        return None


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Gives a binary file, which replaces ``path`` if the block succeeds. Leave it open.

    The data reaches the disk before the name does. A symbolic link stays and its target is
    replaced, with the same mode. A device or a pipe is written directly.
    """
    path = os.fsdecode(path)
    if _is_device_or_pipe(path):
        with _blaming(path), open(path, "wb") as stream:
            yield stream
        return
    target = _destination(path)
    folder = os.path.dirname(target)
    file = _open_unnamed(folder)
    if file is None:
        with atomic_path(path) as staged, open(staged, "wb") as named:
            yield named
        return
    staged = os.path.join(folder, _staging_name())
    try:
        with _blaming(path), file:
            yield file
            file.flush()
            _finish(file.fileno(), target)
            # Python follows the link in /proc only when it is given a directory's descriptor.
            with _opened("/proc/self/fd") as descriptors:
                os.link(str(file.fileno()), staged, src_dir_fd=descriptors)
            _replace(staged, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(staged)
