"""Tensors that a format stores as plain bytes in row-major order."""

from __future__ import annotations

import math
from collections.abc import Sequence

from oneflow import _C
from oneflow._C import Tensor, UntypedStorage
from oneflow._storages import bytes_of
from oneflow.serialization._options import Options
from oneflow.serialization._source import Source


def placed_dense(
    storage: UntypedStorage, dtype: _C.dtype, shape: Sequence[int], options: Options
) -> Tensor:
    return bytes_of(options.place(storage, "cpu"), dtype).view(tuple(shape))


def read_dense(
    source: Source, offset: int, dtype: _C.dtype, shape: Sequence[int], options: Options, what: str
) -> Tensor:
    nbytes = math.prod(shape) * dtype.itemsize
    if options.wants_data:
        storage, _ = source.storage(offset, nbytes, what, alignment=dtype.itemsize)
    else:
        storage = UntypedStorage(nbytes, device="meta")
    return placed_dense(storage, dtype, shape, options)
