"""Global tensors on two GPUs, against the CPU."""

import itertools

import pytest
from layouts import S0, S1, B, assert_equal, cpu, sbps_for, spread
from ranks import on_ranks
from test_global_graphs import Training, assert_trains_as_one_device, blocks, split_features

import oneflow as flow
from oneflow.nn.graph import GraphModule
from oneflow.serialization import load_sharded, save_sharded

pytestmark = pytest.mark.cuda


def gpus(ranks=(0, 1)):
    return flow.placement("cuda", ranks)


def check_boxing():
    value = flow.arange(15.0).view(5, 3)
    layouts = [(each, sbp) for each in (gpus(), gpus([1]), cpu()) for sbp in sbps_for(each, 2)]
    for source, target in itertools.product(layouts, repeat=2):
        moved = spread(value, *source).to_global(*target)
        assert (moved.placement, moved.sbp) == target
        assert_equal(moved, value)
    piece = spread(value, gpus(), S0).to_local()
    assert piece.device == flow.device("cuda", flow.env.get_rank())


def test_boxing_within_and_between_kinds_of_device():
    on_ranks(2, check_boxing)


def check_draws():
    for draw, sbp in itertools.product((flow.rand, flow.randn), (S0, S1, B)):
        flow.manual_seed(1)
        expected = draw(5, 7, device="cuda")
        flow.manual_seed(1)
        assert_equal(draw(5, 7, placement=gpus(), sbp=sbp), expected.cpu())


def test_random_values_are_those_of_one_gpu():
    on_ranks(2, check_draws)


def check_training(kind, folder):
    model = blocks(2, dropout=0).to_global(gpus(), B)
    graph = Training(split_features(model) if kind == "tensor" else model, 2)
    graph.config.enable_zero(kind == "zero", stage=3, shard_min_size=16)
    for index, block in enumerate(graph.model if kind == "pipeline" else ()):
        block.to_global(gpus([index]))
        block.to(GraphModule).set_stage(index, gpus([index]))
    placement = gpus([0]) if kind == "pipeline" else gpus()
    assert_trains_as_one_device(graph, Training(blocks(2, dropout=0), 2), placement, S0)
    save_sharded(model.state_dict(), folder)
    for name, value in load_sharded(folder).items():
        assert flow.equal(value, model.state_dict()[name])


@pytest.mark.parametrize("kind", ["data", "tensor", "zero", "pipeline"])
def test_training(kind, tmp_path):
    on_ranks(2, check_training, kind, tmp_path)
