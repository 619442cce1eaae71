"""What a graph tells of itself, and its options."""

import re

import pytest
from graph_cases import Forward, mlp

import oneflow as flow
from oneflow.nn.graph import GraphModule


def test_repr():
    graph = Forward(mlp())
    before = repr(graph).splitlines()
    assert before[:5] == [
        f"(GRAPH:{graph.name}:Forward): (",
        "  (CONFIG:config:GraphConfig(training=False, ))",
        "  (MODULE:model:Sequential()): (",
        "    (MODULE:model.0:Linear(in_features=4, out_features=8, bias=True)): (",
        "      (PARAMETER:model.0.weight:tensor(..., size=(8, 4), dtype=oneflow.float32))",
    ]
    graph(flow.randn(2, 4))
    after = repr(graph)
    assert re.search(r"\(INPUT:.*size=\(2, 4\)", after)
    assert re.search(r"\(OUTPUT:.*size=\(2, 3\)", after)
    assert re.search(r"\(GraphModule:model\.1\(\)\): \(\n +\(OPERATOR: tanh\(", after)


@pytest.mark.parametrize("level", range(-1, 4))
def test_debug_levels(level, capsys):
    graph = Forward(mlp())
    graph.debug(level)
    graph(flow.randn(2, 4))
    text = capsys.readouterr().out
    marks = ["kernel calls", "(MODULE:model.1:Tanh())", "(OPERATOR: tanh", "optimised"]
    assert [mark in text for mark in marks] == [index <= level for index in range(4)]
    assert ("graph_cases.py" in text) == (level == 3)
    assert graph._debug == graph.model[0].to(GraphModule)._debug == (level >= 0)


def test_debug_of_one_module_and_of_other_ranks(capsys):
    graph = Forward(mlp())
    graph.debug(3, ranks=[1])
    graph.model[2].to(GraphModule).debug(1)
    graph(flow.randn(2, 4))
    assert re.findall(r"^\((\w+:[\w.]+)", capsys.readouterr().out, re.M) == ["MODULE:model.2"]
    with pytest.raises(AssertionError):
        graph.debug(4)
    with pytest.raises(ValueError):
        graph.debug(0, ranks="all")


@pytest.mark.parametrize("optimized", [False, True])
def test_the_drawing_leads_from_the_input_and_each_weight_to_the_output(optimized):
    graph = Forward(mlp())
    with pytest.raises(RuntimeError, match="call it first"):
        graph.to_dot()
    graph(flow.randn(2, 4))
    text = graph.to_dot(optimized)
    edges, reached = re.findall(r"(\w+) -> (\w+)", text), {"out0"}
    for source, target in reversed(edges):
        if target in reached:
            reached.add(source)
    labels = dict(re.findall(r'(\w+) \[shape=ellipse, label="(.*)"', text))
    names = {name for name, _ in graph.model.named_parameters("model")}
    assert {labels[node] for node in reached & set(labels)} == names | {"input 0", "output 0"}


def test_config_checks_and_records():
    config = Forward(mlp()).config
    config.allow_fuse_add_to_output()
    config.enable_auto_memory("Disable")
    assert config.hints == {"allow_fuse_add_to_output": True, "enable_auto_memory": "Disable"}
    for bad in (
        lambda: config.enable_amp(dtype=flow.float64),
        lambda: config.set_gradient_accumulation_steps(0),
        lambda: config.enable_straighten_algorithm("Sideways"),
        lambda: config.enable_zero(stage=4),
    ):
        with pytest.raises(AssertionError, match="expected"):
            bad()


def test_config_changed_later_takes_effect():
    graph, x = Forward(mlp()), flow.randn(2, 4)
    graph(x)
    graph.config.enable_amp(dtype=flow.bfloat16)
    assert graph(x).dtype == flow.bfloat16


def test_a_plan_keeps_the_resource_settings_of_its_compilation():
    name, graph = "boxing.nccl.fusion_threshold_mbytes", Forward(mlp())
    before = flow.resource_settings()[name]
    graph(flow.randn(2, 4))
    flow.boxing.nccl.set_fusion_threshold_mbytes(before + 1)
    try:
        assert graph.resources[name] == before
        graph(flow.randn(3, 4))
        assert graph.resources[name] == before + 1
    finally:
        flow.boxing.nccl.set_fusion_threshold_mbytes(before)
