"""Global tensors in eager mode."""

import copy
import itertools
import pickle
import random

import numpy as np
import pytest
from layouts import S0, S1, S2, B, P, assert_equal, cpu, piece, sbps_for, spread, traffic
from ranks import on_ranks

import oneflow as flow
from oneflow import nn
from oneflow.utils import global_view

SQUARE = [[0, 1], [2, 3]]


def test_sbps_are_values():
    assert repr((S1, B(), P)) == (
        "(oneflow.sbp.split(dim=1), oneflow.sbp.broadcast, oneflow.sbp.partial_sum)"
    )
    assert pickle.loads(pickle.dumps({S1, B, P})) == {flow.sbp.split(1), B, P}
    assert isinstance(B, flow.sbp.sbp) and S0 != S1
    with pytest.warns(FutureWarning):
        assert flow.sbp.split(axis=1) == S1
    with pytest.raises(RuntimeError, match="out of range"):
        flow.sbp.split(-1)


def test_one_process_is_a_job_of_one():
    x = flow.ones(2, 3, placement=cpu(), sbp=S1)
    assert (x @ x.t()).sum().item() == 12 and x.to_local().shape == (2, 3)
    assert repr(x[0]) == (
        'tensor([1., 1., 1.], placement=oneflow.placement(type="cpu", ranks=[0]),\n'
        "       sbp=(oneflow.sbp.split(dim=0),))"
    )
    assert flow.ones(1).placement is None and flow.ones(1).sbp is None and flow.ones(1).is_local
    for old in (x.to_consistent, nn.ReLU().to_consistent, lambda: x.is_consistent):
        with pytest.raises(RuntimeError, match="is now called"):
            old()


def check_placements():
    square = flow.placement("cuda", np.arange(4).reshape(2, 2))
    assert repr(square) == 'oneflow.placement(type="cuda", ranks=[[0, 1], [2, 3]])'
    assert square.type == "cuda" and square.ranks.tolist() == SQUARE
    assert len({square, pickle.loads(pickle.dumps(square)), cpu(SQUARE), cpu()}) == 3
    assert cpu() == flow.env.all_device_placement("cpu") == cpu(range(4))
    with pytest.warns(FutureWarning):
        assert flow.placement("cpu", {0: [0, 1, 2, 3]}, (2, 2)) == cpu(SQUARE)
    for ranks in ([], [0, 0], [4], [-1], [[0, 1], [2]]):
        with pytest.raises(ValueError):
            cpu(ranks)
    for ranks in (0, "01", [0.5], [True]):
        with pytest.raises(TypeError):
            cpu(ranks)


def test_placements():
    on_ranks(4, check_placements)


def check_factories():
    makers = [
        lambda **kw: flow.zeros(5, 3, **kw),
        lambda **kw: flow.full((5, 3), 7, **kw),
        lambda **kw: flow.eye(5, 3, **kw),
        lambda **kw: flow.tensor([[1, 2], [3, 4], [5, 6]], **kw),
        lambda **kw: flow.rand(5, 3, **kw),
        lambda **kw: flow.randn(3, 2, 1031, dtype=flow.float64, **kw),
        lambda **kw: flow.randint(9, (1, 6), **kw),
        lambda **kw: flow.randperm(9, **kw),
        lambda **kw: flow.arange(7, **kw),
        lambda **kw: flow.ones(6, 5, **kw).uniform_(),
        lambda **kw: nn.functional.dropout(flow.ones(6, 5, **kw)),
    ]
    for placement, make in itertools.product([cpu([2, 0, 3]), cpu(SQUARE)], makers):
        flow.manual_seed(1)
        expected, after = make(), flow.rand(1)
        for sbp in sbps_for(placement, expected.dim()):
            flow.manual_seed(1)
            made = make(placement=placement, sbp=sbp)
            assert flow.equal(flow.rand(1), after)
            assert made.sbp == sbp
            assert_equal(made, expected)
    x = flow.ones(5, 3, placement=cpu(), sbp=S1, requires_grad=True)
    assert x.is_leaf and x.requires_grad
    assert flow.zeros_like(x).sbp == flow.randn_like(x).sbp == (S1,)
    assert x.new_ones(2).sbp == flow.arange(3, device=x.device).sbp == (B,)
    assert flow.empty(10**6, 10**6, placement=flow.placement.all("meta"), sbp=S0).to_local().is_meta


