"""DistributedDataParallel, against one process that trains on the whole batch."""

import contextlib
import copy
import io
import time
from dataclasses import dataclass

import numpy as np
import pytest
from ranks import on_ranks

import oneflow as flow
from oneflow import distributed as dist
from oneflow import nn
from oneflow.nn.parallel import DistributedDataParallel as DDP
from oneflow.utils.checkpoint import checkpoint

BATCH, WIDTH, STEPS = 24, 6, 4
CUDA = pytest.param(2, "cuda", marks=pytest.mark.cuda)


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.c = (nn.Linear(WIDTH, WIDTH) for _ in range(3))

    def forward(self, x):
        return self.c(self.b(self.a(x).tanh()).tanh())

    def loss(self, output):
        return output.square().mean()


class Branching(Plain):
    """Each row chooses its layers, so the ranks use different ones, in different orders."""

    def __init__(self):
        super().__init__()
        self.never = nn.Linear(2, 2)

    def forward(self, x):
        paths = [(self.a, self.b), (self.b, self.a), (self.c,), ()]
        rows = []
        for row in x * flow.ones((), device=x.device, requires_grad=True):
            for layer in paths[int(row[0].item()) % 4]:
                row = layer(row).tanh()
            rows.append(row)
        return flow.stack(rows)


class TiedAndFrozen(Plain):
    def __init__(self):
        super().__init__()
        self.c.weight = self.a.weight
        self.b.weight.requires_grad = False
        self.gain = nn.Parameter(flow.rand(2, WIDTH).t())
        self.empty = nn.Parameter(flow.empty(0))

    def forward(self, x):
        return super().forward(x) @ self.gain + self.empty.sum()


@dataclass
class Pair:
    first: flow.Tensor
    rest: list


class Nested(Plain):
    def forward(self, x):
        return {"pair": Pair(self.a(x), [None, self.b(x)]), "text": "x"}

    def loss(self, output):
        return (output["pair"].first * output["pair"].rest[1]).square().mean()


class Checkpointed(Plain):
    reentrant = False

    def forward(self, x):
        x = self.a(x)
        for layer in (self.b, self.b, self.a):
            x = checkpoint(layer, x.tanh(), use_reentrant=self.reentrant)
        return self.c(x)


class Reentrant(Checkpointed):
    reentrant = True


class Normalised(nn.Sequential):
    loss = Plain.loss

    def __init__(self):
        layers = [nn.Unflatten(1, (1, 2, 3)), nn.Conv2d(1, 16, 1), nn.BatchNorm2d(16), nn.ReLU()]
        layers += [nn.Flatten(), nn.Linear(96, 3), nn.BatchNorm1d(3, momentum=None), nn.Tanh()]
        super().__init__(*layers)


MODELS = [Plain, Branching, TiedAndFrozen, Nested, Checkpointed, Reentrant, Normalised]


def batch(step, parallel, device="cpu", dtype=flow.float64):
    x = flow.rand(BATCH, WIDTH, generator=flow.Generator().manual_seed(step))
    x[:, 0] += (flow.arange(BATCH) // (BATCH // 4) + step) % 4
    return (x.chunk(dist.get_world_size())[dist.get_rank()] if parallel else x).to(device, dtype)


def make(kind, parallel, device="cpu", dtype=flow.float64, **options):
    """Only the first rank starts with the right weights."""
    flow.manual_seed(dist.get_rank() if parallel else 0)
    model = kind().to(device, dtype)
    return DDP(nn.SyncBatchNorm.convert_sync_batchnorm(model), **options) if parallel else model


def weights(model):
    state = getattr(model, "module", model).state_dict()
    return {name: value.double().cpu().numpy() for name, value in state.items()}


def sgd(model):
    # The decay moves a weight whose gradient is zero, and not one that has none.
    return flow.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=0.1)


