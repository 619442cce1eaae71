"""Functions whose arguments no op schema can describe, and OneFlow's other spellings of ops."""

from __future__ import annotations

import builtins
import operator
import string
from collections.abc import Callable, Sequence
from typing import Any

from oneflow import _C, _dlpack
from oneflow._C import Tensor, gelu, mish, pad, silu, softplus, softsign

__all__ = [
    "asarray",
    "broadcast_shapes",
    "einsum",
    "expand",
    "gelu",
    "mish",
    "new_ones",
    "pad",
    "repeat",
    "scalar_tensor",
    "silu",
    "slice",
    "slice_update",
    "softplus",
    "softsign",
    "tensordot",
    "view",
]

expand, new_ones, repeat, view = Tensor.expand, Tensor.new_ones, Tensor.repeat, Tensor.view

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def _subscripts(numbers: Sequence[Any]) -> str:
    if not all(n is ... or (isinstance(n, int) and 0 <= n < len(_LETTERS)) for n in numbers):
        raise ValueError(f"einsum: subscripts must be in [0, 52) or ..., but got {numbers}")
    return "".join("..." if n is ... else _LETTERS[n] for n in numbers)


def einsum(*args: Any) -> Tensor:
    """Sums products as an equation says, as in ``einsum("bij,bjk->bik", a, b)``.

    The operands may come in one list. Or each is followed by its subscripts as numbers, and those
    of the result may come last: ``einsum(a, [0, 1], b, [1, 2], [0, 2])``.
    """
    if len(args) < 2:
        raise ValueError("einsum: expected an equation and at least one operand")
    if isinstance(args[0], Tensor):
        result = f"->{_subscripts(args[-1])}" if len(args) % 2 else ""
        return _C.einsum(",".join(map(_subscripts, args[1::2])) + result, args[:-1:2])
    listed = len(args) == 2 and isinstance(args[1], list | tuple)
    return _C.einsum(args[0], args[1] if listed else args[1:])


def tensordot(a: Tensor, b: Tensor, dims: Any = 2, out: Tensor | None = None) -> Tensor:
    """Sums products over the last ``dims`` dimensions of ``a`` and the first ``dims`` of ``b``.

    ``dims`` may also list the dimensions of each.
    """
    if isinstance(dims, Tensor):
        dims = dims.item() if dims.numel() == 1 else dims.tolist()
    if not isinstance(dims, list | tuple):
        count = operator.index(dims)
        if not 0 <= count <= min(a.dim(), b.dim()):
            raise RuntimeError(f"tensordot: cannot sum {count} dimensions of {a.shape}, {b.shape}")
        dims = list(range(-count, 0)), list(range(count))
    result = _C.tensordot(a, b, *dims)
    return result if out is None else _C.mul(result, 1, out=out)


def broadcast_shapes(*shapes: int | Sequence[int]) -> _C.Size:
    """The shape that tensors of these shapes broadcast to."""
    listed = [tuple(shape) if isinstance(shape, Sequence) else (shape,) for shape in shapes]
    result = [1] * max(map(len, listed), default=0)
    for shape in listed:
        for dim, size in enumerate(shape, len(result) - len(shape)):
            if size < 0 or (size != 1 and result[dim] not in (1, size)):
                raise RuntimeError(f"broadcast_shapes: the shapes {listed} cannot be broadcast")
            if size != 1:
                result[dim] = size
    return _C.Size(result)


def scalar_tensor(s: Any, *, dtype: _C.dtype | None = None, **options: Any) -> Tensor:
    """A 0-dim tensor, of the default dtype unless another is given."""
    return _C.full((), s, dtype=dtype or _C.get_default_dtype(), **options)


def _shared(obj: Any, dtype: _C.dtype | None) -> Tensor | None:
    """A tensor on the object's own memory, if it has any."""
    if isinstance(obj, Tensor) or hasattr(obj, "__array_interface__"):
        return _C.as_tensor(obj)
    if hasattr(obj, "__dlpack__") or type(obj).__name__ == "PyCapsule":
        return _dlpack.from_dlpack(obj)
    try:
        memoryview(obj).release()
    except TypeError:
        return None
    return _C.frombuffer(obj, dtype=dtype or _C.get_default_dtype())


def asarray(
    obj: Any,
    *,
    dtype: _C.dtype | None = None,
    device: _C.device | str | int | None = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """A tensor from a tensor, an array, a DLPack object, a buffer's bytes, or numbers.

    It shares memory if it can. ``copy=True`` never does, and ``copy=False`` raises if it cannot.
    """
    source = _shared(obj, dtype)
    if source is None:
        result = _C.tensor(obj, dtype=dtype, device=device)
    else:
        result = source.to(device, dtype, copy=bool(copy))
    if copy is False:
        interface = getattr(obj, "__array_interface__", None)
        moved = interface and result.numel() and interface["data"][0] != result.data_ptr()
        if result is not source or moved:
            raise ValueError(f"asarray: this {type(obj).__name__} must be copied, but copy=False")
    if requires_grad is None or requires_grad == result.requires_grad:
        return result
    return result.requires_grad_() if requires_grad else result.detach()


def _part(input: Tensor, slice_tup_list: Sequence[Sequence[int | None]]) -> Tensor:
    if not all(isinstance(part, list | tuple) and len(part) == 3 for part in slice_tup_list):
        raise ValueError(f"expected a (start, stop, step) for each dimension, got {slice_tup_list}")
    return input[tuple(builtins.slice(*part) for part in slice_tup_list)]


def slice(input: Tensor, slice_tup_list: Sequence[Sequence[int | None]]) -> Tensor:
    """A view with a ``(start, stop, step)`` taken of each leading dimension."""
    return _part(input, slice_tup_list)


def slice_update(
    input: Tensor, update: Tensor, slice_tup_list: Sequence[Sequence[int | None]]
) -> Tensor:
    """Writes ``update`` to that ``slice`` of ``input``, in place, and returns ``input``."""
    _part(input, slice_tup_list).copy_(update)
    return input


def _as_method(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return function(self, *args, **kwargs)

    method.__name__, method.__doc__ = function.__name__, function.__doc__
    return method


TENSOR_MEMBERS = {
    name: _as_method(getattr(_C, name))
    for name in ("gelu", "mish", "selu", "silu", "softplus", "softsign")
}
