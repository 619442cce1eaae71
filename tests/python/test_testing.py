"""``oneflow.testing`` and ``oneflow.unittest``."""

import numpy as np
import pytest

import oneflow as flow

NAN, INF = float("nan"), float("inf")
# Two values, options, and the error.
COMPARISONS = [
    (lambda t: (t([1.0, INF]), t([1.000001, INF])), {}, None),
    (lambda t: (t([1.0]), t([1.0001])), {}, AssertionError),
    (lambda t: (t([1.0]).half(), t([1.0009]).half()), {}, None),
    (lambda t: (t([1.0]), t([1.1])), {"rtol": 0, "atol": 0.2}, None),
    (lambda t: (t([1.0]), t([1.0])), {"rtol": 0}, ValueError),
    (lambda t: (t([2**62]), t([2**62 + 1])), {}, AssertionError),
    (lambda t: (t(NAN), t(NAN)), {}, AssertionError),
    (lambda t: (t(NAN), t(NAN)), {"equal_nan": True}, None),
    (lambda t: (t([1.0]), t(1.0)), {}, AssertionError),
    (lambda t: (t([1.0]), t([1])), {}, AssertionError),
    (lambda t: (t([1.0]), t([1])), {"check_dtype": False}, None),
    (lambda t: (t([[1, 1]] * 2).T, t([[1, 1]] * 2)), {"check_stride": True}, AssertionError),
    (lambda t: ({"a": [t(True), 2, None]}, {"a": (t(True), 2, None)}), {}, None),
    (lambda t: ({"a": 1}, {"b": 1}), {}, AssertionError),
    (lambda t: ([1, 2], [1]), {}, AssertionError),
    (lambda t: (1.0, 1.001), {}, AssertionError),
    (lambda t: (np.ones(2), np.ones(2)), {}, None),
    (lambda t: (t([1.0]), np.ones(1, np.float32)), {}, TypeError),
    (lambda t: ("a", "a"), {}, TypeError),
]


@pytest.mark.parametrize(("values", "options", "error"), COMPARISONS)
def test_assert_close(lib, values, options, error):
    try:
        lib.testing.assert_close(*values(lib.tensor), **options)
    except (AssertionError, ValueError, TypeError) as raised:
        assert type(raised) is error
    else:
        assert error is None


def test_the_message_says_where():
    found, expected = ({"w": [flow.tensor([[1.0, last]])]} for last in (3.0, 2.0))
    with pytest.raises(AssertionError, match=r"(?s)^so: .*\['w'\]\[0\].*1 of 2.*0.5 at \(0, 1\)"):
        flow.testing.assert_close(found, expected, msg=lambda text: f"so: {text}")


def test_skipping_by_the_number_of_devices(monkeypatch):
    monkeypatch.setenv("ONEFLOW_TEST_DEVICE_NUM", "2")
    helpers = flow.unittest
    decorators = (
        helpers.skip_unless_1n1d(),
        helpers.skip_unless_1n2d(),
        helpers.num_nodes_required(2),
    )
    cases = [decorate(type("Case", (helpers.TestCase,), {})) for decorate in decorators]
    assert [getattr(case, "__unittest_skip__", False) for case in cases] == [True, False, True]
    assert helpers.env.world_size() == 2 and helpers.dataset_dir("mnist") == "/dataset/mnist"
