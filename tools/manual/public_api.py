"""Lists the public API, page by page.

It reads the imported package, since only there do compiled ops have their defaults, and `Tensor`
the methods that are attached to it.
"""

import ast
import functools
import importlib
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import oneflow

# Each page's title, and the modules of `oneflow` on it.
PAGES = {
    "oneflow": "",
    "Tensor": "",
    "nn": "nn",
    "nn.functional": "nn.functional nn.attention",
    "nn.init": "nn.init",
    "nn.utils": """nn.utils nn.utils.rnn nn.utils.parametrize nn.utils.parametrizations
        nn.utils.prune nn.utils.stateless""",
    "nn.graph": "nn.graph compiler",
    "optim": "optim optim.lr_scheduler optim.swa_utils",
    "autograd": """autograd autograd.function autograd.functional autograd.graph func
        utils.checkpoint""",
    "amp": "amp cpu.amp cuda.amp",
    "utils.data": "utils.data multiprocessing",
    "serialization": "serialization hub",
    "distributed": "distributed nn.parallel comm env",
    "sbp": "sbp utils.global_view boxing boxing.nccl",
    "cuda": "cuda accelerator",
    "backends": "backends.cpu backends.cuda backends.cudnn backends.mps cpu",
    "profiler": "profiler autograd.profiler",
    "linalg": "linalg",
    "fft": "fft",
    "special": "special",
    "distributions": "distributions distributions.constraints distributions.transforms",
    "random": "random",
    "mock_torch": "mock_torch",
    "testing": "testing unittest",
    "utils": "utils utils.dlpack utils.tensor utils.hooks overrides version",
}


@dataclass(frozen=True)
class Entry:
    """A class, a function, a method or a property."""

    path: str
    value: Any
    members: tuple["Entry", ...] = ()

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    @property
    def doc(self) -> str:
        return own_doc(self.value)


@dataclass(frozen=True)
class Section:
    """A module, or `Tensor`."""

    path: str
    doc: str
    entries: tuple[Entry, ...]
    constants: tuple[str, ...] = ()


def own_doc(value: Any) -> str:
    """Unlike `inspect.getdoc`, it borrows none from a base."""
    doc = value.__doc__ or ""
    is_generated = inspect.isclass(value) and doc.startswith(f"{value.__name__}(")
    return "" if is_generated and hasattr(value, "__match_args__") else inspect.cleandoc(doc)


def _is_ours(value: Any) -> bool:
    return str(getattr(value, "__module__", "")).partition(".")[0] == "oneflow"


def _modules(title: str) -> list[ModuleType]:
    if title == "oneflow":
        return [oneflow]
    return [importlib.import_module(f"oneflow.{name}") for name in PAGES[title].split()]


def _names(module: ModuleType) -> list[str]:
    """As for a type checker, a name that is imported is exported only by `__all__` or `x as x`."""
    if hasattr(module, "__all__"):
        return list(module.__all__)
    imported = {
        alias.asname or alias.name
        for node in ast.parse(inspect.getsource(module)).body
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.asname != alias.name
    }
    return list({*dir(module), *vars(module).get("__annotations__", ())} - imported)


def _exports(module: ModuleType) -> Iterator[tuple[str, Any]]:
    for name in sorted(_names(module), key=str.casefold):
        if not name.startswith("_"):
            yield name, getattr(module, name)


@functools.cache
def class_paths() -> dict[type, str]:
    """Where each public class is described."""
    paths: dict[type, str] = {}
    for title in reversed(PAGES):
        for module in _modules(title):
            for name, value in _exports(module):
                if inspect.isclass(value) and (name == value.__name__ or value not in paths):
                    paths[value] = f"{module.__name__}.{name}"
    return paths


def _members(path: str, cls: type) -> Iterator[Entry]:
    """Those of the class and its private bases, less overrides that have nothing to add."""
    described = [base for base in cls.__mro__[1:] if base in class_paths() or not _is_ours(base)]
    for name in sorted({name for base in cls.__mro__ for name in vars(base)}, key=str.casefold):
        owner = next(base for base in cls.__mro__ if name in vars(base))
        if name.startswith("_") or any(owner in base.__mro__ for base in described):
            continue
        # None for a module's parameter, whose name its class learns from the first instance.
        value = getattr(cls, name, None)
        is_property = isinstance(value, property) or inspect.isgetsetdescriptor(value)
        if not (is_property or inspect.isroutine(value)):
            continue
        if own_doc(value) or not any(hasattr(base, name) for base in described):
            yield Entry(f"{path}.{name}", value)


def _section(module: ModuleType) -> Section:
    entries, constants = [], []
    for name, value in _exports(module):
        path = f"{module.__name__}.{name}"
        if value is oneflow.Tensor or isinstance(value, ModuleType):
            continue
        if inspect.isclass(value) or inspect.isroutine(value):
            if _is_ours(value):
                members = _members(path, value) if inspect.isclass(value) else ()
                entries.append(Entry(path, value, tuple(members)))
        elif _is_ours(type(value)) or isinstance(value, int | float | str | None):
            constants.append(name)
    return Section(module.__name__, own_doc(module), tuple(entries), tuple(constants))


def sections(title: str) -> list[Section]:
    if title == "Tensor":
        path = "oneflow.Tensor"
        return [Section(path, own_doc(oneflow.Tensor), tuple(_members(path, oneflow.Tensor)))]
    return [_section(module) for module in _modules(title)]


def entries() -> Iterator[Entry]:
    for title in PAGES:
        for section in sections(title):
            for entry in section.entries:
                yield entry
                yield from entry.members
