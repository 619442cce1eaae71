import numpy as np
import pytest
import torch

import oneflow as flow


@pytest.mark.parametrize(
    ("name", "kwargs"),
    [
        ("uniform_", {"a": -1, "b": 3}),
        ("normal_", {"mean": 1, "std": 2}),
        ("trunc_normal_", {"mean": 1, "std": 2, "a": 0, "b": 5}),
        ("xavier_uniform_", {"gain": 2}),
        ("xavier_normal_", {}),
        ("kaiming_uniform_", {"a": 0.5}),
        ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "tanh"}),
        ("sparse_", {"sparsity": 0.3}),
    ],
)
def test_distributions(name, kwargs):
    def quantiles(lib):
        param = lib.nn.Parameter(lib.empty((400, 200) if name == "sparse_" else (200, 40, 3, 3)))
        generator = lib.Generator().manual_seed(0)
        assert getattr(lib.nn.init, name)(param, generator=generator, **kwargs) is param
        return np.quantile(param.detach().numpy(), [0.05, 0.25, 0.5, 0.75, 0.95])

    expected = quantiles(torch)
    np.testing.assert_allclose(quantiles(flow), expected, atol=0.02 * np.ptp(expected))


@pytest.mark.parametrize(
    ("name", "shape", "args"),
    [("eye_", (2, 3), ()), ("dirac_", (6, 2, 3, 2), (2,)), ("constant_", (2,), (0.5,))],
)
def test_fixed_patterns(name, shape, args):
    ours, theirs = (
        getattr(lib.nn.init, name)(lib.ones(shape, requires_grad=True), *args)
        for lib in (flow, torch)
    )
    assert ours.tolist() == theirs.tolist()


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (3, 2, 2)])
def test_orthogonal(shape):
    matrix = flow.nn.init.orthogonal_(flow.empty(shape), gain=2).numpy().reshape(shape[0], -1)
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2, rtol=1e-5)


def test_default_layer_bounds():
    flow.manual_seed(0)
    for layer in (flow.nn.Linear(100, 200), flow.nn.Conv2d(8, 200, 5, groups=2)):
        for param in layer.parameters():
            assert 0.09 < param.abs().max().item() <= np.float32(0.1)


@pytest.mark.parametrize("name", ["eye_", "dirac_", "xavier_normal_", "kaiming_uniform_"])
def test_too_few_dimensions(name):
    with pytest.raises(ValueError):
        getattr(flow.nn.init, name)(flow.empty(3))


def test_layers_call_initialisers_through_the_module(monkeypatch):
    """Libraries replace these functions to skip the initialisation of weights that they load."""
    touched = set()
    for name in [name for name in dir(flow.nn.init) if name.endswith("_") and name[0] != "_"]:
        monkeypatch.setattr(flow.nn.init, name, lambda x, *args, **kwargs: touched.add(id(x)))
    nn = flow.nn
    layers = nn.Sequential(
        *(kind(2, 2) for kind in (nn.Embedding, nn.GroupNorm, nn.LSTM, nn.GRUCell)),
        *(kind(2) for kind in (nn.PReLU, nn.BatchNorm1d, nn.RMSNorm)),
        *(kind(2, 2, 2) for kind in (nn.Bilinear, nn.Conv1d)),
        nn.MultiheadAttention(2, 1, add_bias_kv=True),
    )
    # Its layers are copies, whose matrices alone it initialises again.
    layers.append(
        nn.ParameterList(p for p in nn.Transformer(2, 2, 1, 1, 2).parameters() if p.dim() > 1)
    )
    assert [name for name, param in layers.named_parameters() if id(param) not in touched] == []


def test_deprecated_names(lib):
    with pytest.warns(FutureWarning, match="constant_"):
        assert lib.nn.init.constant(lib.empty(2), val=3).tolist() == [3, 3]
