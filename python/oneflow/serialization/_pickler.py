"""Writing the pickle that ``torch.load`` expects, in a process that has no PyTorch."""

from __future__ import annotations

import codecs
import collections
import functools
import io
import pickle
from collections.abc import Callable
from typing import Any

from oneflow import _C, _pickling
from oneflow._C import Tensor, UntypedStorage
from oneflow._storages import check_fit
from oneflow.nn.parameter import Parameter
from oneflow.overrides import DisableTorchFunction
from oneflow.serialization._torch_names import OBJECTS, STORAGE_CLASSES

_ATOMS = {int, float, bool, str, type(None)}
# Gives the local tensor that is saved in the place of a global one.
Localizer = Callable[[Tensor], Tensor]


class _Name:
    """A class or function of PyTorch's."""

    def __init__(self, module: str, name: str) -> None:
        self.opcode = pickle.GLOBAL + f"{module}\n{name}\n".encode()

    def __call__(self) -> None:
        """Never called, but pickle insists that what rebuilds an object be callable."""


_name = functools.cache(_Name)
_NAMES = {id(value): _name(*name) for name, value in OBJECTS.items()}


def _utils(function: str) -> _Name:
    return _name("torch._utils", function)


class _TypedStorage:
    """A storage, and the type of element that the file gives it: that of its first tensor."""

    def __init__(self, key: str, storage: UntypedStorage, dtype: _C.dtype | None) -> None:
        self.key, self.storage, self.dtype = key, storage, dtype

    def identity(self) -> tuple[Any, ...]:
        kind, count = _NAMES[id(UntypedStorage)], self.storage.nbytes()
        if self.dtype is not None:
            kind, count = _name("torch", STORAGE_CLASSES[self.dtype]), count // self.dtype.itemsize
        return "storage", kind, self.key, str(self.storage.device), count


class _Call:
    """Is loaded as ``function(*arguments)``."""

    def __init__(self, function: _Name, arguments: tuple[Any, ...]) -> None:
        self._reduction = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduction


class _Pickler(pickle._Pickler):
    """The pickler written in Python, as the compiled one imports each name that it writes."""

    storages: dict[int, _TypedStorage]
    local: Localizer
    write: Any
    save_reduce: Any
    memoize: Any
    memo: dict[int, Any]
    proto: int

    def persistent_id(self, obj: Any) -> Any:
        if type(obj) is UntypedStorage:
            obj = self._register(obj, None)
        return obj.identity() if type(obj) is _TypedStorage else None

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if id(obj) in self.memo or not self._save_specially(obj):
            super().save(obj, save_persistent_id)  # type: ignore[misc]

    def _save_specially(self, obj: Any) -> bool:
        kind = type(obj)
        if (name := obj if kind is _Name else _NAMES.get(id(obj))) is not None:
            self.write(name.opcode)
            self.memoize(obj)
        elif kind is list and self.proto == 2 and len(obj) > 64 and set(map(type, obj)) <= _ATOMS:
            self._save_atoms(obj)
        elif kind not in _ATOMS and (reduction := self._reduction(obj)) is not None:
            self.save_reduce(*reduction, obj=obj)
        else:
            return False
        return True

    def _save_atoms(self, items: list[Any]) -> None:
        """Long lists of numbers or strings, as in a log of losses, go to the compiled pickler."""
        buffer = io.BytesIO()
        pickler = pickle.Pickler(buffer, self.proto)
        pickler.fast = True  # No memo, whose numbers would clash with ours.
        pickler.dump(items)
        self.write(buffer.getvalue()[2:-1])
        self.memoize(items)

    def _reduction(self, obj: Any) -> tuple[Any, ...] | None:
        kind = type(obj)
        if issubclass(kind, Tensor) and kind.__reduce_ex__ is Tensor.__reduce_ex__:
            with DisableTorchFunction():
                return self._reduce_tensor(obj)
        if kind is _C.device:
            return _C.device, (obj.type,) if obj.index is None else (obj.type, obj.index)
        if kind is _C.layout:
            return _name("torch.serialization", "_get_layout"), ("torch.strided",)
        if kind is bytes and not obj and self.proto < 3:
            return codecs.encode, ("", "latin1")  # PyTorch refuses the usual form, `bytes()`.
        return None

    def _reduce_tensor(self, tensor: Tensor) -> tuple[Any, ...]:
        state = _pickling.python_state(tensor)
        if issubclass(type(tensor), Parameter):
            hooks: Any = collections.OrderedDict()
            arguments = (_Call(*self._reduce_data(tensor, False)), tensor.requires_grad, hooks)
            if state:
                return _utils("_rebuild_parameter_with_state"), (*arguments, state)
            return _utils("_rebuild_parameter"), arguments
        function, data = self._reduce_data(tensor, tensor.requires_grad)
        if type(tensor) is Tensor and not state:
            return function, data
        typed = (function, type(tensor), data, state or {})
        return _name("torch._tensor", "_rebuild_from_type_v2"), typed

    def _reduce_data(self, tensor: Tensor, requires_grad: bool) -> tuple[_Name, tuple[Any, ...]]:
        tensor = self.local(tensor) if tensor.is_global else tensor
        dtype, size, stride = tensor.dtype, tuple(tensor.shape), tuple(tensor.stride())
        if tensor.is_meta:
            return _utils("_rebuild_meta_tensor_no_storage"), (dtype, size, stride, requires_grad)
        storage, offset = tensor.untyped_storage(), tensor.storage_offset()
        check_fit(storage, dtype, size, stride, offset)
        typed = self._register(storage, None if storage.nbytes() % dtype.itemsize else dtype)
        arguments: Any = (typed, offset, size, stride, requires_grad, collections.OrderedDict())
        if typed.dtype is dtype:
            return _utils("_rebuild_tensor_v2"), arguments
        return _utils("_rebuild_tensor_v3"), (*arguments, dtype)

    def _register(self, storage: UntypedStorage, dtype: _C.dtype | None) -> _TypedStorage:
        if storage._cdata not in self.storages:
            self.storages[storage._cdata] = _TypedStorage(str(len(self.storages)), storage, dtype)
        return self.storages[storage._cdata]


def _pickler_class(pickle_module: Any) -> type[_Pickler]:
    if pickle_module is pickle:
        return _Pickler
    base = getattr(pickle_module, "Pickler", None)
    if not (isinstance(base, type) and issubclass(base, pickle._Pickler)):
        raise TypeError(
            "save: pickle_module must be pickle or, like dill, extend its Python pickler; "
            f"got {pickle_module!r}"
        )
    return type("Pickler", (_Pickler, base), {})


def dumps(
    obj: object, pickle_module: Any, protocol: int, local: Localizer
) -> tuple[bytes, dict[str, Any]]:
    """The pickle of ``obj``, and by key the storages that it leaves out."""
    if protocol == 0:
        raise ValueError("save: pickle_protocol must not be 0, which cannot refer to storages")
    buffer = io.BytesIO()
    pickler = _pickler_class(pickle_module)(buffer, protocol)
    pickler.storages, pickler.local = {}, local
    pickler.dump(obj)
    return buffer.getvalue(), {each.key: each.storage for each in pickler.storages.values()}
