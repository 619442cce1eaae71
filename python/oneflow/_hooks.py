"""Registration of hooks, shared by tensors, modules and optimizers."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

Hook = Callable[..., Any]

_ids = itertools.count()


class RemovableHandle:
    """Takes a hook out again, through ``remove()`` or at the end of a ``with`` block."""

    def __init__(self, hooks: dict[int, Any], *, extra_dict: Any = None) -> None:
        extra = [extra_dict] if isinstance(extra_dict, dict) else extra_dict or []
        self._tables = [hooks, *extra]
        # An unpickled table may hold ids that another process gave out.
        self.id = next(key for key in _ids if key not in hooks)

    def remove(self) -> None:
        """Unregisters the hook. A second call does nothing."""
        for table in self._tables:
            table.pop(self.id, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.remove()


def add_hook(
    hooks: dict[int, Hook],
    hook: Hook,
    prepend: bool = False,
    *options: tuple[dict[int, bool], bool],
) -> RemovableHandle:
    """Adds ``hook`` to ``hooks``, and its id to each table in ``options`` paired with True."""
    if not callable(hook):
        raise TypeError(f"a hook must be callable, got {type(hook).__name__}")
    handle = RemovableHandle(hooks, extra_dict=[table for table, _ in options])
    earlier = list(hooks) if prepend else []
    hooks[handle.id] = hook
    for key in earlier:
        hooks[key] = hooks.pop(key)
    for table, enabled in options:
        if enabled:
            table[handle.id] = True
    return handle
