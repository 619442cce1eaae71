"""The manual: its code runs, its reference is complete, and its site builds."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import oneflow as flow
from tools.manual import public_api

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^ *```py\w*\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
LAUNCH = re.compile(r"^# python (-m oneflow\.distributed\.launch .*) \w+\.py$", re.MULTILINE)
PAGES = [
    p for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(p.read_text())
]
PRELUDES = {"development.md": "from ops.rows import *"}
# What a page's code must have achieved, where the page asserts nothing of it.
OUTCOMES = {
    "README.md": "loss.item() < 0.1",
    "autograd.md": "scaler.get_scale() > 0 and model.weight.grad.isfinite().all()",
    "checkpoints.md": "flow.equal(saved['model']['weight'], model.weight)",
    "data.md": "step == 9",
    "distributed.md": "(model.module(data[:][0].to(device)).cpu() - data[:][1]).abs().max() < 0.5",
    "global_tensors.md": "graph.is_compiled and flow.env.get_world_size() == 4",
    "graphs.md": "loss.item() < 0.1 and graph.is_compiled",
    "profiler.md": "'conv2d_weight_grad' in prof.key_averages().table()",
}


def program(page):
    """Its Python blocks, on the lines that they have in the page."""
    text, code = page.read_text(), PRELUDES.get(page.name, "")
    for block in BLOCK.finditer(text):
        code += "\n" * (text.count("\n", 0, block.start(1)) - code.count("\n")) + block[1]
    return code


def cases():
    for page in PAGES:
        code = program(page)
        if '"cuda"' in code:
            yield pytest.param(page, True, id=f"{page.name}-cuda", marks=pytest.mark.cuda)
        if '"cuda"' not in code or "cuda.is_available()" in code:
            yield pytest.param(page, False, id=page.name)


def run(arguments, environment, folder):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(("page", "on_gpu"), list(cases()))
def test_a_pages_code_runs(page, on_gpu, tmp_path, child_environment):
    code, script = program(page), tmp_path / f"{page.stem}_page.py"
    outcome = OUTCOMES.get(page.name)
    script.write_text(f"{code}assert {outcome}\n" if outcome else code)
    launch = LAUNCH.search(code)
    launcher = [*launch[1].split(), "--standalone"] if launch else []
    hidden = {} if on_gpu else {"ONEFLOW_EMULATOR_DEVICES": "0", "CUDA_VISIBLE_DEVICES": ""}
    environment = {**child_environment, **hidden, "ONEFLOW_DIST_TIMEOUT": "120"}
    run([*launcher, script], environment, tmp_path)


def test_scripts_are_type_checked(tmp_path):
    """mypy reads PYTHONPATH as installed packages, so this needs `py.typed` and the stub."""
    shutil.copy(Path(__file__).with_name("typed_script.py"), tmp_path)
    for page in PAGES:
        # PyTorch's types are slow to read, and the tests have none.
        if not re.search(r"^(import torch|from ops)", code := program(page), re.MULTILINE):
            (tmp_path / f"{page.stem}_page.py").write_text(code)
    environment = {**os.environ, "PYTHONPATH": str(Path(flow.__file__).parents[1])}
    run(["-m", "mypy", "--check-untyped-defs", "--warn-unused-ignores", "."], environment, tmp_path)


def test_the_pages_with_code_are_found():
    assert {*OUTCOMES, "tutorial.md", "pytorch.md"} <= {page.name for page in PAGES}


def test_everything_public_has_a_docstring():
    flow.nn.Linear(1, 1)  # This leaves `weight` and `bias` in the class.
    assert [entry.path for entry in public_api.entries() if not entry.doc] == []


def test_the_reference_has_every_public_module():
    listed = {section.path for title in public_api.PAGES for section in public_api.sections(title)}
    modules = {f"oneflow.{name}" for name in flow._LAZY_SUBMODULES}
    # The first holds only modules, and the second only annotations.
    assert modules - listed == {"oneflow.backends", "oneflow.types"}


def test_the_site_builds(tmp_path, child_environment):
    run(["-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path], child_environment, ROOT)

    def text(name):
        return " ".join(re.sub(r"<[^>]+>", "", (tmp_path / name).read_text()).split())

    assert "hardtanh_(input, min_val=-1.0, max_val=1.0)" in text("reference/nn.functional.html")
    assert "Linear(in_features, out_features, bias=True" in text("reference/nn.html")
    assert flow.Tensor.backward.__doc__.replace("`", "") in text("reference/Tensor.html")
    assert "bucket_cap_mb: the gradients that travel" in text("reference/distributed.html")
    assert "class Generator(device=None)" in text("reference/oneflow.html")
    assert "pickle_module=pickle," in text("reference/serialization.html")
    assert "tools/dev example" in text("index.html")

    for page in tmp_path.rglob("*.html"):
        remote = re.findall(r'<(?:link|script|img)\b[^>]*="(?:https?:)?//[^>]*>', page.read_text())
        assert remote == [], page
