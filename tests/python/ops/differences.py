"""Derivatives along random directions, by autograd or by central differences."""

import math

from ops.compare import FULL, snapshot
from ops.rows import FLOATS, leaves
from ops.running import Runner, build_inputs, differentiate, invoke

STEP = 1e-6
MOST_ELEMENTS = 500
# The work grows with the square of their number.
MOST_TENSORS = math.inf if FULL else 20


class Differencing(Runner):
    """A side that takes its slopes from values alone."""


def suits(sample):
    """Chosen values are mostly kinks and ties, which random ones miss."""
    floats = [spec for spec in sample.tensors if spec.dtype in (None, *FLOATS)]
    if len(floats) > MOST_TENSORS:
        return False
    return sample.smooth and all(
        spec.values is None and spec.layout != "expanded" and math.prod(spec.shape) <= MOST_ELEMENTS
        for spec in floats
    )


def weighted_sum(runner, tensors, weights):
    zero = runner.lib.zeros((), dtype=runner.lib.float64)
    return sum(((y * w).sum() for y, w in zip(tensors, weights, strict=True)), zero)


def objectives(runner, case, moved=None, distance=0.0):
    """Two scalars: a random mix of the results, and one of that mix's gradients.

    They are functions of the variables, which are the inputs and the first mix's weights. The one
    named `moved` is first shifted along its direction.
    """
    variables, directions = {}, {}

    def vary(name, tensor):
        directions[name] = runner.like(tensor, "contiguous", 60 + len(directions))
        if name == moved:
            tensor.add_(directions[name], alpha=distance)
        variables[name] = tensor.requires_grad_()
        return tensor

    tensors, _ = build_inputs(runner, case)
    pairs = enumerate(zip(tensors, case.sample.tensors, strict=True))
    inputs = [
        vary(f"input {i}", x) for i, (x, spec) in pairs if spec.grad and x.is_floating_point()
    ]
    if case.form.in_place:
        tensors[0] = tensors[0].clone()
    results = [y for y in leaves(invoke(runner, case, tensors)) if isinstance(y, runner.lib.Tensor)]
    # Rounding to a narrower dtype would swallow the step.
    outputs = [y for y in results if y.requires_grad and y.dtype == runner.lib.float64]
    weights = [
        vary(f"output grad {i}", runner.like(y, "contiguous", 20 + i))
        for i, y in enumerate(outputs)
    ]
    first = differentiate(runner, outputs, inputs, weights, True)
    mix = [runner.like(g, "contiguous", 40 + i) for i, g in enumerate(first)]
    scalars = {
        "results": weighted_sum(runner, outputs, weights),
        "gradients": weighted_sum(runner, first, mix),
    }
    return scalars, variables, directions


def slopes(runner, case):
    scalars, variables, directions = objectives(runner, case)
    found = {}
    # An infinite fill, or the mean of nothing, has no differences.
    if not scalars["results"].isfinite():
        return found
    if isinstance(runner, Differencing):
        for name in variables:
            ahead, behind = (objectives(runner, case, name, step)[0] for step in (STEP, -STEP))
            found |= {(of, name): (ahead[of] - behind[of]) / (2 * STEP) for of in scalars}
    else:
        for of, scalar in scalars.items():
            one = scalar.new_ones(())
            # With create_graph the graph is kept, for the second scalar.
            grads = differentiate(runner, [scalar], list(variables.values()), [one], True)
            for name, grad in zip(variables, grads, strict=True):
                found[of, name] = (grad * directions[name]).sum()
    return {f"slope of the {of} along {name}": snapshot(y) for (of, name), y in found.items()}
