"""Sharing memory with other array libraries through DLPack."""

from __future__ import annotations

from typing import Any

from oneflow import _C
from oneflow._C import Tensor

# DLPack's numbers for kinds of device, and CUDA's for its legacy default stream.
_CPU, _CUDA = 1, 2
_LEGACY_STREAM = 1


def _current_stream(index: int) -> Any:
    from oneflow import cuda

    return cuda.current_stream(index)


def to_dlpack(tensor: Tensor) -> Any:
    """A capsule on the tensor's memory, which one consumer can take."""
    return _C._to_dlpack(tensor)


def from_dlpack(
    ext_tensor: Any, *, device: _C.device | str | int | None = None, copy: bool | None = None
) -> Tensor:
    """A tensor on the memory of a capsule, or of an object that has ``__dlpack__``.

    It is a copy if ``copy`` is True, or if ``device`` is another one, which ``copy=False`` refuses.
    """
    capsule = ext_tensor
    if hasattr(ext_tensor, "__dlpack__"):
        kind, index = ext_tensor.__dlpack_device__()
        if kind == _CUDA:
            stream = _current_stream(index).cuda_stream or _LEGACY_STREAM
            capsule = ext_tensor.__dlpack__(stream=stream)
        else:
            capsule = ext_tensor.__dlpack__()
    shared = _C._from_dlpack(capsule)
    result = shared.to(device, copy=bool(copy))
    if copy is False and result is not shared:
        raise ValueError(f"from_dlpack: the memory is on {shared.device}, but copy=False")
    return result


def _dlpack_device(self: Tensor) -> tuple[int, int]:
    """DLPack's kind and number of the device."""
    if self.is_meta or self.is_global:
        raise BufferError("a meta or global tensor has no memory of its own to export")
    return (_CUDA, self.get_device()) if self.is_cuda else (_CPU, 0)


def _dlpack(
    self: Tensor,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A capsule for use on ``stream``. Whatever ``max_version``, it is unversioned."""
    if self.requires_grad:
        raise BufferError("a tensor that requires grad cannot be exported. Call detach() first")
    source = self
    if dl_device is not None and tuple(dl_device) != _dlpack_device(self):
        if copy is False or dl_device[0] not in (_CPU, _CUDA):
            raise BufferError(f"a tensor on {self.device} cannot be shared on {dl_device}")
        source = self.cpu() if dl_device[0] == _CPU else self.cuda(dl_device[1])
    elif copy:
        source = self.clone()
    # Before waiting, since exporting may queue the unpacking of the memory.
    capsule = _C._to_dlpack(source)
    if source.is_cuda and stream != -1:
        own = _current_stream(source.get_device())
        if (own.cuda_stream or _LEGACY_STREAM) != (stream or _LEGACY_STREAM):
            own.synchronize()
    return capsule


TENSOR_MEMBERS = {"__dlpack__": _dlpack, "__dlpack_device__": _dlpack_device}
