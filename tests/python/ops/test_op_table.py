"""Every row of the op table in every mode."""

import pytest

from ops.modes import MODES, TORCH, check, choose, describe, outcome, samples_of
from ops.schemas import SCHEMAS
from ops.table import OPS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# They have no counterpart to call; tests/python/optim compares the optimizers that use them.
UPDATE_OPS = {f"{name}_update" for name in "sgd adam lamb rmsprop adagrad adadelta".split()}
MOST_LINES = 12


def test_every_op_has_a_row():
    assert {op.name for op in OPS} == set(SCHEMAS) - UPDATE_OPS


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
def test_row_is_sound(op):
    """Two sides that both raise agree, so a mistyped sample would test nothing."""
    for mode, raises in ((MODES["values"], False), (MODES["bad"], True)):
        for sample in samples_of(op, mode):
            case = mode.cases(op, sample)[0]
            result = outcome(mode, TORCH, case)
            assert isinstance(result, Exception) == raises, f"{case}: {describe(result)}"


@pytest.mark.parametrize(
    ("op", "mode"),
    [
        pytest.param(op, mode, id=f"{op.name}-{name}", marks=[pytest.mark.cuda] * mode.on_gpu)
        for op in OPS
        if op.name in SCHEMAS
        for name, mode in MODES.items()
        if any(mode.cases(op, sample) for sample in samples_of(op, mode))
    ],
)
def test_op(op, mode):
    cases = choose(op, mode)
    faults = [f"{case}: {fault}" for case in cases if (fault := check(mode, case))]
    if faults:
        lines = "\n".join(faults[:MOST_LINES])
        pytest.fail(f"[{len(faults)}/{len(cases)}] {lines}", pytrace=False)
