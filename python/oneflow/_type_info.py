"""Numeric limits of the dtypes."""

from __future__ import annotations

import math

from oneflow import _C

# (fraction bits, largest exponent) of each binary floating-point format.
_FLOAT_FORMATS = {
    _C.float16: (10, 15),
    _C.bfloat16: (7, 127),
    _C.float32: (23, 127),
    _C.float64: (52, 1023),
}


def dtype_name(dtype: _C.dtype) -> str:
    """The name without its package, such as ``float32``."""
    return str(dtype).rpartition(".")[2]


class _Limits:
    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)


class finfo(_Limits):
    """Limits of a floating-point dtype; of the default dtype when none is given."""

    def __init__(self, type: _C.dtype | type[float] = float) -> None:
        dtype = _C.get_default_dtype() if type is float else type
        if isinstance(dtype, _C.dtype):
            dtype = dtype.to_real()
        if not isinstance(dtype, _C.dtype) or not dtype.is_floating_point:
            raise TypeError(f"finfo: expected a floating-point dtype, got {dtype}; see iinfo")
        fraction_bits, max_exponent = _FLOAT_FORMATS[dtype]
        self.bits = 8 * dtype.itemsize
        self.dtype = dtype_name(dtype)
        self.eps = math.ldexp(1.0, -fraction_bits)
        self.max = math.ldexp(2.0 - self.eps, max_exponent)
        self.min = -self.max
        self.tiny = self.smallest_normal = math.ldexp(1.0, 1 - max_exponent)
        self.resolution = 10.0 ** -int(fraction_bits * math.log10(2))

    def __repr__(self) -> str:
        fields = ("resolution", "min", "max", "eps", "smallest_normal", "tiny")
        shown = ", ".join(f"{field}={getattr(self, field):g}" for field in fields)
        return f"finfo({shown}, dtype={self.dtype})"


class iinfo(_Limits):
    """Limits of an integer dtype."""

    def __init__(self, type: _C.dtype | type[int]) -> None:
        dtype = _C.int64 if type is int else type
        if not isinstance(dtype, _C.dtype) or dtype.to_real().is_floating_point or dtype == _C.bool:
            raise TypeError(f"iinfo: expected an integer dtype, got {dtype}; see finfo")
        self.bits = 8 * dtype.itemsize
        self.dtype = dtype_name(dtype)
        self.min = -(1 << (self.bits - 1)) if dtype.is_signed else 0
        self.max = self.min + (1 << self.bits) - 1

    def __repr__(self) -> str:
        return f"iinfo(min={self.min:g}, max={self.max:g}, dtype={self.dtype})"
