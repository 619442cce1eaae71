import copy
import pickle

import pytest
import torch.nn.utils.prune  # noqa: F401
from pairs import compare, randn, same_error, same_results

import oneflow as flow
from oneflow import nn

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def filled(lib, module):
    """With the same weights under both frameworks."""
    with lib.no_grad():
        for seed, param in enumerate(module.double().parameters()):
            param.copy_(randn(lib, *param.shape, seed=seed))
    return module


@pytest.mark.parametrize("hook", [True, False], ids=["hook", "parametrization"])
@pytest.mark.parametrize(
    ("name", "kind", "options"),
    [
        *[("weight_norm", "Conv1d", {"dim": dim}) for dim in (0, 2, None)],
        ("spectral_norm", "Conv1d", {"n_power_iterations": 2}),
        ("spectral_norm", "ConvTranspose1d", {}),
    ],
    ids=str,
)
def test_weight_norms(name, kind, options, hook):
    def build(lib):
        where = lib.nn.utils if hook else lib.nn.utils.parametrizations
        return getattr(where, name)(getattr(lib.nn, kind)(3, 4, 2), **options)

    def run(lib, layer):
        x = randn(lib, 2, 3, 5)
        return layer(x), layer(x), layer.eval()(x), layer.weight

    compare(build, run)


@pytest.mark.parametrize("name", ["weight_norm", "spectral_norm"])
def test_removing_a_hook_keeps_the_function(name):
    layer, x = getattr(nn.utils, name)(nn.Linear(3, 4)), flow.randn(2, 3)
    expected = layer(x)
    for each in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)), layer):
        getattr(nn.utils, f"remove_{name}")(each)
        assert list(dict(each.named_parameters())) == list(each.state_dict()) == ["bias", "weight"]
        flow.testing.assert_close(each(x), expected)


def test_initialisers_reach_a_weight_under_spectral_norm(lib):
    layer = lib.nn.utils.spectral_norm(lib.nn.Linear(3, 4))
    lib.nn.init.constant_(layer.weight, 2)
    assert (layer.weight_orig == 2).all()


def test_the_parametrization_loads_the_state_of_the_hook():
    old, x = nn.utils.weight_norm(nn.Linear(3, 4)), flow.randn(2, 3)
    new = nn.utils.parametrizations.weight_norm(nn.Linear(3, 4))
    new.load_state_dict(old.state_dict())
    flow.testing.assert_close(new(x), old(x))


@pytest.mark.parametrize("shape", [(4, 4), (3, 5), (5, 3)])
@pytest.mark.parametrize("kind", [None, "matrix_exp", "cayley", "householder"])
def test_orthogonal(kind, shape):
    def build(lib, **options):
        layer = lib.nn.Linear(*shape).double()
        return lib.nn.utils.parametrizations.orthogonal(layer, "weight", kind, **options)

    def learned(lib, layer):
        original = layer.parametrizations.weight.original
        original.data.diagonal().fill_(-1)
        return layer(randn(lib, 2, shape[0]))

    compare(build, learned)
    for layer in (build(flow, use_trivialization=False), build(flow)):
        flow.testing.assert_close(flow.linalg.svdvals(layer.weight), flow.ones(min(shape)).double())
    layer.weight = wanted = build(flow).weight.detach()
    flow.testing.assert_close(layer.weight, wanted)


def test_parametrize():
    def build(lib):
        class Double(lib.nn.Module):
            def forward(self, x):
                return 2 * x

            def right_inverse(self, y):
                return y / 2

        layer = lib.nn.Linear(3, 3)
        for name, function in (("weight", Double()), ("bias", Double()), ("bias", lib.nn.Tanh())):
            lib.nn.utils.parametrize.register_parametrization(layer, name, function)
        return layer

    def run(lib, layer):
        parametrize, x = lib.nn.utils.parametrize, randn(lib, 2, 3)
        with parametrize.cached():
            assert layer.weight is layer.weight
        layer.weight = randn(lib, 3, 3)
        parametrize.remove_parametrizations(layer, "bias")
        assert parametrize.is_parametrized(layer) and not parametrize.is_parametrized(layer, "bias")
        return layer(x)

    compare(build, run)


@pytest.mark.parametrize("kind", ["Conv1d", "ConvTranspose1d", "Linear"])
@pytest.mark.parametrize("bias", [True, False])
def test_fusion(kind, bias, lib):
    linear = kind == "Linear"
    layer = getattr(lib.nn, kind)(3, 4, *[2] * (not linear), bias=bias)
    model = filled(lib, lib.nn.Sequential(layer, lib.nn.BatchNorm1d(4)))
    x = randn(lib, 5, 3) if linear else randn(lib, 5, 3, 4)
    model(x)
    model.eval()
    if linear:
        fused = lib.nn.utils.fuse_linear_bn_eval(*model)
    else:
        fused = lib.nn.utils.fuse_conv_bn_eval(*model, transpose=kind != "Conv1d")
    lib.testing.assert_close(fused(x), model(x))


