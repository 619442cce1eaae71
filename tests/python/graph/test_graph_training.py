"""Training in a graph takes the steps that eager training takes."""

import copy
import io
import math

import pytest
from graph_cases import Train, assert_close, assert_same_state, batches, eager_step, loss_of, mlp

import oneflow as flow
from oneflow import nn, optim
from oneflow.nn.graph import GraphModule
from oneflow.optim import lr_scheduler as lr
from oneflow.utils.checkpoint import checkpoint

OPTIMIZERS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.9, "dampening": 0.5}),
    ("Adam", {"amsgrad": True, "weight_decay": 0.1}),
    ("AdamW", {"maximize": True}),
    ("RMSprop", {"momentum": 0.5, "centered": True}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.1}),
    ("Adadelta", {}),
    ("LAMB", {"weight_decay": 0.1}),
]

SCHEDULERS = {
    "ChainedScheduler": lambda o: lr.ChainedScheduler([lr.StepLR(o, 3), lr.LinearLR(o)]),
    "ConstantLR": lr.ConstantLR,
    "CosineAnnealingLR": lambda o: lr.CosineAnnealingLR(o, 7),
    "CosineAnnealingWarmRestarts": lambda o: lr.CosineAnnealingWarmRestarts(o, 3, 2),
    "CosineDecayLR": lambda o: lr.CosineDecayLR(o, 9),
    "CyclicLR": lambda o: lr.CyclicLR(o, 0.01, 0.1, 3),
    "ExponentialLR": lambda o: lr.ExponentialLR(o, 0.8),
    "LambdaLR": lambda o: lr.LambdaLR(o, lambda step: 1 / (1 + step)),
    "LinearLR": lr.LinearLR,
    "MultiStepLR": lambda o: lr.MultiStepLR(o, [2, 8]),
    "MultiplicativeLR": lambda o: lr.MultiplicativeLR(o, lambda step: 0.9),
    "OneCycleLR": lambda o: lr.OneCycleLR(o, 0.1, 20),
    "PolynomialLR": lambda o: lr.PolynomialLR(o, 9),
    "SequentialLR": lambda o: lr.SequentialLR(o, [lr.LinearLR(o), lr.StepLR(o, 2)], [4]),
    "StepLR": lambda o: lr.StepLR(o, 4, 0.5),
    "WarmupLR": lambda o: lr.WarmupLR(lr.ExponentialLR(o, 0.9)),
}


def learner(name="SGD", seed=0, **options):
    model = mlp(seed)
    return model, getattr(optim, name)(model.parameters(), **{"lr": 0.02, **options})


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
def test_each_optimizer(name, options):
    (model, optimizer), eager = learner(name, **options), learner(name, **options)
    graph = Train(model, optimizer)
    for step, (x, y) in enumerate(batches(30)):
        if step % 10 == 9:  # A short batch, and then an eager step on the same state.
            assert_close(graph(x[:3], y[:3]), eager_step(*eager, x[:3], y[:3]), 1e-4)
            assert_close(eager_step(model, optimizer, x, y), eager_step(*eager, x, y), 1e-4)
        assert_close(graph(x, y), eager_step(*eager, x, y), 1e-4)
    assert_same_state(model, eager[0], 1e-4)
    assert graph.training and graph.traces == 2


@pytest.mark.parametrize("name", SCHEDULERS)
def test_each_scheduler_and_resuming_it(name):
    def make(seed):
        model, optimizer = learner(seed=seed, momentum=0.9)
        return Train(model, optimizer, SCHEDULERS[name](optimizer))

    graph, eager = make(0), learner(momentum=0.9)
    scheduler = SCHEDULERS[name](eager[1])
    for step, (x, y) in enumerate(batches(14)):
        if step == 6:
            flow.save(graph.state_dict(), saved := io.BytesIO())
            graph = make(1)
            graph.load_state_dict(flow.load(io.BytesIO(saved.getvalue())))
        assert_close(graph(x, y), eager_step(*eager, x, y))
        scheduler.step()
    assert_same_state(graph.model, eager[0])
    assert graph.traces == 1


