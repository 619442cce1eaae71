"""Arguments, results and the cache of plans."""

import collections
import dataclasses
import gc
import math
import threading
import weakref

import numpy as np
import pytest
from graph_cases import Forward, assert_close, mlp

import oneflow as flow
from oneflow import nn

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True, slots=True)
class Record:
    value: flow.Tensor
    label: str = "x"


class Output(collections.OrderedDict):
    def __init__(self, required):
        super().__init__(logits=required)
        self.extra = required + 1


class Attributes(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


def test_a_graph_traces_once_and_returns_fresh_tensors():
    model = mlp()
    graph = Forward(model)
    assert not graph.is_compiled and not graph.training
    inputs = [flow.randn(5, 4) for _ in range(3)]
    results = [graph(x) for x in inputs]
    for x, result in zip(inputs, results, strict=True):
        assert_close(result, model(x))
        assert not result.requires_grad and not result.is_lazy
    assert graph.is_compiled and graph.traces == 1


def test_names_count_by_class():
    class Counted(nn.Graph): ...

    assert [Counted().name, Counted().name] == ["Counted_0", "Counted_1"]
    assert type(nn.Graph.trace(math.floor)).__name__ == "floor_graph"
    with pytest.raises(NotImplementedError, match="build"):
        Counted()()


def test_containers_keep_their_types():
    x, y = flow.randn(3), flow.randn(())
    given = [
        (x,),
        {"a": [], 2: None},
        Pair(y, 1.5),
        Record(x, "label"),
        Output(x),
        collections.defaultdict(list, k=y),
        Attributes(k=x),
        x.reshape(1, 3).max(1),
        (slice(1, None), {3}, flow.float16, x.shape),
    ]
    graph = nn.Graph.trace(lambda value, *, again: (value, again))
    graph(given, again=None)
    got, again = graph(given, again=None)
    assert again is None
    assert [*map(type, got)] == [*map(type, given)]
    assert repr(got) == repr(given)
    assert_close(got[4].extra, x + 1)
    assert got[5]["missing"] == [] and got[6].k is got[6]["k"] is got[0][0]


def test_no_arguments_and_no_result():
    assert nn.Graph.trace(lambda: None)() is None
    assert nn.Graph.trace(lambda: flow.arange(3) * 2)().tolist() == [0, 2, 4]


def test_mutable_parts_of_a_result_are_not_shared():
    class Plain:
        def __init__(self, x):
            self.x, self.notes = x, []

    graph = nn.Graph.trace(lambda x: ([1], np.zeros(2), Plain(x + 1), collections.deque([1])))
    items, array, plain, queue = graph(flow.zeros(1))
    items.append(2), array.fill(1), plain.notes.append(3), queue.append(4)
    items, array, plain, queue = graph(flow.ones(1))
    assert (items, array.tolist(), plain.notes, list(queue)) == ([1], [0, 0], [], [1])
    assert plain.x.item() == 2


def test_values_are_keyed_by_type_and_value():
    graph, x = Forward(nn.Identity()), flow.ones(2, dtype=flow.int64)
    values = [1, 1.0, True, 0.0, -0.0, math.nan, "1", np.float32(1), (1,), [1], {1: 0}, {1.0: 0}]
    for value in values * 2:
        assert repr(graph(value)) == repr(value)
    graph(float("nan"))
    assert graph.traces == len(values)
    scale = nn.Graph.trace(lambda x, by: x * by)
    assert [scale(x, by).dtype for by in (1, 1.0)] == [flow.int64, flow.float32]


def test_an_array_is_keyed_by_its_contents():
    graph, array = nn.Graph.trace(lambda x, a: x + flow.tensor(a)), np.zeros(2, np.float32)
    assert graph(flow.ones(2), array).tolist() == [1, 1]
    array[1] = 5
    assert graph(flow.ones(2), array).tolist() == [1, 6]


def test_an_argument_that_cannot_be_keyed_is_refused():
    class Options: ...

    loop = []
    loop.append(loop)
    graph = Forward(nn.Identity())
    for value, message in ((Options(), "Options"), (loop, "itself"), (np.array([{}]), "object")):
        with pytest.raises(TypeError, match=message):
            graph(value)


def test_a_tensor_passed_twice_is_one_input():
    graph = nn.Graph.trace(lambda a, b: a.add_(1) + b)
    x, y = flow.zeros(2), flow.zeros(2)
    assert graph(x, x).tolist() == [2, 2]
    assert graph(x, y).tolist() == [2, 2]
    assert (x.tolist(), y.tolist()) == ([2, 2], [0, 0])


def test_the_cache_drops_the_plan_used_longest_ago():
    class Small(Forward):
        @nn.Graph.with_dynamic_input_shape(size=2)
        def __init__(self, model):
            super().__init__(model)

    graph, counts = Small(mlp()), []
    for rows in (1, 2, 1, 3, 1, 2):
        x = flow.randn(rows, 4)
        assert_close(graph(x), graph.model(x))
        counts.append(graph.traces)
    assert counts == [1, 2, 2, 3, 3, 4]
    with pytest.raises(AssertionError, match="size"):
        nn.Graph.with_dynamic_input_shape(size=1)


def test_compile_does_not_run():
    count = flow.zeros(())
    graph = nn.Graph.trace(lambda x: count.add_(x))
    graph._compile(flow.ones(()))
    assert graph.is_compiled and count.item() == 0
    assert graph(flow.ones(())).item() == count.item() == 1


def test_autocast_at_the_call_is_followed():
    graph, x = Forward(mlp()), flow.randn(2, 4)
    with flow.autocast("cpu"):
        assert graph(x).dtype == flow.bfloat16
    assert graph(x).dtype == flow.float32


def test_dropout_draws_anew():
    graph = Forward(nn.Dropout())
    first, second = graph(flow.ones(200)), graph(flow.ones(200))
    assert set(first.tolist()) == {0, 2} and first.tolist() != second.tolist()


def test_threads_share_a_graph():
    model, results = mlp(), {}
    graph = Forward(model)

    def work(rows):
        x = flow.randn(rows, 4)
        results[rows] = [graph(x) for _ in range(50)], model(x)

    threads = [threading.Thread(target=work, args=(rows,)) for rows in range(1, 5)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(results) == 4
    for got, expected in results.values():
        for each in got:
            assert_close(each, expected)


def test_dropping_a_graph_frees_it_without_the_collector():
    gc.disable()
    try:
        graph = Forward(mlp())
        graph(flow.randn(2, 4))
        runner = weakref.ref(graph._runner)
        del graph
        assert runner() is None
    finally:
        gc.enable()


def test_share_from_uses_the_other_graphs_weights():
    first, second = Forward(mlp(0)), Forward(mlp(1))
    with pytest.raises(AssertionError, match="enable_shared"):
        second.share_from(first)
    first.enable_shared()
    with pytest.raises(AssertionError, match="other graph first"):
        second.share_from(first)
    first(flow.randn(2, 4))
    second.share_from(first)
    x = flow.randn(7, 4)
    assert_close(second(x), mlp(0)(x))


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x.sum().item(),
        lambda x: x.numpy(),
        lambda x: bool(x.sum() > 0),
        lambda x: x[x > 0],
    ],
)
def test_reading_a_value_names_the_line_and_leaves_all_usable(read):
    graph = nn.Graph.trace(lambda x, bad: read(x) if bad else x + 1)
    with pytest.raises(flow.TracingError, match=rf"calls\.py\D+{read.__code__.co_firstlineno}"):
        graph(flow.ones(2), True)
    assert not graph.is_compiled and flow.is_grad_enabled()
    assert (flow.ones(2) * 3).tolist() == [3, 3]
    assert graph(flow.ones(2), False).tolist() == [2, 2]


