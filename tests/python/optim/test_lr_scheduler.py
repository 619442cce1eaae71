import copy
import inspect
import math
import pickle

import pytest
import torch

import oneflow as flow
from oneflow.optim import lr_scheduler as lr

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
BASES = (0.5, 0.02)


class Counting:
    calls = 0

    def __call__(self, step):
        self.calls += 1
        return 1 / (1 + self.calls)


# Expressions, so that a row is its own test name. `o` is the optimizer.
SINGLE = [
    "LambdaLR(o, [lambda t: 0.9**t, Counting()])",
    "MultiplicativeLR(o, lambda t: 1 - 0.01 * t)",
    "StepLR(o, 3, 0.5)",
    "MultiStepLR(o, [9, 0, 2, 2, 6], 0.5)",
    "ConstantLR(o, total_iters=6)",
    "LinearLR(o, 0.2, 0.8, 8)",
    "LinearLR(o, 1.0, 0.0, 8)",
    "ExponentialLR(o, 0.9)",
    "PolynomialLR(o, 9, 2.0)",
    "CosineAnnealingLR(o, 4, 0.001)",
    "CosineAnnealingWarmRestarts(o, 3)",
    "CosineAnnealingWarmRestarts(o, 2, 2, 0.001)",
    "CyclicLR(o, [0.1, 0.2], 1.0, 2, 3)",
    "CyclicLR(o, 0.1, 1.0, 2, mode='triangular2', base_momentum=[0.5, 0.6])",
    "CyclicLR(o, 0.1, 1.0, 3, mode='exp_range', gamma=0.9, cycle_momentum=False)",
    "CyclicLR(o, 0.1, 1.0, 3, scale_fn=lambda x: 1 / (1 + x), scale_mode='iterations')",
    "OneCycleLR(o, [1.0, 2.0], 30)",
    "OneCycleLR(o, 1.0, None, 4, 5, anneal_strategy='linear', three_phase=True)",
]
COMPOSITE = [
    "ChainedScheduler([ConstantLR(o), CosineAnnealingLR(o, 9), StepLR(o, 4), LinearLR(o)])",
    "SequentialLR(o, [LinearLR(o), CosineAnnealingLR(o, 5), ExponentialLR(o, 0.9)], [3, 9])",
    "SequentialLR(o, [ConstantLR(o), CosineAnnealingWarmRestarts(o, 3)], [7])",
    "SequentialLR(o, [LambdaLR(o, lambda t: t / 4), MultiplicativeLR(o, lambda t: 0.9)], [4])",
    "SequentialLR(o, [ConstantLR(o), ExponentialLR(o, 0.9)], [0])",
    "SequentialLR(o, [ConstantLR(o), ExponentialLR(o, 0.9)], [3], last_epoch=1)",
    "ChainedScheduler([SequentialLR(o, [LinearLR(o), StepLR(o, 2)], [7]), ExponentialLR(o, 0.9)])",
]


def optimizer(lib=flow, kind="SGD"):
    groups = [{"params": [lib.zeros(1, requires_grad=True)], "lr": base} for base in BASES]
    return getattr(lib.optim, kind)(groups)


def build(source, lib=flow, o=None):
    names = {"o": o or optimizer(lib), "other": optimizer(lib), "Counting": Counting}
    return eval(source, {**vars(lib.optim.lr_scheduler), **names})


def with_argument(source, argument):
    return f"{source[:-1]}, {argument})"


def observe(scheduler):
    groups = scheduler.optimizer.param_groups
    assert scheduler.get_last_lr() == [group["lr"] for group in groups]
    return [x for g in groups for x in (g["lr"], *g.get("betas", [g.get("momentum")]))]


def run(scheduler, steps=14):
    seen = observe(scheduler)
    for _ in range(steps):
        scheduler.step()
        seen += observe(scheduler)
    return seen


def close(expected):
    return pytest.approx(expected, rel=1e-11, abs=1e-15)


@pytest.mark.parametrize("name", torch.optim.lr_scheduler.__all__)
def test_signature_starts_with_pytorchs(name):
    ours, theirs = (
        [(p.name, p.default) for p in inspect.signature(getattr(m, name)).parameters.values()]
        for m in (lr, torch.optim.lr_scheduler)
    )
    assert ours[: len(theirs)] == theirs


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
@pytest.mark.parametrize("source", SINGLE + COMPOSITE)
def test_values_and_saved_keys(source, kind):
    ours, theirs = (build(source, lib, optimizer(lib, kind)) for lib in (flow, torch))
    assert run(ours) == close(run(theirs))
    assert ours.state_dict().keys() == theirs.state_dict().keys()