def load_a_copy(model, optimizer):
    optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))


@pytest.mark.parametrize(
    ("change", "traces"),
    [
        (lambda m, o: o.param_groups[0].update(lr=0.1, betas=(0.5, 0.6), weight_decay=0.2), 1),
        (lambda m, o: o.param_groups[0].update(amsgrad=True), 2),
        (lambda m, o: o.add_param_group({"params": m[2].parameters()}), 2),
        (lambda m, o: m[0].weight.requires_grad_(False), 2),
        (lambda m, o: o.state.clear(), 2),
        (load_a_copy, 2),
    ],
)
def test_a_change_between_steps(change, traces):
    ours, eager = [(model, optim.Adam(model[0].parameters(), 0.02)) for model in (mlp(), mlp())]
    graph = Train(*ours)
    for step, (x, y) in enumerate(batches(6)):
        if step == 3:
            change(*ours), change(*eager)
        eager[0].zero_grad()
        assert_close(graph(x, y), eager_step(*eager, x, y))
    assert_same_state(ours[0], eager[0])
    assert_close(*(o.state[m[0].bias]["exp_avg"] for m, o in (ours, eager)))
    assert graph.traces == traces


@pytest.mark.parametrize("order", [1, 2, math.inf])
def test_clipping_and_rate_by_group(order):
    model, eager = mlp(), mlp()
    clipped = {"clip_grad_max_norm": 0.05, "clip_grad_norm_type": order}
    groups = [
        {"params": model[0].parameters(), **clipped},
        {"params": model[2].parameters(), "lr_scale": 2},
    ]
    ours = optim.SGD(groups, 0.1)
    graph = Train(model, ours)
    optimizer = optim.SGD(
        [{"params": eager[0].parameters()}, {"params": eager[2].parameters(), "lr": 0.2}], 0.1
    )
    for step, (x, y) in enumerate(batches(10)):
        limit = ours.param_groups[0]["clip_grad_max_norm"] = 0.05 if step < 5 else 0.02
        graph(x, y)
        optimizer.zero_grad()
        loss_of(eager, x, y).backward()
        assert nn.utils.clip_grad_norm_(eager[0].parameters(), limit, order) > limit
        optimizer.step()
    assert_same_state(model, eager)
    assert graph.traces == 1


def test_a_dynamic_scale_skips_grows_and_resumes():
    def parts(seed):
        model, optimizer = learner("Adam", seed)
        scaler = flow.amp.GradScaler(init_scale=64.0, growth_interval=3)
        return model, optimizer, lr.ExponentialLR(optimizer, 0.9), scaler

    ours, (model, optimizer, scheduler, scaler) = parts(0), parts(0)
    graph, scales = Train(*ours), set()
    for step, (x, y) in enumerate(batches(16)):
        if step == 10:
            saved, ours = graph.state_dict(), parts(1)
            graph = Train(*ours)
            graph.load_state_dict(saved)
        overflows = step in (0, 5, 8)
        y[0, 0] = math.inf if overflows else 0
        optimizer.zero_grad()
        loss = loss_of(model, x, y)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        if not overflows:
            scheduler.step()
        assert_close(graph(x, y), loss)
        assert ours[3].state_dict() == scaler.state_dict()
        scales.add(scaler.get_scale())
    assert_same_state(ours[0], model)
    assert len(scales) > 2 and graph.state_dict()["System-Train-TrainStep"].tolist() == [13]


def test_the_scale_stops_falling_at_one():
    scaler, (x, y) = flow.amp.GradScaler(init_scale=4.0), batches(1)[0]
    graph = Train(*learner(), scaler=scaler)
    for _ in range(5):
        graph(x, y * math.inf)
    assert scaler.get_scale() == 1
    assert_same_state(graph.model, mlp())


