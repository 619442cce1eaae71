"""Streams, events and the allocator. The emulator defers work, so a missing wait shows."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cuda_cases import SCHEDULES, emulated_only, emulator_count, run_script

import oneflow as flow

pytestmark = pytest.mark.cuda


def test_current_streams_nest_and_belong_to_a_thread():
    default, side = flow.cuda.current_stream(), flow.cuda.Stream(priority=-1)
    assert default == flow.cuda.default_stream() != flow.cuda.copy_stream()
    with flow.cuda.stream(side), flow.cuda.stream(None), ThreadPoolExecutor() as pool:
        assert flow.cuda.current_stream() == side
        assert pool.submit(flow.cuda.current_stream).result() == default
        with default:
            assert flow.cuda.current_stream() == default
        assert flow.cuda.current_stream() == side
    assert flow.cuda.current_stream() == default
    with pytest.raises(TypeError, match="Stream"):
        flow.cuda.Event().record("stream")


def test_events_are_timed_only_when_asked_and_done():
    start, end = flow.cuda.Event(enable_timing=True), flow.cuda.Event(enable_timing=True)
    assert start.query()
    with pytest.raises(ValueError, match="recorded"):
        start.elapsed_time(end)
    start.record()
    flow.ones(1000, device="cuda").exp()
    end.record()
    end.synchronize()
    assert end.query() and start.elapsed_time(end) >= 0
    with pytest.raises(ValueError, match="enable_timing"):
        flow.cuda.current_stream().record_event().elapsed_time(end)


ORDERED_WORK = """
main, side = flow.cuda.current_stream(), flow.cuda.Stream()

# A wait orders two streams. Memory that one frees waits for the other, with no record_stream.
for turn in range(20):
    x = flow.full((500,), float(turn), device="cuda")
    side.wait_stream(main)
    with flow.cuda.stream(side):
        y = x + 1
    del x
    flow.full((500,), -5.0, device="cuda").cpu()
    main.wait_stream(side)
    assert y[-1].item() == turn + 1

# Each backward step runs where its forward op did, and the caller need wait for none of them.
class Spy(flow.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 1)
    backward = staticmethod(lambda ctx, grad: seen.append(flow.cuda.current_stream()) or grad * 1)

for turn in range(10):
    seen = []
    w = flow.full((300,), 2.0, device="cuda", requires_grad=True)
    a = Spy.apply(w * 3)
    side.wait_stream(main)
    with flow.cuda.stream(side):
        b = Spy.apply(a * a) + w
    main.wait_stream(side)
    (b * 2 + a).backward(flow.ones(300, device="cuda"))
    assert seen == [side, main] and w.grad[-1].item() == 2 * (2 * 6 * 3 + 1) + 3

# A graph's arena and replay pass from stream to stream.
def chain(x):
    for _ in range(6):
        x = (x + 1).flip(0)
    return x

graph, results = flow.nn.Graph.trace(chain), []
for turn in range(6):
    with flow.cuda.stream(side if turn % 2 else main):
        results.append(graph(flow.full((64,), float(turn), device="cuda")))
