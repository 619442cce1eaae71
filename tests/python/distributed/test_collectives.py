"""Each collective, against what one process computes from all ranks' inputs."""

import functools
import operator
import threading
from datetime import timedelta

import pytest
from ranks import on_ranks

import oneflow as flow
from oneflow import distributed as dist
from oneflow import nn

FLOATS = [flow.float16, flow.bfloat16, flow.float32, flow.float64]
INTEGERS = [flow.uint8, flow.int8, flow.int16, flow.int32, flow.int64]
DTYPES = [flow.bool, *INTEGERS, *FLOATS]
Op = dist.ReduceOp
COMBINE = {
    Op.SUM: operator.add,
    Op.PRODUCT: operator.mul,
    Op.MIN: flow.minimum,
    Op.MAX: flow.maximum,
    Op.BAND: operator.and_,
    Op.BOR: operator.or_,
    Op.BXOR: operator.xor,
}
# Nothing, what travels with its signature, one round, and several.
LENGTHS = [0, 5, 3001, 700_001]

jobs = pytest.mark.parametrize(
    ("size", "device"),
    [
        (1, "cpu"),
        (2, "cpu"),
        (3, "cpu"),
        (4, "cpu"),
        pytest.param(2, "cuda", marks=pytest.mark.cuda),
    ],
)


def data(rank, shape, dtype=flow.float32, device="cpu"):
    """Small whole numbers, whose sums and products are exact in every dtype."""
    generator = flow.Generator().manual_seed(rank)
    return flow.randint(0, 4, shape, generator=generator).to(device, dtype)


def place():
    return dist.get_rank(), dist.get_world_size()


def reduced(op, shape, dtype=flow.float32, ranks=None):
    parts = [data(rank, shape, dtype) for rank in ranks or range(dist.get_world_size())]
    return functools.reduce(COMBINE[op], parts)


def same(got, expected):
    assert got.dtype == expected.dtype and flow.equal(got.cpu(), expected.cpu()), (got, expected)


def check_reductions(device):
    rank, size = place()
    for dtype in DTYPES:
        for op in list(COMBINE)[: 4 if dtype in FLOATS else None]:
            for shape in ([], [2, 300], [4200]):
                x = data(rank, shape, dtype, device)
                dist.all_reduce(x, op)
                same(x, reduced(op, shape, dtype))
    for dtype in FLOATS:
        x = flow.full([3], 60000.0, dtype=dtype, device=device)
        dist.all_reduce(x, Op.AVG)
        same(x, flow.full([3], 60000.0, dtype=dtype))
    x = flow.tensor([float("nan") if rank == size - 1 else 1.0])
    dist.all_reduce(x, Op.MAX)
    assert x.isnan().all()
    flow.manual_seed(rank)
    sums = [flow.randn(length, device=device) for length in (100, 100_000)]
    for x in sums:
        dist.all_reduce(x)
    return [x.cpu().numpy().tobytes() for x in sums]


@jobs
def test_every_reduction_of_every_dtype_gives_all_ranks_the_same_bits(size, device):
    first, *others = on_ranks(size, check_reductions, device)
    assert all(other == first for other in others)