def train(kind, parallel=False, device="cpu", micro_batches=1, set_to_none=True, **options):
    model = make(kind, parallel, device, **options)
    optimizer = sgd(model)
    for step in range(STEPS):
        optimizer.zero_grad(set_to_none)
        for index, x in enumerate(batch(step, parallel, device).chunk(micro_batches), 1):
            with (
                model.no_sync() if parallel and index < micro_batches else contextlib.nullcontext()
            ):
                model.loss(model(x)).backward()
        optimizer.step()
    return weights(model)


def assert_all_reach(results, expected, tolerance=1e-12):
    for result in results:
        assert list(result) == list(expected)
        for name, value in result.items():
            np.testing.assert_allclose(value, expected[name], 0, tolerance, err_msg=name)
            np.testing.assert_array_equal(value, results[0][name], err_msg=name)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(("size", "device"), [(1, "cpu"), (2, "cpu"), (3, "cpu"), (4, "cpu"), CUDA])
def test_ranks_reach_the_weights_of_one_process(size, device, kind):
    expected = train(kind)
    for options in ({}, {"bucket_cap_mb": 1e-4, "set_to_none": False}):
        assert_all_reach(on_ranks(size, train, kind, True, device, **options), expected)


@pytest.mark.parametrize("kind", [Branching, Reentrant])
@pytest.mark.parametrize("options", [{"use_bucket": False}, {"bucket_size": 2}])
def test_accumulation_and_oneflows_arguments(kind, options):
    results = on_ranks(2, train, kind, True, micro_batches=3, **options)
    assert_all_reach(results, train(kind, micro_batches=3))


def train_mixed(parallel, device):
    model = make(Plain, parallel, device, flow.float32)
    optimizer, scaler = sgd(model), flow.amp.GradScaler(device, init_scale=64.0)
    for step in range(STEPS):
        optimizer.zero_grad()
        with flow.autocast(device, flow.float16):
            loss = model.loss(model(batch(step, parallel, device, flow.float32)).float())
        overflows = step == 1 and (not parallel or dist.get_rank() == 1)
        scaler.scale(loss * (1e30 if overflows else 1)).backward()
        scaler.step(optimizer)
        scaler.update()
    assert scaler.get_scale() == 32
    return weights(model)


@pytest.mark.parametrize(("size", "device"), [(2, "cpu"), CUDA])
def test_all_ranks_skip_a_step_that_overflows_on_one(size, device):
    assert_all_reach(on_ranks(size, train_mixed, True, device), train_mixed(False, "cpu"), 1e-3)


class Training(nn.Graph):
    def __init__(self, model):
        super().__init__()
        self.model = model
        self.add_optimizer(sgd(model))

    def build(self, x):
        loss = self.model(x).square().mean()
        loss.backward()
        return loss


def train_graph(kind):
    model = make(kind, True)
    graph = Training(model)
    for step in range(STEPS):
        graph(batch(step, True))
    return weights(model)


@pytest.mark.parametrize("kind", [TiedAndFrozen, Normalised])
def test_in_a_graph(kind):
    assert_all_reach(on_ranks(2, train_graph, kind), train(kind))


def grads(model):
    return [each.grad for each in model.parameters()]


def assert_averaged(model, step):
    """Runs a pass, and compares its gradients with those of the whole batch."""
    whole = copy.deepcopy(model.module)
    for each, parallel in ((model, True), (whole, False)):
        each.zero_grad()
        each.loss(each(batch(step, parallel))).backward()
    for got, expected in zip(grads(model), grads(whole), strict=True):
        assert got is expected is None or flow.allclose(got, expected, 0, 1e-12)


def check_buckets():
    model = make(Plain, True, bucket_size=2)
    for step in range(2):
        assert_averaged(model, step)
    assert len({each.untyped_storage().data_ptr() for each in grads(model)}) == 3

    kept = grads(model)
    values = [each.clone() for each in kept]
    assert_averaged(model, 2)
    assert all(map(flow.equal, kept, values))

    # The last layer's average arrives while backward has yet to reach the first.
    def await_average(grad):
        end = time.monotonic() + 60
        while not flow.allclose(model.c.bias.grad, flow.full_like(model.c.bias, 1.5)):
            assert time.monotonic() < end
            time.sleep(0.001)

    model.zero_grad()
    with model.a.weight.register_hook(await_average):
        (model(batch(0, True)[0]).sum() * (dist.get_rank() + 1)).backward()

    calls = flow._C._traffic()
    with model.no_sync():
        model(batch(0, True)).sum().backward()
    flow.autograd.grad(model(batch(0, True)).sum(), model.a.weight)
    assert flow._C._traffic() == calls


