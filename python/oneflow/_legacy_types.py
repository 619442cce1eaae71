"""``FloatTensor`` and its kin: constructors and ``isinstance`` tests for one dtype on the CPU."""

from __future__ import annotations

from typing import Any

from oneflow import _C

__all__ = [
    "BFloat16Tensor",
    "BoolTensor",
    "ByteTensor",
    "CharTensor",
    "DoubleTensor",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "ShortTensor",
]


def construct(dtype: _C.dtype, device: _C.device | str, args: tuple[Any, ...]) -> _C.Tensor:
    """Integers and a ``Size`` are a shape, a tensor is aliased, and anything else is data."""
    if not args:
        return _C.empty(0, dtype=dtype, device=device)
    source = args[0]
    if isinstance(source, _C.Tensor) and len(args) == 1:
        if source.dtype != dtype:
            raise TypeError(
                f"expected a tensor of {dtype}, got {source.dtype}; convert it with to()"
            )
        return source._alias_as(_C.Tensor)
    if len(args) > 1 or not hasattr(source, "__len__"):
        return _C.empty(args, dtype=dtype, device=device)
    if isinstance(source, _C.Size):
        return _C.empty(source, dtype=dtype, device=device)
    return _C.as_tensor(source, dtype=dtype, device=device)


class LegacyType(type):
    """The type of ``FloatTensor`` and its kin, whose instances are ordinary tensors."""

    dtype: _C.dtype
    is_cuda = False

    def __call__(cls, *args: Any, device: _C.device | str = "cpu") -> _C.Tensor:
        if _C.device(device).type != "cpu":
            raise RuntimeError(f"{cls.__name__}: expected the cpu device, got {device}")
        return construct(cls.dtype, device, args)

    def __instancecheck__(cls, instance: object) -> bool:
        return (
            isinstance(instance, _C.Tensor)
            and instance.dtype == cls.dtype
            and instance.device.type == "cpu"
        )


_BY_DTYPE: dict[_C.dtype, LegacyType] = {}


def _define(name: str, dtype: _C.dtype) -> LegacyType:
    _BY_DTYPE[dtype] = LegacyType(name, (), {"dtype": dtype, "__module__": "oneflow"})
    return _BY_DTYPE[dtype]


BoolTensor = _define("BoolTensor", _C.bool)
ByteTensor = _define("ByteTensor", _C.uint8)
CharTensor = _define("CharTensor", _C.int8)
ShortTensor = _define("ShortTensor", _C.int16)
IntTensor = _define("IntTensor", _C.int32)
LongTensor = _define("LongTensor", _C.int64)
HalfTensor = _define("HalfTensor", _C.float16)
BFloat16Tensor = _define("BFloat16Tensor", _C.bfloat16)
FloatTensor = _define("FloatTensor", _C.float32)
DoubleTensor = _define("DoubleTensor", _C.float64)


def type_name(tensor: _C.Tensor) -> str:
    device = tensor.device.type
    package = "oneflow" if device == "cpu" else f"oneflow.{device}"
    return f"{package}.{_BY_DTYPE[tensor.dtype].__name__}"


def dtype_of(legacy: LegacyType | str) -> _C.dtype:
    """The dtype of a legacy type, or of its name under either ``oneflow.`` or ``torch.``."""
    if isinstance(legacy, LegacyType):
        return legacy.dtype
    if not isinstance(legacy, str):
        raise TypeError(f"type: expected a dtype, a tensor type or its name, got {legacy!r}")
    for dtype, candidate in _BY_DTYPE.items():
        if legacy in (f"oneflow.{candidate.__name__}", f"torch.{candidate.__name__}"):
            return dtype
    raise ValueError(f"type: expected a name such as 'oneflow.FloatTensor', got {legacy!r}")
