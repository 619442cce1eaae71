"""The names by which PyTorch's pickles refer to things. They are a stored format."""

from __future__ import annotations

from typing import Any

from oneflow import _C
from oneflow._type_info import dtype_name
from oneflow.nn.parameter import Parameter

STORAGE_CLASSES = {
    _C.bool: "BoolStorage",
    _C.uint8: "ByteStorage",
    _C.int8: "CharStorage",
    _C.int16: "ShortStorage",
    _C.int32: "IntStorage",
    _C.int64: "LongStorage",
    _C.float16: "HalfStorage",
    _C.bfloat16: "BFloat16Storage",
    _C.float32: "FloatStorage",
    _C.float64: "DoubleStorage",
    _C.complex64: "ComplexFloatStorage",
    _C.complex128: "ComplexDoubleStorage",
}

_MEMORY_FORMATS = ("contiguous_format", "channels_last", "channels_last_3d", "preserve_format")

# Our counterpart of each class and constant.
OBJECTS: dict[tuple[str, str], Any] = {
    ("torch", "Tensor"): _C.Tensor,
    ("torch", "Size"): _C.Size,
    ("torch", "device"): _C.device,
    ("torch.storage", "UntypedStorage"): _C.UntypedStorage,
    ("torch.nn.parameter", "Parameter"): Parameter,
    **{("torch", dtype_name(dtype)): dtype for dtype in STORAGE_CLASSES},
    **{("torch", name): getattr(_C, name) for name in _MEMORY_FORMATS},
    **{
        ("torch.return_types", name): value
        for name, value in vars(_C.return_types).items()
        if isinstance(value, type) and issubclass(value, tuple)
    },
}
