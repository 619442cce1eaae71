"""The device types that mixed precision knows."""

from __future__ import annotations

import warnings

from oneflow import _C

DEFAULT_DTYPES = {"cpu": _C.bfloat16, "cuda": _C.float16}


def checked_type(caller: str, device: str) -> str:
    """The type in a name such as "cpu" or "cuda:0"."""
    if not isinstance(device, str):
        raise ValueError(f"{caller}: the device type must be a string, got {type(device).__name__}")
    kind = device.partition(":")[0]
    if kind not in DEFAULT_DTYPES:
        raise RuntimeError(f'{caller}: the device type must be "cpu" or "cuda", got {device!r}')
    return kind


def present_or_warn(caller: str, device_type: str, stacklevel: int) -> bool:
    from oneflow import cuda  # It imports this package.

    present = device_type == "cpu" or cuda.is_available()
    if not present:
        message = f"{caller} does nothing, as no {device_type} device is available"
        warnings.warn(message, stacklevel=stacklevel + 1)
    return present