def test_factories_give_the_values_of_one_device():
    on_ranks(4, check_factories)


def draw_with_own_seed():
    flow.manual_seed(flow.env.get_rank())
    return flow.rand(3, placement=cpu(), sbp=B).to_local().tolist(), flow.rand(1).item()


def test_ranks_that_were_seeded_apart_agree_and_stay_apart():
    shared, own = zip(*on_ranks(4, draw_with_own_seed), strict=True)
    assert all(each == shared[0] for each in shared) and len(set(own)) == 4


def check_local_to_global():
    rank, value = flow.env.get_rank(), flow.arange(15.0).view(5, 3)
    for placement in (cpu([3, 1]), cpu(SQUARE)):
        for sbp in sbps_for(placement, 2):
            own = piece(value, placement, sbp)
            own = flow.zeros(7, dtype=flow.int8) if own is None else own.clone()
            assert_equal(own.to_global(placement, sbp), value)

    own = flow.full((2,), float(rank))
    assert own.to_global(cpu([2, 0, 1, 3]), B, copy=True).tolist() == [2, 2] and own[0] == rank
    whole = own.to_global(cpu(), B)
    assert own.tolist() == [0, 0]
    whole.to_local().add_(1)
    assert own.tolist() == [1, 1] and whole.to_local(copy=True).data_ptr() != own.data_ptr()
    with traffic() as moved:
        assert own.to_global(cpu(), S0, check_meta=False).shape == (8,)
    assert moved.calls == 0 and whole.to_global(sbp=B) is whole

    own = flow.ones(2, requires_grad=rank != 2)
    whole = own.to_global(cpu([0, 1, 3]), S0)
    (whole * flow.arange(6.0, device=whole.device)).sum().backward()
    assert rank == 2 or own.grad.tolist() == {0: [0, 1], 1: [2, 3], 3: [4, 5]}[rank]
    whole = spread(flow.ones(4), cpu([0, 1, 3]), S0).requires_grad_()
    (whole.to_local() * rank).sum().backward()
    assert whole.grad.tolist() == [0, 0, 1, 3]


def test_local_to_global_and_back():
    on_ranks(4, check_local_to_global)


def random_view(x, rng):
    dim = rng.randrange(max(x.dim(), 1))
    size = x.size(dim) if x.dim() else 0
    choice = rng.randrange(8) if size else 0
    if choice == 0:
        return lambda t: t.unsqueeze(0)
    if choice == 1:
        return lambda t: t.transpose(0, dim)
    if choice == 2:
        index = rng.randrange(size)
        return lambda t: t.select(dim, index)
    if choice == 3:
        part = slice(rng.randrange(size), None, rng.choice([1, 2]))
        return lambda t: t[(slice(None),) * dim + (part,)]
    if choice in (4, 5):
        first = rng.choice([n for n in range(1, size + 1) if size % n == 0])
        return lambda t: t.unflatten(dim, (first, -1))
    if choice == 6 and x.dim() > 1:
        return lambda t: t.diagonal(0, dim, dim - 1)
    return lambda t: t.flatten(max(dim - 1, 0), dim)


def check_views(count):
    rng = random.Random(0)
    for _ in range(count):
        placement = cpu(rng.choice([[0, 1], [3, 1, 0], [0, 1, 2, 3], SQUARE]))
        shape = [rng.choice([1, 4, 5, 6, 8]) for _ in range(3)]
        local = flow.arange(flow.Size(shape).numel(), dtype=flow.float64).view(shape)
        local = local.permute(rng.sample(range(3), 3)).clone()
        sbp = rng.choice(sbps_for(placement, 3))
        leaves = local.requires_grad_(), spread(local, placement, sbp).requires_grad_()
        bases = views = [leaf * 1 for leaf in leaves]
        for _ in range(rng.randrange(1, 4)):
            step = random_view(views[0], rng)
            views = [*map(step, views)]
        assert_equal(views[1], views[0])
        own = piece(views[0], placement, views[1].sbp)
        assert own is None or P in sbp or flow.equal(views[1].to_local(), own)
        for base, view in zip(bases, views, strict=True):
            view.mul_(view + 1)
            base.add_(2)
            (base.sum() + view.square().sum()).backward()
        assert bases[1].sbp == sbp
        for local, spread_out in (bases, views, [leaf.grad for leaf in leaves]):
            assert_equal(spread_out, local)


