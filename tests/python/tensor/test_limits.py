"""Sizes that overflow, memory that runs out, and integer arithmetic that would trap."""

import itertools
import signal

import pytest

import oneflow as flow

# More bytes than an address space has, so that no system grants them.
HUGE = 2**29


def one():
    return flow.ones(1, 1)


def vast():
    return one().expand(HUGE, HUGE)


def image():
    return flow.ones(1, 1, 2, 2)


OVERFLOWS = {
    "count": lambda: flow.empty(2**32, 2**32),
    "bytes": lambda: flow.empty(2**62),
    "meta": lambda: flow.empty(2**40, 2**40, device="meta"),
    "expand": lambda: one().expand(2**40, 2**40).clone(),
    "broadcast": lambda: one().expand(2**40, 1) + one().expand(1, 2**40),
    "view": lambda: flow.empty(0).view(2**32, 2**32),
    "repeat": lambda: flow.ones(4).repeat(2**62),
    "cat": lambda: flow.cat([flow.ones(1, dtype=flow.bool).expand(2**62)] * 4),
    "as_strided": lambda: flow.ones(4).as_strided((5,), (2**62,)),
    "offset": lambda: flow.ones(4).as_strided((2,), (1,), 2**63 - 1),
    "pad": lambda: flow.nn.functional.pad(one(), (2**63 - 1, 2**63 - 1)),
    "eye": lambda: flow.eye(2**32),
    "diag": lambda: flow.diag(flow.ones(2), 2**62),
    "combinations": lambda: flow.combinations(flow.ones(2), 2**62, with_replacement=True),
    "tril_indices": lambda: flow.tril_indices(1, 2**63 - 1, 2**63 - 1),
    "conv padding": lambda: flow.conv2d(image(), image(), padding=2**62),
    "conv dilation": lambda: flow.conv2d(image(), flow.ones(1, 1, 3, 3), dilation=2**63 - 1),
    "pool": lambda: flow.nn.functional.adaptive_avg_pool2d(image(), 2**32),
}
TOO_LARGE = {
    "empty": lambda: flow.empty(HUGE, HUGE),
    "randn": lambda: flow.randn(HUGE, HUGE),
    "arange": lambda: flow.arange(HUGE * HUGE),
    "clone": lambda: vast().clone(),
    "cast": lambda: vast().double(),
    "add": lambda: vast() + 1,
    "cat": lambda: flow.cat([vast(), vast()]),
    "one_hot": lambda: flow.nn.functional.one_hot(flow.tensor([0]), HUGE * HUGE),
    "pad": lambda: flow.nn.functional.pad(one(), (HUGE, 0, HUGE, 0)),
}


def assert_usable():
    x = flow.ones(300, 300, requires_grad=True)
    (x * 2).sum().backward()
    assert x.grad.sum().item() == 180_000


@pytest.mark.parametrize("name", OVERFLOWS)
def test_a_size_that_overflows_raises(name):
    with pytest.raises(RuntimeError):
        OVERFLOWS[name]()
    assert_usable()


@pytest.mark.parametrize("name", TOO_LARGE)
def test_running_out_of_memory_raises(name):
    with pytest.raises(flow.OutOfMemoryError) as caught:
        TOO_LARGE[name]()
    assert isinstance(caught.value, RuntimeError)
    assert_usable()


@pytest.mark.parametrize(
    "call", [lambda: flow.empty(2**64), lambda: one().sum(2**64), lambda: flow.tensor([2**64])]
)
def test_an_integer_beyond_int64_raises(call):
    with pytest.raises((TypeError, ValueError, OverflowError, RuntimeError)):
        call()


def test_views_and_meta_tensors_need_no_memory():
    assert vast()[5:, ::2].t().shape == (HUGE // 2, HUGE - 5)
    x = flow.empty(HUGE, HUGE, device="meta")
    assert (x @ x + 1).sum(0).shape == (HUGE,)


def test_the_lowest_integer_over_minus_one_does_not_trap():
    lowest, minus_one = flow.tensor([-(2**63)] * 9), flow.tensor([-1] * 9)
    assert (lowest // minus_one).tolist() == [-(2**63)] * 9
    assert flow.div(lowest, minus_one, rounding_mode="trunc").tolist() == [-(2**63)] * 9
    assert (lowest % minus_one).tolist() == flow.fmod(lowest, minus_one).tolist() == [0] * 9


def test_an_error_on_a_worker_thread_reaches_the_caller():
    divisor = flow.ones(500_000, dtype=flow.int64)
    divisor[-1] = 0
    with pytest.raises(RuntimeError):
        divisor // divisor
    with pytest.raises(RuntimeError):
        flow.ones(1).gather(0, 1 - divisor)
    assert_usable()


def test_nothing_loops_over_the_sizes_of_an_empty_tensor():
    wide = flow.empty(0, 2**40)
    assert wide.diff(2**31).shape == (0, 2**40 - 2**31) and wide.diff(2**62).shape == (0, 0)
    assert flow.cosine_similarity(wide, one()).shape == (0,)
    assert flow.nn.init.sparse_(wide, 0.5) is wide
    assert flow.nn.init.dirac_(flow.empty(0, 2, 3), groups=2**62).shape == (0, 2, 3)


def test_a_triangle_is_counted_without_visiting_its_rows():
    assert flow.tril_indices(2**50, 3, device="meta").shape == (2, 3 * 2**50 - 3)
    assert flow.triu_indices(2**50, 3, -2, device="meta").shape == (2, 12)
    for rows, columns, offset in itertools.product(range(4), range(4), range(-5, 6)):
        ones = flow.ones(rows, columns)
        assert flow.tril_indices(rows, columns, offset).equal(ones.tril(offset).nonzero().T)
        assert flow.triu_indices(rows, columns, offset).equal(ones.triu(offset).nonzero().T)


ENDLESS = {
    "combinations": lambda: flow.combinations(flow.ones(2, device="meta"), 2**28, True),
    "diff": lambda: flow.ones(2**40, device="meta").diff(2**39),
    "lu_solve": lambda: flow.linalg.lu_solve(
        vast().to("meta"), flow.ones(HUGE, dtype=flow.int32, device="meta"), vast().to("meta")
    ),
    "unique": lambda: one().expand(2, 2**40).unique(dim=0),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_ends_an_op_that_takes_a_step_for_each_position(name):
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            ENDLESS[name]()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert_usable()


@pytest.mark.parametrize("kind", ["LSTM", "TransformerEncoder"])
def test_a_stack_of_layers_is_bounded(kind):
    arguments = (2, 2) if kind == "LSTM" else (flow.nn.Identity(),)
    with pytest.raises(ValueError, match="num_layers may be up to 4096, got 4097"):
        getattr(flow.nn, kind)(*arguments, num_layers=4097)


@pytest.mark.filterwarnings("ignore")
def test_a_rate_that_overflows_raises():
    optimizer = flow.optim.SGD([one().requires_grad_()], 1)
    with pytest.raises(OverflowError):
        flow.optim.lr_scheduler.ExponentialLR(optimizer, 2).step(2**40)
