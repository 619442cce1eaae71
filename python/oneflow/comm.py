"""Collectives on local tensors, over all ranks of the job and in place.

``oneflow.distributed`` has the same with groups, other reductions and ``async_op``.
"""

from __future__ import annotations

from collections.abc import Sequence

from oneflow import _C
from oneflow import distributed as _dist
from oneflow._C import Tensor
from oneflow.distributed import all_gather as all_gather
from oneflow.distributed import all_gather_into_tensor as all_gather_into_tensor
from oneflow.distributed import all_reduce as all_reduce
from oneflow.distributed import all_to_all as all_to_all
from oneflow.distributed import barrier as barrier
from oneflow.distributed import broadcast as broadcast
from oneflow.distributed import reduce as reduce
from oneflow.distributed import reduce_scatter as reduce_scatter
from oneflow.distributed import reduce_scatter_tensor as reduce_scatter_tensor

# It is not 0, so that a tensor is never taken for its description.
_META_TAG = -1
_MOST_DIMS = 64
_DTYPES = (
    *(_C.bool, _C.uint8, _C.int8, _C.int16, _C.int32, _C.int64),
    *(_C.float16, _C.bfloat16, _C.float32, _C.float64),
)
_DEVICE_TYPES = ("cpu", "cuda")


def scatter(tensor: Tensor, scatter_list: Sequence[Tensor] | None = None, src: int = 0) -> None:
    """Fills ``tensor`` with this rank's entry of the list of rank ``src``. Others are unread."""
    _dist.scatter(tensor, scatter_list if _dist.get_rank() == src else None, src)


def gather(tensor: Tensor, gather_list: Sequence[Tensor] | None = None, dst: int = 0) -> None:
    """Fills the list of rank ``dst`` with each rank's ``tensor``. Other lists are left alone."""
    _dist.gather(tensor, gather_list if _dist.get_rank() == dst else None, dst)


def send(input: Tensor, dst: int, send_meta: bool = True) -> None:
    """Sends a copy, and with ``send_meta`` its shape, dtype and device. It does not wait."""
    if not isinstance(input, Tensor):
        raise TypeError(f"send: input must be a tensor, got {type(input).__name__}")
    if input.is_complex():
        raise NotImplementedError(f"send: not defined for {input.dtype}; send its view_as_real")
    world = _dist.group.world().id
    if send_meta:
        if input.device.type not in _DEVICE_TYPES:
            raise ValueError(f"send: a tensor on {input.device} has no data to send")
        meta = [_DTYPES.index(input.dtype), _DEVICE_TYPES.index(input.device.type), input.dim()]
        meta += [*input.shape, *[0] * (_MOST_DIMS - input.dim())]
        _C._send(_C.tensor(meta, device="cpu"), world, dst, _META_TAG)
    _C._send(input, world, dst, 0)


def recv(
    src: int,
    shape: Sequence[int] | None = None,
    dtype: _C.dtype | None = None,
    device: _C.device | str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Receives a tensor, into ``out`` if that is given.

    Give ``shape``, ``dtype`` and ``device`` if, and only if, the sender has ``send_meta=False``.
    """
    given = [value is not None for value in (shape, dtype, device)]
    if any(given) and not all(given):
        raise ValueError("recv: give all of shape, dtype and device, or none of them")
    if shape is None:
        meta = _C.empty(3 + _MOST_DIMS, dtype=_C.int64, device="cpu")
        _dist.recv(meta, src, tag=_META_TAG)
        dtype_index, device_index, dims, *sizes = meta.tolist()
        shape, dtype, device = sizes[:dims], _DTYPES[dtype_index], _DEVICE_TYPES[device_index]
    if out is None:
        out = _C.empty(shape, dtype=dtype, device=device)
    _dist.recv(out, src)
    return out
