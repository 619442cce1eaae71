"""The argument that is either a path or an open file."""

from __future__ import annotations

import io
import os
from typing import IO, TypeAlias

File: TypeAlias = str | os.PathLike[str] | IO[bytes]


def path_of(f: object, caller: str, method: str) -> str | None:
    """The path that ``f`` is, or None if it is a binary file with ``method``."""
    if isinstance(f, (str, os.PathLike)):
        return os.fsdecode(f)
    if isinstance(f, io.TextIOBase):
        raise TypeError(f"{caller}: the file is open for text; open it in binary mode")
    if not hasattr(f, method):
        hint = "; wrap bytes in io.BytesIO" if isinstance(f, (bytes, bytearray)) else ""
        raise AttributeError(
            f"{caller}: expected a path or a file with {method}(), got {type(f).__name__}{hint}"
        )
    return None
