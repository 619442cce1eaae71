import pytest

import oneflow as flow
from examples import physics_informed as example


def test_it_nears_the_exact_solution(run_example):
    result = run_example("physics_informed", "--steps", "400")
    assert result.returncode == 0, result.stderr
    assert float(result.stdout.split("exact solution:")[1]) < 0.01


def test_the_laplacian_passes_through_the_custom_function():
    points = flow.linspace(-2, 2, 14, dtype=flow.float64).view(7, 2)
    found = example.laplacian(lambda p: example.Snake.apply(p).sum(1), points)
    assert found.tolist() == pytest.approx((2 * flow.cos(2 * points)).sum(1).tolist())


@pytest.mark.parametrize("option", ["--steps=0", "--seed=-1"])
def test_bad_options_get_a_message(run_example, option):
    result = run_example("physics_informed", option)
    assert result.returncode == 2
    assert f"{option.partition('=')[0]} must be" in result.stderr
