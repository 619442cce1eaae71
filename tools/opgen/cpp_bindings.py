"""Writes FAMILY_ops.cpp, a family's table of bindings, and all_ops.cpp, which lists the tables."""

from __future__ import annotations

import json
from collections.abc import Sequence

from cpp_header import VALUE_TYPES, default_value, notice
from forms import OPTION_PARAMS, Form, Variant, forms_of, param_list
from schema import Family, Op, Param, camel_case

_PLACES = {"function": "kFunction", "raw": "kPrivate", "method": "kMethod"}
_OPEN = "namespace oneflow::python {"
_CLOSE = "}  // namespace oneflow::python\n"


def _argument(param: Param, slot: int) -> str:
    """The expression that reads one argument out of `a`."""
    if param.type == "Tensor":
        return f"a.tensor({slot})"
    if param.type == "Tensor[]":
        return f"a.Get<TensorList>({slot})"
    value = VALUE_TYPES[param.type]
    if param.optional and param.type in ("Operand", "Generator"):
        return f"a.Get<{value}>({slot}, {{}})"
    if param.optional:
        return f"a.Optional<{value}>({slot})"
    default = default_value(param)
    return f"a.Get<{value}>({slot}{'' if default is None else f', {default}'})"


def _call(op: Op, variant: Variant) -> str:
    """The expression that runs the op in one variant, and gives a C++ value."""
    has_options = any(param.type == "Options" for param in op.params)
    out_slot = len(op.params) + (len(OPTION_PARAMS) - 1) * has_options
    out = f"a.tensor({out_slot})"
    arguments, slot, options_slot = [], 0, 0
    for param in op.params:
        if param.type == "Options":
            arguments.append(f"a.options({slot}{f', {out}' if variant == 'out' else ''})")
            options_slot, slot = slot, slot + len(OPTION_PARAMS)
        else:
            arguments.append(_argument(param, slot))
            slot += 1

    def call(*values: str) -> str:
        return f"ops::{op.cpp_name}({', '.join(values)})"

    self, rest = "a.tensor(0)", arguments[1:]
    if variant == "plain":
        result = call(*arguments)
    elif variant == "rebind":
        result = f"Rebound({self}, {call(self, *rest)})"
    elif variant == "inplace" and op.direct:
        result = call(self, *rest, f"ops::Dest::InPlace({self})")
    elif variant == "inplace":
        result = f"ops::WriteInPlace({self}, [&](const Tensor& x) {{ return {call('x', *rest)}; }})"
    elif op.direct:
        result = call(*arguments, f"ops::Dest::Out({out})")
    elif op.fields:
        result = f"WriteOuts(a.Get<TensorList>({out_slot}, {{}}), {call(*arguments)})"
    else:
        result = f"ComputeInto({out}, [&] {{ return {call(*arguments)}; }})"
    return f"a.WithFactoryFlags({options_slot}, {result})" if has_options else result


def _tuple_type(op: Op) -> str:
    return f"{op.name}_result"


def _body(name: str, op: Op, variant: Variant) -> str:
    call = _call(op, variant)
    if op.returns == "None":
        statements = f"{call};\n  return None();"
    elif op.fields:
        statements = f"return {_tuple_type(op)}.Make({call});"
    else:
        statements = f"return ToPython({call});"
    return f"PyObject* {name}(const Arguments& a) {{\n  {statements}\n}}"


def _signature(form: Form) -> str:
    texts = [
        f"{p.type}{'?' * p.optional} {p.name}{'' if p.default is None else f'={p.default}'}"
        for p in form.params
    ]
    returns = f"({', '.join(form.op.fields)})" if form.op.fields else form.op.returns
    return f"{form.name}({param_list(form.params, texts)}) -> {returns}"


def _definer(family: Family) -> str:
    return f"void Define{camel_case(family.name)}Ops(PyObject* module)"


def render_bindings(family: Family) -> str:
    bodies: dict[str, str] = {}
    rows = []
    for index, op in enumerate(family.ops):
        for form in forms_of(op):
            name = f"{op.cpp_name}{form.variant.capitalize()}{index}"
            bodies[name] = _body(name, op, form.variant)
            signature, doc = json.dumps(_signature(form)), json.dumps(form.doc)
            rows.append(f"    {{{_PLACES[form.place]}, {signature},\n     {doc}, {name}}},\n")
    tuples = {_tuple_type(op): op for op in family.ops if op.fields}
    setup = [
        f'  {name}.Define(module, "{op.name}", {{{", ".join(map(json.dumps, op.fields))}}});\n'
        for name, op in tuples.items()
    ]
    blocks = [
        notice(f"{family.name}.schema"),
        f'#include "oneflow/bindings/op_results.h"\n#include "oneflow/ops/{family.name}.api.h"',
        f"{_OPEN}\nnamespace {{",
        *(f"NamedTupleType {name};" for name in tuples),
        *bodies.values(),
        f"constexpr Binding kBindings[] = {{\n{''.join(rows)}}};",
        "}  // namespace",
        f"{_definer(family)} {{\n{''.join(setup)}  Define(module, kBindings);\n}}",
        _CLOSE,
    ]
    return "\n\n".join(blocks)


def render_all_ops(families: Sequence[Family]) -> str:
    calls = "".join(f"  Define{camel_case(family.name)}Ops(module);\n" for family in families)
    blocks = [
        notice("the op schemas"),
        '#include "oneflow/bindings/module.h"',
        _OPEN,
        "\n".join(f"{_definer(family)};" for family in families),
        f"void DefineOps(PyObject* module) {{\n{calls}}}",
        _CLOSE,
    ]
    return "\n\n".join(blocks)
