"""Each optimisation happens, and changes no result."""

import copy
import ctypes
import signal
import sys
import threading

import numpy as np
import pytest
from graph_cases import Forward, Train, assert_close, assert_same_state, batches, eager_step, mlp

import oneflow as flow
import oneflow.nn.functional as F
from oneflow import _C, nn
from oneflow.utils.checkpoint import checkpoint


def plan_of(graph):
    return graph._latest("test").plan


def ops(graph, *sections):
    """Those of the optimised job, by default outside the prologue."""
    sections = sections or ("begin", "step", "update", "apply")
    return [node[0] for node in plan_of(graph).nodes(True) if node[1] in sections]


def checked(function, *args, tolerance=1e-5):
    """A graph of the function, having compared two of its calls with eager ones."""
    graph = nn.Graph.trace(function)
    for _ in range(2):
        flow.manual_seed(1)
        got = graph(*[arg.clone() for arg in args])
        flow.manual_seed(1)
        expected = function(*[arg.clone() for arg in args])
        if isinstance(got, flow.Tensor):
            got, expected = [got], [expected]
        for each, value in zip(got, expected, strict=True):
            assert_close(each, value, tolerance)
    return graph


def conv_and_norm(bias=False, affine=True, channels=16):
    flow.manual_seed(0)
    norm = nn.BatchNorm2d(channels, affine=affine)
    for tensor in (norm.running_mean, norm.running_var, *norm.parameters()):
        tensor.data.uniform_(0.5, 2)
    return nn.Sequential(nn.Conv2d(channels, channels, 3, padding=1, bias=bias), norm).eval()


def images(channels=16):
    return flow.randn(2, channels, 6, 6)


def test_dead_code_goes():
    def function(x):
        (x @ x).softmax(0).add_(1)
        return x.sum(0)

    assert ops(checked(function, flow.randn(3, 3))) == ["sum"]


def test_dead_code_with_an_effect_stays():
    count = flow.zeros(())

    def function(x):
        flow.rand(3)
        count.add_(1)
        return x + flow.rand(3)

    assert ops(checked(function, flow.randn(3))).count("random") == 2
    assert count.item() == 4


def test_constants_are_computed_once():
    graph = checked(lambda x: x @ flow.arange(9.0).view(3, 3).softmax(0), flow.randn(2, 3))
    assert ops(graph, "prologue") == ["arange", "softmax"]
    assert ops(graph) == ["matmul"]
    assert plan_of(graph).stats()["cached_bytes"] > 0


def test_what_the_graph_writes_is_not_cached():
    def function(x):
        return x + weight.mul_(0.5).softmax(0)

    weight = flow.arange(3.0)
    graph, x = nn.Graph.trace(function), flow.zeros(3)
    for _ in range(3):
        assert_close(graph(x), weight.softmax(0))
    assert ops(graph, "prologue") == []


def by_optimizer(weight):
    weight.grad = flow.ones_like(weight)
    flow.optim.SGD([weight], lr=0.5).step()


def by_address(weight):
    ctypes.c_float.from_address(weight.data_ptr()).value += 3


def by_storage(weight):
    memoryview(weight.untyped_storage()).cast("f")[0] += 3


