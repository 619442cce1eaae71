"""The base class of layers and models."""

from __future__ import annotations

import builtins
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from oneflow import _C
from oneflow._C import Tensor
from oneflow._global import renamed
from oneflow._hooks import Hook, RemovableHandle, add_hook
from oneflow.autograd import no_grad
from oneflow.nn.modules import _state_dict
from oneflow.nn.modules._backward_hooks import (
    add_backward_hook,
    global_hook_keys,
    register_module_backward_hook,
    register_module_full_backward_hook,
    register_module_full_backward_pre_hook,
)
from oneflow.nn.modules._calling import (
    call_with_hooks,
    register_module_forward_hook,
    register_module_forward_pre_hook,
)
from oneflow.nn.modules._lookup import TABLES, Shortcut
from oneflow.nn.parameter import Buffer, Parameter, is_lazy
from oneflow.optim.optimizer import clear_gradients

__all__ = [
    "Module",
    "register_module_backward_hook",
    "register_module_forward_hook",
    "register_module_forward_pre_hook",
    "register_module_full_backward_hook",
    "register_module_full_backward_pre_hook",
]

# Libraries import these two by PyTorch's names.
_IncompatibleKeys = _state_dict.IncompatibleKeys
_EXTRA_STATE_KEY_SUFFIX = _state_dict.EXTRA_STATE_KEY

_M = TypeVar("_M", bound="Module")

_HOOK_TABLES = (
    "_forward_pre_hooks",
    "_forward_pre_hooks_with_kwargs",
    "_forward_hooks",
    "_forward_hooks_with_kwargs",
    "_forward_hooks_always_called",
    "_backward_pre_hooks",
    "_backward_hooks",
    "_backward_hook_keys",
    "_state_dict_pre_hooks",
    "_state_dict_hooks",
    "_load_state_dict_pre_hooks",
    "_load_state_dict_post_hooks",
)


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _missing_forward(self: Module, *args: Any, **kwargs: Any) -> Any:
    """What a call computes. A subclass defines it."""
    raise NotImplementedError(f"{type(self).__name__} does not define forward()")


