from ranks import on_ranks

import oneflow as flow


def check_collectives():
    x = flow.ones(3)
    with flow.profiler.profile(record_shapes=True) as prof:
        flow.distributed.all_reduce(x)
        flow.distributed.all_reduce(x, async_op=True).wait()
        flow.distributed.barrier()
    waited, background, barrier = (e for e in prof.events() if e.kind == "communication")
    assert (waited.name, waited.input_shapes) == ("comm:all_reduce", [[3]])
    assert background.thread != waited.thread and barrier.name == "comm:barrier"


def test_collectives_are_recorded_on_the_thread_that_runs_them():
    on_ranks(2, check_collectives)
