"""An unpickler that builds only what it is told to, and the list of what users allow."""

from __future__ import annotations

import contextlib
import functools
import pickle
from _compat_pickle import IMPORT_MAPPING, NAME_MAPPING
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, TypeAlias

from oneflow import _C
from oneflow.serialization._errors import CheckpointError

_Entry: TypeAlias = Callable[..., Any] | tuple[Callable[..., Any], str]

_safe: dict[str, _Entry] = {}


def _full_name(entry: _Entry) -> str:
    if isinstance(entry, tuple):
        return entry[1]
    if not hasattr(entry, "__qualname__"):
        raise TypeError(f"add_safe_globals: expected a class or a function, got {entry!r}")
    return f"{entry.__module__}.{entry.__qualname__}"


def add_safe_globals(safe_globals: Iterable[_Entry]) -> None:
    """Lets a default ``load`` use these classes and functions, with any arguments.

    An entry may be a pair of the object and the full name that files call it by.
    """
    _safe.update({_full_name(entry): entry for entry in safe_globals})


def get_safe_globals() -> list[_Entry]:
    """What ``add_safe_globals`` has allowed."""
    return list(_safe.values())


def clear_safe_globals() -> None:
    """Forgets what ``add_safe_globals`` has allowed."""
    _safe.clear()


@contextlib.contextmanager
def safe_globals(safe_globals: Iterable[_Entry]) -> Iterator[None]:
    """``add_safe_globals`` for the length of a block."""
    added = {_full_name(entry): entry for entry in safe_globals}
    added = {name: entry for name, entry in added.items() if name not in _safe}
    _safe.update(added)
    try:
        yield
    finally:
        for name in added:
            _safe.pop(name, None)


def _latin1(text: str, encoding: str) -> bytes:
    if encoding not in ("latin1", "latin-1"):
        raise CheckpointError(f"it is damaged: it has bytes in the encoding {encoding!r}")
    return text.encode("latin1")


_BUILTINS = (bool, int, float, complex, str, bytes, bytearray, tuple, list, dict, set, frozenset)
_CONTAINERS = (OrderedDict, Counter, defaultdict, deque)
_PLAIN: dict[str, Any] = {
    **{f"builtins.{kind.__name__}": kind for kind in (*_BUILTINS, range, slice)},
    **{f"collections.{kind.__name__}": kind for kind in _CONTAINERS},
    "_codecs.encode": _latin1,
    "oneflow.Generator": _C.Generator,
}


class Unfinished:
    """Stands in for an object that can only be made once its state is known."""

    result: Any = None

    def finish(self, state: Any) -> Any:
        raise NotImplementedError


class _Memo(dict[int, Any]):
    def __getitem__(self, key: int) -> Any:
        value = super().__getitem__(key)
        return value.result if isinstance(value, Unfinished) and value.result is not None else value


_STANDARD_OPCODES: dict[int, Any] = pickle._Unpickler.dispatch
# Python hashes and frees some containers by a recursion that nothing checks.
_MOST_LEVELS = 1000
# For each opcode that makes or fills a container, how many items it takes from the stack. With 0,
# it takes all since the mark.
_CONTAINER_OPCODES = {
    **dict.fromkeys(pickle.TUPLE + pickle.LIST + pickle.DICT + pickle.FROZENSET, 0),
    **dict.fromkeys(pickle.APPENDS + pickle.SETITEMS + pickle.ADDITEMS, 0),
    **dict.fromkeys(pickle.TUPLE1 + pickle.APPEND, 1),
    **dict.fromkeys(pickle.TUPLE2 + pickle.SETITEM, 2),
    pickle.TUPLE3[0]: 3,
}
# For each that calls, where on the stack the callable lies. Its arguments follow it.
_CALL_OPCODES = {pickle.REDUCE[0]: -2, pickle.NEWOBJ[0]: -2, pickle.NEWOBJ_EX[0]: -3}
_TAKE_ITEMS = (bytes, bytearray, tuple, list, dict, set, frozenset, *_CONTAINERS)


