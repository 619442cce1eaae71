"""``flow.load``, which tells the formats apart by their first bytes."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import pickle
import re
import struct
from typing import Any

from oneflow import _C, _global
from oneflow._placement import placement
from oneflow.serialization import (
    _oneflow_formats,
    _ranks,
    _safetensors,
    _shard_format,
    _torch_formats,
)
from oneflow.serialization._errors import CheckpointError, EmptyCheckpointError
from oneflow.serialization._files import File, path_of
from oneflow.serialization._options import MapLocation, Options, checked_map_location
from oneflow.serialization._source import Source

_HEAD = 512
# What people get in place of a checkpoint, by a pattern for its start.
_IMPOSTORS = {
    rb"version https://(git-lfs|hawser)": "a Git LFS pointer; fetch the file with `git lfs pull`",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body|!--)": (
        "an HTML page, as a download gives that needs a login or names a page and not a file"
    ),
    rb"\s*<\?xml": "an XML document, as a storage service sends when it refuses a download",
    rb"\x1f\x8b": "compressed with gzip; unpack it, or pass gzip.open(path)",
    rb"BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!": "a compressed archive; unpack it",
    rb"(?s).{257}ustar": "a tar archive; unpack it. PyTorch's tar format of 2016 is not supported",
    rb"\x93NUMPY": "a NumPy array; open it with numpy.load",
    rb"\x89HDF": "an HDF5 file",
    rb"GGUF": "a GGUF file",
    rb"\0+\Z": "zeros at its start, as a crash or an unfinished download leaves",
    rb"\s*[\[{][\s\x20-\x7e]*\Z": "JSON text",
    rb"[\s\x20-\x7e]+\Z": "text",
}
# What a pickle that makes no sense leads to.
_NONSENSE = (
    pickle.UnpicklingError,
    struct.error,
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


def _load_source(source: Source, options: Options) -> Any:
    head = source.read(source.start, max(0, min(_HEAD, source.end - source.start)), "its start")
    source.file.seek(source.start)
    if not head:
        rewind = "; call seek(0) to read it from the start" if source.start else ""
        raise EmptyCheckpointError(f"it is {'at its end' if source.start else 'empty'}{rewind}")
    if head[:4] in (b"PK\3\4", b"PK\5\6"):
        return _torch_formats.load_zip(source, options)
    # The length of a header, which is far below 2**32, and JSON.
    if head[4:9] == b"\0\0\0\0{":
        return _safetensors.load_safetensors(source, options)
    if head[:1] == pickle.PROTO:
        if _torch_formats.LEGACY_MAGIC in head[:32]:
            return _torch_formats.load_legacy(source, options)
        return _oneflow_formats.load_pickle(source, options)
    for pattern, description in _IMPOSTORS.items():
        if re.match(pattern, head):
            raise CheckpointError(f"it is not a checkpoint but {description}: {head[:48]!r}")
    raise CheckpointError(f"it is damaged, or is not a checkpoint: it starts with {head[:16]!r}")


def _load(f: Any, path: str | None, options: Options) -> Any:
    if path is not None and os.path.isdir(path):
        if not any(map(_shard_format.SHARDS.fullmatch, os.listdir(path))):
            return _oneflow_formats.load_folder(path, options)
        rule = options.map_location
        trust = {"weights_only": options.weights_only, "pickle_module": options.pickle_module}
        reader = _shard_format.Reader(path, load, map_location=rule, **trust)
        return reader.read_whole(rule if isinstance(rule, _C.device) else "cpu", options.verify)
    with contextlib.nullcontext(f) if path is None else open(path, "rb") as file:
        if not (file.seekable() if hasattr(file, "seekable") else hasattr(file, "seek")):
            file, path = io.BytesIO(file.read()), None
        with contextlib.closing(Source(file, path, options.mmap)) as source:
            return _load_source(source, options)


def load(
    f: File,
    map_location: MapLocation | placement = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    verify: bool = True,
    global_src_rank: int | None = None,
    support_pytorch_format: bool = True,
    **pickle_load_args: Any,
) -> Any:
    """Reads a file of ``flow.save``, ``torch.save``, safetensors or the public OneFlow project.

    Args:
        f: a path, or a binary file to read from its position.
        map_location: where tensors go, in place of the device that they were saved from. A device,
            a dict from saved device names to new ones, or ``function(storage, name)`` that returns
            a storage or None. With a placement, all ranks call, its first one reads, and tensors
            are broadcast on it.
        pickle_module: a module such as ``dill`` to unpickle with, which implies trust.
        weights_only: unless False, only tensors, NumPy's numbers and plain data are built, so
            that the file cannot run code.
        mmap: leave the tensors in the file, to be paged in on use. Writes stay private.
        verify: compare checksums, where the format has them. That reads the whole file.
        global_src_rank: the one rank that reads. All ranks then call, and get global tensors that
            lie on that rank.
        support_pytorch_format: has no effect; that format is always read.
        pickle_load_args: go to the unpickler, as ``encoding="latin1"`` for Python 2's files.

    Raises:
        CheckpointError: the file is damaged, is no checkpoint, or holds a class that is refused.
    """
    target = map_location if isinstance(map_location, placement) else None
    if target is not None or global_src_rank is not None:
        rank = target._ranks[0] if target and global_src_rank is None else global_src_rank
        checks: dict[str, Any] = {"weights_only": weights_only, "mmap": mmap, "verify": verify}
        rule = "cpu" if target or map_location is None else map_location
        read = functools.partial(load, f, rule, pickle_module, **checks, **pickle_load_args)
        return _ranks.load_at(_ranks.checked_rank("load: global_src_rank", rank), read, target)
    path = path_of(f, "load", "read")
    if weights_only and pickle_module is not None:
        raise RuntimeError("load: a pickle_module cannot be used with weights_only=True")
    unknown = pickle_load_args.keys() - {"encoding", "errors", "fix_imports", "buffers"}
    if unknown and pickle_module is None:
        raise TypeError(f"load: unexpected keyword argument {min(unknown)!r}")
    options = Options(
        checked_map_location(map_location),
        pickle_module is None if weights_only is None else weights_only,
        bool(mmap),
        verify,
        pickle_module,
        {"encoding": "utf-8", **pickle_load_args},
    )
    failure = f"cannot load {path or getattr(f, 'name', 'the buffer')}"
    try:
        with _global.factory_layout(None):
            return _load(f, path, options)
    except CheckpointError as error:
        error.args = (f"{failure}: {error}",)
        raise
    except EOFError as error:
        raise CheckpointError(f"{failure}: it is truncated") from error
    except (_C.OutOfMemoryError, io.UnsupportedOperation):
        raise
    except _NONSENSE as error:
        # In a trusted file it may be the user's own code that failed, or a class that has moved.
        if not options.weights_only and not isinstance(error, pickle.UnpicklingError):
            raise
        raise CheckpointError(f"{failure}: it is truncated or damaged: {error!r}") from error
