"""Makes a module's parameter or buffer a function of other tensors."""

from __future__ import annotations

import _thread
import contextlib
from collections.abc import Iterator
from typing import Any

from oneflow._C import Tensor
from oneflow.autograd import no_grad
from oneflow.nn.modules.container import ModuleDict, ModuleList
from oneflow.nn.modules.module import Module
from oneflow.nn.parameter import Parameter

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "transfer_parametrizations_and_params",
    "type_before_parametrizations",
]


class _Cache(_thread._local):
    values: dict[Module, Tensor] | None = None


_cache = _Cache()


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """Inside, each parametrized tensor is computed once, and not on every read."""
    outer = _cache.values
    _cache.values = {} if outer is None else outer
    try:
        yield
    finally:
        _cache.values = outer


def _require_alike(made: Any, before: Tensor) -> None:
    if not isinstance(made, Tensor):
        raise ValueError(f"a parametrization must return a tensor, got {type(made).__name__}")
    if (made.shape, made.dtype) != (before.shape, before.dtype):
        raise ValueError(
            f"a parametrization turned {before.dtype} of shape {tuple(before.shape)} into "
            f"{made.dtype} of shape {tuple(made.shape)}; pass unsafe=True to allow that"
        )


class ParametrizationList(ModuleList):
    """The functions of one tensor, and their inputs: ``original``, or ``original0`` and so on."""

    def __init__(self, modules: Any, original: Tensor, unsafe: bool = False) -> None:
        super().__init__(modules)
        if len(self) == 0:
            raise ValueError("ParametrizationList: expected at least one module")
        self.unsafe = unsafe
        before = original.detach()
        with no_grad():
            inputs = self._invert(original, optional=True)
        self.is_tensor = isinstance(inputs, Tensor)
        self.ntensors = 1 if self.is_tensor else len(inputs)
        trained = isinstance(original, Parameter)
        if self.is_tensor:
            # It stays the same object, which an optimizer may hold.
            original.data = inputs
            inputs = [original]
        elif trained:
            inputs = [Parameter(each, original.requires_grad) for each in inputs]
        for name, tensor in zip(self._names(), inputs, strict=True):
            (self.register_parameter if trained else self.register_buffer)(name, tensor)
        try:
            if not unsafe:
                _require_alike(self(), before)
        except Exception:
            original.data = before
            raise

    def _names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{i}" for i in range(self.ntensors)]

    def _invert(self, value: Any, optional: bool) -> Any:
        for module in reversed(list(self)):
            if hasattr(module, "right_inverse"):
                with contextlib.suppress(*[NotImplementedError] * optional):
                    value = module.right_inverse(value)
            elif not optional:
                raise RuntimeError(f"cannot assign: {type(module).__name__} has no right_inverse")
        if not all(
            isinstance(each, Tensor)
            for each in (value if isinstance(value, (tuple, list)) else [value])
        ):
            raise ValueError(f"right_inverse must return tensors, got {type(value).__name__}")
        return value

    @no_grad()
    def right_inverse(self, value: Tensor) -> None:
        """Sets the inputs so that the functions give ``value``."""
        inputs = self._invert(value, optional=False)
        inputs = [inputs] if isinstance(inputs, Tensor) else inputs
        pairs = [
            (getattr(self, name), new) for name, new in zip(self._names(), inputs, strict=True)
        ]
        for old, new in pairs:
            if old.dtype != new.dtype:
                raise ValueError(f"right_inverse must return {old.dtype}, got {new.dtype}")
        for old, new in pairs:
            old.data = new

    def forward(self) -> Any:
        values = [getattr(self, name) for name in self._names()]
        for module in self:
            values = [module(*values)]
        return values[0]


def _computed(name: str) -> property:
    def read(module: Module) -> Any:
        functions, values = module.parametrizations[name], _cache.values
        if values is None:
            return functions()
        if functions not in values:
            values[functions] = functions()
        return values[functions]

    return property(read, lambda module, value: module.parametrizations[name].right_inverse(value))


def _class_with(base: type, names: tuple[str, ...]) -> type:
    """A new class for each change, so that a copy of the module is not changed with it."""

    def reduce(module: Module, protocol: int) -> tuple[Any, ...]:
        return _blank, (base, names), module.__getstate__()

    members = {name: _computed(name) for name in names}
    return (
        type(f"Parametrized{base.__name__}", (base,), {**members, "__reduce_ex__": reduce})
        if names
        else base
    )


def _blank(base: type, names: tuple[str, ...]) -> object:
    return object.__new__(_class_with(base, names))


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether that tensor of the module, or any, is parametrized."""
    table = getattr(module, "parametrizations", None)
    if not isinstance(table, ModuleDict):
        return False
    return len(table) > 0 if tensor_name is None else tensor_name in table


def type_before_parametrizations(module: Module) -> type:
    """The module's own class."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def register_parametrization(
    module: Module, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> Module:
    """Makes reading the attribute give ``parametrization`` of what it gave before.

    If that has a ``right_inverse``, the attribute keeps its value and can be assigned. Unless
    ``unsafe``, it must keep the shape and the dtype.
    """
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            before = getattr(module, tensor_name)
            _require_alike(parametrization(before), before)
        module.parametrizations[tensor_name].append(parametrization)
        return module
    original = module._parameters.get(tensor_name, module._buffers.get(tensor_name))
    if original is None:
        raise ValueError(f"{type(module).__name__} has no parameter or buffer {tensor_name!r}")
    functions = ParametrizationList([parametrization], original, unsafe)
    base = type_before_parametrizations(module)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    module.parametrizations[tensor_name] = functions
    module.__class__ = _class_with(base, tuple(module.parametrizations))
    return module


def remove_parametrizations(
    module: Module, tensor_name: str, leave_parametrized: bool = True
) -> Module:
    """Makes the attribute plain again, with its computed value or with that of ``original``."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{type(module).__name__}.{tensor_name} is not parametrized")
    functions = module.parametrizations[tensor_name]
    if functions.is_tensor:
        tensor = functions.original
        if leave_parametrized:
            tensor.data = functions().detach()
    elif leave_parametrized:
        tensor, first = functions().detach(), functions.original0
        if isinstance(first, Parameter):
            tensor = Parameter(tensor, first.requires_grad)
    else:
        raise ValueError(f"{tensor_name} is made of several tensors, so it has no original value")
    base = type_before_parametrizations(module)
    del module.parametrizations[tensor_name]
    module.__class__ = _class_with(base, tuple(module.parametrizations))
    if not is_parametrized(module):
        del module.parametrizations
    if isinstance(tensor, Parameter):
        module.register_parameter(tensor_name, tensor)
    else:
        module.register_buffer(tensor_name, tensor)
    return module


def transfer_parametrizations_and_params(
    from_module: Module, to_module: Module, tensor_name: str | None = None
) -> Module:
    """Lets ``to_module`` share the functions and inputs of that tensor, or of all."""
    names = list(from_module.parametrizations) if is_parametrized(from_module) else []
    for name in names if tensor_name is None else [tensor_name]:
        source = from_module.parametrizations[name]
        if not hasattr(to_module, name):
            setattr(to_module, name, Parameter(getattr(from_module, name).detach()))
        for function in source:
            register_parametrization(to_module, name, function)
        for original in source._names():
            setattr(to_module.parametrizations[name], original, getattr(source, original))
    return to_module
