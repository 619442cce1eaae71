"""Sharing tensors with PyTorch, which is imported only here, and only when called."""

from __future__ import annotations

import importlib
from typing import Any

from oneflow._C import Tensor
from oneflow._dlpack import from_dlpack

__all__ = ["from_torch", "to_torch"]


def from_torch(torch_tensor: Any) -> Tensor:
    """A tensor on the same memory, without history."""
    if not hasattr(torch_tensor, "resolve_conj"):
        raise TypeError(f"from_torch: expected a tensor, got {type(torch_tensor).__name__}")
    return from_dlpack(torch_tensor.detach().resolve_conj().resolve_neg())


def to_torch(flow_tensor: Tensor) -> Any:
    """A PyTorch tensor on the same memory, without history."""
    if not isinstance(flow_tensor, Tensor):
        raise TypeError(f"to_torch: expected a tensor, got {type(flow_tensor).__name__}")
    return importlib.import_module("torch").from_dlpack(flow_tensor.detach())
