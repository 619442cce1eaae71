"""A graph as text: its ``repr``, what ``debug`` prints, and a Graphviz drawing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow._nesting import tensors_in
from oneflow._type_info import dtype_name
from oneflow.nn.graph._structure import arguments_of
from oneflow.nn.modules.module import Module

if TYPE_CHECKING:
    from oneflow.nn.graph._runner import Runner


class _Text(str):
    __repr__ = str.__str__


def _short(shape: Any, dtype: _C.dtype) -> str:
    return f"{dtype_name(dtype)}{list(shape)}"


def _meta(shape: Any, dtype: _C.dtype) -> str:
    return f"tensor(..., size={tuple(shape)}, dtype={dtype})"


def call(key: tuple[Any, ...]) -> str:
    args, kwargs = arguments_of(key, [_Text(_short(*each[:2])) for each in key[2:]])
    parts = [*map(repr, args), *(f"{name}={value!r}" for name, value in kwargs.items())]
    return f"({', '.join(parts)})"


def _module_head(path: str, module: Module) -> str:
    return f"(MODULE:{path}:{module._get_name()}({' '.join(module.extra_repr().splitlines())}))"


def module_call(path: str, module: Module, given: Any, output: Any) -> str:
    lines = [_module_head(path, module)]
    for kind, value in (("INPUT", given), ("OUTPUT", output)):
        for index, tensor in enumerate(tensors_in(value)):
            lines.append(f"  ({kind}:{path}.{index}:{_meta(tensor.shape, tensor.dtype)})")
    return "\n".join(lines)


def _values(values: Any) -> str:
    return ", ".join(
        "None" if each is None else f"%{each[0]}:{_short(*each[1:])}" for each in values
    )


def _operator(node: tuple[Any, ...], with_line: bool) -> str:
    op, section, _, line, inputs, outputs, updates = node
    notes = [f"%{before} becomes %{after}" for before, after in updates]
    notes += [f"section={section}"] if section != "step" else []
    notes += [f"location=({line})"] if with_line and line else []
    call = f"{op}({_values(inputs)}) -> ({_values(outputs)})"
    return f"(OPERATOR: {', '.join([call, *notes])})"


def log_plan(runner: Runner, plan: _C._Plan, seconds: float) -> None:
    debug = runner.debug
    for level, optimized, title in ((2, False, "traced"), (3, True, "optimised")):
        if debug.level >= level:
            print(f"{runner.name}: the {title} job")
            for node in plan.nodes(optimized):
                print(f"  {_operator(node, debug.with_lines or debug.level >= 3)}")
    if debug.level >= 0:
        stats = plan.stats()
        print(
            f"{runner.name}: compiled {stats['traced_ops']} ops to {stats['kernel_calls']} kernel "
            f"calls in {seconds:.3f} s, with an arena of {stats['arena_bytes']} bytes"
        )


def _block(head: str, lines: list[str]) -> str:
    body = "\n".join(lines).replace("\n", "\n  ")
    return f"{head}: (\n  {body}\n)" if lines else f"{head}: ()"


def _own_tensors(path: str, module: Module) -> Iterator[str]:
    for kind, table in (("PARAMETER", module._parameters), ("BUFFER", module._buffers)):
        for name, tensor in table.items():
            if isinstance(tensor, Tensor):
                yield f"({kind}:{path}.{name}:{_meta(tensor.shape, tensor.dtype)})"


def graph_repr(runner: Runner, class_name: str) -> str:
    """The modules as a tree, with the ops of the plan that ran last."""
    latest = runner.latest()
    inputs, _, outputs = latest.plan.boundary() if latest else ((), (), ())
    operators = defaultdict(list)
    for node in latest.plan.nodes(False) if latest else ():
        operators[node[2]].append(_operator(node, runner.debug.with_lines))

    def boundary(kind: str, values: Any) -> list[str]:
        prefix = f"({kind}:_{runner.name}_{kind.lower()}"
        return [f"{prefix}.{index}:{_meta(*each[1:])})" for index, each in enumerate(values)]

    def tree(path: str, module: Module) -> str:
        lines = list(_own_tensors(path, module))
        lines += [tree(f"{path}.{name}", child) for name, child in module.named_children()]
        settings = repr(runner.settings.of(module, path))
        lines.append(_block(settings, operators.pop(path, [])))
        return _block(_module_head(path, module), lines)

    lines = [repr(runner.config), *boundary("INPUT", inputs)]
    lines += [tree(name, module) for name, module in runner.modules.items()]
    lines += [line for rest in operators.values() for line in rest]
    return _block(f"(GRAPH:{runner.name}:{class_name})", lines + boundary("OUTPUT", outputs))


def _quoted(*lines: str) -> str:
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"') for line in lines if line)
    return '"' + "\\n".join(escaped) + '"'


def dot(name: str, plan: _C._Plan, optimized: bool) -> str:
    """A box for each op, grouped by section, and an edge for each value that it reads."""
    inputs, states, outputs = plan.boundary(optimized)
    lines = [f"digraph {_quoted(name)} {{", "  node [shape=box];"]
    makers: dict[int, str] = {}
    labels = [f"input {index}" for index in range(len(inputs))]
    labels += [label or "captured" for label, _ in plan.states()]
    for label, (number, *_) in zip(labels, (*inputs, *states), strict=True):
        makers[number] = f"v{number}"
        lines.append(f"  v{number} [shape=ellipse, label={_quoted(label)}];")

    def edge(value: tuple[Any, ...], target: str) -> None:
        if value[0] not in makers:
            makers[value[0]] = f"v{value[0]}"
            lines.append(f'  v{value[0]} [shape=plaintext, label="constant"];')
        lines.append(f"  {makers[value[0]]} -> {target} [label={_quoted(_short(*value[1:]))}];")

    nodes = plan.nodes(optimized)
    sections = defaultdict(list)
    for index, (op, section, scope, *_) in enumerate(nodes):
        sections[section].append(f"    n{index} [label={_quoted(op, scope)}];")
    for section, members in sections.items():
        lines += [f"  subgraph cluster_{section} {{", f"    label={section};", *members, "  }"]
    for index, (*_, read, made, updates) in enumerate(nodes):
        for value in filter(None, read):
            edge(value, f"n{index}")
        for number in (*(value[0] for value in made if value), *(after for _, after in updates)):
            makers[number] = f"n{index}"
    for index, value in enumerate(outputs):
        lines.append(f'  out{index} [shape=ellipse, label="output {index}"];')
        edge(value, f"out{index}")
    return "\n".join([*lines, "}"]) + "\n"
