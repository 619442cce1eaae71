"""Converting between layouts."""

import itertools
import re

import pytest
from layouts import S0, S1, B, P, assert_equal, cpu, piece, sbps_for, spread, traffic
from ranks import on_ranks

import oneflow as flow

LINE, SQUARE = [0, 1, 2, 3], [[0, 1], [2, 3]]
MESHES = [LINE, SQUARE, [3, 0, 2], [[2, 0], [1, 3]], [[1], [2]], [1]]


def check_every_pair(source, target, shapes):
    source, target = cpu(source), cpu(target)
    for shape in shapes:
        value = flow.arange(flow.Size(shape).numel(), dtype=flow.float32).view(shape) - 3
        pairs = itertools.product(sbps_for(source, len(shape)), sbps_for(target, len(shape)))
        for before, after in pairs:
            moved = spread(value, source, before).to_global(target, after)
            assert (moved.placement, moved.sbp, moved.shape) == (target, after, shape)
            own = piece(value, target, after)
            if P in after:
                assert_equal(moved, value)
            elif own is None:
                assert moved.to_local().shape == (0,)
            else:
                assert flow.equal(moved.to_local(), own), (shape, before, after)


@pytest.mark.parametrize("mesh", [LINE, SQUARE], ids=str)
def test_every_pair_on_one_placement(mesh):
    on_ranks(4, check_every_pair, mesh, mesh, [(8, 4), (5, 7), (1, 3), (0, 2), (6,), (), (3, 2, 5)])


@pytest.mark.parametrize(("source", "target"), [*itertools.permutations(MESHES, 2)], ids=str)
def test_every_pair_between_placements(source, target):
    on_ranks(4, check_every_pair, source, target, [(5, 3), ()])


def test_a_mesh_of_three_axes():
    on_ranks(4, check_every_pair, [[[0, 1]], [[2, 3]]], [[[0, 1]], [[2, 3]]], [(5,)])


def check_dtypes_and_strides():
    value = (flow.arange(120).view(2, 5, 3, 4) % 7).contiguous(memory_format=flow.channels_last)
    for dtype in (flow.bool, flow.uint8, flow.int16, flow.int64, flow.bfloat16, flow.float64):
        for before, after in itertools.permutations([S0, S1, B, P], 2):
            moved = spread(value.to(dtype), cpu(), before).to_global(sbp=after)
            assert moved.stride() == value.stride()
            assert_equal(moved, value.to(dtype))


def test_dtypes_and_strides():
    on_ranks(4, check_dtypes_and_strides)


def check_bytes_sent():
    whole = 16 * 16 * 4
    for source, before, target, after, calls, share in [
        (LINE, S0, LINE, S1, 1, 3 / 16),
        (LINE, S0, LINE, B, 1, 3 / 4),
        (LINE, P, LINE, S1, 1, 3 / 4),
        (LINE, P, LINE, B, 1, 3 / 2),
        (LINE, B, LINE, S1, 0, 0),
        (LINE, S0, LINE, P, 0, 0),
        (SQUARE, (S0, P), SQUARE, (S0, B), 1, 1 / 2),
        (SQUARE, (B, B), SQUARE, (S0, S0), 0, 0),
        (SQUARE, (S0, S0), LINE, S0, 0, 0),
        (LINE, S0, [1, 0, 3, 2], S0, None, 1 / 4),
    ]:
        x = spread(flow.ones(16, 16), cpu(source), before)
        with traffic() as moved:
            x.to_global(cpu(target), after)
        assert moved.bytes == whole * share and calls in (None, moved.calls), (before, after)


def test_each_uses_the_right_collective():
    on_ranks(4, check_bytes_sent)


def check_gradients():
    weights = flow.arange(15.0).view(5, 3)
    for source, before, target, after in [
        (LINE, S0, LINE, S1),
        (LINE, B, LINE, P),
        (LINE, P, SQUARE, (S1, S0)),
        ([0, 1], S1, [3, 2], B),
    ]:
        x = spread(flow.ones(5, 3), cpu(source), before).requires_grad_()
        (x.to_global(cpu(target), after) * spread(weights, cpu(target), after)).sum().backward()
        assert (x.grad.placement, x.grad.sbp) == (x.placement, x.sbp)
        assert_equal(x.grad, weights)

    seen, x = [], spread(flow.ones(5, 3), cpu(), S0).requires_grad_()
    inner = x * 2
    inner.register_hook(lambda grad: seen.append(grad.sbp))
    inner.to_global(sbp=S0, grad_sbp=S1).sum().backward()
    assert seen == [(S1,)] and x.grad.sbp == (S0,)


def test_gradients_come_back():
    on_ranks(4, check_gradients)


def log_two_boxings():
    x = spread(flow.ones(8, 4), cpu(), S0)
    alone = spread(flow.ones(8, 4), cpu([0]), S0)
    flow.boxing.enable_debug()
    try:
        x.to_global(sbp=S1)
        x.softmax(0)
        (alone @ alone.t()).to_global(sbp=P).relu().softmax(0)
    finally:
        flow.boxing.enable_debug(False)


def test_the_log_has_bytes_and_lines_and_nothing_for_one_device(capsys):
    on_ranks(4, log_two_boxings)
    first = log_two_boxings.__code__.co_firstlineno + 5
    found = re.findall(r"by (\S+): (\d+) bytes, at .*test_boxing.py:(\d+)", capsys.readouterr().out)
    assert found == [("all-to-all", "96", str(line)) for line in (first, first + 1)]
