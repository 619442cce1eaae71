"""TorchScript's hints and annotations. Whatever is scripted stays the Python that it was."""

from __future__ import annotations

import typing
from typing import Any, Final, TypeVar

__all__ = [
    "BroadcastingList1",
    "BroadcastingList2",
    "BroadcastingList3",
    "Dict",
    "Final",
    "List",
    "Optional",
    "Tuple",
    "_overload",
    "_overload_method",
    "_script_if_tracing",
    "annotate",
    "export",
    "ignore",
    "interface",
    "is_scripting",
    "is_tracing",
    "script",
    "script_if_tracing",
    "unused",
]

T = TypeVar("T")
Dict, List, Tuple, Optional = dict, list, tuple, vars(typing)["Optional"]
BroadcastingList1 = BroadcastingList2 = BroadcastingList3 = list


def is_scripting() -> bool:
    return False


is_tracing = is_scripting


def annotate(the_type: object, the_value: T) -> T:
    return the_value


def script(obj: T, *args: object, **kwargs: object) -> T:
    return obj


export = interface = script_if_tracing = unused = script
_overload = _overload_method = _script_if_tracing = script


def ignore(drop: Any = False, **kwargs: object) -> Any:
    return drop if callable(drop) or isinstance(drop, property) else script
