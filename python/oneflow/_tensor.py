"""The methods of ``Tensor`` that are written in Python."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeGuard, TypeVar

from oneflow import (
    _C,
    _dlpack,
    _global,
    _legacy_types,
    _pickling,
    _printing,
    autograd,
    functional,
    overrides,
)
from oneflow._C import Tensor
from oneflow._hooks import RemovableHandle, add_hook
from oneflow._storages import bytes_of

_TensorT = TypeVar("_TensorT", bound=Tensor)
_NEVER = ("is_mkldnn", "is_mps", "is_nested", "is_quantized", "is_sparse_csr", "is_xla", "is_xpu")


def is_tensor(obj: object) -> TypeGuard[Tensor]:
    """Whether ``obj`` is a tensor."""
    return isinstance(obj, Tensor)


def is_storage(obj: object) -> TypeGuard[_C.UntypedStorage]:
    """Whether ``obj`` is a storage."""
    return isinstance(obj, _C.UntypedStorage)


def typename(obj: Any) -> str:
    """A tensor's ``type()``, or the full name of a class, a function or an object's class."""
    if isinstance(obj, Tensor):
        return _legacy_types.type_name(obj)
    named = obj if hasattr(obj, "__qualname__") else type(obj)
    return f"{named.__module__}.{named.__qualname__}".removeprefix("builtins.")


def _format(self: Tensor, format_spec: str) -> str:
    if self.dim() == 0 and type(self) is Tensor and self.device.type != "meta":
        return format(self.item(), format_spec) if _printing.has_values(self) else repr(self)
    return object.__format__(self, format_spec)


def _array(self: Tensor, dtype: Any = None, copy: bool | None = None) -> Any:
    array = self.numpy()
    wanted = array.dtype if dtype is None else dtype
    if copy is False and (array.dtype != wanted or self.dtype == _C.bfloat16):
        raise ValueError(f"__array__: a {self.dtype} tensor cannot become {wanted} without a copy")
    return array.astype(wanted, copy=bool(copy))


def _iter(self: Tensor) -> Iterator[Tensor]:
    if self.dim() == 0:
        raise TypeError("cannot iterate over a 0-dim tensor; read it with item()")
    return iter(self.unbind(0))


def _reversed(self: Tensor) -> Tensor:
    return self.flip(0) if self.dim() else self


def _contains(self: Tensor, element: Any) -> bool:
    if not isinstance(element, Tensor) and not hasattr(element, "__float__"):
        raise RuntimeError(f"in: expected a tensor or a number, got {type(element).__name__}")
    return bool((self == element).any())


def _backward(
    self: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensor | Sequence[Tensor] | None = None,
) -> None:
    """Adds the gradient of this tensor to the ``grad`` of each leaf that it depends on."""
    autograd.backward(self, gradient, retain_graph, create_graph, inputs=inputs)


def _register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
    """Calls ``hook(grad)`` on each gradient of this tensor; a returned tensor replaces it."""
    if not self.requires_grad:
        raise RuntimeError(
            "register_hook: the tensor does not require grad, so it gets no gradient"
        )
    return add_hook(self._hooks(), hook)


def _register_post_accumulate_grad_hook(
    self: Tensor, hook: Callable[[Tensor], object]
) -> RemovableHandle:
    """Calls ``hook(self)`` each time that a backward pass has updated this leaf's ``grad``."""
    name = "register_post_accumulate_grad_hook"
    if not (self.requires_grad and self.is_leaf):
        raise RuntimeError(f"{name}: the tensor must be a leaf that requires grad")

    def call(leaf: Tensor) -> None:
        result = hook(leaf)
        if result is not None:
            raise RuntimeError(f"{name}: the hook must return None, not {type(result).__name__}")

    return add_hook(self._hooks(after_accumulation=True), call)


