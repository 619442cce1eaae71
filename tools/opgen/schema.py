"""Reads op schemas.

An entry is one line, followed by indented lines of documentation. A repeated name is an overload.

    name(Type first, Type second=default, *, Type keyword=default) -> Return | flags

Flags:

    function     in `oneflow`
    raw          in `oneflow._C` only
    method       on `Tensor`
    alias=a,b    further names
    as=Name      the C++ name, if not the name in CamelCase
    direct       the C++ function takes a last `Dest`, and writes there itself
    pointwise    direct, and defined as the functor of the same name
    inplace      adds `name_`
    out          adds `out=` to the function
    rebind       adds the method `name_`, which turns the tensor into the view
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

FLAGS = {"function", "raw", "method", "direct", "pointwise", "inplace", "out", "rebind"}
RETURNS = {"Tensor", "Tensor[]", "TensorOrList", "bool", "None"}

_INTEGER = r"-?\d+"
_NUMBER = r"-?\d+(\.\d+)?(e[-+]?\d+)?"
# Each type, with the pattern of the defaults that it can have when it is not optional.
_TYPES = {
    "Tensor": None,
    "Tensor[]": None,
    "Operand": _NUMBER,
    "Scalar": _NUMBER,
    "int": _INTEGER,
    "float": _NUMBER,
    "bool": "True|False",
    "str": r'"\w*"',
    "Dims": rf"\[{_INTEGER}(,{_INTEGER})*\]",
    "DType": None,
    "MemoryFormat": None,
    "Generator": None,
    "Options": None,
}
_ENTRY = re.compile(r"(_?[a-z]\w*)\((.*)\) -> (.+) \| (.+)")
_PARAM = re.compile(r"(\w+(?:\[\])?)(\?)? ([a-zA-Z]\w*)(?:=(\S+))?")
_NAMED_TUPLE = re.compile(r"\(Tensor \w+(, Tensor \w+)+\)")


class SchemaError(Exception):
    """A schema that cannot be generated from."""


@dataclass(frozen=True)
class Param:
    type: str
    name: str
    optional: bool = False  # It takes None.
    default: str | None = None
    keyword_only: bool = False


@dataclass(frozen=True)
class Op:
    name: str
    params: tuple[Param, ...]
    returns: str  # One of RETURNS, or "NamedTuple".
    fields: tuple[str, ...]  # Of a named tuple.
    flags: frozenset[str]
    aliases: tuple[str, ...]
    cpp_name: str
    doc: str

    @property
    def direct(self) -> bool:
        return bool(self.flags & {"direct", "pointwise"})


@dataclass(frozen=True)
class Family:
    name: str
    ops: tuple[Op, ...]


def camel_case(name: str) -> str:
    words = "".join(word.capitalize() for word in name.split("_"))
    return words + "InPlace" if name.endswith("_") else words


def _require(holds: object, message: str) -> None:
    if not holds:
        raise SchemaError(message)


def _parse_param(text: str, keyword_only: bool) -> Param:
    match = _PARAM.fullmatch(text)
    if not match:
        raise SchemaError(f"expected 'Type name' or 'Type name=default', got '{text}'")
    kind, mark, name, default = match.groups()
    _require(kind in _TYPES, f"unknown type '{kind}'")
    if default is not None:
        pattern = "None" if mark else _TYPES[kind]
        _require(pattern and re.fullmatch(pattern, default), f"bad default in '{text}'")
    _require(not (mark and kind in ("Tensor[]", "Options")), f"{kind} cannot be optional")
    _require(mark or kind != "Generator", "a Generator must be optional")
    _require(keyword_only or kind != "Options", "Options must come after '*'")
    return Param(kind, name, bool(mark), default, keyword_only)


def _parse_params(text: str) -> tuple[Param, ...]:
    params: list[Param] = []
    keyword_only = False
    for part in text.split(", ") if text else []:
        if part == "*":
            keyword_only = True
            continue
        param = _parse_param(part, keyword_only)
        _require(all(p.name != param.name for p in params), f"'{param.name}' is named twice")
        params.append(param)
    return tuple(params)


def _check(op: Op) -> None:
    flags = op.flags
    _require(op.doc, "the entry has no documentation")
    _require(flags & {"function", "raw", "method"}, "expected one of function, raw and method")
    _require(not {"function", "raw"} <= flags, "function and raw exclude each other")
    if flags & {"method", "inplace", "rebind"}:
        first = op.params[0] if op.params else None
        _require(
            first and first.type in ("Tensor", "Operand") and not first.optional,
            "the first argument must be a tensor",
        )
    if op.direct or flags & {"inplace", "rebind"} or any(p.type == "Options" for p in op.params):
        _require(op.returns == "Tensor", "the op must return one Tensor")
    if "out" in flags:
        _require(op.returns in ("Tensor", "NamedTuple"), "out needs a Tensor or a named tuple")


def _parse_entry(line: str, doc: str) -> Op:
    match = _ENTRY.fullmatch(line)
    if not match:
        raise SchemaError("expected 'name(params) -> Return | flags'")
    name, params, returns, words = match.groups()
    fields: tuple[str, ...] = ()
    if _NAMED_TUPLE.fullmatch(returns):
        returns, fields = "NamedTuple", tuple(re.findall(r"Tensor (\w+)", returns))
    else:
        _require(returns in RETURNS, f"unknown return type '{returns}'")
    flags = frozenset(word for word in words.split() if "=" not in word)
    settings = dict(word.split("=", 1) for word in words.split() if "=" in word)
    unknown = (flags - FLAGS) | (settings.keys() - {"alias", "as"})
    _require(not unknown, f"unknown flag '{', '.join(sorted(unknown))}'")
    aliases = tuple(settings["alias"].split(",")) if "alias" in settings else ()
    cpp_name = settings.get("as", camel_case(name))
    op = Op(name, _parse_params(params), returns, fields, flags, aliases, cpp_name, doc)
    _check(op)
    return op


def read_family(path: Path) -> Family:
    entries: list[tuple[int, str, list[str]]] = []
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        if not line.strip() or line.startswith("#"):
            continue
        if line[0].isspace() and entries:
            entries[-1][2].append(line.strip())
        else:
            entries.append((number, line.rstrip(), []))
    ops = []
    for number, line, doc in entries:
        try:
            ops.append(_parse_entry(line, " ".join(doc)))
        except SchemaError as error:
            raise SchemaError(f"{path}:{number}: {error}") from None
    return Family(path.stem, tuple(ops))
