"""Writes ops.md, the reference page."""

from __future__ import annotations

from collections.abc import Sequence

from forms import Form, forms_of, param_list
from schema import Family, Op

_INTRODUCTION = """# Op reference

Each entry gives a signature and the names under which it can be called. A method takes its tensor
as the first argument and has no `out`. A name that ends in `_` works in place. Where the only
positional argument is a list, its items can be passed one by one, as in `x.permute(1, 0)`. Names
in `oneflow._C` are the ops behind `nn.functional` and `optim`."""
_PREFIXES = {"function": "oneflow", "raw": "oneflow._C", "method": "Tensor"}


def _signature(form: Form) -> str:
    texts = [p.name if p.default is None else f"{p.name}={p.default}" for p in form.params]
    returns = f"({', '.join(form.op.fields)})" if form.op.fields else form.op.returns
    return f"{form.name}({param_list(form.params, texts)}) -> {returns}"


def _entry(op: Op) -> str:
    forms = list(forms_of(op))
    names = ", ".join(f"`{_PREFIXES[form.place]}.{form.name}`" for form in forms)
    return f"    {_signature(forms[0])}\n\n{op.doc}\n\n{names}"


def render_reference(families: Sequence[Family]) -> str:
    blocks = [_INTRODUCTION]
    for family in families:
        blocks.append(f"## {family.name.capitalize()}")
        for name in dict.fromkeys(op.name for op in family.ops):
            blocks.append(f"### `{name}`")
            blocks += [_entry(op) for op in family.ops if op.name == name]
    return "\n\n".join(blocks) + "\n"
