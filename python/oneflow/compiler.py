"""What code asks of, and tells, the compiler behind ``nn.Graph`` and ``flow.compile``.

A trace runs all Python as it is, so the hints have no effect.
"""

from __future__ import annotations

from typing import Any, TypeVar

from oneflow import _C

__all__ = [
    "allow_in_graph",
    "assume_constant_result",
    "cudagraph_mark_step_begin",
    "disable",
    "is_compiling",
    "is_dynamo_compiling",
    "is_exporting",
    "reset",
]

T = TypeVar("T")


def is_compiling() -> bool:
    """Whether this thread is tracing a graph, so that tensors have no values."""
    return _C._is_tracing()


is_dynamo_compiling = is_compiling


def is_exporting() -> bool:
    """False: there is no ``export``."""
    return False


def allow_in_graph(fn: T) -> T:
    """Has no effect."""
    return fn


assume_constant_result = allow_in_graph


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """Has no effect. ``flow.compile`` finds out by itself what cannot be traced."""
    return allow_in_graph if fn is None else fn


def reset() -> None:
    """Has no effect. Plans belong to what ``flow.compile`` returned, and go with it."""


def cudagraph_mark_step_begin() -> None:
    """Has no effect. A graph never overwrites the outputs of an earlier call."""
