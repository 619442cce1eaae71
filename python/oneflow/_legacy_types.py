"""``FloatTensor`` and its kin: constructors and ``isinstance`` tests for a dtype and device."""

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
    "set_default_tensor_type",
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

    def __call__(cls, *args: Any, device: _C.device | str | None = None) -> _C.Tensor:
        kind = "cuda" if cls.is_cuda else "cpu"
        if device is not None and _C.device(device).type != kind:
            raise RuntimeError(f"{cls.__name__}: expected the {kind} device, got {device}")
        return construct(cls.dtype, kind if device is None else device, args)

    def __instancecheck__(cls, instance: object) -> bool:
        return (
            isinstance(instance, _C.Tensor)
            and instance.dtype == cls.dtype
            and (instance.is_cuda if cls.is_cuda else instance.is_cpu)
        )


_BY_DTYPE: dict[_C.dtype, LegacyType] = {}


def _define(name: str, dtype: _C.dtype) -> LegacyType:
    doc = f"Makes a CPU tensor of ``{dtype}`` from sizes or data. ``isinstance`` tests for one."
    _BY_DTYPE[dtype] = LegacyType(
        name, (), {"dtype": dtype, "__module__": "oneflow", "__doc__": doc}
    )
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
_define("ComplexFloatTensor", _C.complex64)
_define("ComplexDoubleTensor", _C.complex128)

# By name. ``oneflow.cuda`` offers these.
CUDA_TYPES = {
    kind.__name__: LegacyType(
        kind.__name__, (), {"dtype": dtype, "is_cuda": True, "__module__": "oneflow.cuda"}
    )
    for dtype, kind in _BY_DTYPE.items()
}


def set_default_tensor_type(t: LegacyType | str) -> None:
    """Sets the default dtype and device to those of a type such as ``FloatTensor``."""
    kind = resolve(t)
    _C.set_default_dtype(kind.dtype)
    _C.set_default_device("cuda" if kind.is_cuda else None)


def type_name(tensor: _C.Tensor) -> str:
    device = tensor.device.type
    package = str(tensor.dtype).partition(".")[0] + ("" if device == "cpu" else f".{device}")
    return f"{package}.{_BY_DTYPE[tensor.dtype].__name__}"


def resolve(legacy: LegacyType | str) -> LegacyType:
    """A legacy type, given itself or its name under either ``oneflow.`` or ``torch.``."""
    if isinstance(legacy, LegacyType):
        return legacy
    if not isinstance(legacy, str):
        raise TypeError(f"type: expected a dtype, a tensor type or its name, got {legacy!r}")
    for candidate in (*_BY_DTYPE.values(), *CUDA_TYPES.values()):
        name = f"{candidate.__module__}.{candidate.__name__}"
        if legacy in (name, name.replace("oneflow", "torch")):
            return candidate
    raise ValueError(f"type: expected a name such as 'oneflow.FloatTensor', got {legacy!r}")
