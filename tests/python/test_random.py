import pytest

import oneflow as flow


def test_a_seed_repeats_the_draws():
    assert flow.manual_seed(7) is flow.default_generator
    first = flow.rand(8).tolist()
    assert flow.rand(8).tolist() != first
    flow.manual_seed(7)
    assert flow.rand(8).tolist() == first
    assert flow.initial_seed() == 7
    assert flow.seed() == flow.initial_seed() != 7


def test_state_round_trip():
    state = flow.get_rng_state()
    first = flow.randn(5).tolist()
    flow.set_rng_state(state)
    assert flow.randn(5).tolist() == first


@pytest.mark.parametrize("enabled", [True, False])
def test_fork_rng_restores_after_an_error(enabled):
    with pytest.raises(KeyError), flow.random.fork_rng(enabled=enabled):
        inside = flow.rand(8).tolist()
        raise KeyError
    assert (flow.rand(8).tolist() == inside) == enabled
