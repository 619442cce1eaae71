"""A small ResNet trains on the GPU as it does on the CPU, eagerly and as a graph."""

import pytest
from cuda_cases import emulated_only, emulator_count, small_resnet

import oneflow as flow
from oneflow import nn

pytestmark = pytest.mark.cuda
STEPS = 5


@pytest.fixture(autouse=True)
def full_precision():
    flow.backends.cudnn.allow_tf32 = False
    yield
    flow.backends.cudnn.allow_tf32 = True
    flow.backends.cuda.enable_graph_replay(True)


class Training(nn.Graph):
    def __init__(self, model, optimizer, schedule=None):
        super().__init__()
        self.model = model
        self.add_optimizer(optimizer, lr_sch=schedule)

    def build(self, images, labels):
        loss = nn.functional.cross_entropy(self.model(images), labels)
        loss.backward()
        return loss


def eager_step(model, optimizer, schedule):
    def step(images, labels):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        schedule.step()
        return loss

    return step


def trainer(device, make_step):
    model = small_resnet().to(device)
    optimizer = flow.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, dampening=0.1)
    return model, make_step(model, optimizer, flow.optim.lr_scheduler.ExponentialLR(optimizer, 0.7))


def batches(device, count=STEPS):
    source = flow.Generator().manual_seed(1)
    return [
        (
            flow.randn(4, 3, 12, 12, generator=source).to(device),
            flow.randint(0, 5, (4,), generator=source).to(device),
        )
        for _ in range(count)
    ]


def train(device, make_step):
    model, step = trainer(device, make_step)
    flow.manual_seed(2)
    losses = [step(*batch).detach() for batch in batches(device)]
    return [value.cpu().double() for value in (*losses, *model.state_dict().values())]


def assert_close(found, expected):
    for a, b in zip(found, expected, strict=True):
        assert flow.allclose(a, b, rtol=1e-4, atol=1e-5)


def accumulating(*arguments):
    graph = Training(*arguments)
    graph.config.set_gradient_accumulation_steps(2)
    graph.set_grad_scaler(flow.amp.GradScaler(growth_interval=2))
    return graph


@pytest.mark.parametrize("make_step", [eager_step, Training])
def test_training_matches_the_cpu(make_step):
    assert_close(train("cuda", make_step), train("cpu", eager_step))


def test_accumulation_and_loss_scaling_match_the_cpu():
    assert_close(train("cuda", accumulating), train("cpu", accumulating))


def test_inference_follows_weights_that_change_between_replays():
    model, (images, _) = small_resnet().cuda().eval(), batches("cuda", 1)[0]
    compiled = flow.compile(model, fullgraph=True)
    with flow.no_grad():
        for turn in range(6):
            if turn == 3:
                model[1].weight.mul_(2)
            if turn == 4:
                model[-1].bias.data = model[-1].bias + 1
            assert_close([compiled(images + turn)], [model(images + turn)])


def test_mixed_precision_trains():
    model, (images, labels) = small_resnet().cuda(), batches("cuda", 1)[0]
    optimizer, scaler, losses = flow.optim.Adam(model.parameters(), 0.03), flow.amp.GradScaler(), []
    for _ in range(12):
        optimizer.zero_grad()
        with flow.autocast("cuda"):
            logits = model(images)
            loss = nn.functional.cross_entropy(logits, labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        losses.append(loss.item())
    assert logits.dtype == flow.float16 and losses[-1] < 0.8 * losses[0]


def test_amp_in_a_graph_lowers_the_gpus_ops():
    class Lowered(nn.Graph):
        def build(self, x):
            return x @ x

    graph = Lowered()
    graph.config.enable_amp(dtype=flow.bfloat16)
    assert graph(flow.ones(4, 4, device="cuda")).dtype == flow.bfloat16


def test_a_graph_may_span_devices_and_read_host_scalars():
    scale = flow.tensor(2.0)
    graph = nn.Graph.trace(
        lambda x: ((x + 1).cuda() * scale + flow.tensor([1.0], device="cuda")).cpu() - 3
    )
    for turn in range(3):
        scale += 1
        assert graph(flow.ones(2)).tolist() == [2 * (3 + turn) - 2] * 2


@emulated_only
def test_an_eager_step_never_waits_for_the_device():
    _, step = trainer("cuda", eager_step)
    first, second = batches("cuda", 2)
    step(*first)
    before = emulator_count("syncs")
    loss = step(*second)
    assert emulator_count("syncs") == before
    assert loss.item() > 0 and emulator_count("syncs") == before + 1


@emulated_only
@pytest.mark.parametrize("replay", [True, False])
def test_a_graph_is_replayed_without_launching_kernels(replay):
    flow.backends.cuda.enable_graph_replay(replay)
    _, graph = trainer("cuda", Training)
    *warm_up, last = batches("cuda", 4)
    for batch in warm_up:
        graph(*batch)
    names = ("launches", "library_calls", "graph_launches", "syncs")
    before = [emulator_count(name) for name in names]
    graph(*last)
    launches, calls, replays, syncs = (
        emulator_count(n) - b for n, b in zip(names, before, strict=True)
    )
    assert syncs == 0 and (launches + calls == 0) == replay and replays == (2 if replay else 0)
    assert "fused(batch_norm, add, relu)" in graph.to_dot()


@pytest.mark.parametrize("devices", [("cpu", "cuda:0"), ("cuda:0", "cpu"), ("cuda:1", "cuda:0")])
@pytest.mark.parametrize("as_graph", [False, True])
def test_one_optimizer_trains_a_model_that_spans_devices(devices, as_graph):
    if flow.cuda.device_count() < 2 and "cuda:1" in devices:
        pytest.skip("needs two GPUs")

    class Split(nn.Sequential):
        def forward(self, x):
            for layer in self:
                x = layer(x.to(layer.weight.device)).tanh()
            return x.cpu()

    def trained(devices, as_graph):
        flow.manual_seed(0)
        model = Split(*(nn.Linear(4, 4).to(device) for device in devices))
        clipping = {"clip_grad_max_norm": 0.1, "clip_grad_norm_type": 2.0}
        optimizer = flow.optim.Adam([{"params": model.parameters(), **clipping}], lr=0.1)
        graph, scaler = Training(model, optimizer), flow.amp.GradScaler()
        graph.set_grad_scaler(scaler)
        for _ in range(3):
            x, labels = flow.randn(5, 4), flow.randint(0, 4, (5,))
            if as_graph:
                graph(x, labels)
                continue
            optimizer.zero_grad()
            scaler.scale(nn.functional.cross_entropy(model(x), labels)).backward()
            scaler.unscale_(optimizer)
            optimizer.clip_grad()
            scaler.step(optimizer)
            scaler.update()
        return [param.detach().cpu() for param in model.parameters()]

    assert_close(trained(devices, as_graph), trained(("cpu", "cpu"), False))