@pytest.mark.parametrize("source", SINGLE)
@pytest.mark.parametrize("action", ["resume", "jump", "edit the rate"])
def test_interruptions(source, action):
    def trace(lib):
        scheduler = build(source, lib)
        run(scheduler, 5)
        if action == "resume":
            scheduler = build(with_argument(source, "last_epoch=5"), lib, scheduler.optimizer)
        elif action == "jump":
            scheduler.step(7.5 if "Restarts" in source else 7)
        else:
            scheduler.optimizer.param_groups[0]["lr"] = 3.0
            scheduler.step()
        return run(scheduler, 8)

    assert trace(flow) == close(trace(torch))


def fall(done):
    return (1 + math.cos(math.pi * done)) / 2


def restarts(b, t):
    cycle = int(math.log2(t // 2 + 1))
    start, length = 2 * (2**cycle - 1), 2 * 2**cycle
    return 0.001 + (b * 0.5**cycle - 0.001) * fall((t - start) / length) * (cycle < 2)


FORMULAS = {
    "CosineDecayLR(o, 6, 0.1)": lambda b, t: b * (0.1 + 0.9 * fall(min(t, 6) / 6)),
    "PolynomialLR(o, decay_batch=6, power=2)": lambda b, t: (
        1e-4 + (b - 1e-4) * (1 - min(t, 6) / 6) ** 2
    ),
    "PolynomialLR(o, 4, end_learning_rate=0.01, cycle=True)": lambda b, t: (
        0.01 + (b - 0.01) * (1 - max(t, 1) / (4 * math.ceil(max(t, 1) / 4)))
    ),
    "CosineAnnealingWarmRestarts(o, 2, 2, 0.001, decay_rate=0.5, restart_limit=2)": restarts,
    "WarmupLR(o, 0.2, 8)": lambda b, t: b * min(0.2 + 0.1 * t, 1),
    "WarmUpLR(StepLR(o, 2), 0.2, 3, 'constant')": lambda b, t: (
        b * (0.2 if t < 3 else 0.1 ** (t // 2))
    ),
    "WarmupLR(CosineDecayLR(o, 20), 0, 8)": lambda b, t: (
        b * (t / 8 * fall(0.4) if t < 8 else fall(t / 20))
    ),
    "WarmupLR(ExponentialLR(o, 0.9), 0, 4, warmup_prefix=True)": lambda b, t: (
        b * (t / 4 if t < 4 else 0.9 ** (t - 4))
    ),
    "SequentialLR(o, [ConstantLR(o, 0.5), ExponentialLR(o, 0.9), StepLR(o, 2)], [3, 9], "
    "interval_rescaling=[False, True])": lambda b, t: (
        b * (0.5 if t < 3 else 0.9**t if t < 9 else 0.1 ** ((t - 9) // 2))
    ),
    "SequentialLR(o, [ChainedScheduler([ExponentialLR(o, 0.9), ConstantLR(o, 0.5)]), "
    "WarmupLR(o, 0, 4)], [3])": lambda b, t: b * (0.5 * 0.9**t if t < 3 else min((t - 3) / 4, 1)),
    "ExponentialLR(o, 0.9)": lambda b, t: b * 0.9**t,
    "CosineAnnealingLR(o, 20)": lambda b, t: b * fall(t / 20),
}


@pytest.mark.parametrize("start", [0, 6])
@pytest.mark.parametrize("source", FORMULAS)
def test_formulas_and_last_step(source, start):
    o = optimizer()
    for group in o.param_groups if start else []:
        group["initial_lr"] = group["lr"]
    scheduler = build(with_argument(source, f"last_step={start - 1}"), o=o)
    expected = [FORMULAS[source](b, t) for t in range(start, start + 15) for b in BASES]
    assert run(scheduler)[::2] == close(expected)
    assert scheduler.last_step == scheduler.last_epoch == start + 14


@pytest.mark.parametrize(
    ("source", "saver"),
    [(source, lib) for source in SINGLE + COMPOSITE for lib in (flow, torch)]
    + [(source, flow) for source in FORMULAS],
)
def test_state_round_trip(source, saver):
    first, second = build(source, saver), build(source)
    run(first, 5)
    saved = pickle.dumps(first.state_dict())
    state = pickle.loads(saved)
    second.optimizer.load_state_dict(copy.deepcopy(first.optimizer.state_dict()))
    second.load_state_dict(state)
    assert run(second, 9) == close(run(first, 9))
    assert state == pickle.loads(saved)


@pytest.mark.parametrize(
    "options",
    [
        "patience=1",
        "'max', 0.5, 0, 0.3, 'abs', 1",
        "'max', 0.5, 1, 0.3",
        "'min', 0.5, 0, 0.2, 'abs', min_lr=[0.1, 0], eps=0.004",
    ],
)
def test_plateau(options):
    ours, theirs = (build(f"ReduceLROnPlateau(o, {options})", lib) for lib in (flow, torch))
    for metric in [2, 1.9, 2.1, 1, 1, 1.25, math.nan, 3, 3.25, 3, 0.5, 1, 1, 1]:
        ours.step(flow.tensor(metric, dtype=flow.float64))
        theirs.step(metric)
        assert observe(ours) == observe(theirs)
        assert ours.state_dict() == theirs.state_dict()
    assert ours.get_last_lr()[0] < BASES[0]


ERRORS = {
    TypeError: [
        "StepLR(1, 2)",
        "ReduceLROnPlateau(1)",
        "LambdaLR(o, 1)",
        "ChainedScheduler([1], o)",
    ],
    KeyError: ["StepLR(o, 2, last_epoch=3)"],
    NotImplementedError: ["LRScheduler(o)"],
    ZeroDivisionError: [
        "StepLR(o, 0)",
        "CosineAnnealingLR(o, 0)",
        "ConstantLR(o, 0)",
        "CyclicLR(o, 0.1, 1, 0)",
        "OneCycleLR(o, 1, 10, pct_start=0.1)",
    ],
    ValueError: [
        "LambdaLR(o, [abs])",
        "ConstantLR(o, 2)",
        "LinearLR(o, 0)",
        "LinearLR(o, 1, 2)",
        "CosineAnnealingWarmRestarts(o, 2.0)",
        "CosineAnnealingWarmRestarts(o, 2, 0)",
        "CosineAnnealingWarmRestarts(o, 2).step(-1)",
        "ChainedScheduler([])",
        "ChainedScheduler([ReduceLROnPlateau(o)])",
        "SequentialLR(o, [StepLR(other, 1)], [])",
        "SequentialLR(o, [StepLR(o, 1)], [1])",
        "ReduceLROnPlateau(o, 'low')",
        "ReduceLROnPlateau(o, factor=1)",
        "ReduceLROnPlateau(o, min_lr=[0])",
        "CyclicLR(o, 0.1, 1, mode='square')",
        "OneCycleLR(o, 1)",
        "OneCycleLR(o, 1, 5)",
        "OneCycleLR(o, 1, 50, pct_start=1)",
        "OneCycleLR(o, 1, 50, anneal_strategy='exp')",
    ],
}


@pytest.mark.parametrize(("error", "source"), [(e, s) for e in ERRORS for s in ERRORS[e]])
def test_exception_types(error, source):
    with pytest.raises(error):
        run(build(source, torch))
    with pytest.raises(error, match=source.split("(")[0]):
        run(build(source))


@pytest.mark.parametrize(
    ("error", "source"),
    [
        (ValueError, "CosineDecayLR(o, 0)"),
        (ValueError, "PolynomialLR(o, decay_batch=0)"),
        (ValueError, "WarmupLR(o, warmup_method='cos')"),
        (ValueError, "WarmupLR(ReduceLROnPlateau(o))"),
        (ValueError, "SequentialLR(o, [StepLR(o, 1)], [], interval_rescaling=[True])"),
        (TypeError, "SequentialLR(o, [StepLR(o, 1)], [], True)"),
        (TypeError, "StepLR(o, 1, last_epoch=1, last_step=1)"),
    ],
)
def test_bad_oneflow_arguments(error, source):
    with pytest.raises(error, match=source.split("(")[0]):
        build(source)


class AllGroups(lr.LRScheduler):
    def __init__(self, optimizer):
        self.last_step = 100  # Its own attribute, not the clock.
        super().__init__(optimizer)

    def get_lr(self):
        return [base / (self.last_step / 100 + self.last_epoch) for base in self.base_lrs]


class ClosedForm(lr._LRScheduler):
    def __init__(self, optimizer, last_step=-1, verbose=False):
        super().__init__(optimizer, last_step, verbose)

    def get_lr(self, base_lr, step):
        return base_lr / (1 + step)


@pytest.mark.parametrize("subclass", [AllGroups, ClosedForm])
def test_subclasses(subclass):
    assert run(subclass(optimizer()))[::2] == [b / (1 + t) for t in range(15) for b in BASES]


@pytest.mark.parametrize("rate", [float, flow.tensor])
def test_the_optimizer_follows(rate):
    weight, given = flow.zeros(1, requires_grad=True), rate(1.0)
    weight.grad = flow.ones(1)
    sgd = flow.optim.SGD([weight], lr=given)
    scheduler = lr.LambdaLR(sgd, lambda t: 0.5**t)
    history = []
    for _ in range(3):
        history += scheduler.get_last_lr()
        sgd.step()
        scheduler.step()
    assert list(map(float, history)) == [1, 0.5, 0.25]
    assert weight.item() == -1.75
    assert rate is float or sgd.param_groups[0]["lr"] is given


def test_verbose(capsys):
    lr.StepLR(optimizer(), 1).step()
    assert capsys.readouterr().out == ""
    lr.StepLR(optimizer(), 1, verbose=True).step()
    assert capsys.readouterr().out.splitlines()[1] == "StepLR: learning rate 5.0000e-02, 2.0000e-03"
