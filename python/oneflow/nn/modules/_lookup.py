"""Fast access to a module's parameters, buffers and children as attributes.

They live in the module's three tables, which other code may edit, so nothing about them can be
cached. What makes ``__getattr__`` slow is the AttributeError that Python builds on its way there.
So the first look-up of a name leaves a descriptor on the class, which reads the tables directly.
"""

from __future__ import annotations

from typing import Any

TABLES = ("_parameters", "_buffers", "_modules")


class Shortcut:
    """Has no ``__set__``, so an ordinary attribute of the same name still comes first."""

    __slots__ = ("name", "owner", "table")

    def __init__(self, owner: type, name: str, table: str) -> None:
        self.owner = owner
        self.name = name
        self.table = table

    def __get__(self, module: Any, cls: Any = None) -> Any:
        if cls is self.owner and module is not None:
            try:
                return module.__dict__[self.table][self.name]
            except KeyError:
                pass
        # Carry on as if this were not here; an AttributeError leads to __getattr__.
        return getattr(super(self.owner, cls if module is None else module), self.name)
