"""Finds and loads the CUDA plugin, and the NVIDIA libraries that it needs."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Iterator

from oneflow import _C

# Each comes after those that it needs.
_LIBRARIES = (
    "libcublasLt.so.13",
    "libcublas.so.13",
    "libcufft.so.12",
    "libnvrtc-builtins.so.13.*",
    "libnvrtc.so.13",
    "libcudnn.so.9",
)

_lock = threading.RLock()
# None until loading has been tried; then why it failed, or "".
_failure: str | None = None


def _library_folders() -> Iterator[str]:
    for entry in sys.path:
        yield from (os.path.join(entry, "nvidia", name, "lib") for name in ("cu13", "cudnn"))
    if home := os.environ.get("CUDA_HOME"):
        yield from (os.path.join(home, name) for name in ("lib64", "lib"))


def _preload_libraries() -> None:
    """A library that is loaded already is the one that the plugin gets. Others are the system's."""
    import ctypes
    import glob

    folders = [glob.escape(folder) for folder in _library_folders() if os.path.isdir(folder)]
    for pattern in _LIBRARIES:
        found = next(
            (path for folder in folders for path in glob.glob(f"{folder}/{pattern}")), None
        )
        with contextlib.suppress(OSError):
            # PyTorch may have brought its own, and two copies of one library would clash.
            ctypes.CDLL(os.path.basename(found or pattern), mode=os.RTLD_NOLOAD)
            continue
        if found:
            ctypes.CDLL(found)


def _load() -> str:
    beside_core = os.path.join(os.path.dirname(_C.__file__), "liboneflow_cuda.so")
    path = os.environ.get("ONEFLOW_CUDA_PLUGIN") or beside_core
    if not os.path.exists(path):
        return f"the CUDA plugin {path} is missing. It is built when nvcc is found"
    try:
        _preload_libraries()
        _C._load_plugin(os.path.abspath(path))
    except (OSError, RuntimeError) as error:
        return f"the CUDA plugin cannot be loaded: {str(error).removeprefix('_load_plugin(): ')}"
    return ""


def failure() -> str:
    """Loads the plugin if that has not been tried, and says why it could not be, if so."""
    global _failure
    if _failure is None:
        with _lock:
            if _failure is None:
                _failure = _load()
    return _failure


def require() -> None:
    """The core calls this when it first needs the back end."""
    if reason := failure():
        raise RuntimeError(f"CUDA is not available: {reason}")


def is_loaded() -> bool:
    return _failure == ""
