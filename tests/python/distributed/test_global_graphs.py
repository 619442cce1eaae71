"""Graphs on global tensors. Each way to spread a model must train as one device does."""

import contextlib
import io

import numpy as np
import pytest
from layouts import S0, S1, B, P, assert_equal, cpu, spread, traffic
from ranks import on_ranks

import oneflow as flow
from oneflow import nn
from oneflow.nn.graph import GraphModule

SQUARE = [[0, 1], [2, 3]]
BATCH, WIDTH = 24, 16
COLLECTIVES = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast")


class Block(nn.Module):
    def __init__(self, width=WIDTH, hidden=2 * WIDTH, dropout=0.1):
        super().__init__()
        self.norm, self.drop = nn.LayerNorm(width), nn.Dropout(dropout)
        self.wide, self.narrow = nn.Linear(width, hidden), nn.Linear(hidden, width)

    def forward(self, x):
        return x + self.drop(self.narrow(self.wide(self.norm(x)).tanh()))


def blocks(count=4, **sizes):
    flow.manual_seed(0)
    return nn.Sequential(*(Block(**sizes) for _ in range(count))).double()


class Training(nn.Graph):
    def __init__(self, model, micro_batches=1, optimizer="Adam"):
        super().__init__()
        self.model = model
        group = {"params": model.parameters(), "clip_grad_max_norm": 0.5, "clip_grad_norm_type": 2}
        self.add_optimizer(getattr(flow.optim, optimizer)([group], lr=0.01))
        self.config.set_gradient_accumulation_steps(micro_batches)

    def build(self, x, y):
        output = self.model(x)
        loss = (output - y.to(output.device)).square().mean()
        loss.backward()
        return loss, output


def batch(step, rows=BATCH, width=WIDTH):
    x = (flow.arange(rows * width, dtype=flow.float64) * (step + 1)).sin().view(rows, width)
    return x, x.cos()


def assert_trains_as_one_device(graph, reference, placement, sbp, rows=BATCH):
    for step in range(3):
        flow.manual_seed(step)
        expected, after = reference(*batch(step, rows)), flow.rand(1)
        flow.manual_seed(step)
        found = graph(*(spread(x, placement, sbp) for x in batch(step, rows)))
        assert flow.equal(flow.rand(1), after)
        for got, want in zip(found, expected, strict=True):
            assert_equal(got, want, atol=1e-9)
    ours, theirs = graph.state_dict(), reference.state_dict()
    assert ours.keys() == theirs.keys()
    for name, value in theirs["model"].items():
        assert_equal(ours["model"][name], value, atol=1e-9)


def split_features(model, rest=()):
    for block in model:
        block.wide.to_global(sbp=(*rest, S0))
        block.narrow.weight.data = block.narrow.weight.to_global(sbp=(*rest, S1))
    return model


def check_parallel(kind, micro_batches, zero, checkpoint):
    if kind == "hybrid":
        placement, sbp = cpu(SQUARE), (S0, B)
        model = split_features(blocks().to_global(placement, (B, B)), [B])
    else:
        placement, sbp = cpu([3, 0, 1] if kind == "uneven" else None), B if kind == "tensor" else S0
        model = blocks().to_global(placement, B)
        model = split_features(model) if kind == "tensor" else model
    graph = Training(model, micro_batches)
    graph.config.enable_zero(zero > 0, stage=zero or 1, shard_min_size=16)
    for block in graph.model:
        block.to(GraphModule).activation_checkpointing = checkpoint
    rows = 20 if kind == "uneven" else BATCH
    assert_trains_as_one_device(graph, Training(blocks(), micro_batches), placement, sbp, rows)
    if zero:
        split = (S1, S0) if kind == "hybrid" else (S0,)
        assert model[0].wide.weight.sbp == graph.state_dict()["model.0.wide.weight-m"].sbp == split
        assert set(model[0].norm.bias.sbp) == {B}


@pytest.mark.parametrize("kind", ["data", "uneven", "tensor", "hybrid"])
@pytest.mark.parametrize("micro_batches", [1, 2])
def test_data_and_tensor_parallelism(kind, micro_batches):
    on_ranks(4, check_parallel, kind, micro_batches, 0, micro_batches > 1)


@pytest.mark.parametrize("kind", ["data", "uneven", "hybrid"])
@pytest.mark.parametrize("stage", [1, 2, 3])
@pytest.mark.parametrize("micro_batches", [1, 2])
def test_zero(kind, stage, micro_batches):
    on_ranks(4, check_parallel, kind, micro_batches, stage, kind == "uneven")


def count_collectives(micro_batches, zero=0):
    graph = Training(blocks(2, dropout=0).to_global(cpu(), B), micro_batches, "SGD")
    graph.config.enable_zero(zero > 0, stage=zero or 1, shard_min_size=16)
    graph._compile(*(spread(x, cpu(), S0) for x in batch(0)))
    found = {}
    for op, section, *_ in graph._latest("").plan.nodes(True):
        found[section] = found.get(section, 0) + (op in COLLECTIVES)
    return [found.get(section, 0) for section in ("begin", "step", "update")]


