"""Models and graphs that the tests of this folder share."""

import numpy as np

import oneflow as flow
from oneflow import nn


def mlp(seed=0):
    flow.manual_seed(seed)
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))


def batches(count, size=8):
    generator = flow.Generator().manual_seed(1)
    return [
        (flow.randn(size, 4, generator=generator), flow.randn(size, 3, generator=generator))
        for _ in range(count)
    ]


def assert_close(got, expected, tolerance=1e-5):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    got, expected = (each.detach().double().numpy() for each in (got, expected))
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)


def assert_same_state(got, expected, tolerance=1e-5):
    got, expected = got.state_dict(), expected.state_dict()
    assert list(got) == list(expected)
    for name in got:
        assert_close(got[name], expected[name], tolerance)


def loss_of(model, x, y):
    return nn.functional.mse_loss(model(x), y)


def eager_step(model, optimizer, x, y):
    optimizer.zero_grad()
    loss = loss_of(model, x, y)
    loss.backward()
    optimizer.step()
    return loss


class Forward(nn.Graph):
    traces = 0

    def __init__(self, model):
        super().__init__()
        self.model = model

    def build(self, *args, **kwargs):
        self.traces += 1
        return self.model(*args, **kwargs)


class Train(Forward):
    def __init__(self, model, optimizer, scheduler=None, scaler=None):
        super().__init__(model)
        self.add_optimizer(optimizer, lr_sch=scheduler)
        self.set_grad_scaler(scaler)

    def build(self, x, y):
        self.traces += 1
        loss = loss_of(self.model, x, y)
        loss.backward()
        return loss