def _type(self: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """Converts to a dtype or a legacy tensor type; with no argument, names the legacy type."""
    if dtype is None:
        return _legacy_types.type_name(self)
    if isinstance(dtype, _C.dtype):
        return self.to(dtype, non_blocking=non_blocking)
    if dtype == _legacy_types.type_name(self):
        return self
    if dtype is Tensor:
        return self.to("cpu", _C.get_default_dtype(), non_blocking=non_blocking)
    kind = _legacy_types.resolve(dtype)
    device = "cpu" if not kind.is_cuda else self.device if self.is_cuda else "cuda"
    return self.to(device, kind.dtype, non_blocking=non_blocking)


def _new(self: Tensor, *args: Any, device: _C.device | str | None = None) -> Tensor:
    """The legacy constructor, from sizes or data, with this tensor's dtype and device."""
    return _legacy_types.construct(self.dtype, self.device if device is None else device, args)


def _new_tensor(
    self: Tensor,
    data: Any,
    *,
    dtype: _C.dtype | None = None,
    device: _C.device | str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A copy of ``data``, by default with this tensor's dtype and device."""
    return _C.tensor(
        data,
        dtype=self.dtype if dtype is None else dtype,
        device=self.device if device is None else device,
        requires_grad=requires_grad,
    )


def _as_subclass(self: Tensor, cls: type[_TensorT]) -> _TensorT:
    """The same data and history as an instance of ``cls``."""
    with overrides.DisableTorchFunction():
        return self._alias_as(cls)


def _share_memory(self: _TensorT) -> _TensorT:
    """Moves a CPU tensor's storage to shared memory, so that other processes see its writes."""
    self.untyped_storage().share_memory_()
    return self


def _is_shared(self: Tensor) -> bool:
    """Whether the storage is in shared memory."""
    return self.untyped_storage().is_shared()


def _apply(self: _TensorT, callable: Callable[[Any], Any]) -> _TensorT:
    """Replaces each element with ``callable`` of it. This is slow, and has no gradient."""
    if self.requires_grad:
        raise RuntimeError("apply_: the tensor requires grad; detach it first")
    self.copy_(self.new_tensor([*map(callable, self.reshape(-1).tolist())]).view(self.shape))
    return self


def _is_set_to(self: Tensor, tensor: Tensor) -> bool:
    """Whether both have one storage, offset, shape and strides."""
    first, second = (
        (each.untyped_storage()._cdata, each.storage_offset(), each.shape, each.stride())
        for each in (self, tensor)
    )
    return first == second


def _offload(self: Tensor) -> None:
    """Moves a GPU tensor's storage to the host. It and its views cannot be used until ``load``."""
    storage = self.untyped_storage()
    if not self.is_cuda or _is_offloaded(self):
        warnings.warn("offload: the tensor is not in a GPU's memory", stacklevel=2)
        return
    vars(self)["_offloaded"] = storage.cpu()
    storage.resize_(0)


def _load(self: Tensor) -> None:
    """Undoes ``offload``."""
    if not _is_offloaded(self):
        warnings.warn("load: the tensor is not offloaded", stacklevel=2)
        return
    host = vars(self)["_offloaded"]
    storage = self.untyped_storage().resize_(host.nbytes())
    bytes_of(storage).copy_(bytes_of(host))
    del vars(self)["_offloaded"]


def _is_offloaded(self: Tensor) -> bool:
    """Whether ``offload`` has moved it."""
    return "_offloaded" in vars(self)


def attach_methods() -> None:
    methods = {
        "__array__": _array,
        # Above an array's, so that `array * tensor` is left to the tensor.
        "__array_priority__": 1000,
        "__contains__": _contains,
        "__deepcopy__": _pickling.deepcopy_tensor,
        "__format__": _format,
        "__iter__": _iter,
        "__reduce_ex__": _pickling.reduce_tensor,
        "__repr__": _printing.tensor_repr,
        "__reversed__": _reversed,
        "__torch_function__": classmethod(overrides._default_torch_function),
        "apply_": _apply,
        "is_set_to": _is_set_to,
        "as_subclass": _as_subclass,
        "backward": _backward,
        "is_shared": _is_shared,
        "is_offloaded": _is_offloaded,
        "load": _load,
        "offload": _offload,
        **dict.fromkeys(_NEVER, property(lambda self: False, doc="False: OneFlow has none.")),
        "new": _new,
        "new_tensor": _new_tensor,
        "register_hook": _register_hook,
        "register_post_accumulate_grad_hook": _register_post_accumulate_grad_hook,
        "share_memory_": _share_memory,
        "type": _type,
        **_dlpack.TENSOR_MEMBERS,
        **_global.TENSOR_MEMBERS,
        **functional.TENSOR_MEMBERS,
    }
    for name, method in methods.items():
        setattr(Tensor, name, method)