def test_norms_and_vectors():
    def run(lib):
        utils, layer = lib.nn.utils, filled(lib, lib.nn.Linear(3, 2))
        layer(randn(lib, 4, 3)).square().sum().backward()
        grads = [param.grad for param in layer.parameters()]
        total = utils.get_total_norm(grads, 3)
        utils.clip_grads_with_norm_(layer.parameters(), 0.5, total)
        older = utils.clip_grad_norm(layer.parameters(), 0.1)
        vector = utils.parameters_to_vector(layer.parameters())
        utils.vector_to_parameters(vector.detach().flip(0), layer.parameters())
        other = utils.stateless.functional_call(layer, {"bias": vector[:2]}, randn(lib, 3))
        return total, older, grads, vector, layer.weight, other, utils.get_total_norm([])

    same_results(run)


def test_skip_init_draws_nothing(lib):
    before = lib.get_rng_state()
    layer = lib.nn.utils.skip_init(lib.nn.Linear, 3, 2, dtype=lib.float64)
    assert lib.equal(before, lib.get_rng_state())
    assert (layer.weight.shape, layer.weight.dtype) == ((2, 3), lib.float64)
    assert layer.weight.device.type == "cpu" and layer.weight.requires_grad


def test_memory_format(lib):
    model = lib.nn.Sequential(lib.nn.Conv2d(2, 3, 2), lib.nn.ConvTranspose3d(3, 2, 2))
    lib.nn.utils.convert_conv2d_weight_memory_format(model, lib.channels_last)
    assert model[0].weight.stride() == (8, 1, 4, 2) and model[1].weight.is_contiguous()
    lib.nn.utils.convert_conv3d_weight_memory_format(model, lib.channels_last_3d)
    assert model[1].weight.stride() == (16, 1, 8, 4, 2)


def test_pruning_accumulates():
    def build(lib):
        prune = lib.nn.utils.prune
        model = filled(lib, lib.nn.Sequential(lib.nn.Linear(6, 5), lib.nn.Linear(5, 4)))
        first, second = model
        assert not prune.is_pruned(model)
        prune.l1_unstructured(first, "weight", 0.2)
        prune.ln_structured(first, "weight", 1, 2, 0)
        prune.ln_structured(first, "weight", 0.3, 1, 0, randn(lib, 5, 6, seed=7))
        prune.l1_unstructured(first, "weight", 3)
        prune.custom_from_mask(second, "bias", lib.tensor([1, 0, 1, 1]))
        prune.identity(first, "bias")
        weights = [(layer, "weight") for layer in model]
        prune.global_unstructured(weights, prune.L1Unstructured, amount=0.25)
        assert prune.is_pruned(model)
        return model

    def run(lib, model):
        lib.nn.utils.prune.remove(model[1], "weight")
        return model(randn(lib, 2, 6))

    same_results(lambda lib: list(build(lib).state_dict().values()))
    compare(build, run)


def test_random_pruning(lib):
    prune, layer = lib.nn.utils.prune, lib.nn.Linear(10, 4)
    prune.random_structured(layer, "weight", 0.4, -1)
    assert sorted(layer.weight_mask.sum(0).tolist()) == [0] * 4 + [4] * 6
    prune.random_unstructured(layer, "weight", 0.5)
    assert (layer.weight != 0).sum() == 12


def test_refused_pruning_leaves_the_module_alone():
    layer = nn.Linear(2, 2)
    with pytest.raises(ValueError, match="amount"):
        nn.utils.prune.l1_unstructured(layer, "weight", 5)
    assert list(layer.state_dict()) == ["weight", "bias"] and not nn.utils.prune.is_pruned(layer)


@pytest.mark.parametrize(
    "call",
    [
        lambda utils, layer: utils.weight_norm(layer, "missing"),
        lambda utils, layer: utils.weight_norm(utils.weight_norm(layer)),
        lambda utils, layer: utils.weight_norm(layer, dim=2),
        lambda utils, layer: utils.remove_weight_norm(layer),
        lambda utils, layer: utils.spectral_norm(layer, n_power_iterations=0),
        lambda utils, layer: utils.remove_spectral_norm(layer),
        lambda utils, layer: utils.parametrizations.orthogonal(layer, "bias"),
        lambda utils, layer: utils.parametrizations.orthogonal(layer, "weight", "qr"),
        lambda utils, layer: utils.parametrize.remove_parametrizations(layer, "weight"),
        lambda utils, layer: utils.fuse_linear_bn_eval(layer, layer),
        lambda utils, layer: utils.get_total_norm(layer.weight / 0, error_if_nonfinite=True),
        lambda utils, layer: utils.vector_to_parameters([1.0], layer.parameters()),
        lambda utils, layer: utils.vector_to_parameters(layer.bias, layer.parameters()),
        lambda utils, layer: utils.prune.l1_unstructured(layer, "weight", 1.5),
        lambda utils, layer: utils.prune.l1_unstructured(layer, "weight", "half"),
        lambda utils, layer: utils.prune.ln_structured(layer, "bias", 1, 2, 0),
        lambda utils, layer: utils.prune.ln_structured(layer, "weight", 1, 2, 2),
        lambda utils, layer: utils.prune.custom_from_mask(layer, "weight", layer.bias),
        lambda utils, layer: utils.prune.remove(layer, "weight"),
    ],
)
def test_bad_input(call):
    same_error(lambda lib: call(lib.nn.utils, lib.nn.Linear(3, 2)))


def test_skip_init_needs_a_device():
    same_error(lambda lib: lib.nn.utils.skip_init(lib.nn.ReLU))
