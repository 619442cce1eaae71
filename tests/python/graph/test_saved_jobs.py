"""Jobs saved by earlier releases still run, and no change to one ends the process."""

import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import altered_jobs
import golden_cases
import pytest
from graph_cases import assert_close
from ops.schemas import SCHEMAS

import oneflow as flow
from oneflow import _C, nn

JOBS = altered_jobs.golden_jobs()
# The shape of the first depends on values. Only the kernel of "random" runs the second.
NEVER_TRACED = {"nms", "nonzero", "normal_from_uniform"}


def load(saved):
    states = altered_jobs.states_of(altered_jobs.opened(saved))
    return _C._load_plan(saved, _C._Workspace(), lambda index, _: states[index])


@pytest.mark.parametrize("path", [path for path in JOBS if path.endswith(".job")])
def test_a_golden_job_gives_what_eager_does(path):
    name = Path(path).stem
    flow.manual_seed(0)
    expected = golden_cases.call(name, golden_cases.arguments(name))
    flow.manual_seed(0)
    results, _ = load(JOBS[path]).run(golden_cases.arguments(name))
    for got, value in zip(results, expected, strict=True):
        assert_close(got, value)


@pytest.mark.parametrize("path", [path for path in JOBS if path.endswith(".pickle")])
def test_a_golden_runtime_state_trains_as_eager_does(path):
    with zipfile.ZipFile(golden_cases.ARCHIVE) as archive:
        state = pickle.loads(archive.read(path))
    graph, x = nn.Graph(), golden_cases.numbers((4, 3))
    graph.load_runtime_state_dict(state | {"oneflow_version": flow.__version__})
    model = golden_cases.Training().model.to(nn.Module)
    optimizer = flow.optim.Adam(model.parameters(), lr=0.1)
    for _ in range(4):
        optimizer.zero_grad()
        losses = model(x).square().view(2, 2).mean(1)
        losses.mean().backward()
        optimizer.step()
        assert_close(graph(x)["loss"], losses)


def test_every_primitive_has_a_contract():
    lacking = {op for op, has_contract in _C._primitives().items() if not has_contract}
    assert lacking == {"nms", "nonzero"}


def test_every_primitive_is_in_a_golden_job():
    held = {node[0] for saved in JOBS.values() for node in load(saved).nodes(False)}
    # A job holds only the name and the operands of these, which are their public signature.
    public = {name for name, schema in SCHEMAS.items() if "pointwise" in schema.flags}
    others = {name for name in _C._primitives() if name.partition("_grad_")[0] not in public}
    assert others - held == NEVER_TRACED, "add a case to golden_cases.py, and run it"


def test_every_case_is_saved_and_names_no_folder():
    assert {Path(path).stem for path in JOBS} == {*golden_cases.CASES, "training"}
    lines = {node[3] for saved in JOBS.values() for node in load(saved).nodes(False)}
    assert {line.split(":")[0] for line in lines} == {"golden_cases.py"}


def test_an_altered_job_is_refused_or_runs(child_environment):
    count = 1000
    command = [sys.executable, altered_jobs.__file__, "0", str(count)]
    done = subprocess.run(command, env=child_environment, capture_output=True, text=True)
    last = done.stdout.splitlines()[-1]
    assert done.returncode == 0, f"seed {last}: {done.stderr}"
    assert 0 < int(last.removeprefix("loaded ")) < count
