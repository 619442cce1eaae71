"""L-BFGS, the variants of Adam, and weight averaging."""

import numpy as np
import pytest
import torch

import oneflow as flow


def both(program, **tolerance):
    found, expected = (np.array(program(lib)) for lib in (flow, torch))
    np.testing.assert_allclose(found, expected, **{"rtol": 1e-6} | tolerance)


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def start(lib):
    return lib.nn.Parameter(lib.tensor([-1.2, 1.0, 0.5, 0.3], dtype=lib.float64))


def descend(optimizer, x, steps, loss=rosenbrock):
    def closure():
        optimizer.zero_grad()
        value = loss(x)
        value.backward()
        return value

    return [[optimizer.step(closure).item(), *x.tolist()] for _ in range(steps)]


VARIANTS = [
    ("Adamax", {"weight_decay": 0.1}),
    ("Adamax", {"maximize": True}),
    ("NAdam", {"weight_decay": 0.1, "momentum_decay": 0.1}),
    ("NAdam", {"weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("RAdam", {"betas": (0.8, 0.9)}),
    ("RAdam", {"weight_decay": 0.1, "decoupled_weight_decay": True}),
]


SHORT = {"lr": 0.05, "max_iter": 3, "history_size": 2}


@pytest.mark.parametrize(
    ("name", "options"),
    [*VARIANTS, ("LBFGS", SHORT), ("LBFGS", {"lr": 1e-5, "max_iter": 1, "maximize": True})],
)
def test_steps_are_pytorchs(name, options):
    def program(lib):
        x = start(lib)
        first, second = (getattr(lib.optim, name)([x], **options) for _ in range(2))
        path = descend(first, x, 5)
        second.load_state_dict(first.state_dict())
        return path + descend(second, x, 5)

    both(program)


@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_a_graph_steps_and_resumes_as_eager_does(name, options):
    x, model = start(flow), flow.nn.ParameterList([start(flow)])

    class Training(flow.nn.Graph):
        def __init__(self):
            super().__init__()
            self.model = model
            self.add_optimizer(getattr(flow.optim, name)(model.parameters(), **options))

        def build(self):
            rosenbrock(model[0]).backward()

    graph = Training()
    for step, expected in enumerate(descend(getattr(flow.optim, name)([x], **options), x, 8)):
        if step == 4:
            saved, graph = graph.state_dict(), Training()
            graph.load_state_dict(saved)
        graph()
        assert model[0].tolist() == pytest.approx(expected[1:], rel=1e-12)


def test_loading_does_not_round_nadams_product_to_a_half_type():
    x = flow.ones(2, dtype=flow.bfloat16, requires_grad=True)
    x.grad = flow.ones_like(x)
    first, second = flow.optim.NAdam([x]), flow.optim.NAdam([x])
    first.step()
    second.load_state_dict(first.state_dict())
    flow.testing.assert_close(second.state[x], first.state[x], rtol=0, atol=0)


@pytest.mark.parametrize("name", ["Adamax", "NAdam", "RAdam", "LBFGS"])
def test_complex_parameters_are_refused(name):
    z = flow.tensor([1 + 2j], requires_grad=True)
    with pytest.raises(NotImplementedError, match="complex"):
        descend(getattr(flow.optim, name)([z]), z, 1, lambda z: z.abs().sum())
    assert z.tolist() == [1 + 2j]


def test_the_line_search_finds_the_minimum_as_soon_as_pytorchs():
    calls = []
    for lib in (flow, torch):
        x = lib.nn.Parameter(start(lib)[:3].detach())  # With four, there is a second minimum.
        optimizer = lib.optim.LBFGS([x], max_iter=200, line_search_fn="strong_wolfe")
        descend(optimizer, x, 1)
        assert x.tolist() == pytest.approx([1] * 3, abs=1e-4)
        calls.append(optimizer.state[x]["func_evals"])
    assert calls[0] < 1.3 * calls[1]


def test_the_line_search_backs_off_from_nan():
    x = flow.nn.Parameter(flow.tensor([5.0], dtype=flow.float64))
    optimizer = flow.optim.LBFGS(
        [x], lr=100, max_iter=50, max_eval=500, line_search_fn="strong_wolfe"
    )
    descend(optimizer, x, 1, lambda x: (x - x.log()).sum())
    assert x.item() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("decay", [None, 0.8])
@pytest.mark.parametrize("strategy", ["cos", "linear"])
def test_weight_averaging(decay, strategy):
    def program(lib):
        swa, batches = lib.optim.swa_utils, lib.arange(24.0).sin().view(3, 4, 2)
        model = lib.nn.BatchNorm1d(2)
        optimizer = lib.optim.SGD(model.parameters(), lr=0.1)
        averaged = swa.AveragedModel(model, multi_avg_fn=decay and swa.get_ema_multi_avg_fn(decay))
        scheduler, rates = swa.SWALR(optimizer, 0.02, 4, strategy), []
        for _ in range(6):
            descend(optimizer, batches[0], 1, lambda x: model(x).exp().mean())
            averaged.update_parameters(model)
            scheduler.step()
            rates += scheduler.get_last_lr()
        swa.update_bn(batches, averaged)
        return (
            rates
            + lib.cat([t.reshape(-1).float() for t in averaged.state_dict().values()]).tolist()
        )

    both(program, rtol=1e-5)
