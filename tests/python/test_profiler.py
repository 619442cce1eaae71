"""No test depends on how long anything takes."""

import gzip
import json
import os
import threading

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import oneflow as flow
from oneflow import nn
from oneflow.profiler import (
    ProfilerActivity,
    profile,
    record_function,
    schedule,
    tensorboard_trace_handler,
)


def names(prof, kind="kernel"):
    return [event.name for event in prof.events() if event.kind == kind]


def by_name(prof):
    return {each.key: each for each in prof.key_averages()}


def network(lib):
    layers = [lib.nn.Conv2d(4, 6, 3, stride=2), lib.nn.ReLU(), lib.nn.ConvTranspose2d(6, 2, 2)]
    return lib.nn.Sequential(*layers, lib.nn.Flatten(), lib.nn.Linear(50, 7))


def test_only_what_runs_inside_is_recorded():
    x = flow.ones(3)
    with profile() as prof:
        (x + x).view(3, 1).exp()
    x.sin()
    assert names(prof) == ["add", "exp"]
    assert not prof.events()[0].input_shapes
    assert "Mem" not in prof.key_averages().table()


def test_a_training_step_has_pytorchs_count_of_operations():
    with FlopCounterMode(display=False) as counter:
        network(torch)(torch.ones(5, 4, 9, 9)).sum().backward()
    model, x = network(flow), flow.ones(5, 4, 9, 9)
    optimizer = flow.optim.SGD(model.parameters(), lr=0.1)
    with profile(with_flops=True) as prof:
        model(x).sum().backward()
        optimizer.step()
    assert prof.key_averages().total_average().flops == counter.get_total_flops()
    assert {"conv2d", "conv2d_weight_grad", "matmul", "sgd_update"} <= set(names(prof))
    gradient = next(event for event in prof.events() if event.name == "conv2d_weight_grad")
    assert gradient.cpu_parent.kind == "backward"
    assert gradient.gflops_per_second == gradient.flops / gradient.self_cpu_time_total / 1e3


@pytest.mark.parametrize(("causal", "pairs"), [(False, 5 * 3), (True, 1 + 2 + 3 + 3 + 3)])
def test_attention_counts_the_pairs_that_are_not_masked(causal, pairs):
    q, k, v = (flow.ones(2, 2, n, 4, requires_grad=True) for n in (5, 3, 3))
    with profile(with_flops=True) as prof:
        nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal).sum().backward()
    assert by_name(prof)["attention"].flops == 4 * pairs * 2 * (4 + 4)
    assert by_name(prof)["attention_backward"].flops == 2 * by_name(prof)["attention"].flops


def test_shapes_and_bytes():
    a, b, row = flow.ones(2, 3), flow.ones(3, 4), flow.ones(4).expand(3, 4)
    with profile(with_flops=True) as prof:
        a @ b, a @ b, b.t() @ b, b + row
    found = [(e.key, e.input_shapes, e.count) for e in prof.key_averages(group_by_input_shape=True)]
    assert found[:2] == [("matmul", [[2, 3], [3, 4]], 2), ("matmul", [[4, 3], [3, 4]], 1)]
    assert by_name(prof)["matmul"].count == 3
    assert by_name(prof)["add"].bytes_moved == 4 * (12 + 4 + 12)
    transposed = prof.events()[2]
    assert transposed.input_strides == [[1, 4], [4, 1]]
    assert (transposed.input_dtypes, transposed.output_shapes) == (["float32"] * 2, [[4, 4]])


def test_blocks_nest_and_own_their_memory():
    older = flow.ones(1000)

    @record_function("inner")
    def inner():
        return older.exp().sin()

    with profile(profile_memory=True) as prof, record_function("outer"):
        kept = inner()
        older = None
    outer, block, exp, sin = prof.events()
    assert (outer.cpu_children, block.cpu_children) == ([block], [exp, sin])
    assert [e.self_cpu_memory_usage for e in prof.events()] == [0, -4000, 4000, 4000]
    assert outer.cpu_memory_usage == kept.numel() * 4
    assert prof.events().self_cpu_time_total == pytest.approx(outer.cpu_time_total)
    assert "inner" not in prof.events().table(top_level_events_only=True)


