"""What the optimizers have beyond PyTorch's."""

import copy
import itertools
import pickle

import numpy as np
import pytest
import torch

import oneflow as flow

LR, BETAS, EPS, DECAY = 0.05, (0.8, 0.6), 1e-3, 0.1


def reference(param, grads, *, layerwise, decoupled, corrected, amsgrad):
    mean = square = largest = np.zeros_like(param)
    for step, grad in enumerate(grads, 1):
        slope = grad if decoupled else grad + DECAY * param
        mean = BETAS[0] * mean + (1 - BETAS[0]) * slope
        square = BETAS[1] * square + (1 - BETAS[1]) * slope**2
        largest = np.maximum(largest, square) if amsgrad else square
        first, second = (1 - beta**step if corrected else 1 for beta in BETAS)
        direction = mean / first / (np.sqrt(largest / second) + EPS)
        norms = np.linalg.norm(param), np.linalg.norm(direction)
        rate = LR * norms[0] / norms[1] if layerwise and all(norms) else LR
        param = param - rate * (direction + decoupled * DECAY * param)
    return param


def train(make, starts, grads, dtype=flow.float64):
    params = [flow.tensor(start, dtype=dtype) for start in starts]
    optimizer = make(params)
    for step in zip(*grads, strict=True):
        for param, grad in zip(params, step, strict=True):
            param.grad = flow.tensor(grad, dtype=dtype)
        optimizer.step()
    return [param.numpy() for param in params]


def problem(steps):
    """A parameter of several pieces, a small one, one at zero, and one with no slope."""
    rng = np.random.default_rng(0)
    starts = [rng.standard_normal(40_003), rng.standard_normal((2, 3)), np.zeros(5), np.ones(2)]
    grads = [rng.standard_normal((steps, *start.shape)) for start in starts]
    grads[-1] *= 0
    return starts, grads


@pytest.mark.parametrize("name", ["LAMB", "Adam"])
@pytest.mark.parametrize("switches", list(itertools.product([False, True], repeat=3)), ids=str)
def test_against_numpy(name, switches):
    decoupled, corrected, amsgrad = switches
    options = {"do_bias_correction": corrected, "amsgrad": amsgrad}
    if name == "LAMB":
        options["adam_w_mode"] = decoupled
    kind = flow.optim.AdamW if name == "Adam" and decoupled else getattr(flow.optim, name)
    starts, grads = problem(25)
    results = train(lambda params: kind(params, LR, BETAS, EPS, DECAY, **options), starts, grads)
    for result, start, history in zip(results, starts, grads, strict=True):
        expected = reference(
            start,
            history,
            layerwise=name == "LAMB",
            decoupled=decoupled,
            corrected=corrected,
            amsgrad=amsgrad,
        )
        np.testing.assert_allclose(result, expected, atol=1e-12)


def test_lamb_is_the_same_at_any_thread_count_and_close_in_float32():
    before, results = flow.get_num_threads(), []
    try:
        for threads in (1, 3):
            flow.set_num_threads(threads)
            results.append(train(flow.optim.LAMB, *problem(3))[0])
    finally:
        flow.set_num_threads(before)
    np.testing.assert_array_equal(*results)
    single = train(flow.optim.LAMB, *problem(3), flow.float32)[0]
    np.testing.assert_allclose(single, results[0], atol=1e-6)


def test_clip_grad_clips_each_group_by_its_own_keys():
    values = [[3.0, -4.0], [12.0], [1.0, -7.0], [50.0]]
    ours, theirs = ([lib.zeros(len(grad)) for grad in values] for lib in (flow, torch))
    for mine, other, grad in zip(ours, theirs, values, strict=True):
        mine.grad, other.grad = flow.tensor(grad), torch.tensor(grad)
    groups = [
        {"params": ours[:2], "clip_grad_max_norm": 1.0, "clip_grad_norm_type": 2.0},
        {"params": ours[2], "clip_grad_max_norm": 0.5, "clip_grad_norm_type": "inf"},
        {"params": ours[3], "clip_grad_max_norm": 0.5},
    ]
    optimizer = flow.optim.SGD(groups)
    with pytest.warns(UserWarning, match="group 2"):
        optimizer.clip_grad()
    torch.nn.utils.clip_grad_norm_(theirs[:2], 1.0)
    torch.nn.utils.clip_grad_norm_(theirs[2], 0.5, "inf")
    for mine, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(mine.grad.numpy(), other.grad.numpy(), rtol=1e-6)
    assert flow.nn.utils.clip_grad_norm_(ours[3], 1.0, fused=True).item() == 50
    ours[0].grad[0] = flow.inf
    with pytest.raises(RuntimeError, match="norm is inf"):
        optimizer.clip_grad(error_if_nonfinite=True)


def test_a_group_of_plain_parameters_keeps_its_parameters_attribute():
    optimizer = flow.optim.Adam([flow.ones(1)])
    optimizer.add_param_group({"params": flow.ones(2)})
    saved = optimizer.state_dict()
    assert {type(group) for group in saved["param_groups"]} == {dict}
    optimizer.load_state_dict(saved)
    for each in (optimizer, copy.deepcopy(optimizer), pickle.loads(pickle.dumps(optimizer))):
        assert each.param_groups[0].parameters is each.param_groups[0]["params"]
    assert flow.optim.SGD(optimizer.param_groups).param_groups[0] is optimizer.param_groups[0]


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (1, [], "0 grads"),
        (2, [], "0 sums"),
        (3, [], "0 steps"),
        (2, [flow.ones(2)] * 2, "2 sums"),
        (2, [flow.ones(3)], "its state"),
        (1, [flow.ones(2).double()], "its gradient"),
        (3, [flow.ones(2)], "step count"),
        (4, flow.ones(5).double(), "4 float64"),
    ],
)
def test_an_update_op_checks_its_operands(position, value, message):
    param = flow.ones(2)
    args = [[param], [flow.ones(2)], [flow.ones(2)], [flow.zeros(())], flow.ones(4).double(), False]
    args[position] = value
    with pytest.raises(RuntimeError, match=message):
        flow._C.adagrad_update(*args)
    assert param.tolist() == [1, 1]
