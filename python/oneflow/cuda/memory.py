"""The caching allocator's statistics. None of these starts a device that is not in use."""

from __future__ import annotations

from oneflow import _C
from oneflow.cuda._devices import DeviceLike, is_initialized

_KEYS = (
    "allocated_bytes.all.current",
    "allocated_bytes.all.peak",
    "reserved_bytes.all.current",
    "reserved_bytes.all.peak",
)


def memory_stats(device: DeviceLike = None) -> dict[str, int]:
    """The four figures below, under PyTorch's keys; empty before a GPU is used."""
    return dict(zip(_KEYS, _C._cuda_memory_stats(device), strict=True)) if is_initialized() else {}


def memory_allocated(device: DeviceLike = None) -> int:
    """The bytes that tensors and graphs hold."""
    return memory_stats(device).get(_KEYS[0], 0)


def max_memory_allocated(device: DeviceLike = None) -> int:
    """The peak of ``memory_allocated`` since the start, or since the peaks were reset."""
    return memory_stats(device).get(_KEYS[1], 0)


def memory_reserved(device: DeviceLike = None) -> int:
    """The bytes that are allocated, or cached for reuse."""
    return memory_stats(device).get(_KEYS[2], 0)


def max_memory_reserved(device: DeviceLike = None) -> int:
    """The peak of ``memory_reserved`` since the start, or since the peaks were reset."""
    return memory_stats(device).get(_KEYS[3], 0)


def reset_peak_memory_stats(device: DeviceLike = None) -> None:
    """Starts the peaks again from the present values."""
    if is_initialized():
        _C._cuda_reset_peaks(device)


def mem_get_info(device: DeviceLike = None) -> tuple[int, int]:
    """The free and the total bytes of a GPU, as its driver counts them. This does start it."""
    *_, total, free, _ = _C._cuda_properties(device)
    return free, total


def empty_cache() -> None:
    """Gives cached memory back to the driver, for other programs. It waits for the devices."""
    if is_initialized():
        _C._cuda_empty_cache()
