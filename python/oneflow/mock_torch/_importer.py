"""The import hook, and the modules that it makes.

``torch.x`` is not ``oneflow.x`` itself but a module with the same members. That leaves it room for
PyTorch's version and for shims, none of which a program that imports ``oneflow`` sees.
"""

from __future__ import annotations

import builtins
import importlib
import importlib.util
import os
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from oneflow import _C
from oneflow.mock_torch import _names
from oneflow.mock_torch._placeholders import DummyModule, absent, is_probe

# Holds a `torch` that enables the mock, and the metadata of that package.
SITE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_site")
_MISSING = object()
_hasattr = builtins.hasattr


def leave_path() -> None:
    sys.path[:] = [each for each in sys.path if each != SITE]


def _exists(module: str) -> bool:
    try:
        return module in sys.modules or importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def _hasattr_but_for_dummies(obj: object, name: str, /) -> bool:
    value = getattr(obj, name, _MISSING)
    return value is not _MISSING and not isinstance(value, DummyModule)


class Proxy(ModuleType):
    """Has the members of its sources, the first one's before all. Assignments reach them."""

    __slots__ = ("_mock", "_sources")

    def __init__(self, name: str, mock: Mock, sources: list[ModuleType]) -> None:
        super().__init__(name, sources[-1].__doc__ if sources else None)
        self._mock, self._sources = mock, sources
        # Copied, so that the common look-ups cost no more than in any module.
        for source in reversed(sources):
            shim = source.__name__.startswith(f"{__package__}.")
            for key in source.__all__ if shim else [k for k in vars(source) if k[0] != "_"]:
                if not isinstance(value := getattr(source, key), ModuleType):
                    vars(self)[key] = value

    def _owner(self, name: str) -> ModuleType | None:
        for source in self._sources:
            shim = source.__name__.startswith(f"{__package__}.")
            if name in source.__all__ if shim else _hasattr(source, name):
                return source
        return None

    def __getattr__(self, name: str) -> Any:
        path, mock = f"{self.__name__}.{name}", self._mock
        if name == "__all__":
            listed = (
                getattr(each, name, [k for k in dir(each) if k[0] != "_"]) for each in self._sources
            )
            return [key for keys in listed for key in keys if key[0] != "_"]
        if (owner := self._owner(name)) is not None:
            value = getattr(owner, name)
            if isinstance(value, ModuleType) and value.__name__ == mock.target_of(path):
                return self._submodule(name)
            # A function stays what it is, unlike a setting.
            if callable(value):
                vars(self)[name] = value
            return value
        if not is_probe(name):
            if mock.sources_of(path) or path in _names.ABSENT_MODULES:
                return self._submodule(name)
            if _names.is_absent(path):
                mock.report(path)
                return absent(path)
            if mock.lazy:
                mock.report(path)
                return DummyModule(path)
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r} in OneFlow")

    def _submodule(self, name: str) -> ModuleType:
        module = vars(self)[name] = self._mock.module(f"{self.__name__}.{name}")
        return module

    def __setattr__(self, name: str, value: Any) -> None:
        if not (
            name in Proxy.__slots__ or is_probe(name) or isinstance(value, Proxy | DummyModule)
        ):
            if (owner := self._owner(name)) is not None:
                setattr(owner, name, value)
                if name not in vars(owner):
                    return
        elif isinstance(value, Proxy) and not isinstance(
            getattr(self._owner(name), name, value), ModuleType
        ):
            # The import of a submodule must not hide a function of the same name.
            return
        super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *self.__all__})


class Mock:
    """The finder and loader of the packages that are replaced, by the names of their targets."""

    def __init__(self, packages: Mapping[str, str]) -> None:
        self._packages = packages
        self.lazy = self.verbose = False
        self._modules: dict[str, ModuleType] = {}
        self._displaced: dict[str, ModuleType] = {}
        self._imported: dict[str, ModuleType] = {}

    def covers(self, name: str) -> bool:
        return name.partition(".")[0] in self._packages

    def _swap(self, modules: dict[str, ModuleType]) -> dict[str, ModuleType]:
        taken = {name: sys.modules.pop(name) for name in list(sys.modules) if self.covers(name)}
        sys.modules.update(modules)
        return taken

    def install(self, lazy: bool, verbose: bool) -> None:
        self.lazy, self.verbose = lazy, verbose
        kept = {k: v for k, v in self._imported.items() if lazy or not isinstance(v, DummyModule)}
        self._displaced = self._swap(kept)
        sys.meta_path.insert(0, self)
        # For `importlib.metadata` and for spawned processes. Scripts expect their folder first.
        sys.path.insert(1, SITE)
        _C._print_as_torch(True)
        if lazy:
            builtins.hasattr = _hasattr_but_for_dummies

    def uninstall(self) -> None:
        if self.lazy:
            builtins.hasattr = _hasattr
        self.lazy = self.verbose = False
        _C._print_as_torch(False)
        sys.meta_path.remove(self)
        leave_path()
        self._imported = self._swap(self._displaced)

    def report(self, path: str) -> None:
        if self.verbose:
            print(f"oneflow.mock_torch: {path} is a placeholder", file=sys.stderr)

    def target_of(self, name: str) -> str:
        package, dot, rest = name.partition(".")
        return f"{self._packages[package]}{dot}{rest}"

    def sources_of(self, name: str) -> list[str]:
        """The names of the modules whose members ``name`` has."""
        shim = [f"{__package__}._shims.{_names.SHIMS[name]}"] if name in _names.SHIMS else []
        target = self.target_of(name)
        return shim + [each for each in (target, _names.moved(name)) if each and _exists(each)][:1]

    def _knows(self, name: str) -> bool:
        return bool(self.sources_of(name)) or _names.is_absent(name)

    def module(self, name: str) -> ModuleType:
        if name not in self._modules:
            sources = list(map(importlib.import_module, self.sources_of(name)))
            module = self._modules.setdefault(name, Proxy(name, self, sources))
            module.__spec__ = ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
            module.__package__ = self.target_of(name)
            module.__path__ = []
        return self._modules[name]

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not self.covers(name) or not (self.lazy or self._knows(name)):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        if not self.sources_of(spec.name):
            self.report(spec.name)
        return self.module(spec.name) if self._knows(spec.name) else DummyModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass
