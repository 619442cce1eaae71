"""Saving and loading the state of a tree of modules."""

from __future__ import annotations

import sys
import warnings
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from oneflow import _C
from oneflow._C import Tensor
from oneflow._hooks import Hook
from oneflow.autograd import no_grad
from oneflow.nn.parameter import Parameter

if TYPE_CHECKING:
    from oneflow.nn.modules.module import Module

EXTRA_STATE_KEY = "_extra_state"


class IncompatibleKeys(NamedTuple):
    """What ``load_state_dict`` could not match."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return f"IncompatibleKeys(missing_keys={self[0]}, unexpected_keys={self[1]})"


class WithoutModule:
    """Adapts a load pre-hook that does not take the module. Unlike a closure, it pickles."""

    def __init__(self, hook: Hook) -> None:
        self.hook = hook

    def __call__(self, module: Module, *args: Any) -> Any:
        return self.hook(*args)


class InPlaceOnly(WithoutModule):
    """Holds a ``state_dict`` post-hook to editing the dict, as a parent would not see a new one."""

    def __call__(self, module: Module, *args: Any) -> None:
        if self.hook(module, *args) is not None:
            raise RuntimeError("a state_dict post-hook must edit the dict in place and return None")


def own_tensors(module: Module) -> Iterator[tuple[str, Tensor]]:
    """The module's own parameters and persistent buffers."""
    for table in (module._parameters, module._buffers):
        for name, tensor in table.items():
            if tensor is not None and name not in module._non_persistent_buffers_set:
                yield name, tensor


def save_tree(module: Module, destination: Any, prefix: str, keep_vars: bool) -> dict[str, Any]:
    if destination is None:
        destination = OrderedDict()
        vars(destination)["_metadata"] = OrderedDict()
    metadata = {"version": module._version}
    if hasattr(destination, "_metadata"):
        destination._metadata[prefix[:-1]] = metadata
    for hook in tuple(module._state_dict_pre_hooks.values()):
        hook(module, prefix, keep_vars)
    module._save_to_state_dict(destination, prefix, keep_vars)
    for name, child in module._modules.items():
        if child is not None:
            child.state_dict(
                destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars
            )
    for hook in tuple(module._state_dict_hooks.values()):
        replacement = hook(module, destination, prefix, metadata)
        if replacement is not None:
            destination = replacement
    return cast("dict[str, Any]", destination)


def load_tensor(module: Module, name: str, current: Tensor, value: Any, assign: bool) -> str | None:
    """Loads one entry, or returns what is wrong with it."""
    numpy = sys.modules.get("numpy")
    try:
        if numpy is not None and isinstance(value, (numpy.ndarray, numpy.generic)):
            value = _C.tensor(numpy.array(value, order="C"))
        if not isinstance(value, Tensor):
            return f"expected a tensor or an array, got {type(value).__name__}"
        if current.dim() == 0 and value.shape == (1,):
            value = value[0]
        if value.shape != current.shape:
            return f"size mismatch: expected {tuple(current.shape)}, got {tuple(value.shape)}"
        if not assign:
            if current.device.type == "meta" and value.device.type != "meta":
                warnings.warn(
                    f"{name} is a meta tensor and keeps no values; use assign=True", stacklevel=2
                )
            with no_grad():
                current.copy_(value)
        elif not isinstance(current, Parameter):
            setattr(module, name, value)
        elif isinstance(value, Parameter):
            setattr(module, name, value.requires_grad_(current.requires_grad))
        else:
            setattr(module, name, Parameter(value, current.requires_grad))
    except (RuntimeError, TypeError) as error:
        return str(error)
    return None


def load_tree(
    root: Module, state_dict: Mapping[str, Any], strict: bool, assign: bool
) -> IncompatibleKeys:
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"load_state_dict: expected a mapping, got {type(state_dict).__name__}")
    metadata = getattr(state_dict, "_metadata", None) or {}
    keys = IncompatibleKeys([], [])
    errors: list[str] = []

    def visit(module: Module, entries: dict[str, Any], prefix: str) -> None:
        local = dict(metadata.get(prefix[:-1], {}))
        if assign:
            local["assign_to_params_buffers"] = True
        module._load_from_state_dict(entries, prefix, local, True, *keys, errors)
        for name, child in module._modules.items():
            if child is not None:
                inner = f"{prefix}{name}."
                visit(child, {k: v for k, v in entries.items() if k.startswith(inner)}, inner)
        for hook in tuple(module._load_state_dict_post_hooks.values()):
            if hook(module, keys) is not None:
                raise AssertionError("a load_state_dict post-hook must edit the keys in place")

    # Hooks may edit the entries, so they get a copy.
    entries = OrderedDict(state_dict)
    vars(entries)["_metadata"] = metadata
    visit(root, entries, "")
    if strict:
        for kind, names in zip(("Missing", "Unexpected"), keys, strict=True):
            if names:
                errors.append(f"{kind} key(s): {', '.join(map(repr, names))}")
    if errors:
        heading = f"load_state_dict: the state does not fit {type(root).__name__}:"
        raise RuntimeError("\n  ".join([heading, *errors]))
    return keys
