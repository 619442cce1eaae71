"""Calling a module with other tensors than its own."""

from __future__ import annotations

from typing import Any

from oneflow._C import Tensor
from oneflow.nn.modules.module import Module


def functional_call(
    module: Module,
    parameters_and_buffers: dict[str, Tensor],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """The older name of ``func.functional_call``."""
    from oneflow import func

    args = () if args is None else args
    return func.functional_call(
        module, parameters_and_buffers, args, kwargs, tie_weights=tie_weights, strict=strict
    )