def check_collectives():
    nccl = flow.boxing.nccl
    assert count_collectives(1) == count_collectives(3) == [0, 0, 1]
    # Of the 12 parameters, ZeRO splits the 4 matrices.
    assert [count_collectives(2, stage) for stage in (1, 2, 3)] == [
        [4, 0, 5],
        [4, 4, 1],
        [0, 12, 1],
    ]
    try:
        nccl.allow_fuse_all_gather(True)
        nccl.allow_fuse_reduce_scatter(True)
        assert count_collectives(2, 1) == [1, 0, 2]
        check_parallel("uneven", 2, 1, False)
        nccl.set_fusion_max_ops_num(5)
        assert count_collectives(1) == [0, 0, 3]
        nccl.set_fusion_threshold_mbytes(0)
        assert count_collectives(1) == [0, 0, 12]
        nccl.set_fusion_threshold_mbytes(16)
        flow.boxing.enable_fusion(False)
        assert count_collectives(2, 1) == [4, 0, 12]
    finally:
        flow.boxing.enable_fusion(True)
        nccl.allow_fuse_all_gather(False)
        nccl.allow_fuse_reduce_scatter(False)
        nccl.set_fusion_max_ops_num(64)
        nccl.set_fusion_threshold_mbytes(16)


def test_settings_govern_when_and_how_collectives_run():
    on_ranks(4, check_collectives)


def check_shared_boxing():
    x, counts = spread(flow.ones(3), cpu(), P), []
    for disabled in (True, False):
        flow.boxing.nccl.disable_group_boxing_by_dst_parallel(disabled)
        graph = nn.Graph.trace(lambda x: (x.relu(), x.tanh()))
        with traffic() as moved:
            graph(x)
        counts.append(moved.calls)
    assert counts == [2, 1]


def test_readers_share_a_boxing():
    on_ranks(4, check_shared_boxing)


def check_zero_shares_parameters():
    model, local = blocks(dropout=0).to_global(cpu(), B), blocks(dropout=0)
    evaluation, x = nn.Graph.trace(lambda x: model(x)), spread(batch(0)[0], cpu(), S0)
    evaluation(x)
    alias = model[0].wide.weight.detach()
    graph, reference = Training(model), Training(local)
    for each in (graph, reference):
        each.set_grad_scaler(flow.amp.GradScaler())
    assert_trains_as_one_device(graph, reference, cpu(), S0)
    graph.config.enable_zero(stage=3, shard_min_size=16)
    assert_trains_as_one_device(graph, reference, cpu(), S0)
    assert alias.sbp == (S0,) and alias.to_local().shape == (8, WIDTH)
    for run in (evaluation, model):
        assert_equal(run(x), local(batch(0)[0]), atol=1e-9)

    # A fault on one rank must stop the update on all.
    before, (x, y) = alias.numpy(), batch(0)
    x[-1, 0] = float("inf")
    graph(spread(x, cpu(), S0), spread(y, cpu(), S0))
    np.testing.assert_array_equal(alias.numpy(), before)
    fresh = Training(blocks(dropout=0).to_global(cpu(), B))
    fresh.set_grad_scaler(flow.amp.GradScaler())
    fresh.config.enable_zero(shard_min_size=16)
    fresh.load_state_dict(graph.state_dict())
    reference(x, y)
    assert_trains_as_one_device(fresh, reference, cpu(), S0)
    with pytest.raises(RuntimeError, match="cannot be saved"):
        graph.runtime_state_dict()


def test_zero_rebinds_parameters_for_everyone():
    on_ranks(4, check_zero_shares_parameters)


def staged(model, stages, micro_batches, kind=Training):
    for block, ranks in zip(model, stages, strict=True):
        block.to_global(cpu(ranks), B)
    graph = kind(model, micro_batches)
    for index, ranks in enumerate(stages):
        graph.model[index].to(GraphModule).set_stage(index, cpu(ranks))
    return graph


def in_flight(graph):
    return graph._latest("").plan.stats()["micro_batches_in_flight"]


def check_pipeline(stages, micro_batches, checkpoint=False, zero=0):
    graph = staged(blocks(), stages, micro_batches)
    graph.config.enable_zero(zero > 0, stage=zero or 1, shard_min_size=16)
    for block in graph.model:
        block.to(GraphModule).activation_checkpointing = checkpoint
    assert_trains_as_one_device(graph, Training(blocks(), micro_batches), cpu(stages[0]), S0)
    return in_flight(graph)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (([[0], [1], [2], [3]], 6), [4, 3, 2, 1]),
        (([[3], [1], [0], [2]], 2, True), [2, 2, 1, 2]),
        (([[0], [1], [2], [3]], 1), [1, 1, 1, 1]),
        (([[0, 1], [0, 1], [2, 3], [2, 3]], 4, True, 3), [2, 2, 1, 1]),
        (([[0], [1], [0], [2]], 3), [2, 2, 1, 1]),
    ],
)
def test_pipelines(arguments, expected):
    assert on_ranks(4, check_pipeline, *arguments) == expected