def check_each_collective(device, async_op):
    rank, size = place()
    last = size - 1

    def call(function, *args, **kwargs):
        work = function(*args, **kwargs, async_op=async_op)
        assert work.wait() and work.is_success() if async_op else work is None

    cases = [(n, flow.float32) for n in LENGTHS[: 4 if device == "cpu" else 3]]
    for n, dtype in cases + [(3, dtype) for dtype in DTYPES]:
        everyone = [data(r, [size, n], dtype) for r in range(size)]
        total, own = functools.reduce(operator.add, everyone), everyone[rank].to(device)

        call(dist.all_reduce, x := own.clone())
        same(x, total)
        call(dist.broadcast, x := own.clone(), last)
        same(x, everyone[last])
        call(dist.reduce, x := own.clone(), last)
        same(x, total if rank == last else own)
        call(dist.all_gather, parts := [flow.empty_like(own) for _ in everyone], own)
        same(flow.stack(parts), flow.stack(everyone))
        call(dist.all_gather_into_tensor, x := own.new_empty(size * size, n), own)
        same(x, flow.cat(everyone))
        call(dist.reduce_scatter, x := own.new_empty(n), list(own))
        same(x, total[rank])
        call(dist.reduce_scatter_tensor, x := own.new_empty(n), own)
        same(x, total[rank])
        x = own.clone()
        call(dist.gather, own[0], list(x) if rank == last else None, last)
        same(x, flow.stack(everyone)[:, 0] if rank == last else own)
        call(dist.scatter, x := own.new_empty(n), list(own) if rank == 0 else None)
        same(x, everyone[0][rank])
        call(dist.all_to_all, list(x := flow.empty_like(own)), list(own))
        same(x, flow.stack(everyone)[:, rank])
        call(dist.all_to_all_single, x := own.clone(), x)
        same(x, flow.stack(everyone)[:, rank])
        call(dist.barrier)


@jobs
@pytest.mark.parametrize("async_op", [False, True])
def test_each_collective(size, device, async_op):
    on_ranks(size, check_each_collective, device, async_op)


def check_layouts(device):
    rank, size = place()
    for async_op in (False, True):
        x = data(rank, [4, 6], device=device)
        dist.all_reduce(x.t()[::2], async_op=async_op)
        dist.barrier()
        same(x[:, ::2], reduced(Op.SUM, [4, 6])[:, ::2])
        same(x[:, 1::2], data(rank, [4, 6])[:, 1::2])

        whole = data(rank, [size, 3], device=device)
        dist.all_gather_into_tensor(whole, whole[rank], async_op=async_op)
        dist.barrier()
        same(whole, flow.stack([data(r, [size, 3])[r] for r in range(size)]))

    uneven = [flow.empty(r * 700, 2, device=device) for r in range(size)]
    dist.all_gather(uneven, data(rank, [rank * 700, 2], device=device))
    same(flow.cat(uneven), flow.cat([data(r, [r * 700, 2]) for r in range(size)]))
    dist.reduce_scatter(x := flow.empty_like(uneven[rank]), uneven)
    same(x, uneven[rank] * size)
    x = flow.empty(rank * size, 2, device=device)
    sent = flow.full([sum(range(size)), 2], float(rank), device=device)
    dist.all_to_all_single(x, sent, [rank] * size, list(range(size)))
    assert x[:, 0].tolist() == [r for r in range(size) for _ in range(rank)]

    weight = nn.Parameter(flow.ones(2, device=device))
    loss = weight.square().sum().exp()
    dist.all_reduce(weight)
    dist.broadcast(loss, 0)
    loss.backward()
    assert weight.tolist() == [size, size] and weight.is_leaf


@jobs
def test_strides_overlaps_and_uneven_parts(size, device):
    on_ranks(size, check_layouts, device)


def check_messages(device):
    rank, size = place()
    after, before = (rank + 1) % size, (rank - 1) % size
    for n in LENGTHS:
        x, y = data(rank, [n], device=device), flow.empty(n, 2, device=device)[:, 0]
        works = dist.batch_isend_irecv(
            [dist.P2POp(dist.irecv, y, before), dist.P2POp(dist.isend, x, after)]
        )
        x.zero_()
        assert all(work.wait() for work in works)
        same(y, data(before, [n]))

        # Everyone sends first, and takes the messages in another order.
        works = [dist.isend(data(tag, [n], device=device), after, tag=tag) for tag in (1, 2)]
        for tag in (2, 1):
            assert dist.recv(x, before, tag=tag) == before
            same(x, data(tag, [n]))

    with pytest.raises(NotImplementedError, match="view_as_real"):
        flow.comm.send(flow.tensor([1j]), after)
    for dtype in DTYPES:
        flow.comm.send(data(rank, [2, 3000], dtype, device), after)
        flow.comm.send(data(rank, [], dtype, device), after, send_meta=False)
    for dtype in DTYPES:
        same(x := flow.comm.recv(before), data(before, [2, 3000], dtype))
        same(flow.comm.recv(before, [], dtype, device), data(before, [], dtype))
        assert x.device.type == device

    x = flow.tensor([rank], device=device)
    if rank > 0:
        dist.send(x, 0)
    else:
        assert sorted((dist.recv(x), x.item()) for _ in range(1, size)) == [
            (r, r) for r in range(1, size)
        ]


