"""Settings and statistics of the CPU back end."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from oneflow import _C

_PACKING_MODES = ("off", "auto", "always")


def get_packing() -> str:
    """The current mode of ``set_packing``."""
    return _C._get_packing()


def set_packing(mode: str) -> None:
    """Chooses when 4-d activations are kept in the convolution library's blocked layout.

    "auto" packs where it pays, "off" never packs, and "always" packs wherever it can, for tests.
    The layout is invisible: it changes speed and rounding, never shapes or strides.
    """
    if mode not in _PACKING_MODES:
        raise ValueError(f"set_packing: mode must be one of {_PACKING_MODES}, got {mode!r}")
    _C._set_packing(mode)


@contextlib.contextmanager
def packing(mode: str) -> Iterator[None]:
    """``set_packing(mode)`` for the length of a ``with`` block."""
    previous = get_packing()
    set_packing(mode)
    try:
        yield
    finally:
        set_packing(previous)


def get_winograd() -> bool:
    """The current state of ``set_winograd``."""
    return _C._get_winograd()


def set_winograd(enabled: bool) -> None:
    """Allows or forbids Winograd's method, which speeds up large 3x3 convolutions of stride 1.

    Its rounding errors are a few times larger, and a NaN or an infinity spoils a whole 4x4 tile.
    """
    _C._set_winograd(enabled)


def get_cpu_capability() -> str:
    """The instruction set that the SIMD loops use on this machine."""
    return _C._cpu_instruction_set()


def memory_stats() -> dict[str, int]:
    """The allocator's ``allocated_bytes``, ``reserved_bytes`` and ``peak_allocated_bytes``."""
    return _C._memory_stats()


def empty_cache() -> None:
    """Returns the allocator's unused blocks to the system."""
    _C._empty_cache()
