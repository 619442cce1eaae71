"""The tensors that a module registers when they are assigned to it."""

from __future__ import annotations

import sys
from typing import Any, cast

from oneflow import _C, _pickling, _printing
from oneflow._C import Tensor
from oneflow.overrides import DisableTorchFunction


def _checked(kind: str, data: object) -> Tensor:
    if data is None:
        return _C.empty(0)
    if not isinstance(data, Tensor):
        raise TypeError(f"{kind}: data must be a tensor, got {type(data).__name__}")
    return data


class _ParameterType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        if type.__instancecheck__(cls, instance):
            return True
        return cls is Parameter and isinstance(instance, Tensor) and "_is_param" in vars(instance)


class Parameter(Tensor, metaclass=_ParameterType):
    """A leaf tensor that a module lists in ``parameters()``. It shares memory with ``data``.

    Operations on it return plain tensors. Data of another tensor subclass keeps that class.
    """

    __torch_function__: Any = _C._disabled_torch_function_impl

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Parameter:
        data = _checked("Parameter", data)
        if cls is not Parameter or type(data) is Tensor or issubclass(type(data), Parameter):
            return Tensor._make_subclass(cls, data, requires_grad)
        marked: Any = data.detach().requires_grad_(requires_grad)
        marked._is_param = True
        return cast(Parameter, marked)

    def copy_(self, src: Any, non_blocking: bool = False) -> Tensor:
        """As ``Tensor.copy_``, but loading a NumPy array needs no ``no_grad``."""
        numpy = sys.modules.get("numpy")
        if numpy is None or not isinstance(src, numpy.ndarray):
            return super().copy_(src, non_blocking)
        self.detach().copy_(src, non_blocking)
        return self

    def __deepcopy__(self, memo: dict[Any, Any]) -> Any:
        return _pickling.deepcopy_tensor(self, memo, with_grad=False)

    def __repr__(self) -> str:
        name = "tensor" if type(self) is Parameter else None
        return f"Parameter containing:\n{_printing.tensor_repr(self, name)}"


class _BufferType(type):
    def __call__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Tensor:
        data = _checked("Buffer", data)
        marked = data.detach().requires_grad_(data.requires_grad)
        vars(marked).update(_is_buffer=True, persistent=persistent)
        return marked

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and "_is_buffer" in vars(instance)


class Buffer(Tensor, metaclass=_BufferType):
    """``self.x = Buffer(data, persistent=True)`` is ``self.register_buffer("x", data)``."""


# What modules and optimizers do with a tensor without regard to its elements.
_NEEDS_NO_SHAPE = frozenset(
    "__get__ __set__ bfloat16 copy_ cpu cuda detach dim double empty_like float half is_complex "
    "is_floating_point requires_grad_ size to type".split()
)


class UninitializedTensorMixin:
    """A tensor that has no elements until ``materialize`` gives it a shape."""

    cls_to_become: type

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__ not in _NEEDS_NO_SHAPE:
            raise ValueError(
                f"{func.__name__}: got an {cls.__name__}; call the lazy module once, or load its "
                "state, before using its tensors"
            )
        with DisableTorchFunction():
            return func(*args, **(kwargs or {}))

    def materialize(
        self: Any, shape: Any, device: _C.device | str | None = None, dtype: _C.dtype | None = None
    ) -> None:
        """Becomes an ordinary tensor with uninitialised elements. It stays the same object."""
        self.data = _C.empty(shape, device=device or self.device, dtype=dtype or self.dtype)
        self.__class__ = self.cls_to_become

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __reduce_ex__(self: Any, protocol: Any) -> tuple[Any, ...]:
        return type(self), (self.requires_grad, self.device, self.dtype)

    def __deepcopy__(self: Any, memo: dict[Any, Any]) -> Any:
        return memo.setdefault(id(self), type(self)(self.requires_grad, self.device, self.dtype))


class UninitializedParameter(UninitializedTensorMixin, Parameter):
    """A parameter whose shape is not known yet."""

    cls_to_become = Parameter

    def __new__(
        cls, requires_grad: bool = True, device: Any = None, dtype: _C.dtype | None = None
    ) -> Any:
        return Tensor._make_subclass(cls, _C.empty(0, device=device, dtype=dtype), requires_grad)


class _MaterializedBuffer(Tensor):
    """Python cannot change an object's class to ``Tensor`` itself, which is built in."""

    __torch_function__: Any = _C._disabled_torch_function_impl


class UninitializedBuffer(UninitializedTensorMixin, _MaterializedBuffer):
    """A buffer whose shape is not known yet."""

    cls_to_become = _MaterializedBuffer

    def __new__(
        cls, requires_grad: bool = False, device: Any = None, dtype: _C.dtype | None = None
    ) -> Any:
        return Tensor._make_subclass(cls, _C.empty(0, device=device, dtype=dtype), requires_grad)


def is_lazy(param: Any) -> bool:
    """Whether it still waits for ``materialize``."""
    return isinstance(param, UninitializedTensorMixin)
