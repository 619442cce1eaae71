"""``torch`` itself. OneFlow has no symbolic sizes, so the ``sym_`` functions are Python's."""

import operator
from types import SimpleNamespace
from typing import Any

import oneflow
from oneflow._C import contiguous_format as legacy_contiguous_format
from oneflow.mock_torch._placeholders import Absent
from oneflow.mock_torch._shims.torch_version import __version__

__all__ = [
    "__version__",
    "finfo",
    "legacy_contiguous_format",
    "sym_float",
    "sym_int",
    "sym_max",
    "sym_min",
    "sym_not",
    "sym_sum",
]

sym_float, sym_int, sym_max, sym_min, sym_not, sym_sum = float, int, max, min, operator.not_, sum

# max, eps and tiny. Libraries look these up as they are imported.
_EIGHT_BIT_LIMITS = {
    "float8_e4m3fn": (448.0, 2**-3, 2**-6),
    "float8_e4m3fnuz": (240.0, 2**-3, 2**-7),
    "float8_e5m2": (57344.0, 2**-2, 2**-14),
    "float8_e5m2fnuz": (57344.0, 2**-2, 2**-15),
}


def finfo(type: Any = float) -> Any:
    """Also knows the 8-bit formats, in which no tensor can be made."""
    if not isinstance(type, Absent) or type.__name__ not in _EIGHT_BIT_LIMITS:
        return oneflow.finfo(type)
    most, eps, tiny = _EIGHT_BIT_LIMITS[type.__name__]
    return SimpleNamespace(bits=8, max=most, min=-most, eps=eps, tiny=tiny, smallest_normal=tiny)