WRITERS = {
    "in place": lambda w: w.detach().mul_(2),
    "data": lambda w: w.data.add_(1),
    "view": lambda w: w.data[1].neg_(),
    "index": lambda w: w.data.__setitem__(flow.tensor([0, 2]), w.data[:3:2] * 2),
    "out": lambda w: flow.sin(w.data * 9, out=w.data),
    "init": nn.init.normal_,
    "array": lambda w: w.copy_(np.random.rand(*w.shape)),
    "rebinding": lambda w: setattr(w, "data", flow.randn_like(w)),
    "set_": lambda w: w.requires_grad_(False).set_(flow.randn_like(w)).requires_grad_(),
    "optimizer": by_optimizer,
    "graph": lambda w: nn.Graph.trace(lambda: w.data.mul_(2))(),
    "graph input": lambda w: nn.Graph.trace(lambda x: x.mul_(2))(w.detach()),
    "numpy": lambda w: w.detach().numpy().__imul__(2),
    "address": by_address,
    "storage": by_storage,
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("layer", [0, 1])
def test_cached_weights_follow_every_writer(writer, layer):
    model, x = conv_and_norm(), images()
    graph = Forward(model)
    for _ in range(2):
        before = graph(x)
        WRITERS[writer](model[layer].weight)
        assert not flow.allclose(model(x), before, atol=1e-3)
        assert_close(graph(x), model(x), 1e-3)
    assert "conv2d" in ops(graph) and ops(graph, "prologue")
    assert graph.traces == 1


def test_cached_weights_follow_an_array_taken_earlier():
    model, x = conv_and_norm(), images()
    array, graph = model[0].weight.detach().numpy(), Forward(model)
    for _ in range(3):
        array *= 2
        assert_close(graph(x), model(x), 1e-3)


def test_cached_weights_follow_training_and_loading():
    model, x = conv_and_norm(), images()
    saved, graph = copy.deepcopy(model.state_dict()), Forward(model)
    first = graph(x)
    train = Train(model.train(), flow.optim.SGD(model.parameters(), lr=0.1))
    for step in (model, lambda x: train(x, x)):
        model.train()
        step(x)
        assert_close(graph(x), model.eval()(x), 1e-4)
    model.load_state_dict(saved)
    assert_close(graph(x), first)


def test_cached_weights_follow_a_write_that_another_thread_was_making():
    weight, zero = flow.zeros(1 << 20, dtype=flow.float64), flow.zeros(())
    graph = nn.Graph.trace(lambda x: x + weight[-1] * 2)
    for _ in range(5):
        graph(zero)
        writer = threading.Thread(target=weight.cos_)
        writer.start()
        while writer.is_alive():
            graph(zero)
        assert graph(zero).item() == weight[-1].item() * 2


def test_cached_weights_follow_the_number_of_threads():
    model, x, threads = conv_and_norm(), images(), flow.get_num_threads()
    graph = Forward(model)
    try:
        for count in (1, 3, 2):
            flow.set_num_threads(count)
            assert_close(graph(x), model(x), 1e-4)
    finally:
        flow.set_num_threads(threads)


def test_common_subexpressions_are_computed_once():
    graph = checked(lambda x: ((x @ x).sum(0), (x @ x).sum(1), x.t() @ x), flow.randn(3, 3))
    assert ops(graph).count("matmul") == 2


def test_calls_that_only_look_alike_stay_apart():
    def function(x):
        first, second, noise = x @ x, x @ x, flow.rand(3) - flow.rand(3)
        second[0] = 0
        x[1] = 1
        return first, second, x @ x, noise

    graph = checked(function, flow.randn(3, 3))
    assert (ops(graph).count("matmul"), ops(graph).count("random")) == (3, 2)


def test_equal_results_have_memory_of_their_own():
    x = flow.ones(3)
    results = nn.Graph.trace(lambda x: (x + 1, x + 1, x, x.clone()))(x)
    assert len({each.data_ptr() for each in (x, *results)}) == 5


def test_activations_stay_in_channel_blocks_between_convolutions():
    _C._set_packing("auto")
    first, second = nn.Conv2d(16, 16, 3), nn.Conv2d(16, 16, 1)
    if not first(images())._is_packed():
        pytest.skip("this CPU has no blocked layout")

    def function(x):
        hidden = F.max_pool2d(first(x).tanh(), 2)
        return second(hidden), hidden.flatten(1).cumsum(1), hidden.mT.sum(1)

    # Two readers need the plain order, and share the one copy that unpacking takes.
    assert ops(checked(function, images())).count("copy") == 1
    _C._set_packing("off")
    assert ops(checked(function, images())).count("copy") == 0


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("affine", [False, True])
def test_batch_norm_is_folded_for_inference(bias, affine):
    graph = checked(conv_and_norm(bias, affine), images(), tolerance=1e-4)
    assert ops(graph) == ["conv2d"]


def test_batch_norm_is_not_folded_if_it_trains_or_its_input_is_needed():
    model = conv_and_norm()

    def both(x):
        hidden = model[0](x)
        return hidden, model[1](hidden)

    assert "batch_norm" in ops(checked(both, images()))
    assert "batch_norm" in ops(checked(model.train(), images(), tolerance=1e-4))


EPILOGUES = {
    "relu": lambda y, x: y.relu(),
    "add": lambda y, x: x + y,
    "add, relu": lambda y, x: y.add_(x).relu_(),
}


@pytest.mark.parametrize("epilogue", EPILOGUES)
@pytest.mark.parametrize("channels", [3, 16])
@pytest.mark.parametrize("special", [0.0, float("nan"), float("inf"), float("-inf")])
def test_a_convolution_takes_its_epilogue_and_keeps_nan(epilogue, channels, special):
    model, x, addend = conv_and_norm(channels=channels), images(channels), images(channels)
    x[0, 1, 1, 1] = addend[1, 2, 3, 3] = special

    def function(x, addend):
        return EPILOGUES[epilogue](model(x), addend)

    graph = checked(function, x, addend, tolerance=1e-4)
    assert ops(graph) == [f"fused(conv2d, {epilogue})"]
    assert graph(x, addend).isnan().any().item() == (special != special)


@pytest.mark.parametrize("special", [0.0, float("nan")])
def test_a_training_batch_norm_takes_its_epilogue_both_ways(special):
    norm, addend = nn.BatchNorm2d(16), images()
    addend[1, 2, 3, 3] = special

    def function(x, addend):
        x.requires_grad_()
        y = (norm(norm(x).relu()) + addend).relu()
        return y, *flow.autograd.grad(y, [x, norm.weight], x.detach())

    fused = ops(checked(function, images(), addend, tolerance=1e-4))
    assert {
        "fused(batch_norm, relu)",
        "fused(batch_norm, add, relu)",
        "fused(relu_grad_a, batch_norm_backward)",
    } <= set(fused)


@pytest.mark.parametrize("dtype", [flow.float32, flow.float64, flow.float16, flow.bfloat16])
def test_pointwise_ops_fuse_and_round_as_eager_ones_do(dtype):
    def function(x, bias):
        hidden = (x.t() * 3 + bias).tanh()
        return hidden, flow.where(hidden > 0, hidden, hidden.exp())

    graph = checked(function, flow.randn(70, 50).to(dtype), flow.randn(70).to(dtype), tolerance=0)
    assert ops(graph) == ["fused(mul, add, tanh, gt, exp, where)"]


def test_a_long_chain_is_cut_into_programs():
    def function(x):
        for step in range(200):
            x = (x + step).sin()
        return x

    assert 1 < len(ops(checked(function, flow.randn(5), tolerance=0))) <= 40


def test_fusion_moves_no_read_past_a_write():
    def function(x):
        old = x * 2
        x.add_(1)
        return old + x, old.sum() + old

    checked(function, flow.randn(5))


@pytest.mark.parametrize("name", ["SGD", "Adam"])
def test_a_group_is_updated_by_one_call(name):
    models = mlp(), mlp()
    ours, theirs = (getattr(flow.optim, name)(each.parameters(), lr=0.1) for each in models)
    graph = Train(models[0], ours)
    for x, y in batches(3):
        assert_close(graph(x, y), eager_step(models[1], theirs, x, y))
    assert_same_state(*models)
    assert ops(graph, "update", "apply") == [f"{name.lower()}_update"]


def test_recomputing_shrinks_the_arena():
    weight = (flow.randn(16, 16) / 4).requires_grad_()

    def block(x):
        for _ in range(4):
            x = (x @ weight).tanh()
        return x

    def graph_with(call):
        def function(x):
            for _ in range(4):
                x = call(block, x)
            return flow.autograd.grad(x.sum(), weight)

        return checked(function, flow.randn(256, 16), tolerance=1e-4)

    plain, recomputed = graph_with(lambda block, x: block(x)), graph_with(checkpoint)
    assert ops(recomputed).count("matmul") > ops(plain).count("matmul")
    assert plan_of(recomputed).stats()["arena_bytes"] < 0.6 * plan_of(plain).stats()["arena_bytes"]


def test_recomputing_reads_what_the_first_run_read():
    def block(x, scale):
        return F.dropout((x * scale).add_(1).sin().sin())

    def function(x, scale, call=checkpoint):
        x.requires_grad_()
        return flow.autograd.grad(call(block, x, scale).sum(), x)

    graph = checked(function, flow.randn(300), flow.randn(300))
    assert ops(graph).count("random") == 1


def test_the_arena_holds_only_what_is_alive():
    def function(x):
        for _ in range(10):
            x = x.cumsum(0).softmax(0)
        return x.sum()

    x = flow.randn(1024)
    assert plan_of(checked(function, x)).stats()["arena_bytes"] <= 2 * x.nbytes


def test_a_result_takes_the_place_of_an_input_that_dies():
    x = flow.randn(1024)
    graph = checked(lambda x: x.cumsum(0).tanh().sum(), x, tolerance=1e-3)
    assert plan_of(graph).stats()["arena_bytes"] == x.nbytes


def test_writes_to_part_of_a_tensor_copy_nothing():
    def function(x):
        total = flow.zeros(8, 3)
        for row in range(8):
            total[row].add_(x, alpha=row)
        return total

    assert "copy" not in ops(checked(function, flow.randn(3)))


def long_graph(count):
    """Counts its micro-batches, so that others can tell that it is half way."""

    def function(x):
        count.add_(1)
        return x.cumsum(1).sum()

    graph = nn.Graph.trace(function)
    graph.config.set_gradient_accumulation_steps(2000)
    x = flow.ones(1, 20000).expand(2000, -1)
    graph._compile(x)
    return graph, x


def test_other_threads_run_during_a_call():
    count, seen, stop = flow.zeros(()), threading.Event(), threading.Event()
    (graph, x), array = long_graph(count), count.numpy()

    def watch():
        while not stop.is_set():
            if array % 2000:
                return seen.set()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        for _ in range(50):
            if not seen.is_set():
                graph(x)
    finally:
        stop.set()
        watcher.join()
    assert seen.is_set()


def test_a_signal_interrupts_a_call_and_leaves_the_graph_usable():
    count = flow.zeros((), dtype=flow.int64)
    graph = nn.Graph.trace(lambda x: (count.add_(1), x.cumsum(1).sin_().sum())[1])
    graph.config.set_gradient_accumulation_steps(1000)
    long, short = flow.ones(1, 1 << 22).expand(1000, -1), flow.zeros(1000, 1)
    graph._compile(long)

    def interrupt(*_):
        if count.item() > 0:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
            graph(long)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert 0 < count.item() < 1000
    assert graph(short).tolist() == [0] * 1000


def test_an_error_in_a_run_names_the_traced_line():
    lines = []

    def function(x, index):
        doubled = x * 2
        return doubled[index], lines.append(sys._getframe().f_lineno)

    graph = nn.Graph.trace(function)
    with pytest.raises(IndexError) as caught:
        graph(flow.ones(3), flow.tensor([5]))
    assert f"{__file__}:{lines[0]}" in str(caught.value)
    assert graph(flow.ones(3), flow.tensor([2]))[0].item() == 2


def test_a_large_rectified_norm_is_made_again_for_backward_to_the_bit():
    flow.manual_seed(0)
    norms, x = [nn.BatchNorm2d(16) for _ in range(4)], flow.randn(4, 16, 64, 64)

    def gradients(x, weight):
        weight = weight.detach().requires_grad_()
        for norm in norms:
            x = norm(F.conv2d(x, weight)).relu()
        return flow.autograd.grad(x, [weight, *(norm.weight for norm in norms)], x.detach())

    graph = checked(gradients, x, flow.randn(16, 16, 1, 1), tolerance=0)
    assert ops(graph).count("batch_norm_again") == 4
    assert plan_of(graph).stats()["arena_bytes"] < 8 * x.nbytes


def test_a_write_counts_for_every_alias_that_the_graph_uses():
    weight = flow.ones(2)
    alias = weight.data
    graph = nn.Graph.trace(lambda: (alias * 1, weight.add_(1)))
    graph()
    loss = (flow.ones(2, requires_grad=True) * weight).sum()
    graph()
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


@pytest.mark.parametrize("batch", [1, 2, 64])
def test_wide_inference_convolutions_match_eager_and_keep_nan(batch):
    flow.manual_seed(0)
    first, second = nn.Conv2d(64, 64, 3, padding=1), nn.Conv2d(64, 80, 3)
    x = flow.randn(batch, 64, 17, 19)
    graph = checked(lambda x: second((first(x) + x).relu()).relu(), x)
    assert ops(graph) == ["fused(conv2d, add, relu)", "fused(conv2d, relu)"]
    x[0, 0, 1, 1] = flow.nan
    result = graph(x)
    assert result[0, :, 0, 0].isnan().all() and not result[0, :, 8:].isnan().any()
