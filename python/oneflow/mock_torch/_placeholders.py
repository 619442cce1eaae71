"""What stands in for the names that OneFlow lacks."""

from __future__ import annotations

from types import ModuleType
from typing import Any, NoReturn

# What `typing`, `inspect`, `dataclasses` and `pickle` ask of any class.
_PROBES = ("_is_protocol", "_is_runtime_protocol", "_fields", "_partialmethod", "_is_coroutine")


def is_probe(name: str) -> bool:
    return (name.startswith("__") and name.endswith("__")) or name in _PROBES


class Absent(type):
    """A name to import, annotate with, test against and derive from, which raises when used."""

    _path: str

    def _refuse(cls) -> NoReturn:
        raise NotImplementedError(f"{cls._path} is a part of PyTorch that OneFlow does not have")

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        cls._refuse()

    def __iter__(cls) -> NoReturn:
        cls._refuse()

    def __bool__(cls) -> bool:
        # Else a setting that is read would seem to be on.
        if "_path" in vars(cls) and not cls.__name__.lstrip("_")[:1].isupper():
            cls._refuse()
        return True

    def __getitem__(cls, parameters: object) -> Absent:
        return cls

    def __getattr__(cls, name: str) -> Absent:
        if is_probe(name) or "_path" not in vars(cls):
            raise AttributeError(f"{cls.__name__} has no attribute {name!r}")
        return absent(f"{cls._path}.{name}")

    def __repr__(cls) -> str:
        return f"<{cls._path}, which OneFlow does not have>"


_made: dict[str, Absent] = {}


def absent(path: str) -> Absent:
    if path not in _made:
        module, _, name = path.rpartition(".")
        # So that an `except` clause may name it.
        bases = (Exception,) if name.endswith(("Error", "Exception", "Unsupported")) else ()
        _made[path] = Absent(name, bases, {"_path": path, "__module__": module})
    return _made[path]


class DummyModule(ModuleType):
    """What ``enable(lazy=True)`` gives for a missing name. It is false, as is all it gives."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.__path__ = []

    def __getattr__(self, name: str) -> DummyModule:
        if is_probe(name):
            raise AttributeError(f"{self.__name__} has no attribute {name!r}")
        return DummyModule(f"{self.__name__}.{name}")

    def __call__(self, *args: Any, **kwargs: Any) -> DummyModule:
        return DummyModule(f"{self.__name__}()")

    def __getitem__(self, key: object) -> DummyModule:
        return DummyModule(f"{self.__name__}[]")

    def __iter__(self) -> NoReturn:
        raise RuntimeError(f"{self.__name__} is a placeholder: OneFlow does not have it")

    __enter__ = __iter__

    def __exit__(self, *exception: object) -> None:
        pass

    def __bool__(self) -> bool:
        return False

    def __mro_entries__(self, bases: object) -> tuple[type]:
        return (absent(self.__name__),)