def test_a_graph_shows_each_kernel():
    class Graph(nn.Graph):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(8, 16)

        def build(self, x):
            return self.layer(x).exp().sin()

    graph, x = Graph(), flow.ones(4, 8)
    expected = graph(x)
    with profile(with_flops=True, with_modules=True, with_stack=True) as prof:
        result = graph(x)
    assert flow.equal(result, expected)
    (call,) = (event for event in prof.events() if event.kind == "graph")
    product, fused = call.cpu_children
    assert (product.name, product.flops, product.module) == ("matmul", 2 * 4 * 8 * 16, "layer")
    assert fused.name == "fused(exp, sin)" and fused.stack[0].startswith(__file__)


def test_lines_tell_calls_apart():
    x = flow.ones(1)
    with profile(with_stack=True) as prof:
        x.exp()
        x.exp()
    assert len(prof.key_averages()) == 1 and len(prof.key_averages(group_by_stack_n=1)) == 2
    assert "test_profiler.py:" in prof.key_averages(group_by_stack_n=1).table()


def test_the_table_is_sorted_and_cut():
    small, large = flow.ones(8, 8), flow.ones(64, 64)
    with profile(with_flops=True, profile_memory=True) as prof:
        small @ small, large @ large, small.exp()
    averages = prof.key_averages(group_by_input_shape=True)
    title, _, first, second, total = averages.table(sort_by="flops", row_limit=2).splitlines()
    assert all(column in title for column in ("Self CPU", "CPU Mem", "GFLOP/s", "Input Shapes"))
    assert "16.00 KiB" in first and first.endswith("[64,64] [64,64] -> [64,64]")
    assert second.endswith("[8,8]") and total.startswith("Self CPU time total")
    assert "exp" in averages.table(sort_by="cuda_time_total", row_limit=-1)
    with pytest.raises(AttributeError, match="sort_by must be one of"):
        averages.table(sort_by="speed")
    with pytest.raises(ValueError, match="time_unit"):
        averages.table(time_unit="min")


@pytest.mark.filterwarnings("ignore:.*warmup")
@pytest.mark.parametrize("more", [{}, {"repeat": 2, "skip_first": 3}, {"skip_first_wait": 1}])
@pytest.mark.parametrize(("wait", "warmup", "active"), [(2, 1, 3), (0, 0, 1), (1, 0, 2)])
def test_schedules_are_pytorchs(wait, warmup, active, more):
    ours, theirs = (
        lib.profiler.schedule(wait=wait, warmup=warmup, active=active, **more)
        for lib in (flow, torch)
    )
    assert [ours(step).name for step in range(30)] == [theirs(step).name for step in range(30)]


@pytest.mark.filterwarnings("ignore:.*clears events")
def test_each_cycle_is_handed_over(lib):
    seen = []

    def ready(prof):
        steps = [event.name for event in prof.events() if event.name.startswith("ProfilerStep")]
        seen.append((prof.step_num, len(steps), by_name(prof)["ProfilerStep*"].count))

    plan = lib.profiler.schedule(wait=1, warmup=1, active=2)
    activities = [lib.profiler.ProfilerActivity.CPU]
    with lib.profiler.profile(activities=activities, schedule=plan, on_trace_ready=ready) as prof:
        for _ in range(6):
            prof.step()
    assert seen == [(4, 2, 2), (6, 1, 1)]


