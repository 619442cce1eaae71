"""Writes a page of the API reference as Markdown."""

import enum
import inspect
import re
from collections.abc import Iterator
from typing import Any

import public_api
from public_api import Entry, Section

from oneflow.nn import Module

# A compiled function's docstring has such a paragraph for each overload.
_OVERLOAD = re.compile(r"^\w+(\(.*\) -> .+)$", re.MULTILINE)
_LIST = re.compile(r"^(?:Args:|(Raises:))\n((?: {4}.*\n?)+)", re.MULTILINE)


def _default(value: Any) -> str:
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if inspect.isclass(value) or inspect.isroutine(value) or inspect.ismodule(value):
        return "..." if value.__name__ == "<lambda>" else str(value.__name__)
    return "..." if " at 0x" in repr(value) else repr(value)


def _parameters(value: Any) -> str | None:
    """Without annotations, as compiled ops have theirs."""
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return None
    texts, starred = [], False
    for each in parameters:
        if each.kind is each.KEYWORD_ONLY and not starred:
            texts.append("*")
        starred = each.kind in (each.KEYWORD_ONLY, each.VAR_POSITIONAL)
        if each.name != "self" and not each.name.startswith("_"):
            stars = "*" * (each.kind is each.VAR_POSITIONAL) + "**" * (
                each.kind is each.VAR_KEYWORD
            )
            default = "" if each.default is each.empty else f"={_default(each.default)}"
            texts.append(stars + each.name + default)
    return f"({', '.join(texts)})"


def _constructor(cls: type[Any]) -> str:
    if issubclass(cls, enum.Enum):
        return ""
    # Module's takes arguments only to pass them on to a mixin.
    return "()" if cls.__init__ is Module.__init__ else _parameters(cls) or ""


def _code(*lines: str) -> str:
    return "\n".join(["``` { .python .signature }", *lines, "```"])


def _prose(doc: str) -> str:
    """Docstrings are Markdown, but for their lists of arguments and exceptions."""

    def listed(match: re.Match[str]) -> str:
        items = re.sub(r"^ {4}(\S[^:\n]*):", r"- **`\1`**:", match[2], flags=re.MULTILINE)
        return f"{match[1] or ''}\n\n{items}"

    return _LIST.sub(listed, doc)


def _link(path: str) -> str:
    module = path.rpartition(".")[0].removeprefix("oneflow.")
    pages = (title for title, names in public_api.PAGES.items() if module in names.split())
    title = "Tensor" if path == "oneflow.Tensor" else next(pages, "oneflow")
    return f"[`{path.rpartition('.')[2]}`]({title}.md#{path})"


def _class_notes(cls: type) -> Iterator[str]:
    paths = public_api.class_paths()
    public = [base for base in cls.__mro__[1:] if base in paths or base.__module__ == "builtins"]
    bases = [
        _link(paths[base]) if base in paths else f"`{base.__name__}`"
        for base in public
        if base is not object and not any(base in other.__mro__[1:] for other in public)
    ]
    if bases:
        yield f"Extends {', '.join(bases)}."
    if issubclass(cls, enum.Enum):
        yield f"Values: {', '.join(f'`{name}`' for name in cls.__members__)}."


def _body(entry: Entry) -> Iterator[str]:
    value, doc = entry.value, _prose(entry.doc)
    if inspect.isclass(value):
        # A compiled class gives its signature in its docstring.
        if doc.startswith(f"{entry.name}(") and "\n\n" in doc:
            header, doc = doc.split("\n\n", 1)
        else:
            header = entry.name + _constructor(value)
        lines = [f"class {header}"]
        forward = getattr(value, "forward", None)
        if inspect.isfunction(forward) and forward.__name__ == "forward" and not forward.__doc__:
            lines.append(f"forward{_parameters(forward)}")
        yield from (_code(*lines), doc, " ".join(_class_notes(value)))
    elif _OVERLOAD.match(doc):
        yield _OVERLOAD.sub(lambda match: _code(entry.name + match[1]), doc)
    elif inspect.isroutine(value) and (parameters := _parameters(value)):
        yield from (_code(entry.name + parameters), doc)
    else:
        yield doc


def _entry(entry: Entry, level: int) -> Iterator[str]:
    shown = ".".join(entry.path.split(".")[-2:]) if level > 3 else entry.name
    yield f"{'#' * level} `{shown}` {{ #{entry.path} .entry }}"
    yield from _body(entry)
    for member in entry.members:
        yield from _entry(member, 4)


def _section(section: Section, level: int) -> Iterator[str]:
    yield f"{'#' * level} {section.path} {{ #{section.path} }}"
    yield _prose(section.doc)
    if section.constants:
        yield f"Values: {', '.join(f'`{name}`' for name in section.constants)}."
    for entry in section.entries:
        yield from _entry(entry, 3)


def page(title: str) -> str:
    first, *others = public_api.sections(title)
    blocks = [*_section(first, 1)] if not others else [f"# {title}", *_section(first, 2)]
    for section in others:
        blocks += _section(section, 2)
    return "\n\n".join(filter(None, blocks)) + "\n"


def contents() -> str:
    rows = ["| module | holds |", "| --- | --- |"]
    for title in public_api.PAGES:
        for section in public_api.sections(title):
            summary = " ".join(re.split(r"(?<=\.)\s", section.doc)[0].split())
            rows.append(f"| [`{section.path}`](reference/{title}.md#{section.path}) | {summary} |")
    return "\n".join(rows) + "\n"
