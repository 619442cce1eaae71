"""Reading PyTorch's pickles: our counterparts of the functions that they call."""

from __future__ import annotations

import importlib
import pickle
import re
from collections.abc import Callable
from typing import Any

from oneflow import _C, _pickling
from oneflow._C import Tensor, UntypedStorage
from oneflow._storages import bytes_of, tensor_on
from oneflow._type_info import dtype_name
from oneflow.nn.parameter import Parameter
from oneflow.serialization._errors import CheckpointError
from oneflow.serialization._options import Options
from oneflow.serialization._restricted import Unpickler
from oneflow.serialization._torch_names import OBJECTS, STORAGE_CLASSES

_ELEMENTS = {name: dtype for dtype, name in STORAGE_CLASSES.items()}
_UNSUPPORTED = re.compile(
    r"(Complex|QU?Int)\w+Storage|(b?complex|float[48]|q?u?int|bits)\d\w*"
    r"|_rebuild_(sparse_|nested_|q)tensor"
)

# Gives the storage with a key, a size in bytes, a type of element and a saved location.
Fetch = Callable[[str, int, _C.dtype, str], UntypedStorage]


def _layout(name: str) -> _C.layout:
    if name != "torch.strided":
        raise CheckpointError(f"it holds the layout {name}, and OneFlow has only dense tensors")
    return _C.strided


def _parameter(data: Tensor, requires_grad: bool, hooks: Any, state: Any = None) -> Tensor:
    parameter = Parameter(data, requires_grad)
    if state:
        _pickling.restore_state(parameter, state)
    return parameter


def _typed(function: Any, cls: type[Tensor], arguments: Any, state: Any) -> Tensor:
    tensor: Tensor = function(*arguments)
    if type(tensor) is not cls:
        tensor = Tensor._make_subclass(cls, tensor, tensor.requires_grad)
    if state:
        _pickling.restore_state(tensor, state)
    return tensor


def _meta(dtype: _C.dtype, size: Any, stride: Any, requires_grad: bool) -> Tensor:
    tensor = _C.empty(0, dtype=dtype, device="meta")
    return tensor.set_(tensor.untyped_storage(), 0, size, stride).requires_grad_(requires_grad)


def _from_other_device(data: Any, dtype: _C.dtype, device: Any, requires_grad: bool) -> Tensor:
    """A tensor of a device without storages, such as a TPU, stays on the CPU."""
    return _C.as_tensor(data, device="cpu").to(dtype).requires_grad_(requires_grad)


def _counterpart(module: str, name: str) -> Any:
    """What stands for any other name in PyTorch. Its private modules are not ours, so the nearest
    package that has the name supplies it."""
    path = ["oneflow", *module.split(".")[1:]]
    while path:
        try:
            return getattr(importlib.import_module(".".join(path)), name)
        except (ImportError, AttributeError):
            path.pop()
    raise CheckpointError(f"it holds a {module}.{name}, which OneFlow does not have")


class TorchReader:
    """Reads one pickle, and asks ``fetch`` once for each storage that it refers to."""

    def __init__(self, options: Options, fetch: Fetch) -> None:
        self._options, self._fetch = options, fetch
        self._storages: dict[str, UntypedStorage] = {}
        self._handles: dict[tuple[Any, ...], UntypedStorage] = {}
        self._elements: dict[int, _C.dtype] = {}
        self._names: dict[tuple[str, str], Any] = {
            **OBJECTS,
            ("torch._utils", "_rebuild_tensor"): self._tensor,
            ("torch._utils", "_rebuild_tensor_v2"): self._tensor,
            ("torch._utils", "_rebuild_tensor_v3"): self._tensor_of_dtype,
            ("torch._utils", "_rebuild_parameter"): _parameter,
            ("torch._utils", "_rebuild_parameter_with_state"): _parameter,
            ("torch._utils", "_rebuild_meta_tensor_no_storage"): _meta,
            ("torch._utils", "_rebuild_device_tensor_from_numpy"): _from_other_device,
            ("torch._utils", "_rebuild_device_tensor_from_cpu_tensor"): _from_other_device,
            ("torch._tensor", "_rebuild_from_type_v2"): _typed,
            ("torch.serialization", "_get_layout"): _layout,
        }

    def load(self, file: Any) -> Any:
        options, resolve = self._options, self._resolve
        unpickler: Any
        if options.weights_only:
            unpickler = Unpickler(file, resolve, True, **options.pickle_arguments)
            unpickler.persistent_load = self._persistent_load
            return unpickler.load()

        base: Any = (options.pickle_module or pickle).Unpickler

        def find_class(self: Any, module: str, name: str) -> Any:
            found = resolve(module, name)
            return base.find_class(self, module, name) if found is None else found

        members = {"find_class": find_class, "persistent_load": staticmethod(self._persistent_load)}
        return type("Unpickler", (base,), members)(file, **options.pickle_arguments).load()

    def close(self) -> None:
        """Lets go of the storages now, as the reader itself waits for the garbage collector."""
        self._storages.clear()
        self._handles.clear()

    def _resolve(self, module: str, name: str) -> Any:
        if module.partition(".")[0] != "torch":
            return None
        if (module, name) in self._names:
            return self._names[module, name]
        if name in _ELEMENTS:
            return _ELEMENTS[name]
        if _UNSUPPORTED.fullmatch(name):
            raise CheckpointError(
                f"it needs {module}.{name}, and OneFlow has only dense tensors of "
                + ", ".join(map(dtype_name, STORAGE_CLASSES))
            )
        return None if self._options.weights_only else _counterpart(module, name)

    def _persistent_load(self, identity: Any) -> Any:
        if identity[0] == "module":  # The older format has a module's source beside its class.
            return identity[1]
        _, kind, key, location, count, *rest = identity
        dtype = _C.uint8 if kind is UntypedStorage else kind
        if not (isinstance(dtype, _C.dtype) and type(count) is int and count >= 0):
            raise CheckpointError(f"it is damaged: storage {key} has {count!r} of {kind!r}")
        if key not in self._storages:
            self._storages[key] = self._fetch(key, count * dtype.itemsize, dtype, location)
        view = rest[0] if rest else None
        if (key, dtype, view) not in self._handles:
            # A Python object for each dtype, since that is all that tells a tensor its own.
            handle = bytes_of(self._storages[key]).untyped_storage()
            if view is not None:
                handle = handle._part(view[1] * dtype.itemsize, view[2] * dtype.itemsize)
            self._handles[key, dtype, view], self._elements[id(handle)] = handle, dtype
        return self._handles[key, dtype, view]

    def _tensor(
        self,
        storage: UntypedStorage,
        offset: int,
        size: Any,
        stride: Any,
        requires_grad: bool = False,
        hooks: Any = None,
        flags: Any = None,
    ) -> Tensor:
        dtype = self._elements[id(storage)]
        return self._tensor_of_dtype(
            storage, offset, size, stride, requires_grad, hooks, dtype, flags
        )

    @staticmethod
    def _tensor_of_dtype(
        storage: UntypedStorage,
        offset: int,
        size: Any,
        stride: Any,
        requires_grad: bool,
        hooks: Any,
        dtype: _C.dtype,
        flags: Any = None,
    ) -> Tensor:
        tensor = tensor_on(storage, dtype, tuple(size), tuple(stride), offset)
        # The stored bytes are not such a view's values.
        for flag, verb in (("neg", "negated"), ("conj", "conjugated")):
            if flags and flags.get(flag):
                raise CheckpointError(
                    f"it holds a lazily {verb} view; save tensor.resolve_{flag}()"
                )
        return tensor.requires_grad_() if requires_grad else tensor