def test_what_is_kept_is_bounded():
    x, plan = flow.ones(1), schedule(wait=0, warmup=0, active=1)
    with pytest.warns(UserWarning, match="kept 5 events"):
        with profile(schedule=plan, acc_events=True, max_events=5) as prof:
            for _ in range(9):
                x.exp()
                prof.step()
    assert names(prof) == ["exp"] * 3
    assert names(prof, "user") == ["ProfilerStep#0", "ProfilerStep#1"]


@pytest.mark.parametrize("use_gzip", [False, True])
def test_the_trace(tmp_path, use_gzip):
    x = flow.ones(2, 2)
    handler = tensorboard_trace_handler(tmp_path / "new", "worker", use_gzip)
    with profile(on_trace_ready=handler, with_flops=True, profile_memory=True) as prof:
        prof.add_metadata("run", "first")
        with record_function('a "block"'):
            x @ x
        (thread := threading.Thread(target=x.exp)).start()
        thread.join()
    (path,) = (tmp_path / "new").glob("worker.*.pt.trace.json*")
    trace = json.loads(gzip.decompress(path.read_bytes()) if use_gzip else path.read_bytes())
    block, product, other = (entry for entry in trace["traceEvents"] if entry["ph"] == "X")
    assert (trace["run"], block["name"], product["args"]["FLOPs"]) == ("first", 'a "block"', 16)
    assert block["ts"] < product["ts"] < product["ts"] + product["dur"] < block["ts"] + block["dur"]
    assert (block["tid"], other["tid"]) == (threading.get_native_id(), thread.native_id)
    levels = [entry["args"]["bytes"] for entry in trace["traceEvents"] if entry["ph"] == "C"]
    assert levels == [16, 0, 16, 0]


def test_mistakes_leave_it_usable():
    with pytest.raises(RuntimeError, match="cannot be multiplied"), profile() as prof:
        with pytest.raises(RuntimeError, match="another profiler"), profile():
            pass
        with pytest.raises(RuntimeError, match="once the recording has ended"):
            prof.events()
        flow.ones(2, 3) @ flow.ones(2, 3)
    assert names(prof) == ["full", "full", "matmul"]
    for options in ({"activities": ["cpu"]}, {"max_events": 0}, {"schedule": 3}):
        with pytest.raises((TypeError, ValueError), match="profile: "):
            profile(**options)
    with profile() as prof:
        pass
    assert prof.key_averages().table() == ""


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_a_profiler_of_its_own():
    with profile():
        if (child := os.fork()) == 0:
            try:
                with profile() as prof:
                    flow.ones(1)
                os._exit(names(prof) != ["full"])
            finally:
                os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_the_older_form():
    for enabled in (True, False):
        with flow.autograd.profiler.profile(enabled, record_shapes=True) as prof:
            with flow.autograd.profiler.record_function("block"):
                flow.ones(1)
        assert [event.name for event in prof.function_events] == ["block", "full"] * enabled
        assert ("block" in prof.table()) == enabled


@pytest.mark.cuda
def test_a_gpus_kernels_are_timed_on_their_stream(tmp_path):
    x = flow.ones(4, 4, device="cuda")

    def chain(x):
        for _ in range(9):
            x = x @ x / 4
        return x

    graph = nn.Graph.trace(chain)
    for _ in range(3):
        graph(x)
    with profile(with_flops=True, profile_memory=True) as prof:
        x @ x
        result = graph(x)
    assert flow.equal(result, x) and flow.equal(graph(x), x)
    product = by_name(prof)["matmul"]
    assert (product.count, product.device_memory_usage) == (10, 64)
    assert product.gflops_per_second == product.flops / product.self_device_time_total / 1e3
    assert "Self CUDA time total" in prof.key_averages().table()
    prof.export_chrome_trace(tmp_path / "trace.json")
    assert "cuda:0 stream" in (tmp_path / "trace.json").read_text()
    with profile(activities=[ProfilerActivity.CPU], with_flops=True) as prof:
        x @ x
    assert (
        by_name(prof)["matmul"].device_time_total == by_name(prof)["matmul"].gflops_per_second == 0
    )
