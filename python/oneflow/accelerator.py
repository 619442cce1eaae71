"""The machine's accelerator, whatever its kind. OneFlow knows only CUDA."""

from __future__ import annotations

import importlib
from types import ModuleType

from oneflow import _C
from oneflow.cuda import current_device as current_device_index
from oneflow.cuda import (
    current_stream,
    device_count,
    empty_cache,
    is_available,
    set_stream,
    synchronize,
)
from oneflow.cuda import set_device as set_device_index

__all__ = [
    "current_accelerator",
    "current_device_index",
    "current_stream",
    "device_count",
    "empty_cache",
    "is_available",
    "set_device_index",
    "set_stream",
    "synchronize",
]


def current_accelerator(check_available: bool = False) -> _C.device | None:
    """``device("cuda")`` if there is a GPU. ``check_available`` has no effect: it always checks."""
    return _C.device("cuda") if is_available() else None


def get_device_module(device: _C.device | str | None = None) -> ModuleType:
    """``oneflow.cuda`` or ``oneflow.cpu``; by default that of the accelerator, if there is one."""
    kind = _C.device((current_accelerator() or "cpu") if device is None else device).type
    if kind == "meta":
        raise RuntimeError("get_device_module: the meta device has no module")
    return importlib.import_module(f"oneflow.{kind}")
