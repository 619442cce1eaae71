"""Building a module without the cost of initialising it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from oneflow.nn.modules.module import Module

_M = TypeVar("_M", bound=Module)


def skip_init(module_cls: Callable[..., _M], *args: Any, **kwargs: Any) -> _M:
    """The module with uninitialised tensors. Its constructor must take a ``device``."""
    import inspect

    accepted = inspect.signature(module_cls).parameters.values()
    if not any(each.name == "device" or each.kind is each.VAR_KEYWORD for each in accepted):
        raise RuntimeError(f"skip_init: {module_cls.__name__} takes no device")
    device = kwargs.pop("device", None) or "cpu"
    return module_cls(*args, **kwargs, device="meta").to_empty(device=device)