class Module:
    """A function with state: subclass it, assign layers in ``__init__``, and define ``forward``.

    Attributes that are a ``Parameter``, ``Buffer`` or ``Module`` are registered, and then reached
    by ``parameters()``, ``state_dict()``, ``to()`` and the rest. Calling the module runs
    ``forward`` and its hooks.
    """

    # Saved beside the state, so that `_load_from_state_dict` can recognise an older layout.
    _version = 1
    # Whether `__init__` passes its arguments on to the next base class.
    call_super_init = False

    training: bool
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Any]
    _non_persistent_buffers_set: set[str]
    _forward_pre_hooks: dict[int, Hook]
    _forward_pre_hooks_with_kwargs: dict[int, bool]
    _forward_hooks: dict[int, Hook]
    _forward_hooks_with_kwargs: dict[int, bool]
    _forward_hooks_always_called: dict[int, bool]
    _backward_pre_hooks: dict[int, Hook]
    _backward_hooks: dict[int, Hook]
    # The keys of both tables above, so that a call tests for them once.
    _backward_hook_keys: dict[int, bool]
    _state_dict_pre_hooks: dict[int, Hook]
    _state_dict_hooks: dict[int, Hook]
    _load_state_dict_pre_hooks: dict[int, Hook]
    _load_state_dict_post_hooks: dict[int, Hook]

    forward: Callable[..., Any] = _missing_forward

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            raise TypeError(f"{type(self).__name__}.__init__() takes no arguments")
        own = self.__dict__
        own.update(training=True, _parameters={}, _buffers={}, _modules={})
        own["_non_persistent_buffers_set"] = set()
        for table in _HOOK_TABLES:
            own[table] = OrderedDict()
        if self.call_super_init:
            super().__init__(*args, **kwargs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (
            self._forward_hooks
            or self._forward_pre_hooks
            or self._backward_hook_keys
            or global_hook_keys
        ):
            return call_with_hooks(self, args, kwargs)
        return self.forward(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        own, cls = self.__dict__, type(self)
        for table in TABLES:
            if name in own.get(table, ()):
                stock = cls.__getattr__ is Module.__getattr__ and cls is not Module
                if (
                    stock
                    and name.isidentifier()
                    and name not in vars(cls)
                    and not hasattr(cls, name)
                ):
                    setattr(cls, name, Shortcut(cls, name, table))
                return own[table][name]
        hint = "" if "_modules" in own else "; call super().__init__() first"
        raise AttributeError(f"{cls.__name__!r} object has no attribute {name!r}{hint}")

    def __setattr__(self, name: str, value: Any) -> None:
        own = self.__dict__
        if isinstance(value, Parameter):
            self._release(name, "_parameters")
            self.register_parameter(name, value)
        elif name in own.get("_parameters", ()):
            self.register_parameter(name, value)
        elif isinstance(value, Module) or name in own.get("_modules", ()):
            self._check_kind(name, value, Module)
            self._release(name, "_modules")
            self._modules[name] = value
        elif isinstance(value, Buffer):
            self._release(name, "_buffers")
            self.register_buffer(name, value, vars(value)["persistent"])
        elif name in own.get("_buffers", ()):
            self._check_kind(name, value, Tensor)
            self._buffers[name] = value
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        for table in TABLES:
            if name in self.__dict__.get(table, ()):
                del self.__dict__[table][name]
                self._non_persistent_buffers_set.discard(name)
                return
        super().__delattr__(name)

    def __dir__(self) -> list[str]:
        names = {name for name in dir(type(self)) if hasattr(type(self), name)}
        names.update(self.__dict__, self._parameters, self._buffers, self._modules)
        return sorted(name for name in names if not name[:1].isdigit())

    def __getstate__(self) -> dict[str, Any]:
        state = self.__dict__.copy()
        # What `compile` installed belongs to this instance; a copy runs eagerly.
        if hasattr(state.get("forward"), "_is_compiled_forward"):
            forward = state.pop("forward").function
            if getattr(forward, "__func__", None) is not type(self).forward:
                state["forward"] = forward
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({table: OrderedDict() for table in _HOOK_TABLES} | state)

    def _release(self, name: str, keep: str) -> None:
        """Frees ``name`` for the table ``keep``, where it holds on to its position."""
        self._non_persistent_buffers_set.discard(name)
        self.__dict__.pop(name, None)
        for table in TABLES:
            if table != keep:
                self.__dict__[table].pop(name, None)

    def _check_kind(self, name: str, value: object, kind: builtins.type) -> None:
        if value is not None and not isinstance(value, kind):
            raise TypeError(
                f"{self._get_name()}.{name} must be a {kind.__name__} or None, "
                f"got {type(value).__name__}"
            )

    def _check_name(self, name: str, table: Mapping[str, object]) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a member's name must be a string, got {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"a member's name must be non-empty and have no dot, got {name!r}")
        if name not in table and hasattr(self, name):
            raise KeyError(f"{self._get_name()} already has an attribute {name!r}")

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Adds a parameter. None reserves the name, and is left out of ``parameters()``."""
        self._check_name(name, self._parameters)
        self._check_kind(name, param, Parameter)
        if param is not None and param.grad_fn is not None:
            raise ValueError(f"parameter {name!r} must be a leaf, but it has a grad_fn")
        self._parameters[name] = param

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds state that is not trained. Only a persistent buffer is in ``state_dict()``."""
        self._check_name(name, self._buffers)
        self._check_kind(name, tensor, Tensor)
        self._buffers[name] = tensor
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Adds a child."""
        self._check_name(name, self._modules)
        self._check_kind(name, module, Module)
        self._modules[name] = module

    def register_module(self, name: str, module: Module | None) -> None:
        """Another name for ``add_module``."""
        self.add_module(name, module)

    def get_submodule(self, target: str) -> Module:
        """The module at a dotted path; the empty path is this module."""
        module = self
        for name in target.split(".") if target else ():
            module = getattr(module, name)
            if not isinstance(module, Module):
                raise AttributeError(f"{name!r} in {target!r} is not a Module")
        return module

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Puts ``module`` at a dotted path. With ``strict``, one must be there already."""
        if not target:
            raise ValueError("set_submodule: the path is empty")
        if not isinstance(module, Module):
            raise ValueError(f"set_submodule: expected a Module, got {type(module).__name__}")
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            parent.get_submodule(name)
        setattr(parent, name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        path, _, name = target.rpartition(".")
        param = getattr(self.get_submodule(path), name)
        if not isinstance(param, Parameter):
            raise AttributeError(f"{target!r} is not a Parameter")
        return param

    def get_buffer(self, target: str) -> Tensor | None:
        """The buffer at a dotted path."""
        path, _, name = target.rpartition(".")
        buffers = self.get_submodule(path)._buffers
        if name not in buffers:
            raise AttributeError(f"{target!r} is not a buffer")
        return buffers[name]

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and its descendants with their paths, parents first, except ``memo``."""
        seen = set() if memo is None else memo
        if self in seen:
            return
        if remove_duplicate:
            seen.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(seen, _join(prefix, name), remove_duplicate)

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """This module and its descendants."""
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The direct children, each once, with their names."""
        return self._named_members(lambda module: module._modules.items(), recurse=False)

    def children(self) -> Iterator[Module]:
        """The direct children, each once."""
        return (child for _, child in self.named_children())

    def _named_members(
        self,
        get_members_fn: Callable[[Module], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        seen: dict[int, object] = {}
        owners = self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]
        for path, owner in owners:
            for name, member in get_members_fn(owner):
                if member is not None and id(member) not in seen:
                    if remove_duplicate:
                        seen[id(member)] = member
                    yield _join(path, name), member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters with their paths; a shared one comes once."""
        return self._named_members(
            lambda m: m._parameters.items(), prefix, recurse, remove_duplicate
        )

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters; a shared one comes once."""
        return (param for _, param in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers with their paths; a shared one comes once."""
        return self._named_members(lambda m: m._buffers.items(), prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers; a shared one comes once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self: _M, fn: Callable[[Module], object]) -> _M:
        """Calls ``fn`` on every module of the tree, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self: _M, mode: bool = True) -> _M:
        """Sets ``training`` throughout the tree, which dropout and batch norm read."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode must be a bool, got {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self: _M) -> _M:
        """``train(False)``."""
        return self.train(False)

    def requires_grad_(self: _M, requires_grad: bool = True) -> _M:
        """Freezes or unfreezes every parameter."""
        for param in self.parameters():
            param.requires_grad_(requires_grad)
        return self

    def compile(self, **options: Any) -> None:
        """Compiles ``forward`` in place; takes the options of ``flow.compile``."""
        from oneflow.nn.graph._compile import compile_in_place

        compile_in_place(self, **options)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the gradients, or fills them with zeros."""
        clear_gradients(self.parameters(), set_to_none)

    def _apply(self: _M, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> _M:
        for child in self.children() if recurse else ():
            child._apply(fn)
        for name, param in self._parameters.items():
            if param is not None:
                self._parameters[name] = _convert(param, fn)
        for name, buffer in self._buffers.items():
            if buffer is not None:
                self._buffers[name] = _convert(buffer, fn) if is_lazy(buffer) else fn(buffer)
        return self

    def to(self: _M, *args: Any, **kwargs: Any) -> _M:
        """Converts parameters and buffers in place; takes the arguments of ``Tensor.to``.

        A dtype applies to floating-point tensors only, and a memory format to 4-d and 5-d ones.
        """
        device, dtype, non_blocking, memory_format = _C._parse_to(*args, **kwargs)
        if dtype is not None and not dtype.is_floating_point:
            raise TypeError(f"Module.to: expected a floating-point dtype, got {dtype}")

        def convert(tensor: Tensor) -> Tensor:
            cast = dtype if dtype is not None and tensor.dtype.is_floating_point else tensor.dtype
            moved = tensor.to(tensor.device if device is None else device, cast, non_blocking)
            if memory_format is not None and tensor.dim() in (4, 5):
                return moved.to(memory_format=memory_format)
            return moved

        return self._apply(convert)

    def to_global(self: _M, placement: Any = None, sbp: Any = None) -> _M:
        """``Tensor.to_global`` for every parameter and buffer, in place."""
        return self._apply(lambda tensor: tensor.to_global(placement, sbp))

    def to_local(self: _M) -> _M:
        """``Tensor.to_local`` for every parameter and buffer, in place."""
        return self._apply(Tensor.to_local)

    to_consistent = renamed("to_consistent", "to_global")

    def to_empty(self: _M, *, device: _C.device | str | None, recurse: bool = True) -> _M:
        """Moves to ``device`` without copying values, as a module built on "meta" needs."""
        return self._apply(lambda tensor: _C.empty_like(tensor, device=device), recurse)

    def share_memory(self: _M) -> _M:
        """Moves parameters and buffers to shared memory, for other processes to train too."""
        for tensor in (*self.parameters(), *self.buffers()):
            tensor.share_memory_()
        return self

    def type(self: _M, dst_type: Any) -> _M:
        """Casts every parameter and buffer, integer ones too."""
        return self._apply(lambda tensor: tensor.type(dst_type))

    def _cast(self: _M, dtype: _C.dtype) -> _M:
        return self._apply(lambda t: t.to(dtype) if t.dtype.is_floating_point else t)

    def float(self: _M) -> _M:
        """Casts floating-point parameters and buffers to float32."""
        return self._cast(_C.float32)

    def double(self: _M) -> _M:
        """Casts floating-point parameters and buffers to float64."""
        return self._cast(_C.float64)

    def half(self: _M) -> _M:
        """Casts floating-point parameters and buffers to float16."""
        return self._cast(_C.float16)

    def bfloat16(self: _M) -> _M:
        """Casts floating-point parameters and buffers to bfloat16."""
        return self._cast(_C.bfloat16)

    def cuda(self: _M, device: _C.device | str | int | None = None) -> _M:
        """Moves parameters and buffers to a GPU, by default the current one."""
        return self._apply(lambda tensor: tensor.cuda(device))

    def cpu(self: _M) -> _M:
        """Moves parameters and buffers to the CPU."""
        return self._apply(lambda tensor: tensor.cpu())

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """``hook(module, args)`` runs before ``forward``, and may return new arguments.

        With ``with_kwargs`` it is ``hook(module, args, kwargs)``, and may return (args, kwargs).
        """
        option = self._forward_pre_hooks_with_kwargs, with_kwargs
        return add_hook(self._forward_pre_hooks, hook, prepend, option)

    def register_forward_hook(
        self,
        hook: Hook,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """``hook(module, args, output)`` runs after ``forward``, and may return a new output.

        With ``with_kwargs`` it is ``hook(module, args, kwargs, output)``. With ``always_call`` it
        also runs when the call raises.
        """
        return add_hook(
            self._forward_hooks,
            hook,
            prepend,
            (self._forward_hooks_with_kwargs, with_kwargs),
            (self._forward_hooks_always_called, always_call),
        )

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """``hook(module, grad_output)`` runs before the module's backward; it may return others."""
        return add_hook(self._backward_pre_hooks, hook, prepend, (self._backward_hook_keys, True))

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """``hook(module, grad_input, grad_output)`` may return a new ``grad_input``.

        Both are tuples, with an entry for each positional argument or output, which may be None.
        Neither the arguments nor the outputs may then be changed in place.
        """
        return add_backward_hook(self._backward_hooks, self._backward_hook_keys, hook, prepend)

    def register_backward_hook(self, hook: Hook) -> RemovableHandle:
        """Like ``register_full_backward_hook``, but allows in-place changes, by copying."""
        return add_backward_hook(self._backward_hooks, self._backward_hook_keys, hook, full=False)

    def register_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """``hook(module, prefix, keep_vars)`` runs before the module is saved."""
        return add_hook(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """``hook(module, state_dict, prefix, local_metadata)`` may edit the saved state."""
        return add_hook(self._state_dict_hooks, _state_dict.InPlaceOnly(hook))

    def _register_state_dict_hook(self, hook: Hook) -> RemovableHandle:
        return add_hook(self._state_dict_hooks, hook)

    def register_load_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """``hook(module, ...)`` runs first in ``_load_from_state_dict``, with its arguments."""
        return add_hook(self._load_state_dict_pre_hooks, hook)

    def _register_load_state_dict_pre_hook(
        self, hook: Hook, with_module: bool = False
    ) -> RemovableHandle:
        adapted = hook if with_module else _state_dict.WithoutModule(hook)
        return add_hook(self._load_state_dict_pre_hooks, adapted)

    def register_load_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """``hook(module, incompatible_keys)`` may edit the missing and unexpected keys."""
        return add_hook(self._load_state_dict_post_hooks, hook)

    def get_extra_state(self) -> Any:
        """Override this and ``set_extra_state`` to keep any object in the ``state_dict``."""
        raise RuntimeError(f"{self._get_name()} does not define get_extra_state()")

    def set_extra_state(self, state: Any) -> None:
        """Receives what ``get_extra_state`` returned."""
        raise RuntimeError(f"{self._get_name()} does not define set_extra_state()")

    def state_dict(
        self, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Parameters and persistent buffers by path: detached aliases, unless ``keep_vars``."""
        return _state_dict.save_tree(self, destination, prefix, keep_vars)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _state_dict.IncompatibleKeys:
        """Copies tensors or NumPy arrays in, and returns the missing and unexpected keys.

        With ``strict``, such keys raise. With ``assign``, the module takes the given tensors, with
        their dtype and device, in place of its own.
        """
        return _state_dict.load_tree(self, state_dict, strict, assign)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        """Saves this module without its children; subclasses may override it."""
        for name, tensor in _state_dict.own_tensors(self):
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        if type(self).get_extra_state is not Module.get_extra_state:
            destination[prefix + _state_dict.EXTRA_STATE_KEY] = self.get_extra_state()

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Loads this module without its children; subclasses may override it."""
        for hook in tuple(self._load_state_dict_pre_hooks.values()):
            hook(
                self,
                state_dict,
                prefix,
                local_metadata,
                strict,
                missing_keys,
                unexpected_keys,
                error_msgs,
            )
        assign = local_metadata.get("assign_to_params_buffers", False)
        expected: dict[str, Tensor | None] = dict(_state_dict.own_tensors(self))
        if type(self).set_extra_state is not Module.set_extra_state:
            expected[_state_dict.EXTRA_STATE_KEY] = None
        for name, current in expected.items():
            key = prefix + name
            if key not in state_dict:
                if strict:
                    missing_keys.append(key)
            elif current is None:
                self.set_extra_state(state_dict[key])
            elif fault := _state_dict.load_tensor(self, name, current, state_dict[key], assign):
                error_msgs.append(f"{key}: {fault}")
        for key in state_dict if strict else ():
            if key.startswith(prefix):
                name, dot, _ = key[len(prefix) :].partition(".")
                if (self._modules.get(name) is None) if dot else (name not in expected):
                    unexpected_keys.append(key)

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """Override this to show the module's settings in its ``repr``."""
        return ""

    def _child_reprs(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        extra, children = self.extra_repr(), self._child_reprs()
        if not children and "\n" not in extra:
            return f"{self._get_name()}({extra})"
        body = "\n".join([extra, *children] if extra else children).replace("\n", "\n  ")
        return f"{self._get_name()}(\n  {body}\n)"


def _convert(param: Any, fn: Callable[[Tensor], Tensor]) -> Any:
    """Converts a parameter and its gradient, keeping the object that optimizers refer to."""
    with no_grad():
        data = fn(param)
        grad = None if param.grad is None else fn(param.grad)
    if data is param and grad is param.grad:
        return param
    if (data.device.type == "meta") == (param.device.type == "meta"):
        param.data = data
    elif is_lazy(param):
        param = type(param)(param.requires_grad, data.device, data.dtype)
    else:
        param = Parameter(data, param.requires_grad)
    param.grad = grad
    return param
