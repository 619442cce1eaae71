"""The places where Python code keeps a value between calls, behind one interface."""

from __future__ import annotations

from operator import is_
from types import CellType
from typing import Any

from oneflow.nn.graph._guards import Guards, same_value

MISSING: Any = object()


class Place:
    """Remembers what it held ``before`` the trace. ``parent`` is the place that led to it."""

    def __init__(self, holder: Any, name: Any, parent: Place | None) -> None:
        self.holder, self.name, self.parent = holder, name, parent
        self.before = self.get()
        self.guarded = False

    def get(self) -> Any:
        raise NotImplementedError

    def put(self, value: Any) -> None:
        raise NotImplementedError

    def changed(self) -> bool:
        return self.get() is not self.before

    def add_guard(self, guards: Guards) -> None:
        guards.check(lambda: same_value(self.get(), self.before))

    def matter(self) -> None:
        """Has this place guarded, and the path to it."""
        place: Place | None = self
        while place is not None and not place.guarded:
            place.guarded = True
            place = place.parent


class Entry(Place):
    """An entry of a dict, which may be an object's attributes or a function's globals."""

    def get(self) -> Any:
        return dict.get(self.holder, self.name, MISSING)

    def put(self, value: Any) -> None:
        if value is MISSING:
            self.holder.pop(self.name, None)
        else:
            self.holder[self.name] = value

    def add_guard(self, guards: Guards) -> None:
        guards.entry(self.holder, self.name, None if self.before is MISSING else self.before)


class Items(Place):
    """All the items of a list or a deque."""

    def get(self) -> Any:
        return list(self.holder)

    def put(self, value: Any) -> None:
        self.holder.clear()
        self.holder.extend(value)

    def changed(self) -> bool:
        return len(self.holder) != len(self.before) or not all(map(is_, self.holder, self.before))

    def add_guard(self, guards: Guards) -> None:
        guards.items(self.holder, self.before)


class Cell(Place):
    """A variable of a closure."""

    holder: CellType

    def get(self) -> Any:
        try:
            return self.holder.cell_contents
        except ValueError:
            return MISSING

    def put(self, value: Any) -> None:
        if value is MISSING:
            del self.holder.cell_contents
        else:
            self.holder.cell_contents = value
