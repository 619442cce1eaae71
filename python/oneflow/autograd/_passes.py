"""The backward pass that a thread is running, for state that must end with it."""

from __future__ import annotations

import _thread
import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from oneflow import _C
from oneflow._C import Tensor


class BackwardPass:
    """``state`` holds what hooks and nodes hand to each other during one pass."""

    __slots__ = ("reaches_every_leaf", "state")

    def __init__(self, reaches_every_leaf: bool) -> None:
        self.reaches_every_leaf = reaches_every_leaf
        self.state: dict[object, Any] = {}


class _Running(_thread._local):
    innermost: BackwardPass | None = None
    interceptor: Callable[..., None] | None = None


_running = _Running()


def current_pass() -> BackwardPass:
    """The innermost running pass; outside any, one whose state lasts as long as the caller's."""
    return _running.innermost or BackwardPass(True)


@contextlib.contextmanager
def intercept_backward(interceptor: Callable[..., None]) -> Iterator[None]:
    """Makes each outermost ``backward`` of this thread ``interceptor(roots, seeds, run)``."""
    outer = _running.innermost, _running.interceptor
    _running.innermost, _running.interceptor = None, interceptor
    try:
        yield
    finally:
        _running.innermost, _running.interceptor = outer


def run_backward(
    roots: tuple[Tensor, ...],
    seeds: tuple[Tensor | None, ...],
    targets: tuple[Tensor, ...],
    retain_graph: bool,
    create_graph: bool,
) -> None:
    options = targets, retain_graph, create_graph, True, True
    interceptor = _running.interceptor
    if interceptor is None or _running.innermost is not None:
        run_pass(roots, seeds, *options)
    else:
        interceptor(roots, seeds, lambda weighted: run_pass(roots, weighted, *options))


def run_pass(
    roots: tuple[Tensor, ...],
    seeds: tuple[Tensor | None, ...],
    targets: tuple[Tensor, ...],
    retain_graph: bool,
    create_graph: bool,
    accumulate: bool,
    allow_unused: bool,
) -> tuple[Any, ...]:
    outer = _running.innermost
    running = _running.innermost = BackwardPass(not targets)
    try:
        return _C._run_backward(
            roots, seeds, retain_graph, create_graph, targets, allow_unused, accumulate
        )
    finally:
        _running.innermost = outer
        running.state.clear()
