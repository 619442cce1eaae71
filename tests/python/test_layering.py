"""A folder of the core includes only from itself and the layers beneath it."""

import re
from pathlib import Path

import pytest

CORE = Path(__file__).resolve().parents[2] / "oneflow"
LAYERS = "base device tensor dispatch ops autograd distributed graph backends bindings".split()
HIDDEN_FROM_BACKENDS = {"autograd", "distributed", "graph"}
SUFFIXES = {".h", ".cpp", ".cu", ".cuh", ".inc"}
INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])([^>"]+)', re.MULTILINE)
PYTHON_HEADER = re.compile(r"(.*/)?Python\.h|(pybind11|numpy)/.*")


def violations(layer, text):
    allowed = set(LAYERS[: LAYERS.index(layer) + 1])
    if layer == "backends":
        allowed -= HIDDEN_FROM_BACKENDS
    for bracket, header in INCLUDE.findall(text):
        parts = header.split("/")
        if PYTHON_HEADER.fullmatch(header):
            if layer != "bindings":
                yield f"{header}: only bindings may include Python"
        elif ".." in parts or (bracket == '"' and parts[0] in LAYERS):
            yield f"{header}: write the path from the repository's root"
        elif parts[0] == "oneflow" and parts[1] not in allowed:
            yield f"{header}: {layer} may not include from {parts[1]}"


def test_the_core_keeps_its_layers():
    files = [path for path in sorted(CORE.rglob("*")) if path.suffix in SUFFIXES]
    assert files
    problems = []
    for path in files:
        name = path.relative_to(CORE)
        if name.parts[0] in LAYERS:
            problems += [f"{name}: {why}" for why in violations(name.parts[0], path.read_text())]
        else:
            problems.append(f"{name} is in no layer")
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize(
    ("layer", "header", "allowed"),
    [
        ("tensor", '"oneflow/base/error.h"', True),
        ("tensor", '"oneflow/tensor/storage.h"', True),
        ("tensor", '"oneflow/dispatch/op.h"', False),
        ("tensor", "<oneflow/dispatch/op.h>", False),
        ("tensor", '"../dispatch/op.h"', False),
        ("ops", '"oneflow/backends/cpu/parallel.h"', False),
        ("backends", '"oneflow/ops/conv.h"', True),
        ("backends", '"oneflow/autograd/engine.h"', False),
        ("backends", "<Python.h>", False),
        ("base", "<pybind11/pybind11.h>", False),
        ("bindings", "<Python.h>", True),
        ("bindings", '"oneflow/autograd/engine.h"', True),
    ],
)
def test_the_rule(layer, header, allowed):
    assert len(list(violations(layer, f"#include {header}\n"))) == (0 if allowed else 1)
