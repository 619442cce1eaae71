import numpy as np
import pytest
import torch

import oneflow as flow

SHAPES = [(), (0,), (0, 3), (1,), (7,), (13,), (40,), (3, 4), (2, 2, 3), (1200,), (10, 2, 100)]
OPTIONS = [
    {},
    {"profile": "short"},
    {"precision": 1, "linewidth": 30},
    {"sci_mode": True},
    {"sci_mode": False},
    {"threshold": 5, "edgeitems": 1},
]


@pytest.fixture(autouse=True)
def default_options():
    yield
    flow.set_printoptions(profile="default")
    torch.set_printoptions(profile="default")


def assert_prints_alike(make):
    # "torch" is two letters shorter, so a dtype may wrap at another column.
    expected = repr(make(torch)).replace("torch.", "oneflow.")
    actual = repr(make(flow))
    if "dtype=" in expected:
        (actual, our_dtype), (expected, dtype) = actual.split("dtype="), expected.split("dtype=")
        assert our_dtype == dtype
        actual, expected = actual.rstrip(), expected.rstrip()
    assert actual == expected


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "int64", "int32", "bool"])
def test_layout(options, dtype):
    flow.set_printoptions(**options)
    torch.set_printoptions(**options)
    rng = np.random.default_rng(0)
    for shape in SHAPES:
        for scale in (1e-6, 1, 300, 1e9):
            scaled = rng.standard_normal(shape) * (scale if "float" in dtype else min(scale, 300))
            for data in (np.array(scaled), np.array(np.round(scaled))):
                assert_prints_alike(lambda lib, x=data: lib.tensor(x).to(getattr(lib, dtype)))


@pytest.mark.parametrize(
    "make",
    [
        lambda lib: lib.tensor([1e-5, 1, lib.nan]),
        lambda lib: lib.tensor([1.0, lib.inf, -0.0]),
        lambda lib: lib.tensor([lib.nan, -lib.inf]),
        lambda lib: lib.empty(2, 3, device="meta"),
        lambda lib: lib.empty(0, device="meta", dtype=lib.int64),
        lambda lib: lib.nn.Parameter(lib.ones(2, 2)),
        lambda lib: lib.ones(2, 2).as_subclass(type("Tagged", (lib.Tensor,), {})),
        lambda lib: lib.ones(1).expand(10**6, 10**6),
        *[lambda lib, n=n: lib.ones(n, requires_grad=True) for n in range(10, 20)],
    ],
)
def test_special_cases(make):
    assert_prints_alike(make)


def test_history_is_named():
    y = flow.ones(1, requires_grad=True) * 2
    assert repr(y) == f"tensor([2.], grad_fn=<{y.grad_fn.name()}>)"


def test_format():
    assert f"{flow.tensor(1.25, requires_grad=True):.1f}" == "1.2"
    assert f"{flow.ones(1)}" == "tensor([1.])"
    with pytest.raises(TypeError):
        format(flow.ones(2), ".1f")
