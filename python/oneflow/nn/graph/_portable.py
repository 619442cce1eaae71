"""The structure of arguments and results as JSON data, for a process without their classes."""

from __future__ import annotations

import collections
import enum
import json
import sys
from types import SimpleNamespace
from typing import Any

from oneflow import _C
from oneflow._type_info import dtype_name
from oneflow.nn.graph._structure import Objects, Structure, UnsupportedValue, flatten

_SEQUENCES = {cls.__name__: cls for cls in (tuple, list, set, frozenset, bytearray)}


def _class_name(cls: type) -> list[str]:
    return [cls.__module__, cls.__qualname__]


def _imported(module: str, qualified_name: str) -> Any:
    """A class that this process already has. Saved data never causes an import."""
    found: Any = sys.modules.get(module)
    for name in qualified_name.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return found if isinstance(found, type) else None


def _encode_value(value: Any, named: bool) -> Any:
    if value is None or type(value) in (bool, int, str):
        return ["plain", value]
    if isinstance(value, _C.dtype):
        return ["dtype", dtype_name(value)]
    if isinstance(value, _C.device):
        return ["device", str(value)]
    if isinstance(value, _C.Size):
        return ["size", list(value)]
    if isinstance(value, bytes):
        return ["bytes", value.hex()]
    if isinstance(value, range):
        return ["range", value.start, value.stop, value.step]
    if value is ...:
        return ["ellipsis"]
    if isinstance(value, enum.Enum):
        inner = encode(flatten(value.value, Objects.REFUSE)[0], named)
        return ["enum", _class_name(type(value)), inner] if named else inner
    raise _not_plain(type(value))


def _not_plain(cls: type) -> UnsupportedValue:
    return UnsupportedValue(f"a saved graph takes and returns plain data, not a {cls.__name__}")


def encode(structure: Structure, named: bool) -> Any:
    """Without ``named``, an instance of the user's class equals the plain form that it extends."""
    if type(structure) is int:
        return structure
    kind, cls, detail, children = structure
    if kind == "subclass" and not named:
        items = encode(children[0], named)
        return ["tuple", *items[1:]] if issubclass(cls, tuple) else items
    items = [encode(child, named) for child in children]
    if kind == "sequence":
        return [cls.__name__, *items]
    if kind == "dict":
        keys = [encode(key, named) for key in detail]
        return ["dict", *map(list, zip(keys, items, strict=True))]
    if kind == "subclass":
        fields = list(getattr(cls, "_fields", getattr(cls, "__match_args__", ())))
        return [kind, _class_name(cls), fields if issubclass(cls, tuple) else None, *items]
    if kind == "object":
        return [kind, _class_name(cls) if named else None, *items]
    if kind == "float":
        return [kind, detail]
    if kind == "slice":
        return [kind, *items]
    if kind == "array":
        return [kind, cls.__name__ == "ndarray", detail[0], list(detail[1]), detail[2].hex()]
    if kind != "value":
        raise _not_plain(cls)
    return _encode_value(detail, named)


def _decode_subclass(name: list[str], fields: Any, items: Any, attributes: Any) -> Structure:
    content, cls = decode(items), _imported(*name)
    base = tuple if fields is not None else content[1]
    if cls is not None and issubclass(cls, base):
        return "subclass", cls, None, (content, decode(attributes))
    if fields:
        stand_in = collections.namedtuple(name[1].rpartition(".")[2], fields, rename=True)  # type: ignore[misc]
        return "subclass", stand_in, None, (content, decode(["dict"]))
    return content[0], base, *content[2:]


def _decode_value(kind: str, *rest: Any) -> Any:
    if kind == "plain" and (rest[0] is None or type(rest[0]) in (bool, int, str)):
        return rest[0]
    if kind == "dtype" and isinstance(getattr(_C, rest[0]), _C.dtype):
        return getattr(_C, rest[0])
    makers: dict[str, Any] = {"device": _C.device, "size": _C.Size, "bytes": bytes.fromhex}
    makers.update(range=range, ellipsis=lambda: ...)
    return makers[kind](*rest)


def decode(data: Any) -> Structure:
    """A class that is not at hand becomes a named tuple, a plain container or a namespace."""
    if type(data) is int and data >= 0:
        return data
    kind, *rest = data
    if kind in _SEQUENCES:
        return "sequence", _SEQUENCES[kind], None, tuple(map(decode, rest))
    if kind == "dict":
        keys = tuple(decode(key) for key, _ in rest)
        return kind, dict, keys, tuple(decode(item) for _, item in rest)
    if kind == "subclass":
        return _decode_subclass(*rest)
    if kind == "object":
        cls = _imported(*rest[0])
        known = hasattr(cls, "__dataclass_fields__")
        return kind, cls if known else SimpleNamespace, None, (decode(rest[1]),)
    if kind == "float":
        return kind, float, rest[0], ()
    if kind == "slice":
        return kind, slice, None, tuple(map(decode, rest))
    if kind == "array":
        import numpy

        is_array, dtype, shape, digits = rest
        if numpy.dtype(dtype).hasobject:
            raise ValueError("an array of objects")
        detail = dtype, tuple(shape), bytes.fromhex(digits)
        return kind, numpy.ndarray if is_array else numpy.generic, detail, ()
    if kind == "enum":
        cls, inner = _imported(*rest[0]), decode(rest[1])
        members = cls if cls is not None and issubclass(cls, enum.Enum) else ()
        found = [each for each in members if flatten(each.value, Objects.COPY)[0] == inner]
        return ("value", cls, found[0], ()) if found else inner
    value = _decode_value(kind, *rest)
    return "value", type(value), value, ()


def call_text(key: tuple[Any, ...], strict: bool) -> str:
    """What a call must match to use a saved plan. Unless ``strict``, "" if it cannot be saved."""
    structure, autocast, *tensors = key
    try:
        arguments = None if structure is None else encode(structure, named=False)
    except UnsupportedValue:
        if strict:
            raise
        return ""
    described = [[list(shape), str(dtype), str(device)] for shape, dtype, device, *_ in tensors]
    modes = str(autocast[0]) + (f", cuda: {autocast[1]}" if autocast[1] else "")
    return json.dumps([arguments, modes, described])
