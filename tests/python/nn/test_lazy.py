import copy
import io
import pickle

import pytest
import torch
from pairs import compare, randn, same_error

import oneflow as flow
from oneflow import nn

LAYERS = [
    ("LazyLinear", (2,), (3, 4)),
    ("LazyLinear", (2, False), (4,)),
    *[
        (f"Lazy{kind}{dims}d", args, (2, 4, *[3] * dims)[unbatched:])
        for dims, unbatched in ((1, 0), (2, 1), (3, 0))
        for kind, args in (("Conv", (6, 2, 1, 0, 1, 2)), ("ConvTranspose", (6, 2, 1, 0, 0, 2)))
    ],
    *[
        (f"Lazy{kind}Norm{dims}d", (0.1,), (2, 4, *[3] * dims))
        for dims in (1, 2, 3)
        for kind in ("Batch", "Instance")
    ],
    ("LazyBatchNorm1d", (0.1, None, False), (3, 4)),
]


@pytest.mark.parametrize(("name", "args", "shape"), LAYERS, ids=str)
def test_the_first_call_makes_an_ordinary_layer(name, args, shape):
    def build(lib):
        layer = getattr(lib.nn, name)(*args).double()
        params = list(layer.parameters())
        assert all(map(lib.nn.parameter.is_lazy, params))
        layer(randn(lib, *shape))
        assert all(a is b for a, b in zip(params, layer.parameters(), strict=True))
        assert all(type(param) is lib.nn.Parameter for param in params)
        assert all(type(buffer) is lib.Tensor for buffer in layer.buffers())
        return layer

    assert repr(getattr(nn, name)(*args)) == repr(getattr(torch.nn, name)(*args))
    compare(build, lambda lib, layer: layer(randn(lib, *shape, seed=1)))


def model(lib=flow):
    return lib.nn.Sequential(lib.nn.LazyLinear(3), lib.nn.LazyBatchNorm1d())


def saved_and_loaded(value):
    file = io.BytesIO()
    flow.save(value, file)
    file.seek(0)
    return flow.load(file, weights_only=False)


def test_a_state_gives_the_shapes():
    trained, x = model(), flow.randn(5, 4)
    trained(x)
    fresh = model()
    fresh.load_state_dict(saved_and_loaded(trained.state_dict()))
    with pytest.raises(RuntimeError, match="does not suit"):
        fresh(x[:, :2])
    assert flow.equal(fresh.eval()(x), trained.eval()(x)) and repr(fresh) == repr(trained)


@pytest.mark.parametrize(
    "change",
    [
        copy.deepcopy,
        saved_and_loaded,
        lambda lazy: pickle.loads(pickle.dumps(lazy)),
        lambda lazy: lazy.to("meta").to_empty(device="cpu"),
        lambda lazy: (lazy.load_state_dict(saved_and_loaded(model().state_dict())), lazy)[1],
        lambda lazy: (lazy[0].reset_parameters(), lazy.zero_grad(), lazy.requires_grad_())[2],
    ],
)
def test_it_stays_lazy(change):
    lazy = change(model())
    assert lazy[0].has_uninitialized_params() and lazy[1].has_uninitialized_params()
    assert lazy(flow.randn(5, 4)).shape == (5, 3)
    assert type(lazy[0]) is nn.Linear and not lazy[0]._forward_pre_hooks


def test_an_optimizer_can_come_first(lib):
    lazy = model(lib)
    optimizer = lib.optim.Adam(lazy.parameters())
    lazy(lib.randn(5, 4))[0].sum().backward()
    before = lazy[0].weight.clone()
    optimizer.step()
    assert not lib.equal(before, lazy[0].weight)


def test_a_graph_needs_the_first_call_to_be_over():
    lazy, x = model().eval(), flow.randn(5, 4)
    with flow.no_grad():
        with pytest.raises(flow.TracingError, match="called once"):
            nn.Graph.trace(lazy)(x)
        flow.testing.assert_close(lazy(x), nn.Graph.trace(lazy)(x))


@pytest.mark.parametrize(
    "call",
    [
        lambda lib: lib.nn.LazyLinear(3).weight * 2,
        lambda lib: lib.nn.LazyLinear(3).weight.numel(),
        lambda lib: lib.nn.init.normal_(lib.nn.LazyLinear(3).weight),
        lambda lib: lib.nn.LazyBatchNorm1d().running_mean.sum(),
        lambda lib: lib.nn.utils.weight_norm(lib.nn.LazyLinear(3)),
        lambda lib: lib.nn.utils.spectral_norm(lib.nn.LazyLinear(3)),
        lambda lib: lib.nn.LazyConv1d(2, 1, groups=2)(lib.ones(1, 3, 2)),
    ],
)
def test_bad_input(call):
    same_error(call)