def test_views_share_memory_with_their_bases():
    on_ranks(4, check_views, 250)


def check_layouts_of_results():
    x, w = spread(flow.ones(8, 4, 12), cpu(), S0), spread(flow.ones(12, 12), cpu(), B)
    columns, rows = w.to_global(sbp=S1), w.to_global(sbp=S0)
    whole = x.to_global(sbp=B)
    with traffic() as moved:
        assert (x @ w).relu().flatten(0, 1).softmax(-1).t().sbp == (S1,)
        assert (whole @ columns).unflatten(2, (4, 3)).sbp == (S2,)
        assert (-((whole @ columns) @ rows) * 2).sum(0).sbp == x.mean().sbp == (P,)
        assert (whole + x).sbp == (S0,) and (whole + whole).sbp == (B,)
    assert moved.calls == 0
    assert whole.add_(x).sbp == (B,) and x[0].sbp == (B,)


def test_ops_keep_layouts_that_need_no_boxing():
    on_ranks(4, check_layouts_of_results)


def network():
    flow.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 16, 3),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Dropout(0.2),
        nn.Flatten(),
        nn.Linear(64, 4),
    ).double()


def check_training(optimizer_name):
    images, labels = flow.linspace(0, 99, 648).sin().view(6, 3, 6, 6).double(), flow.arange(6) % 4
    trained = []
    for is_global in (False, True):
        model, batch = network(), (images, labels)
        if is_global:
            model.to_global(cpu(), B)[6].to_global(sbp=S0)
            batch = [spread(each, cpu(), S0) for each in batch]
        optimizer = getattr(flow.optim, optimizer_name)(model.parameters(), lr=0.01)
        for _ in range(3):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch[0]), batch[1]).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
            optimizer.load_state_dict(optimizer.state_dict())
        trained.append(model)
    assert all(p.grad.sbp == p.sbp for p in model.parameters())
    for (name, local), spread_out in zip(
        trained[0].state_dict().items(), model.state_dict().values(), strict=True
    ):
        # Batch norm cancels this one, and Adam makes much of the rounding that is left.
        if name not in ("0.bias", "1.running_mean"):
            assert_equal(spread_out, local, atol=1e-9)
    twin = copy.deepcopy(model)
    assert twin[6].weight.sbp == pickle.loads(pickle.dumps(model))[6].weight.sbp == (S0,)
    assert twin.to_local()[6].weight.shape == (1, 64) and model[6].weight.is_global
    model.load_state_dict(trained[0].state_dict())
    assert_equal(model[6].weight, trained[0][6].weight)


@pytest.mark.parametrize("optimizer", ["SGD", "AdamW", "LAMB"])
def test_training_matches_one_device(optimizer):
    on_ranks(4, check_training, optimizer)


