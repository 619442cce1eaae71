import ast
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import oneflow as flow

ROOT = Path(__file__).resolve().parents[2]


def run(out, *schemas):
    command = [sys.executable, "-B", ROOT / "tools" / "opgen", "--out", out, *schemas]
    return subprocess.run(command, capture_output=True, text=True)


def generate(folder, text):
    (folder / "demo.schema").write_text(text)
    return run(folder, folder / "demo.schema")


@pytest.mark.parametrize(
    ("entry", "declaration"),
    [
        (
            "max_pool2d(Tensor x, Dims? a=None, Dims b=[1]) -> Tensor | raw",
            "Tensor MaxPool2d(const Tensor& x, const std::optional<Dims>& a = {}, "
            "const Dims& b = {1});",
        ),
        (
            "log1p_(Tensor x, float a=0.5, int? b) -> None | method",
            "void Log1pInPlace(const Tensor& x, double a, std::optional<int64_t> b);",
        ),
        (
            "f(Tensor[] xs, *, bool on=True) -> Tensor | function direct as=Other",
            "Tensor Other(TensorSpan xs, bool on = true, const Dest& dest = {});",
        ),
        (
            "f(Operand? x) -> (Tensor a, Tensor b) | function",
            "std::tuple<Tensor, Tensor> F(const Operand& x);",
        ),
        (
            "f(Tensor x, Scalar s) -> Tensor | function pointwise",
            "return CallPointwise(op, {x, s}, dest);",
        ),
    ],
)
def test_declarations(tmp_path, entry, declaration):
    done = generate(tmp_path, f"# A comment.\n{entry}\n    Two\n    lines.\n")
    assert done.returncode == 0, done.stderr
    header = (tmp_path / "oneflow/ops/demo.api.h").read_text()
    assert declaration in header and "// Two lines." in header


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        (
            "function method inplace alias=g",
            "oneflow.f Tensor.f Tensor.f_ oneflow.g Tensor.g Tensor.g_",
        ),
        ("function inplace", "oneflow.f oneflow.f_"),
        ("raw inplace", "oneflow._C.f oneflow._C.f_"),
        ("method rebind", "Tensor.f Tensor.f_"),
    ],
)
def test_flags_choose_the_names(tmp_path, flags, names):
    generate(tmp_path, f"f(Tensor x) -> Tensor | {flags}\n    Doc.\n")
    stub = (tmp_path / "_C.pyi").read_text()
    found = {
        f"{'Tensor' if indent else 'oneflow' if json.dumps(name) in stub else 'oneflow._C'}.{name}"
        for indent, name in re.findall(r"^( *)def ([fg]_?)\(", stub, re.M)
    }
    assert found == set(names.split())


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ("f(Tensor x) -> Tensor", "expected 'name(params)"),
        ("f(Tensr x) -> Tensor | function", "unknown type 'Tensr'"),
        ("f(Tensor x) -> int | function", "unknown return type"),
        ("f(Tensor x) -> Tensor | function fast", "unknown flag 'fast'"),
        ("f(int x=0.5) -> Tensor | function", "bad default"),
        ("f(int x, int x) -> Tensor | function", "named twice"),
        ("f(int x) -> Tensor | method", "must be a tensor"),
        ("f(Tensor x) -> bool | function inplace", "must return one Tensor"),
        ("f(Tensor x) -> Tensor | out", "one of function, raw and method"),
    ],
)
def test_a_bad_entry_is_named_by_its_line(tmp_path, entry, complaint):
    done = generate(tmp_path, f"\n{entry}\n    Doc.\n")
    assert done.returncode == 1
    assert "demo.schema:2: " in done.stderr and complaint in done.stderr


def test_two_families_cannot_share_a_name(tmp_path):
    for family in "ab":
        (tmp_path / f"{family}.schema").write_text("f(Tensor x) -> Tensor | function\n    Doc.\n")
    assert "'f' is in both a and b" in run(tmp_path, *tmp_path.glob("*.schema")).stderr


def test_only_changed_files_are_rewritten(tmp_path):
    def stamps(flags):
        generate(tmp_path, f"f(Tensor x) -> Tensor | {flags}\n    Doc.\n")
        names = ["oneflow/ops/demo.api.h", "oneflow/bindings/demo_ops.cpp"]
        return [(tmp_path / name).stat().st_mtime_ns for name in names]

    before, after = stamps("function"), stamps("function method")
    assert before[0] == after[0] and before[1] != after[1]


def declared(body):
    for node in body:
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            yield node.name
        elif isinstance(node, ast.AnnAssign):
            yield node.target.id


def test_the_stub_matches_the_module(tmp_path):
    assert run(tmp_path, *(ROOT / "oneflow/ops").glob("*.schema")).returncode == 0
    stub = ast.parse((tmp_path / "_C.pyi").read_text()).body
    assert ast.literal_eval(stub[-1].value) == sorted(flow._C.__all__)
    assert {name for name in vars(flow._C) if not name.startswith("__")} <= set(declared(stub))
    for node in stub:
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
            actual, names = getattr(flow._C, node.name), set(declared(node.body))
            # Only Python 3.12 gives the buffer protocol a name.
            assert names - {"__buffer__"} <= set(dir(actual))
            assert {name for name in vars(actual) if not name.startswith("__")} <= names