@pytest.mark.parametrize(("size", "device"), jobs.args[1][1:])
def test_messages(size, device):
    on_ranks(size, check_messages, device)


def check_objects():
    rank, size = place()
    items = [{"rank": r, "text": "é" * (r * 5000)} for r in range(size)]
    dist.all_gather_object(got := [None] * size, items[rank])
    assert got == items
    dist.gather_object(items[rank], got := [None] * size if rank == 0 else None)
    assert got == (items if rank == 0 else None)
    dist.scatter_object_list(got := [None], items if rank == size - 1 else None, size - 1)
    assert got == [items[rank]]
    dist.broadcast_object_list(got := [items[rank], flow.tensor([rank])], size - 1)
    assert got[0] == items[-1] and got[1].tolist() == [size - 1]
    if rank == 2:
        dist.send_object_list(items, 1)
    elif rank == 1:
        assert dist.recv_object_list(got := [None] * size) == 2
        assert got == items


@pytest.mark.parametrize("size", [1, 3])
def test_objects(size):
    on_ranks(size, check_objects)


def check_groups():
    rank = dist.get_rank()
    # Only members ask for this one.
    if rank > 0:
        group = dist.new_group([3, 1, 2], sort_ranks=False)
        assert dist.get_process_group_ranks(group) == [3, 1, 2]
        assert dist.get_global_rank(group, dist.get_rank(group)) == rank
        dist.all_gather_into_tensor(x := flow.empty(3), flow.tensor([1.0 * rank]), group)
        assert x.tolist() == [3, 1, 2]
        dist.broadcast(x := flow.tensor(rank), group=group, group_src=0)
        assert x.item() == 3

    evens = dist.new_group([2, 0])
    if rank % 2:
        assert evens == dist.GroupMember.NON_GROUP_MEMBER and dist.get_rank(evens) == -1
        with pytest.warns(UserWarning, match="not in the group"):
            assert dist.all_reduce(flow.ones(1), group=evens) is None
    else:
        dist.all_reduce(x := data(rank, [5]), group=evens)
        same(x, reduced(Op.SUM, [5], ranks=[0, 2]))
        dist.destroy_process_group(evens)
        with pytest.raises(ValueError, match="destroyed"):
            dist.barrier(evens)
    half, halves = dist.new_subgroups(2)
    assert len(halves) == 2 and half.ranks == (rank // 2 * 2, rank // 2 * 2 + 1)

    # Groups are ordered apart, in the background and on threads.
    groups = [dist.new_group(), dist.new_group()]
    tensors = [flow.ones(2000), flow.ones(3)]
    pairs = list(zip(tensors, groups, strict=True))[:: 1 if rank % 2 else -1]
    for work in [dist.all_reduce(x, group=group, async_op=True) for x, group in pairs]:
        work.wait()
    threads = [threading.Thread(target=dist.all_reduce, args=(x, Op.SUM, g)) for x, g in pairs]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert all(x.eq(16).all() for x in tensors)


def test_groups():
    on_ranks(4, check_groups)


def check_waiting():
    x = flow.ones(1)
    if dist.get_rank() == 0:
        work = dist.all_reduce(x, async_op=True)
        with pytest.raises(dist.DistBackendError, match="not done"):
            work.wait(timedelta(milliseconds=10))
        assert not work.is_completed()
        dist.send(flow.ones(1), 1)
        assert work.result()[0] is x and work.is_completed()
    else:
        dist.recv(flow.ones(1), 0)
        dist.all_reduce(x)
    assert x.item() == 2


def test_work_goes_on_in_the_background():
    on_ranks(2, check_waiting)


class Communicating(nn.Graph):
    def build(self, x):
        rank, size = place()
        total, gathered, passed = x * 2, x.new_empty(size, 3), flow.empty_like(x)
        dist.all_reduce(total)
        dist.all_reduce(x.clone())
        dist.all_gather_into_tensor(gathered, total + rank, async_op=True).wait()
        receiving = dist.irecv(passed, (rank - 1) % size)
        dist.send(x, (rank + 1) % size)
        receiving.wait()
        dist.barrier()
        return gathered, passed


def check_graph(device):
    rank, size = place()
    graph = Communicating()
    for step in range(3):
        calls, _ = flow._C._traffic()
        gathered, passed = graph(data(rank, [3], device=device) + step)
        assert flow._C._traffic()[0] == calls + 6
        total = (reduced(Op.SUM, [3]) + step * size) * 2
        same(gathered, total + flow.arange(size)[:, None])
        same(passed, data((rank - 1) % size, [3]) + step)
    with pytest.raises(RuntimeError, match="communicates with other ranks cannot be saved"):
        graph.runtime_state_dict()


@pytest.mark.parametrize(("size", "device"), jobs.args[1][2::2])
def test_collectives_in_a_graph(size, device):
    on_ranks(size, check_graph, device)


def check_oneflow_api():
    rank, size = flow.env.get_rank(), flow.env.get_world_size()
    assert (flow.env.get_local_rank(), flow.env.get_node_size()) == (rank, 1)
    parts = [flow.tensor([10 * rank + r]) for r in range(size)]
    flow.comm.scatter(x := flow.tensor([0]), parts, src=1)
    flow.comm.gather(x, parts)
    assert flow.cat(parts).tolist() == [10, 11]
    before = flow._C._traffic()
    flow.comm.all_reduce(flow.ones(100))
    assert flow._C._traffic() == (before[0] + 1, before[1] + 400)
    return rank, size


def test_flow_comm_and_flow_env():
    assert on_ranks(2, check_oneflow_api) == [(0, 2), (1, 2)]


X = flow.ones(2, 3)


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (TypeError, lambda: dist.all_reduce([1.0])),
        (TypeError, lambda: dist.all_reduce(X, "sum")),
        (TypeError, lambda: dist.all_reduce(X, group="world")),
        (RuntimeError, lambda: dist.all_reduce(X, Op.BXOR)),
        (RuntimeError, lambda: dist.all_reduce(X.bool(), Op.AVG)),
        (ValueError, lambda: dist.broadcast(X)),
        (ValueError, lambda: dist.broadcast(X, 1)),
        (ValueError, lambda: dist.reduce(X, group_dst=-1)),
        (ValueError, lambda: dist.all_gather([X, X], X)),
        (ValueError, lambda: dist.all_gather([X.t()], X)),
        (ValueError, lambda: dist.all_gather([X.double()], X)),
        (TypeError, lambda: dist.all_gather(X, X)),
        (ValueError, lambda: dist.all_gather_into_tensor(X[0], X)),
        (ValueError, lambda: dist.gather(X)),
        (ValueError, lambda: dist.all_to_all_single(X, X, [1], [1])),
        (ValueError, lambda: dist.all_to_all([X[0]], [X])),
        (ValueError, lambda: dist.send(X, 0)),
        (ValueError, lambda: dist.recv(X)),
        (ValueError, lambda: flow.comm.recv(0, [2])),
        (ValueError, lambda: dist.new_group([0, 0])),
        (ValueError, lambda: dist.new_group([1])),
        (ValueError, lambda: dist.all_gather_object([], 1)),
        (TypeError, lambda: dist.barrier(timeout=3)),
        (ValueError, lambda: dist.init_process_group("mpi")),
        (ValueError, lambda: dist.init_process_group(init_method="tcp://127.0.0.1")),
        (ValueError, lambda: dist.init_process_group(rank=2, world_size=2)),
    ],
)
def test_bad_arguments(error, call):
    with pytest.raises(error) as raised:
        call()
    assert not str(raised.value).startswith("_"), "it names a private function"
    assert X.eq(1).all() and not dist.is_initialized()