class Unpickler(pickle._Unpickler):
    """The unpickler written in Python, as only it lets us see whose state a file sets.

    ``resolve(module, name)`` gives what a format supplies itself, or None.
    """

    stack: list[Any]
    proto: int
    dispatch: ClassVar[dict[int, Any]] = dict(_STANDARD_OPCODES)

    def __init__(
        self, file: Any, resolve: Callable[[str, str], Any], restricted: bool, **arguments: Any
    ) -> None:
        super().__init__(file, **arguments)
        self.memo = _Memo()
        self._resolve, self._restricted = resolve, restricted
        self._stateful: set[object] = {OrderedDict, _C.Generator}
        # By id. It holds the container too, so that no other takes the id.
        self._levels: dict[int, tuple[int, object]] = {}

    def find_class(self, module: str, name: str) -> Any:
        if (found := self._resolve(module, name)) is not None:
            return found
        if not self._restricted:
            return super().find_class(module, name)
        # Protocol 2 has Python 2's names.
        module, name = NAME_MAPPING.get((module, name), (IMPORT_MAPPING.get(module, module), name))
        full_name = f"{module}.{name}"
        if full_name in _PLAIN:
            return _PLAIN[full_name]
        if module.partition(".")[0] == "numpy":
            from oneflow.serialization._arrays import STAND_INS

            if full_name in STAND_INS:
                return STAND_INS[full_name]
        if (entry := _safe.get(full_name)) is None:
            raise refusal(full_name, f"allow it with flow.serialization.add_safe_globals([{name}])")
        found = entry[0] if isinstance(entry, tuple) else entry
        self._stateful.add(found)
        return found

    def _load_build(self) -> None:
        target = self.stack[-2]
        if isinstance(target, Unfinished):
            target.result = target.finish(self.stack.pop())
            self.stack[-1] = target.result
        elif not self._restricted or type(target) in self._stateful:
            _STANDARD_OPCODES[pickle.BUILD[0]](self)
        else:
            raise refusal(f"the state of a {type(target).__name__}")

    def get_extension(self, code: int) -> None:
        # The registry's cache would bypass find_class.
        if self._restricted:
            raise refusal("an object from copyreg's registry")
        super().get_extension(code)  # type: ignore[misc]

    def _load_bytearray(self) -> None:
        """The standard one allocates before it reads."""
        _STANDARD_OPCODES[pickle.BINBYTES8[0]](self)
        self.stack[-1] = bytearray(self.stack[-1])

    def _load_nested(self, opcode: int) -> None:
        if opcode in _CALL_OPCODES:
            function, arguments, *_ = items = self.stack[_CALL_OPCODES[opcode] :]
            if self._restricted:
                _check_call(function, arguments)
        else:
            items = self.stack[-_CONTAINER_OPCODES[opcode] :]
        levels = self._levels
        _STANDARD_OPCODES[opcode](self)
        inner = max([levels[key][0] for key in map(id, items) if key in levels], default=0)
        made = self.stack[-1]
        level = max(inner + (opcode not in _CALL_OPCODES), levels.get(id(made), (0,))[0])
        if level > _MOST_LEVELS:
            raise CheckpointError(f"its containers are nested more than {_MOST_LEVELS} deep")
        levels[id(made)] = level, made

    def _instantiate(self, klass: Any, args: list[Any]) -> None:
        if self._restricted:
            raise refusal("an instance of one of Python 2's classic classes")
        super()._instantiate(klass, args)  # type: ignore[misc]

    dispatch[pickle.BUILD[0]] = _load_build
    dispatch[pickle.BYTEARRAY8[0]] = _load_bytearray
    for _opcode in (*_CONTAINER_OPCODES, *_CALL_OPCODES):
        dispatch[_opcode] = functools.partial(_load_nested, opcode=_opcode)


def _check_call(function: object, arguments: object) -> None:
    """A container may be made only of items that the file holds, not of a size or a range."""
    if type(arguments) is not tuple:
        raise CheckpointError("it is damaged: a call has no tuple of arguments")
    if any(function is kind for kind in _TAKE_ITEMS) and arguments:
        if not (isinstance(arguments[0], (str, *_TAKE_ITEMS)) or function is defaultdict):
            raise CheckpointError(f"it is damaged: it fills a container from {type(arguments[0])}")


def refusal(what: str, remedy: str = "") -> CheckpointError:
    return CheckpointError(
        f"it asks for {what}, and by default only tensors and plain data are built, since "
        f"anything else can run code. If you trust the file, {remedy + ', or ' if remedy else ''}"
        "pass weights_only=False"
    )