@pytest.mark.parametrize("scaler", [None, flow.amp.StaticGradScaler(128)])
def test_accumulation(scaler):
    def make():
        model = mlp().insert(1, nn.BatchNorm1d(8))
        return model, optim.SGD(model.parameters(), 0.05, 0.9)

    graph, (model, optimizer) = Train(*make(), scaler=scaler), make()
    graph.config.set_gradient_accumulation_steps(3)
    for x, y in batches(8, size=12):
        optimizer.zero_grad()
        losses = flow.stack(
            [loss_of(model, *part) for part in zip(x.chunk(3), y.chunk(3), strict=True)]
        )
        losses.mean().backward()
        optimizer.step()
        assert_close(graph(x, y), losses)
    assert_same_state(graph.model, model)
    with pytest.raises(RuntimeError, match="3 equal parts"):
        graph(x[:4], y[:4])


@pytest.mark.parametrize("dtype", [flow.bfloat16, flow.float16])
def test_amp(dtype):
    graph, (model, optimizer), full = Train(*learner()), learner(), learner()
    graph.config.enable_amp(dtype=dtype)
    for x, y in batches(5):
        optimizer.zero_grad()
        with flow.autocast("cpu", dtype):
            loss = loss_of(model, x, y)
        loss.backward()
        optimizer.step()
        got = graph(x, y)
        assert_close(got, loss, 2e-3)
        assert got.item() != eager_step(*full, x, y).item()
    assert_same_state(graph.model, model, 2e-3)
    assert str(dtype).partition(".")[2] + "[8, 8]" in graph.to_dot(optimized=False)


class Checkpointed(nn.Sequential):
    def forward(self, x):
        return checkpoint(super().forward, x)


@pytest.mark.parametrize("how", ["setting", "function"])
@pytest.mark.parametrize("momentum", [0.1, None])
def test_checkpointing_saves_memory_and_changes_no_result(how, momentum):
    def train(block, setting):
        flow.manual_seed(0)
        blocks = [
            block(
                nn.Linear(4, 64),
                nn.BatchNorm1d(64, momentum=momentum),
                nn.Tanh(),
                nn.Linear(64, 4),
                nn.Dropout(),
            )
            for _ in range(6)
        ]
        model = nn.Sequential(*blocks, nn.Linear(4, 3))
        graph = Train(model, optim.SGD(model.parameters(), 0.01))
        for proxy in graph.model[:-1]:
            proxy.to(GraphModule).activation_checkpointing = setting
        for x, y in batches(3, size=256):
            graph(x, y)
        return model, graph._runner.latest().plan.stats()["arena_bytes"]

    plain, plain_bytes = train(nn.Sequential, None)
    model, used = train(nn.Sequential, True) if how == "setting" else train(Checkpointed, None)
    assert_same_state(model, plain, 1e-4)
    assert used < 0.6 * plain_bytes


@pytest.mark.parametrize("mode", [flow.no_grad, flow.inference_mode])
def test_a_graph_trains_in_any_grad_mode(mode):
    (model, optimizer), eager = learner("Adam"), learner("Adam")
    graph = Train(model, optimizer)
    for x, y in batches(3):
        with mode():
            graph(x, y)
            assert not flow.is_grad_enabled()
        eager_step(*eager, x, y)
    for each in ((model, optimizer), eager):
        eager_step(*each, x, y)
    assert_same_state(model, eager[0])


def test_eager_gradients_are_neither_used_nor_changed():
    (model, optimizer), eager, (x, y) = learner(), learner(), batches(1)[0]
    model[0].bias.grad = flow.ones(8)
    Train(model, optimizer)(x, y)
    eager_step(*eager, x, y)
    assert_same_state(model, eager[0])
    assert model[0].bias.grad.tolist() == [1] * 8 and model[0].weight.grad is None


def penalised(model, x, y):
    x = x.detach().requires_grad_()
    out = model(x)
    (slope,) = flow.autograd.grad(out.sum(), x, create_graph=True)
    slope.square().mean().backward(retain_graph=True)
    return (out - y).square()


