"""Hints for PyTorch's compiler, which have no effect."""

from oneflow.compiler import (
    allow_in_graph,
    assume_constant_result,
    disable,
    is_compiling,
    reset,
)

__all__ = [
    "allow_in_graph",
    "assume_constant_result",
    "disable",
    "graph_break",
    "is_compiling",
    "mark_dynamic",
    "mark_static",
    "mark_static_address",
    "maybe_mark_dynamic",
    "reset",
]


def graph_break(*args: object, **kwargs: object) -> None:
    """Has no effect."""


mark_dynamic = mark_static = mark_static_address = maybe_mark_dynamic = graph_break
