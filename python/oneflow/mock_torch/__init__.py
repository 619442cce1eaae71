"""Makes ``import torch`` give OneFlow, so that code written for PyTorch runs on it unchanged."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from oneflow.mock_torch._importer import Mock
from oneflow.mock_torch._placeholders import DummyModule

__all__ = ["DummyModule", "disable", "enable", "is_enabled"]

_active: Mock | None = None
# Kept, since libraries that were imported under a mock hold its modules.
_mocks: dict[frozenset[tuple[str, str]], Mock] = {}


def _flag(name: str) -> bool:
    return os.environ.get(name, "").lower() in ("1", "true", "yes", "on", "y")


def is_enabled() -> bool:
    """Whether ``import torch`` now gives OneFlow."""
    return _active is not None


def _switch(mock: Mock | None, options: tuple[bool, bool], namespace: dict[str, Any]) -> None:
    global _active
    modules = {key: value for key, value in namespace.items() if isinstance(value, ModuleType)}
    held = {key: value.__name__ for key, value in modules.items()}
    swapped = [each for each in (_active, mock) if each is not None]
    if _active is not None:
        _active.uninstall()
    _active = mock
    if mock is not None:
        mock.install(*options)
    for key, name in held.items():
        if any(each.covers(name) for each in swapped):
            # With no PyTorch to go back to, the caller keeps what it has.
            with contextlib.suppress(ImportError):
                namespace[key] = importlib.import_module(name)


class _Switch:
    def _apply(self, mock: Mock | None, options: tuple[bool, bool]) -> None:
        self._namespace = sys._getframe(2).f_globals
        self._before = _active, (_active.lazy, _active.verbose) if _active else options
        _switch(mock, options, self._namespace)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _switch(*self._before, self._namespace)


class enable(_Switch):
    """From now on, or until the end of a ``with`` block, ``import torch`` gives OneFlow.

    Modules of ``torch`` among the caller's globals are replaced too. A library that has already
    imported PyTorch keeps it. ``ONEFLOW_DISABLE_MOCK_TORCH`` makes this do nothing.

    Args:
        lazy: give a ``DummyModule`` for a missing name, where it would raise. By default
            ``ONEFLOW_MOCK_TORCH_LAZY``.
        verbose: print each name that is not OneFlow's. By default ``ONEFLOW_MOCK_TORCH_VERBOSE``.
        extra_dict: more packages to replace, such as ``{"torchvision": "flowvision"}``.
    """

    def __init__(
        self,
        lazy: bool | None = None,
        verbose: bool | None = None,
        extra_dict: Mapping[str, str] | None = None,
    ) -> None:
        packages = {**(extra_dict or {}), "torch": "oneflow"}
        for name, target in packages.items():
            if not (isinstance(name, str) and isinstance(target, str) and name.isidentifier()):
                raise TypeError(f"extra_dict maps the names of packages, got {name!r}: {target!r}")
        if _flag("ONEFLOW_DISABLE_MOCK_TORCH"):
            self._apply(_active, (_active.lazy, _active.verbose) if _active else (False, False))
            return
        lazy = _flag("ONEFLOW_MOCK_TORCH_LAZY") if lazy is None else bool(lazy)
        verbose = _flag("ONEFLOW_MOCK_TORCH_VERBOSE") if verbose is None else bool(verbose)
        self._apply(_mocks.setdefault(frozenset(packages.items()), Mock(packages)), (lazy, verbose))


class disable(_Switch):
    """From now on, or until the end of a ``with`` block, ``import torch`` gives PyTorch."""

    def __init__(self) -> None:
        self._apply(None, (False, False))
