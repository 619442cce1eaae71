"""Writes _C.pyi, by filling the ops into the template that declares the hand-written bindings."""

from __future__ import annotations

import ast
import json
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from forms import Form, param_list
from schema import Op, Param, camel_case

# The underscored names are the template's aliases: `int`, `dtype` and others are shadowed there.
_TYPES = {
    "Tensor": "Tensor",
    "Tensor[]": "Sequence[Tensor]",
    "Operand": "_Operand",
    "Scalar": "_Scalar",
    "int": "_Integer",
    "float": "_Scalar",
    "bool": "_bool",
    "str": "str",
    "Dims": "_Integer | _Shape",
    "Shape": "_Shape",
    "DType": "_DTypeLike",
    "Layout": "_layout",
    "Device": "_DeviceLike",
    "MemoryFormat": "_memory_format",
    "Generator": "Generator",
    "object": "object",
}
_RETURNS = {"Tensor[]": "tuple[Tensor, ...]", "TensorOrList": "Any", "bool": "_bool"}


def _tuple_name(op: Op) -> str:
    return f"_{camel_case('_'.join(op.fields))}"


def _annotated(param: Param) -> str:
    annotation = _TYPES[param.type] + " | None" * param.optional
    return f"{param.name}: {annotation}" + " = ..." * (param.default is not None)


def _definitions(form: Form) -> Iterator[str]:
    op, params = form.op, form.visible_params
    returns = _tuple_name(op) if op.fields else _RETURNS.get(op.returns, op.returns)
    texts = [_annotated(param) for param in params]
    lists = [param_list(params, texts)]
    if form.is_variadic:
        element = "Tensor" if params[0].type == "Tensor[]" else "_Integer"
        lists.append(param_list(params, [f"*{params[0].name}: {element}", *texts[1:]], True))
    for text in lists:
        if form.place == "method":
            text = f"self, {text}" if text else "self"
        yield f"def {form.name}({text}) -> {returns}:\n    {json.dumps(form.doc)}\n"


def _overload_sets(forms: Iterable[Form]) -> str:
    by_name: dict[str, list[str]] = {}
    for form in forms:
        by_name.setdefault(form.name, []).extend(_definitions(form))
    return "".join(
        "@overload\n" * (len(group) > 1) + text for group in by_name.values() for text in group
    )


def _public_names(template: str) -> Iterator[str]:
    for node in ast.parse(template).body:
        if isinstance(node, (ast.ClassDef, ast.FunctionDef)):
            yield node.name
        elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            yield node.target.id


def render_stub(template: str, forms: Sequence[Form]) -> str:
    public = {name for name in _public_names(template) if not name.startswith("_")}
    public |= {form.name for form in forms if form.place == "function" and form.name[0] != "_"}
    tuples = {
        _tuple_name(form.op): "".join(f"    {field}: Tensor\n" for field in form.op.fields)
        for form in forms
        if form.op.fields
    }
    methods = _overload_sets(form for form in forms if form.place == "method")
    return "".join(
        [
            template.replace("    # @methods@\n", textwrap.indent(methods, "    ")),
            *(f"\nclass {name}(NamedTuple):\n{fields}" for name, fields in tuples.items()),
            "\n",
            _overload_sets(form for form in forms if form.place != "method"),
            f"\n__all__ = {json.dumps(sorted(public), indent=4)}\n",
        ]
    )
