"""Pickling and deep copies of tensors.

Stored pickles name this module and its ``rebuild_*_v1`` functions, so these never move or change
their arguments: a new form gets new functions. Version 1 is

    rebuild_tensor_v1(cls, storage, dtype, size, stride, offset, requires_grad)
    rebuild_storage_v1(data, nbytes, device)

followed by the object's ordinary pickle state. ``dtype`` is a name such as "float32" and ``device``
a string. ``stride`` and ``offset`` count elements. ``data`` holds the whole storage, little-endian,
and is None on the meta device. Views of one storage refer to one storage record. A global tensor is

    rebuild_global_tensor_v1(cls, whole, placement, sbp, requires_grad)

where ``whole`` is a local tensor with all of its value.
"""

from __future__ import annotations

import copy
import weakref
from typing import Any

from oneflow import _C
from oneflow._storages import bytes_of, host_bytes, storage_from_bytes, tensor_on
from oneflow._type_info import dtype_name
from oneflow.overrides import DisableTorchFunction


class StorageRecord:
    """Stands for a storage while it is pickled.

    A pickler writes an object once and keeps it alive until it is done, so giving out the same
    record for as long as it lives makes views share their storage again when loaded.
    """

    def __init__(self, storage: _C.UntypedStorage) -> None:
        self.storage = storage

    def __reduce__(self) -> tuple[Any, ...]:
        nbytes, device = self.storage.nbytes(), self.storage.device
        data = None if device.type == "meta" else bytes(host_bytes(self.storage.cpu()))
        return rebuild_storage_v1, (data, nbytes, str(device))


_records: weakref.WeakValueDictionary[int, StorageRecord] = weakref.WeakValueDictionary()


def rebuild_storage_v1(data: bytes | None, nbytes: int, device: str) -> _C.UntypedStorage:
    if device == "meta":
        return _C.UntypedStorage(nbytes, device=device)
    if not isinstance(data, bytes) or len(data) != nbytes:
        raise RuntimeError(f"damaged tensor pickle: a storage lacks its {nbytes} bytes of data")
    return storage_from_bytes(data).to(device=device)


def rebuild_tensor_v1(
    cls: type[_C.Tensor],
    storage: _C.UntypedStorage | StorageRecord,
    dtype: str,
    size: tuple[int, ...],
    stride: tuple[int, ...],
    offset: int,
    requires_grad: bool,
) -> _C.Tensor:
    if isinstance(storage, StorageRecord):  # copy.copy() passes the arguments on as they are.
        storage = storage.storage
    element = getattr(_C, dtype, None)
    if not isinstance(element, _C.dtype):
        raise RuntimeError(f"damaged tensor pickle: unknown dtype {dtype!r}")
    data = tensor_on(storage, element, size, stride, offset)
    return _C.Tensor._make_subclass(cls, data, requires_grad)


def rebuild_global_tensor_v1(
    cls: type[_C.Tensor], whole: _C.Tensor, placement: Any, sbp: Any, requires_grad: bool
) -> _C.Tensor:
    data = _C.tensor(whole, placement=placement, sbp=sbp)
    return _C.Tensor._make_subclass(cls, data, requires_grad)


def _geometry(tensor: _C.Tensor) -> tuple[str, tuple[int, ...], tuple[int, ...], int]:
    size, stride = tuple(tensor.shape), tuple(tensor.stride())
    return dtype_name(tensor.dtype), size, stride, tensor.storage_offset()


def python_state(tensor: _C.Tensor) -> Any:
    """The Python attributes, in the form that pickle itself would choose."""
    import copyreg

    getstate = getattr(type(tensor), "__getstate__", None)
    if getstate is not None and getstate is not getattr(object, "__getstate__", None):
        return getstate(tensor)
    names = vars(copyreg)["_slotnames"](type(tensor))
    slots = {name: getattr(tensor, name) for name in names if hasattr(tensor, name)}
    return (vars(tensor), slots) if slots else vars(tensor) or None


def restore_state(tensor: _C.Tensor, state: Any) -> None:
    if hasattr(tensor, "__setstate__"):
        tensor.__setstate__(state)
        return
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    vars(tensor).update(attributes or {})
    for name, value in slots.items():
        setattr(tensor, name, value)


def reduce_tensor(tensor: _C.Tensor, protocol: int) -> tuple[Any, ...]:
    with DisableTorchFunction():
        if tensor.is_global:
            whole = _C._gathered(tensor.detach(), "meta" if tensor.is_meta else "cpu")
            layout = tensor.placement, tensor.sbp, tensor.requires_grad
            return rebuild_global_tensor_v1, (type(tensor), whole, *layout), python_state(tensor)
        storage = tensor.untyped_storage()
        record = _records.setdefault(storage._cdata, StorageRecord(storage))
        arguments = (type(tensor), record, *_geometry(tensor), tensor.requires_grad)
    return rebuild_tensor_v1, arguments, python_state(tensor)


def _copy_of_global(tensor: _C.Tensor) -> _C.Tensor:
    data = tensor.detach().to_global(copy=True)
    return _C.Tensor._make_subclass(type(tensor), data, tensor.requires_grad)


def _copy_of_local(tensor: _C.Tensor, memo: dict[Any, Any]) -> _C.Tensor:
    source = tensor.untyped_storage()
    key = (_C.UntypedStorage, source._cdata)
    if key not in memo:
        # The source stays in the memo so that no other storage can take its identity.
        memo[key] = (bytes_of(source).clone().untyped_storage(), source)
    return rebuild_tensor_v1(type(tensor), memo[key][0], *_geometry(tensor), tensor.requires_grad)


def deepcopy_tensor(tensor: _C.Tensor, memo: dict[Any, Any], with_grad: bool = True) -> _C.Tensor:
    with DisableTorchFunction():
        result = _copy_of_global(tensor) if tensor.is_global else _copy_of_local(tensor, memo)
        memo[id(tensor)] = result
        if with_grad and tensor.is_leaf and tensor.grad is not None:
            result.grad = copy.deepcopy(tensor.grad, memo)
    state = python_state(tensor)
    if state is not None:
        restore_state(result, copy.deepcopy(state, memo))
    return result
