import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import oneflow as flow

FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = ["uint8", "int8", "int16", "int32", "int64"]


def test_a_bare_import_reaches_everything_and_loads_nothing_heavy():
    script = """
import sys
before = set(sys.modules)
import oneflow as flow
flow.optim.SGD(flow.nn.Linear(2, 2).parameters())
flow.utils.data.DataLoader, flow.autograd.grad, flow.backends.cpu, flow.cuda.is_available
print(sorted({"numpy", "torch", "inspect", "ctypes"} & (set(sys.modules) - before)))
"""
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert done.stdout.strip() == "[]", done.stderr


def test_importing_prints_nothing_and_writes_nothing(child_environment, tmp_path):
    places = dict.fromkeys(("HOME", "TMPDIR", "XDG_CACHE_HOME"), str(tmp_path))
    script = "import oneflow as flow; flow.nn.Conv2d(1, 1, 1)(flow.ones(1, 1, 1))"
    script += "; flow.cuda.is_available(), flow.distributed, flow.serialization, flow.hub"
    command = [sys.executable, "-W", "error", "-c", script]
    done = subprocess.run(
        command, env=child_environment | places, cwd=tmp_path, capture_output=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert not list(tmp_path.iterdir())


def test_an_unknown_name_is_an_attribute_error():
    assert not hasattr(flow, "no_such_thing")
    assert "nn" in dir(flow)


@pytest.mark.parametrize("name", FLOATS + INTEGERS)
def test_numeric_limits(name):
    kind = "finfo" if name in FLOATS else "iinfo"
    ours, theirs = (getattr(lib, kind)(getattr(lib, name)) for lib in (flow, torch))
    assert repr(ours) == repr(theirs)
    for field in vars(ours):
        assert getattr(ours, field) == getattr(theirs, field)
    with pytest.raises(TypeError):
        (flow.iinfo if name in FLOATS else flow.finfo)(getattr(flow, name))


@pytest.mark.parametrize("kind", ["FloatTensor", "LongTensor", "ByteTensor", "DoubleTensor"])
@pytest.mark.parametrize("args", [(), (3,), (2, 3), ([2, 3],), ((2, 3),), (np.ones((1, 2)),)])
def test_legacy_constructors(kind, args):
    ours, theirs = getattr(flow, kind)(*args), getattr(torch, kind)(*args)
    assert tuple(ours.shape) == tuple(theirs.shape)
    assert ours.type() == f"oneflow.{kind}"
    assert isinstance(ours, getattr(flow, kind))
    assert not isinstance(ours, flow.BoolTensor)


def test_type_and_new():
    x = flow.ones(2, dtype=flow.float64)
    for target in (flow.int64, flow.LongTensor, "oneflow.LongTensor", "torch.LongTensor"):
        assert x.type(target).dtype == flow.int64
    with pytest.raises(ValueError):
        x.type("long")
    assert x.new([1, 2]).dtype == x.new_tensor([1]).dtype == flow.float64
    assert x.new(x.shape).shape == (2,)


def test_the_packing_switch_is_restored():
    cpu = flow.backends.cpu
    before = cpu.get_packing()
    with pytest.raises(ValueError), cpu.packing("off"):
        assert cpu.get_packing() == "off"
        cpu.set_packing("sometimes")
    assert cpu.get_packing() == before


def test_questions_about_objects(lib):
    x = lib.tensor([[1, 2], [3, 4]])
    assert x.t().apply_(lambda n: n * n).tolist() == [[1, 9], [4, 16]]
    assert x.is_set_to(x.detach()) and not x.is_set_to(x.t()) and not x.is_set_to(x.clone())
    assert lib.is_storage(x.untyped_storage()) and not (lib.is_storage(x) or x.is_quantized)
    assert [*map(lib.typename, (x, 1, os.getcwd))] == [x.type(), "int", "posix.getcwd"]
    with lib.backends.cudnn.flags(benchmark=True):
        assert lib.backends.cudnn.benchmark and not lib.backends.cudnn.enabled
    assert lib.backends.cudnn.enabled and not lib.backends.cudnn.benchmark


def test_the_doctor_says_why_cuda_is_missing_and_keeps_secrets(child_environment):
    settings = {"ONEFLOW_CUDA_PLUGIN": "/no/plugin.so", "ONEFLOW_JOB_TOKEN": "hush"}
    environment = child_environment | settings | {"OMP_NUM_THREADS": "3"}
    command = [sys.executable, "-m", "oneflow", "doctor"]
    text = subprocess.check_output(command, env=environment, text=True)
    found = dict(line.split(": ", 1) for line in text.splitlines())
    assert found["OneFlow"].startswith(flow.__version__) and found["numpy"] == np.__version__
    assert found["instruction set"] == flow.backends.cpu.get_cpu_capability()
    assert found["threads"].startswith("3;") and "/no/plugin.so is missing" in found["CUDA"]
    assert "hush" not in text
