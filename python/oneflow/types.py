"""Names for annotations."""

from collections.abc import Sequence
from typing import TypeAlias

from oneflow import _C
from oneflow._C import Tensor

__all__ = ["Device", "Number"]

Number: TypeAlias = int | float | bool
Device: TypeAlias = _C.device | str | int | None
_device: TypeAlias = _C.device
_dtype: TypeAlias = _C.dtype
_size: TypeAlias = _C.Size | list[int] | tuple[int, ...]
_TensorOrTensors: TypeAlias = Tensor | Sequence[Tensor]
