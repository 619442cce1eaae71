"""Instruction sets, threads and fork."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from ops.compare import FULL, assert_same

import oneflow as flow

INSTRUCTION_SETS = ["baseline", "avx2", "avx512"]
# One op for each kind of SIMD loop.
SLICE = (
    "add div exp log tanh erf gelu relu pow floor lt where bitwise_and copy_ sum amax argmax var"
    " softmax mm conv2d batch_norm max_pool2d avg_pool2d cross_entropy"
).split()

TABLE = """
import sys, warnings
import oneflow as flow
from ops.modes import MODES, check, choose
from ops.table import OPS

warnings.simplefilter("ignore")
print(flow._C._cpu_instruction_set())
ops = [op for op in OPS if op.name in sys.argv[1:] or not sys.argv[1:]]
assert len({op.name for op in ops}) >= len(sys.argv[1:])
for op in ops:
    for name in ("values", "gradient", "packed", "packed_gradient"):
        for case in choose(op, MODES[name]):
            if fault := check(MODES[name], case):
                print(f"{name}: {case}: {fault}")
"""

FORK = """
import os
import oneflow as flow

def step():
    flow.manual_seed(0)
    x, weight = flow.randn(4, 32, 28, 28), flow.randn(32, 32, 3, 3, requires_grad=True)
    flow.conv2d(x, weight, padding=1).relu().square().mean().backward()
    square = flow.randn(200, 200, dtype=flow.float64)
    return weight.grad.abs().sum().item() + (square @ square).abs().mean().item()

flow.set_num_threads(2)
expected = step()
for threads in (2, 1):
    if (child := os.fork()) == 0:
        flow.set_num_threads(threads)
        os._exit(0 if abs(step() / expected - 1) < 1e-4 else 1)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), step() == expected, flush=True)
"""


def run(script, environment, *arguments, timeout):
    """The lines that a script prints. If it hangs, its children end with it."""
    with subprocess.Popen(
        [sys.executable, "-c", script, *arguments],
        env=environment,
        cwd=Path(__file__).parent,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    assert process.returncode == 0, errors
    return output.splitlines()


@pytest.mark.parametrize("cap", INSTRUCTION_SETS[:2])
def test_the_op_table_under_a_lower_instruction_set(cap, child_environment):
    if INSTRUCTION_SETS.index(cap) >= INSTRUCTION_SETS.index(flow._C._cpu_instruction_set()):
        pytest.skip(f"{cap} is not below the instruction set that the other tests use")
    environment = {**child_environment, "ONEFLOW_CPU_ISA": cap}
    used, *faults = run(TABLE, environment, *([] if FULL else SLICE), timeout=3000)
    assert used == cap
    assert not faults, f"[{len(faults)}] " + "\n".join(faults[:20])


def test_a_forked_child_runs_threaded_kernels(child_environment):
    assert run(FORK, child_environment, timeout=120) == ["0 True"] * 2


@pytest.fixture
def on_thread_counts():
    def results(function):
        for count in (1, 2, 3):
            flow.set_num_threads(count)
            assert flow.get_num_threads() == count
            flow.manual_seed(0)
            yield function()

    before = flow.get_num_threads()
    yield results
    flow.set_num_threads(before)


def test_random_values_do_not_depend_on_the_thread_count(on_thread_counts):
    def draw():
        n = 300_007
        return [
            flow.rand(n),
            flow.randn(n),
            flow.randn(n, dtype=flow.float64),
            flow.randint(99, (n,)),
            flow.randperm(n),
            flow.empty(n).exponential_(),
            flow.dropout(flow.ones(n), 0.5, True),
            flow.empty(701, 401).t().bernoulli_(0.3),
            flow.multinomial(flow.ones(3000, 50), 5),
        ]

    first, *others = on_thread_counts(draw)
    for other in others:
        for i, pair in enumerate(zip(other, first, strict=True)):
            assert_same(*pair, note=f"draw {i}")


def training_step(seed=0):
    generator = flow.Generator().manual_seed(seed)
    x = flow.randn(5, 16, 30, 31, generator=generator).requires_grad_()
    weight = flow.randn(32, 16, 3, 3, generator=generator).requires_grad_()
    y = flow.nn.functional.batch_norm(flow.conv2d(x, weight, padding=1), None, None, training=True)
    rows = flow.nn.functional.avg_pool2d(y.tanh(), 2).flatten(1)
    loss = (rows @ rows.t()).sum() + rows.logsumexp(0).sum()
    return loss, *flow.autograd.grad(loss, [x, weight])


def test_results_agree_across_thread_counts(on_thread_counts):
    first, *others = on_thread_counts(training_step)
    for other in others:
        for i, pair in enumerate(zip(other, first, strict=True)):
            assert_same(*pair, "summed", note=f"result {i}")


def test_python_threads_run_ops_at_once():
    expected = [training_step(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        for i, got in enumerate(pool.map(training_step, list(range(4)) * 4)):
            for pair in zip(got, expected[i % 4], strict=True):
                assert_same(*pair, "summed", note=f"task {i}")


@pytest.mark.parametrize("count", [0, -1])
def test_a_bad_thread_count_raises(count):
    with pytest.raises(RuntimeError):
        flow.set_num_threads(count)


FEWER_THREADS = """
import oneflow as flow
flow.set_num_threads(64)
weight = flow.ones(32, 32, 5, 5, requires_grad=True)
flow.conv2d(flow.ones(8, 32, 20, 20), weight).sum().backward()
square = flow.ones(300, 300, dtype=flow.float64)
print(*weight.grad.unique().tolist(), *(square @ square).unique().tolist())
"""


@pytest.mark.parametrize("name", ["THREAD_LIMIT=2", "DYNAMIC=true", "MAX_ACTIVE_LEVELS=0"])
def test_no_library_waits_for_threads_that_openmp_withholds(child_environment, name):
    environment = child_environment | dict([f"OMP_{name}".split("=")])
    command = [sys.executable, "-c", FEWER_THREADS]
    assert subprocess.check_output(command, env=environment, timeout=120) == b"2048.0 300.0\n"