def test_gradients_live_in_buckets_that_travel_during_backward():
    on_ranks(2, check_buckets)


def check_changes():
    model = make(Plain, True, bucket_size=2)
    for step, trained in enumerate((False, True, False, True)):
        model.b.requires_grad_(trained)
        assert_averaged(model, step)

    def fail(grad):
        raise KeyError("in backward")

    with model.a.weight.register_hook(fail), pytest.raises(KeyError):
        model(batch(0, True)).sum().backward()
    assert_averaged(model, 0)

    file = io.BytesIO()
    flow.save(model, file)
    for twin in (copy.deepcopy(model), flow.load(io.BytesIO(file.getvalue()), weights_only=False)):
        assert_averaged(twin, 1)

    model = make(Nested, True)
    for loss in [model.loss(model(batch(step, True))) for step in (0, 1)]:
        loss.backward()
    whole = copy.deepcopy(model.module)
    whole.zero_grad()
    sum(whole.loss(whole(batch(step, False))) for step in (0, 1)).backward()
    assert all(map(flow.allclose, grads(model)[:4], grads(whole)[:4]))


def test_freezing_errors_copies_and_passes_out_of_turn():
    on_ranks(3, check_changes)


def check_buffers():
    rank = dist.get_rank()
    for options, at_start, later in [
        ({}, 0, 0),
        ({"broadcast_buffers": False}, rank, rank),
        ({"forward_sync_buffers": False}, 0, rank),
        ({"init_sync": False}, rank, 0),
    ]:
        norm = nn.BatchNorm1d(2)
        norm.running_mean.fill_(rank)
        model = DDP(norm.eval(), **options)
        assert norm.running_mean.tolist() == [at_start] * 2
        norm.running_mean.fill_(rank)
        model(flow.ones(3, 2))
        assert norm.running_mean.tolist() == [later] * 2
    nn.init.constant_(norm.weight, rank)
    assert DDP(norm, broadcast_parameters=False).weight.tolist() == [rank] * 2


def test_what_is_copied_from_the_first_rank():
    on_ranks(2, check_buffers)


def check_subgroups():
    half, _ = dist.new_subgroups(2)
    model = DDP(nn.Linear(1, 1), process_group=half)
    model(flow.tensor([1.0 * dist.get_rank()])).backward()
    return model.weight.grad.item()


def test_in_groups():
    assert on_ranks(4, check_subgroups) == [0.5, 0.5, 2.5, 2.5]


def check_device_ids(backend):
    rank = dist.get_local_rank()
    device = rank if backend == "nccl" else 0
    group = dist.new_group(backend=backend)
    model = DDP(nn.Linear(1, 1).to(device), device_ids=[device], process_group=group)
    model(flow.tensor([1.0 * rank])).backward()
    assert model.weight.grad.device == flow.device("cuda", device)
    return model.weight.grad.item()


@pytest.mark.cuda
@pytest.mark.parametrize("backend", ["nccl", "gloo"])
def test_device_ids(backend):
    assert on_ranks(2, check_device_ids, backend) == [0.5, 0.5]


def test_the_wrapper():
    model = DDP(inner := Plain())
    assert model.module is inner and model.a is inner.a and model.loss == inner.loss
    assert list(model.state_dict()) == [f"module.{name}" for name in inner.state_dict()]
    assert not model.eval().module.training and not hasattr(model, "absent")
    for options in ({"bucket_cap_mb": -1}, {"bucket_size": 0}, {"device_ids": [0]}):
        with pytest.raises(ValueError, match=next(iter(options))):
            DDP(inner, **options)
    with pytest.raises(TypeError, match="expected a Module"):
        DDP(inner.forward)
