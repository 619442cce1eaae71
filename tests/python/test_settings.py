import functools
import re
from pathlib import Path

import pytest
import torch

import oneflow as flow
from oneflow import _resources

INITIAL = flow.resource_settings()
DOCS = Path(__file__).parents[2] / "docs"
MANUAL = (DOCS / "settings.md").read_text()


@pytest.fixture(autouse=True)
def restored():
    yield
    for name, value in INITIAL.items():
        _resources.assign(name, value)


def owner_of(name, lib=flow):
    *path, leaf = name.split(".")
    return functools.reduce(getattr, path, lib), leaf


def setter_of(name):
    """By the rule in the manual: a function with a verb in front, or else an attribute."""
    owner, leaf = owner_of(name)
    for verb in ("set_", "enable_", "allow_", "use_", ""):
        if callable(function := getattr(owner, verb + leaf, None)):
            return verb + leaf, function
    return leaf, functools.partial(setattr, owner, leaf)


@pytest.mark.parametrize("name", INITIAL)
def test_a_setting_is_checked_set_and_read_back(name):
    spelling, assign = setter_of(name)
    assert re.search(rf"`(\w+\.)*{spelling}\b", MANUAL)
    is_flag = isinstance(INITIAL[name], bool)
    for wrong in (1 if is_flag else True, 1.0, "1", None):
        with pytest.raises(AssertionError, match=name):
            assign(wrong)
    if not is_flag:
        with pytest.raises(ValueError, match="at least"):
            assign(-1)
    before = flow.resource_settings()
    value = not INITIAL[name] if is_flag else INITIAL[name] + 1
    assign(value)
    assert flow.resource_settings() == {**INITIAL, name: value}
    assert before == INITIAL


def test_a_snapshot_is_read_only():
    with pytest.raises(TypeError):
        flow.resource_settings()["boxing.fusion"] = False


def test_default_arguments():
    flow.boxing.enable_fusion(val=False)
    flow.boxing.nccl.enable_use_compute_stream(True)
    flow.boxing.enable_fusion()
    flow.boxing.nccl.enable_use_compute_stream()
    assert flow.resource_settings() == INITIAL
    with pytest.raises(TypeError):
        flow.boxing.nccl.set_stream_num()


@pytest.mark.parametrize(
    "name", [name for name in INITIAL if setter_of(name)[1].__class__ is functools.partial]
)
def test_attributes_are_pytorchs(name):
    owner, leaf = owner_of(name)
    assert getattr(owner, leaf) is getattr(*owner_of(name, torch))
    setattr(owner, leaf, not INITIAL[name])
    assert getattr(owner, leaf) is not INITIAL[name]
    with pytest.raises(RuntimeError):
        setattr(owner, leaf, 1)


def test_absent_back_ends_say_so():
    assert flow.backends.mps.is_available() is False
    assert flow.backends.cudnn.is_available() is flow.backends.cuda.is_built()


def test_float32_matmul_precision_is_another_name_for_tf32():
    flow.set_float32_matmul_precision("high")
    assert flow.backends.cuda.matmul.allow_tf32 and flow.get_float32_matmul_precision() == "high"
    with pytest.raises(ValueError, match="highest"):
        flow.set_float32_matmul_precision("low")


def test_load_library(tmp_path):
    flow.utils.load_library("")
    flow.utils.load_library(Path(flow.__file__).with_name("liboneflow.so"))
    (tmp_path / "text.so").write_text("not a library")
    for path in (tmp_path / "missing.so", tmp_path / "text.so"):
        with pytest.raises(OSError, match=path.name):
            flow.utils.load_library(path)
    with pytest.raises(AssertionError):
        flow.utils.load_library(None)


def test_every_hint_of_a_graph_is_listed():
    effective = {"enable_amp", "set_gradient_accumulation_steps", "training"}
    names = {name for name in vars(type(flow.nn.Graph().config)) if not name.startswith("_")}
    parallel = (DOCS / "global_tensors.md").read_text()
    names = {name for name in names if not re.search(rf"[`.]{name}[`(]", parallel)}
    assert {name for name in names if f"`{name}`" not in MANUAL} <= effective


def test_a_graph_keeps_the_settings_that_it_was_compiled_under():
    before, after = (flow.nn.Graph.trace(lambda x: x + 1) for _ in range(2))
    before(flow.ones(1))
    flow.boxing.nccl.set_stream_num(3)
    assert before(flow.ones(1)).item() == after(flow.ones(1)).item() == 2
    assert [graph.resources["boxing.nccl.stream_num"] for graph in (before, after)] == [1, 3]
