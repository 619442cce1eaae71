"""Loading shared libraries into the process."""

from __future__ import annotations

import os

from oneflow._resources import SettingTypeError


def load_library(path: str | os.PathLike[str]) -> None:
    """Loads a shared library for good, which runs its initialisers. An empty path loads nothing.

    Raises ``OSError`` if it cannot be loaded.
    """
    import ctypes  # Too heavy to load with the package.

    if not isinstance(path, str | os.PathLike):
        raise SettingTypeError(f"load_library: expected a path, got {path!r}")
    if os.fspath(path):
        ctypes.CDLL(os.fspath(path))
