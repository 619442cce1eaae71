"""OneFlow's own elementary functions, across all of float32."""

import numpy as np
import pytest
import torch

import oneflow as flow

NAMES = ["exp", "log", "tanh", "sin", "cos", "erf"]
# A prime step reaches every exponent, with varied last bits.
EVERY_SIZE = np.arange(0, 1 << 32, 4099, dtype=np.int64).astype(np.uint32).view(np.float32)
NEAR_ZEROS = (np.arange(1, 7000) * (np.pi / 2)).astype(np.float32)
EDGES = np.float32([0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 88.72283, 88.72284, -103.9, -104.1])


@pytest.mark.parametrize("name", NAMES)
def test_errors_stay_within_a_few_units_in_the_last_place(name):
    x = np.concatenate([EVERY_SIZE, NEAR_ZEROS, EDGES])
    got = getattr(flow, name)(flow.tensor(x)).numpy()
    with np.errstate(all="ignore"):
        exact = getattr(torch, name)(torch.tensor(x).double()).numpy()
        rounded = exact.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    assert np.array_equal(np.signbit(got[finite]), np.signbit(rounded[finite]))
    units = np.abs(got[finite] - exact[finite]) / np.spacing(np.abs(rounded[finite]))
    assert units.max() <= (2.5 if name == "erf" else 2), x[finite][units.argmax()]


def test_the_plain_values_are_exact():
    zero = flow.zeros(())
    results = [zero.exp(), zero.cos(), (zero + 20).tanh(), (zero + 1).log(), zero.sin()]
    assert [result.item() for result in results] == [1, 1, 1, 0, 0]


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_a_large_angle_leaves_its_neighbours_alone(name):
    x = flow.linspace(-9, 9, 4096)
    expected = getattr(x, name)()
    x[::8] = 1e20
    assert flow.equal(getattr(x, name)().view(-1, 8)[:, 1:], expected.view(-1, 8)[:, 1:])