def test_several_passes_and_a_loss_with_many_elements():
    class Penalised(Train):
        def build(self, x, y):
            penalised(self.model, x, y).backward()

    graph = Penalised(*learner(), scaler=flow.amp.StaticGradScaler(256))
    model, optimizer = learner()
    for x, y in batches(5):
        graph(x, y)
        optimizer.zero_grad()
        penalised(model, x, y).mean().backward()
        optimizer.step()
    assert_same_state(graph.model, model)


class Product(flow.autograd.Function):
    """Its backward is not its derivative, so the result shows which was traced."""

    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x, weight)
        return x * weight

    @staticmethod
    def backward(ctx, grad):
        x, weight = ctx.saved_tensors
        with flow.enable_grad():
            inner = weight.detach().requires_grad_()
            (inner * x.detach()).backward(grad)
        return grad * weight * 10, inner.grad * 100


@pytest.mark.parametrize("scale", [1, 4])
def test_a_custom_function_and_its_gradients(scale):
    class Custom(Train):
        def build(self, x):
            weight = self.model[0]
            x.retain_grad(), weight.retain_grad()
            out = Product.apply(x, weight)
            out.sum().backward()
            return out, x.grad / scale, weight.grad / scale

    model = nn.ParameterList([flow.tensor([2.0, 3.0])])
    graph = Custom(
        model, optim.SGD(model.parameters(), 0.01), None, flow.amp.StaticGradScaler(scale)
    )
    x = flow.tensor([1.0, 2.0], requires_grad=True)
    assert [each.tolist() for each in graph(x)] == [[2, 6], [20, 30], [100, 200]]
    assert [each.tolist() for each in graph(x)] == [[1, 2], [10, 10], [100, 200]]
    assert x.grad is None


def test_vjp_in_build():
    model = mlp()
    graph = nn.Graph.trace(lambda x, v: flow.autograd.functional.vjp(model, x, v))
    for x, v in batches(2):
        for got, expected in zip(graph(x, v), flow.autograd.vjp(model, x, v), strict=True):
            assert_close(got, expected)


def test_two_optimizers_and_their_hooks():
    def make():
        model = mlp()
        return model, optim.Adam(model[0].parameters()), optim.SGD(model[2].parameters(), 0.1)

    (model, first, second), eager, events = make(), make(), []
    second.register_step_pre_hook(lambda *_: events.append("pre"))
    second.register_step_post_hook(lambda *_: events.append("post"))
    graph = Train(model, first)
    graph.add_optimizer(second)
    for x, y in batches(3):
        graph(x, y)
        eager[0].zero_grad()
        eager_step(*eager[:2], x, y)
        eager[2].step()
    assert_same_state(model, eager[0])
    assert events == ["pre", "post"] * 3


def test_what_cannot_train_is_refused():
    class Lookahead(optim.SGD):
        def step(self, closure=None): ...

    class Steps(Train):
        def build(self, x, y):
            super().build(x, y)
            optimizer.step()

    class Forgets(Train):
        def build(self, x, y):
            return loss_of(self.model, x, y)

    (model, optimizer), batch = learner(), batches(1)[0]
    with pytest.raises(TypeError, match="Lookahead cannot be traced"):
        Train(model, Lookahead(model.parameters()))
    with pytest.raises(TypeError, match="ReduceLROnPlateau"):
        Train(model, optimizer, lr.ReduceLROnPlateau(optimizer))
    with pytest.raises(AssertionError, match="does not schedule"):
        Train(model, optimizer, lr.StepLR(learner()[1], 1))
    with pytest.raises(TypeError, match="GradScaler"):
        Train(model, optimizer, scaler=2.0)
    with pytest.raises(ValueError, match="none of the graph's modules"):
        Train(mlp(), optimizer)(*batch)
    with pytest.raises(RuntimeError, match="backward"):
        Forgets(model, optimizer)(*batch)
    with pytest.raises(flow.TracingError, match="add_optimizer"):
        Steps(model, optimizer)(*batch)
    twice = Train(model, optimizer)
    twice.add_optimizer(optim.Adam(model[2].parameters()))
    with pytest.raises(ValueError, match="model.2.weight belongs to two"):
        twice(*batch)
    assert_same_state(model, mlp())