flow.cuda.synchronize()
assert [result[0].item() for result in results] == [6, 7, 8, 9, 10, 11]
"""


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_work_on_several_streams_stays_in_order(schedule, child_environment):
    run_script(ORDERED_WORK, child_environment, ONEFLOW_EMULATOR_SCHEDULE=schedule)


def test_any_stream_may_read_what_another_has_unpacked(child_environment):
    source = """
        x, w = flow.ones(1, 4, 3, 3, device="cuda"), flow.ones(4, 4, 1, 1, device="cuda")
        for value, make in enumerate([flow.cuda.copy_stream] * 2 + [flow.cuda.Stream], 1):
            y = flow.nn.functional.conv2d(x * value, w)
            flow.cuda.synchronize()
            y.data_ptr()
            with flow.cuda.stream(make()):
                assert y.flatten().tolist() == [4 * value] * 36
    """
    run_script(source, child_environment)


@pytest.mark.parametrize("wait", [flow.cuda.synchronize, flow.cuda.empty_cache])
def test_a_thread_may_wait_for_the_device_while_another_captures(wait):
    def chain(x):
        for _ in range(300):
            x = x.roll(1)
        return x

    def keep_waiting():
        while not done:
            wait()
            time.sleep(1e-5)

    x, done = flow.arange(4.0, device="cuda"), False
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(keep_waiting)
        try:
            for _ in range(5):
                graph = flow.nn.Graph.trace(chain)
                assert [graph(x).tolist() for _ in range(3)] == [[0, 1, 2, 3]] * 3
        finally:
            done = True
        waiter.result()


def test_a_new_thread_may_begin_with_a_library_call():
    x = flow.ones(4, 4, device="cuda")
    expected = (x @ x).tolist()
    with ThreadPoolExecutor() as pool:
        assert pool.submit(flow.mm, x, x).result().tolist() == expected


@emulated_only
def test_without_a_wait_streams_do_not_keep_in_order():
    x = flow.zeros(8, device="cuda")
    flow.cuda.synchronize()
    with flow.cuda.stream(flow.cuda.Stream()):
        x += 1
    assert x[0].item() == 0
    flow.cuda.synchronize()


def test_record_stream_delays_reuse():
    side = flow.cuda.Stream()
    flow.cuda.empty_cache()
    x = flow.empty(1 << 20, device="cuda")
    address = x.data_ptr()
    del x
    x = flow.empty(1 << 20, device="cuda")
    assert x.data_ptr() == address
    with pytest.raises(TypeError, match="stream"):
        x.record_stream(3)
    x.record_stream(side)
    del x
    side.synchronize()
    assert flow.empty(1 << 20, device="cuda").data_ptr() == address


def test_memory_statistics_and_the_cache():
    flow.cuda.empty_cache()
    flow.cuda.reset_peak_memory_stats()
    allocated, reserved = flow.cuda.memory_allocated(), flow.cuda.memory_reserved()
    x = flow.empty(10 << 20, device="cuda")
    assert flow.cuda.memory_allocated() == allocated + (40 << 20)
    del x
    assert flow.cuda.memory_allocated() == allocated
    assert flow.cuda.max_memory_allocated() == allocated + (40 << 20)
    assert flow.cuda.memory_reserved() == flow.cuda.max_memory_reserved() == reserved + (40 << 20)
    flow.cuda.empty_cache()
    free, total = flow.cuda.mem_get_info()
    assert flow.cuda.memory_reserved() == reserved and 0 < free <= total


@emulated_only
def test_freed_blocks_merge_and_are_reused_without_the_driver():
    flow.empty(8 << 20, device="cuda")
    before = emulator_count("mallocs"), emulator_count("syncs")
    parts = [flow.empty(2 << 20, device="cuda") for _ in range(4)]
    del parts
    flow.empty(8 << 20, device="cuda")
    assert (emulator_count("mallocs"), emulator_count("syncs")) == before


@emulated_only
def test_out_of_memory_frees_the_cache_then_raises_and_goes_on(child_environment):
    run_script(
        """
        def mib(count):
            return flow.empty(count << 20, dtype=flow.uint8, device="cuda")

        kept = flow.ones(4, device="cuda")
        with flow.cuda.stream(flow.cuda.Stream()):
            mib(70)
        large = mib(80)
        with pytest.raises(flow.cuda.OutOfMemoryError, match="50 MiB on cuda:0.*of 100 MiB"):
            mib(50)
        with pytest.raises(flow.OutOfMemoryError):
            mib(1 << 30)
        mib(10)
        del large
        mib(90)
        assert (kept + 1).tolist() == [2] * 4
        """,
        child_environment,
        ONEFLOW_EMULATOR_MEMORY_MIB="100",
    )