def arena_of_pipeline(micro_batches):
    graph = staged(blocks(), [[0], [1], [2], [3]], micro_batches)
    graph(*(spread(x, cpu([0]), B) for x in batch(0, 8 * micro_batches)))
    return graph._latest("").plan.stats()["arena_bytes"]


def test_a_pipelines_memory_does_not_grow_with_its_micro_batches():
    assert on_ranks(4, arena_of_pipeline, 4) == on_ranks(4, arena_of_pipeline, 32)


class Drifting(nn.Module):
    """Its backward pass reads state that the next forward pass changes."""

    def __init__(self):
        super().__init__()
        self.register_buffer("scale", flow.ones(WIDTH))
        self.inner = nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        return self.inner(x) * self.scale.mul_(0.9)


def check_stateful_pipeline(middle):
    def model():
        flow.manual_seed(0)
        inner = Drifting() if middle == "drifting" else nn.BatchNorm1d(WIDTH)
        return nn.Sequential(Block(), inner, Block()).double()

    graph = staged(model(), [[0], [1, 2], [3]], 4)
    for each in (graph, reference := Training(model(), 4)):
        each._runner.trainer.optimizers[0].param_groups[0]["eps"] = 1e-3
    assert_trains_as_one_device(graph, reference, cpu([0]), S0)
    return in_flight(graph)


def test_a_pipeline_overlaps_only_where_state_allows():
    assert on_ranks(4, check_stateful_pipeline, "batch norm") == [3, 2, 2, 1]
    assert on_ranks(4, check_stateful_pipeline, "drifting") == [1, 1, 1, 1]


def check_auto_parallel(mesh, micro_batches):
    placement, axes = cpu(mesh), np.ndim(mesh)
    sent = []
    for searches in (False, True):
        model = blocks(2, hidden=2048).to_global(placement, [B] * axes)
        graph = Training(model, micro_batches)
        graph.config.enable_auto_parallel(searches)
        graph.config.set_auto_parallel_wait_time(100)
        reference = Training(blocks(2, hidden=2048), micro_batches)
        assert_trains_as_one_device(graph, reference, placement, (S0,) * axes)
        inputs = [spread(x, placement, (S0,) * axes) for x in batch(0)]
        with traffic() as moved:
            graph(*inputs)
        sent.append(moved.bytes)
    assert model[0].wide.weight.sbp == (S0,) * axes and model[0].narrow.weight.sbp == (S1,) * axes
    assert sent[1] < sent[0] / 4


@pytest.mark.parametrize(("mesh", "micro_batches"), [([0, 1, 2, 3], 1), (SQUARE, 2)])
def test_auto_parallel_splits_a_wide_model(mesh, micro_batches):
    on_ranks(4, check_auto_parallel, mesh, micro_batches)


def check_search_and_user_layouts():
    x = spread(flow.ones(8, 8), cpu(), S0)
    for ignores in (False, True):
        graph = nn.Graph.trace(lambda x: (x * 2).to_global(sbp=S1).relu())
        graph.config.enable_auto_parallel()
        graph.config.enable_auto_parallel_ignore_user_sbp_config(ignores)
        assert graph(x).sbp == ((S0,) if ignores else (S1,))
        assert graph(x).sum().item() == 128


def test_auto_parallel_keeps_the_users_layouts_unless_told():
    on_ranks(4, check_search_and_user_layouts)


def check_calls():
    total = spread(flow.zeros(5), cpu(), S0)

    def build(x, local):
        total.add_(x.mul_(2))
        return {
            "sum": x.sum(),
            "piece": x.to_local(),
            "local": local + 1,
            "noise": flow.rand_like(x),
        }

    for run in (nn.Graph.trace(build), flow.compile(build, fullgraph=True)):
        total.zero_()
        for calls, sbp in enumerate((S0, S0, B, P), 1):
            x = spread(flow.arange(5.0), cpu(), sbp)
            flow.manual_seed(flow.env.get_rank())
            result = run(x, flow.ones(1))
            assert result["sum"].item() == 20 and result["local"].tolist() == [2]
            assert x.tolist() == [0, 2, 4, 6, 8] and total[1].item() == 2 * calls
            assert flow.equal(result["piece"], x.to_local())
            flow.manual_seed(0)
            assert_equal(result["noise"], flow.rand(5))
        total.data = spread(flow.ones(5), cpu(), B)
        run(x, flow.ones(1))
        assert total[1].item() == 5
    with pytest.raises(flow.TracingError):
        nn.Graph.trace(lambda x: x.numpy())(x)
    with pytest.raises(RuntimeError, match="one placement"):
        nn.Graph.trace(lambda x: x + x.to_global(cpu([0])))(x)


def test_inputs_outputs_and_captured_tensors():
    on_ranks(4, check_calls)


def prints_when_debugged(ranks):
    graph = nn.Graph.trace(flow.relu)
    graph.debug(0, ranks=ranks)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        graph(flow.ones(2))
    return bool(output.getvalue())


@pytest.mark.parametrize(
    ("ranks", "expected"), [(None, [True, False]), (1, [False, True]), (-1, [True, True])]
)
def test_debug_prints_on_the_ranks_that_it_names(ranks, expected):
    assert on_ranks(2, prints_when_debugged, ranks) == expected