def test_an_error_in_a_running_job_is_an_exception():
    graph = Forward(nn.Embedding(3, 2))
    with pytest.raises(IndexError):
        graph(flow.tensor([7]))
    assert_close(graph(flow.tensor([1])), graph.model(flow.tensor([1])))


def test_graphs_do_not_nest():
    inner, x = nn.Graph.trace(flow.relu), flow.ones(2)
    inner(x)
    with pytest.raises(RuntimeError, match="do not nest"):
        nn.Graph.trace(lambda x: inner(x))(x)


def test_what_a_graph_cannot_hold():
    class Early(nn.Graph):
        def __init__(self):
            self.model = mlp()

    with pytest.raises(AttributeError, match="__init__"):
        Early()
    graph = Forward(mlp())
    for value in (flow.ones(1), flow.optim.SGD(graph.model.parameters())):
        with pytest.raises(AttributeError, match="cannot hold"):
            graph.held = value
    with pytest.raises(AttributeError, match="config"):
        graph.config = mlp()


def test_tensors_print_while_traced(capsys):
    weight = nn.Parameter(flow.ones(2))

    def body(x):
        print(x, f"{x.sum():.2f}", weight)
        raise KeyError(x)

    with pytest.raises(KeyError) as caught:
        nn.Graph.trace(body)(flow.ones(2, 3))
    text = capsys.readouterr().out
    assert "tensor(..., size=(2, 3), is_lazy=True) tensor(..., size=(), is_lazy=True)" in text
    assert "tensor(..., size=(2,), requires_grad=True)" in text
    leaked = caught.value.args[0]
    assert repr(leaked) == "tensor(..., size=(2, 3), is_lazy=True)"
    with pytest.raises(flow.TracingError):
        leaked + 1