class Cube(flow.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return (x.to_local() ** 3).to_global(x.placement, x.sbp)

    @staticmethod
    def backward(ctx, grad):
        return 3 * ctx.saved_tensors[0] ** 2 * grad


def check_autograd():
    x = spread(flow.arange(5.0), cpu(), S0).requires_grad_()
    flow.utils.checkpoint.checkpoint(Cube.apply, x, use_reentrant=False).sum().backward()
    assert x.grad.tolist() == [0, 3, 12, 27, 48] and x.grad.sbp == (S0,)
    number = flow.tensor(2.0, requires_grad=True)
    (x * number).sum().backward()
    assert number.grad.is_local and number.grad.item() == 10
    y = x.exp()
    y.to_local().detach().zero_()
    if y.to_local().numel():
        with pytest.raises(RuntimeError, match="modified by an inplace"):
            y.backward(flow.ones_like(y))
    with flow.autocast("cpu"):
        assert (x[:, None] @ x[None]).dtype == flow.bfloat16


def test_autograd():
    on_ranks(4, check_autograd)


def check_global_view():
    with global_view.global_mode(True, cpu(), S0):
        assert global_view.current_global_mode() == (True, cpu(), (S0,))
        layer = nn.Linear(3, 8)
        x = flow.randn(5, 3, device="cpu").to(layer.weight.device)
        assert x.sbp == layer.weight.sbp == (S0,) and flow.tensor(1).sbp == (B,)
        with global_view.global_mode(False):
            assert flow.ones(1).is_local
        layer(x).sum().backward()
        flow.optim.Adam(layer.parameters()).step()
    assert not global_view.current_global_mode().is_enabled and flow.ones(1).is_local

    @global_view.global_mode(True, cpu(), B)
    def generate():
        yield flow.ones(1)

    assert [(each.is_global, flow.ones(1).is_global) for each in generate()] == [(True, False)]

    own = {"a": [flow.ones(2, 2), None], "b": (flow.arange(2), 7)}
    given = own if flow.env.get_rank() in (1, 2) else None
    with pytest.warns(UserWarning, match="int"):
        nest = global_view.to_global(given, cpu([2, 1]), lambda _, x: S1 if x.dim() > 1 else B)
    assert nest["a"][0].shape == (2, 4) and nest["b"][0].tolist() == [0, 1] and nest["b"][1] == 7
    back = global_view.to_local(global_view.to_global(nest["a"], cpu(), S1))
    assert back[0].shape == (2, 1) and back[1] is None


def test_global_view():
    on_ranks(4, check_global_view)


def check_bad_input():
    rank = flow.env.get_rank()
    x, other = spread(flow.ones(4, 2), cpu([0, 1]), S0), spread(flow.ones(4, 2), cpu([1, 2]), S0)
    odd = flow.int32 if rank == 1 else flow.float32
    for message, call in [
        ("one placement", lambda: x + other),
        ("one placement", lambda: x.sum() + other.sum()),
        ("global or all local", lambda: x + flow.ones(4, 2)),
        ("global or all local", lambda: flow.ones(4, 2).copy_(x)),
        ("global or all local", lambda: flow.add(x, x, out=flow.ones(4, 2))),
        ("out of range", lambda: x.to_global(sbp=S2)),
        ("out of range", lambda: flow.ones(2).to_global(cpu(), S1)),
        ("out of range", lambda: flow.ones(2, placement=cpu(), sbp=S1)),
        ("one sbp for each", lambda: x.to_global(cpu(SQUARE))),
        ("do not fit", lambda: flow.ones(rank + 1).to_global(cpu(), S0)),
        ("do not fit", lambda: flow.ones(2, rank + 1).to_global(cpu([0, 1]), S0)),
        ("do not fit", lambda: flow.ones([2] * (rank + 1)).to_global(cpu(), B)),
        ("int32", lambda: flow.ones(2, dtype=odd).to_global(cpu(), B)),
        ("requires grad", lambda: flow.ones(2, requires_grad=rank == 0).to_global(cpu(), S0)),
        ("another placement or sbp", lambda: flow.ones(2).to_global(cpu(), P if rank else B)),
        ("another placement or sbp", lambda: x.to_global(sbp=P if rank else B, check_meta=True)),
        ("to_local", x.data_ptr),
        ("local tensor", lambda: flow.distributed.all_reduce(x)),
        ("cannot be resized", lambda: x.resize_(9, 9)),
    ]:
        with pytest.raises(RuntimeError, match=message):
            call()
    for call in (lambda: flow.ones(1).to_global(cpu()), lambda: flow.ones(1, sbp=B)):
        with pytest.raises(ValueError, match="placement"):
            call()
    for call in (lambda: x.to_global("cpu"), lambda: x.to_global(sbp=0), lambda: flow.to_local(1)):
        with pytest.raises(TypeError):
            call()
    assert (x * 2).sum().item() == 16


def test_bad_input_raises_on_every_rank():
    on_ranks(4, check_bad_input)
