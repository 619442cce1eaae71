"""Which GPUs there are, and which is current."""

from __future__ import annotations

from typing import NamedTuple

from oneflow import _C
from oneflow.cuda import _plugin

DeviceLike = _C.device | str | int | None


class DeviceProperties(NamedTuple):
    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int


def unavailable_reason() -> str:
    """Why no GPU can be used, or "" if one can."""
    return _plugin.failure() or _C._cuda_census()[1]


def is_available() -> bool:
    """Whether tensors can be placed on a GPU."""
    return device_count() > 0


def device_count() -> int:
    """The number of usable GPUs."""
    return 0 if _plugin.failure() else _C._cuda_census()[0]


def is_initialized() -> bool:
    """Whether this process has used a GPU."""
    return _plugin.is_loaded() and _C._cuda_is_initialized()


def init() -> None:
    """Starts the current device now, instead of at its first use."""
    _C._cuda_current_stream(None)


def current_device() -> int:
    """The index that "cuda" stands for on this thread."""
    return _C._cuda_resolve(None).index or 0


def set_device(device: DeviceLike) -> None:
    """Makes a GPU this thread's current one. A negative index changes nothing."""
    if not (isinstance(device, int) and device < 0):
        _C._cuda_set_device(_C._cuda_resolve(device))


class device:
    """Makes a GPU the current one in a ``with`` block. A negative index changes nothing."""

    def __init__(self, device: DeviceLike) -> None:
        self._device = device
        self._previous: list[int] = []

    def __enter__(self) -> None:
        is_noop = isinstance(self._device, int) and self._device < 0
        previous = -1 if is_noop else current_device()
        set_device(self._device)
        self._previous.append(previous)

    def __exit__(self, *exception: object) -> None:
        set_device(self._previous.pop())


class device_of(device):
    """``device`` for the GPU of a tensor, if it is on one."""

    def __init__(self, obj: _C.Tensor) -> None:
        super().__init__(obj.get_device())


def synchronize(device: DeviceLike = None) -> None:
    """Waits for all streams of a GPU, and raises what its kernels have reported."""
    _C._cuda_synchronize(device)


def get_device_properties(device: DeviceLike = None) -> DeviceProperties:
    """A GPU's name, compute capability, total memory and number of multiprocessors."""
    name, major, minor, total, _, multiprocessors = _C._cuda_properties(device)
    return DeviceProperties(name, major, minor, total, multiprocessors)


def get_device_name(device: DeviceLike = None) -> str:
    """A GPU's product name."""
    return get_device_properties(device).name


def get_device_capability(device: DeviceLike = None) -> tuple[int, int]:
    """A GPU's compute capability, as (major, minor)."""
    properties = get_device_properties(device)
    return properties.major, properties.minor


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Every GPU can run bfloat16. Without emulation, whether the current one has cores for it."""
    return is_available() and (including_emulation or get_device_capability() >= (8, 0))
