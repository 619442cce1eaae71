"""A job finishes, or says why not. Ranks run here with no launcher to end them."""

import signal
import socket

import pytest
from ranks import on_ranks

import oneflow as flow
from oneflow import distributed as dist
from oneflow import nn
from oneflow.nn.parallel import DistributedDataParallel as DDP

# Slow start-ups must not count, so only the group that waits has the short deadline.
LATE = """
    dist.barrier()
    group = dist.new_group(timeout=timedelta(seconds=0.5))
    if rank > 0:
        sys.stdin.read()
    {}
"""


@pytest.mark.parametrize(
    ("size", "call", "expected"),
    [
        (3, "dist.all_reduce(flow.ones(2), group=group)", "ranks 1, 2 in all_reduce (sum) of"),
        (2, "dist.recv(flow.ones(2), 1 - rank, group=group)", "rank 1 in receiving a tensor of"),
        (2, "dist.send(flow.ones(9999), 1 - rank, group=group)", "rank 1 in sending a tensor of"),
        (
            2,
            "model = nn.parallel.DistributedDataParallel(nn.Linear(2, 2), process_group=group, "
            "init_sync=False); model(flow.ones(2)).sum().backward()",
            "rank 1 in DistributedDataParallel's bucket 0",
        ),
    ],
    ids=["collective", "recv", "send", "backward"],
)
def test_a_deadline_names_the_missing_ranks(scripts, size, call, expected):
    first, *late = scripts.job(size, LATE.format(call))
    first.ends_with(1, "DistBackendError", f"gave up after 0.5 s of waiting for {expected}")
    late[0].go_on()
    late[0].ends_with(1, "DistBackendError")


def test_a_deadline_leaves_out_the_ranks_that_have_come(scripts):
    code = """
        dist.barrier()
        if rank == 1:
            sys.stdin.read()
        dist.monitored_barrier(timeout=3 if rank == 0 else 60)
    """
    first, _, last = scripts.job(3, code)
    for process in (first, last):
        process.ends_with(1, "rank 0 gave up after 3 s of waiting for rank 1 in barrier")


def test_ranks_that_never_start_are_named(scripts):
    code = "dist.init_process_group(timeout=timedelta(seconds=0.5))"
    scripts.rank(0, 3, code).ends_with(1, "DistStoreError", "for ranks 1, 2 in joining the job")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        scripts.port = deaf.getsockname()[1]
        scripts.rank(1, 3, code).ends_with(1, "cannot reach the store of rank 0 at 127.0.0.1")


@pytest.mark.parametrize(
    ("victim", "end", "expected"),
    [
        (2, "os.kill(os.getpid(), signal.SIGKILL)", "rank 2 died"),
        (0, "os.kill(os.getpid(), signal.SIGKILL)", "the store of rank 0"),
        (1, "raise KeyError('no such sample')", "rank 1 raised KeyError: 'no such sample'"),
        (1, "sys.exit()", "needs rank 1 for DistributedDataParallel's bucket 0"),
    ],
    ids=["killed", "store killed", "raises", "runs out of data"],
)
def test_a_rank_that_ends_early_ends_the_others(scripts, victim, end, expected):
    code = f"""
        model = nn.parallel.DistributedDataParallel(nn.Linear(2, 2))
        for step in range(9):
            dist.barrier()
            if (rank, step) == ({victim}, 2):
                time.sleep(0.2)
                {end}
            model(flow.ones(2)).sum().backward()
    """
    for rank, process in enumerate(scripts.job(3, code, ONEFLOW_DIST_TIMEOUT=3600)):
        if rank != victim:
            process.ends_with(1, "DistBackendError", expected)


@pytest.mark.cuda
def test_a_rank_that_dies_does_not_leave_a_gpu_waiting(scripts):
    code = """
        x = flow.ones(5000, device="cuda")
        dist.all_reduce(x)
        assert x[0].item() == 2
        dist.all_reduce(x)
        if rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        while True:
            dist.all_reduce(x)
            x[0].item()
    """
    output = scripts.job(2, code, ONEFLOW_DIST_TIMEOUT=3600)[0].ends_with(1)
    assert "rank 1 died" in output or "NCCL reports" in output, output


@pytest.mark.parametrize(
    ("before", "call"),
    [
        ("pass", "dist.init_process_group()"),
        ("dist.barrier()", "dist.all_reduce(flow.ones(2))"),
        ("dist.barrier()", "dist.recv(flow.ones(2), 1)"),
        (
            "model = nn.parallel.DistributedDataParallel(nn.Linear(2, 2))",
            "model(flow.ones(2)).sum().backward()",
        ),
    ],
    ids=["joining", "collective", "recv", "backward"],
)
def test_ctrl_c_ends_a_wait(scripts, before, call):
    code = f"""
        {before}
        if rank == 1:
            sys.stdin.read()
        signal.signal(signal.SIGALRM, lambda *_: say("waiting"))
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        {call}
    """
    first, _ = scripts.job(2, code, ONEFLOW_DIST_TIMEOUT=3600)
    first.await_output("waiting")
    first.popen.send_signal(signal.SIGINT)
    first.ends_with(-signal.SIGINT, "KeyboardInterrupt")


def disagree(calls, *texts, error=dist.DistBackendError):
    with pytest.raises(error) as raised:
        calls[min(dist.get_rank(), 1)]()
    assert all(text in str(raised.value) for text in texts), raised.value
    dist.all_reduce(x := flow.ones(1))
    assert x.item() == dist.get_world_size()


def check_disagreements(device):
    x = flow.ones(2, 3, device=device)
    others = "rank 1" if dist.get_world_size() == 2 else "ranks 1, 2"
    for other, side in [
        (lambda: dist.broadcast(x, 0), "broadcast from rank 0 of float32 [2, 3]"),
        (dist.barrier, "barrier"),
        (lambda: dist.all_reduce(x.view(3, 2)), "all_reduce (sum) of float32 [3, 2]"),
        (lambda: dist.all_reduce(x.repeat(9999, 1)), "all_reduce (sum) of float32 [19998"),
        (lambda: dist.all_reduce(x.int()), "all_reduce (sum) of int32 [2, 3]"),
        (lambda: dist.all_reduce(x, dist.ReduceOp.MAX), "all_reduce (max) of"),
        (lambda: dist.all_reduce(x.half(), async_op=True).wait(), "all_reduce (sum) of"),
    ]:
        ours = f"rank 0: all_reduce (sum) of float32 [2, 3] on {device}"
        disagree([lambda: dist.all_reduce(x), other], ours, f"{others}: {side}")
    assert x.eq(1).all()
    if others == "rank 1":
        calls = [lambda: dist.send(x.repeat(9999, 1), 1), lambda: dist.recv(x, 0)]
        disagree(calls, "rank 0 sends a tensor of", "[19998, 3]", "rank 1 expects", "[2, 3]")


@pytest.mark.parametrize(
    ("size", "device"), [(2, "cpu"), (3, "cpu"), pytest.param(2, "cuda", marks=pytest.mark.cuda)]
)
def test_ranks_that_disagree_see_both_sides_and_can_go_on(size, device):
    on_ranks(size, check_disagreements, device)


def check_different_models():
    for other, side in [
        (nn.Linear(3, 2), "rank 1 has 2, and there weight oneflow.float32 [2, 3]"),
        (nn.Linear(2, 3).double(), "rank 1 has 2, and there weight oneflow.float64 [3, 2]"),
        (nn.Linear(2, 3, bias=False), "rank 1 has 1, and there nothing"),
        (nn.Linear(2, 3).requires_grad_(False), "[3, 2] on cpu, trained\n  rank 1"),
    ]:
        calls = [lambda: DDP(nn.Linear(2, 3)), lambda other=other: DDP(other)]
        disagree(calls, "parameters differ", "rank 0 has 2, and there", side, error=RuntimeError)
    norms = [lambda: DDP(nn.BatchNorm1d(2, affine=False)), lambda: DDP(nn.Identity())]
    disagree(norms, "buffers differ", "running_mean", error=RuntimeError)

    model = DDP(nn.Linear(2, 3))
    model.bias.requires_grad = dist.get_rank() == 0
    step = [lambda: model(flow.ones(2)).sum().backward()] * 2
    disagree(step, "bucket 0 (2 gradients", "bucket 0 (1 gradients")


def test_ranks_with_different_models_see_both():
    on_ranks(2, check_different_models)


def test_ranks_that_disagree_on_the_job_say_so(scripts):
    for process in [scripts.rank(rank, 2 + rank, "dist.barrier()") for rank in (0, 1)]:
        process.ends_with(1, "has a world size of")


def test_a_rank_cannot_be_taken_twice(scripts):
    ranks = scripts.job(2, "dist.barrier(); say('joined'); sys.stdin.read(); dist.barrier()")
    ranks[1].await_output("joined")
    scripts.rank(1, 2, "dist.barrier()").ends_with(1, "another process has joined the job as rank")
    for step in (lambda each: each.go_on(), lambda each: each.ends_with(0)):
        for process in ranks:
            step(process)


def test_a_port_in_use_is_a_clear_error(scripts):
    with socket.create_server(("127.0.0.1", scripts.port)):
        expected = f"port {scripts.port} of 127.0.0.1 is already in use"
        scripts.rank(0, 2, "dist.barrier()").ends_with(1, "DistNetworkError", expected)
        assert "Traceback" not in scripts.launch("", "pass").ends_with(1, expected)
        silent = scripts.rank(1, 2, "dist.barrier()", ONEFLOW_DIST_TIMEOUT=0.5)
        silent.ends_with(1, "Is the port in use by another program or job?")


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"WORLD_SIZE": "two"}, "WORLD_SIZE must be an integer"),
        ({"WORLD_SIZE": ""}, "the rank is 1, but the environment variable WORLD_SIZE is not set"),
        ({"MASTER_PORT": 70000}, "MASTER_PORT must be from 1 to 65535"),
        ({"ONEFLOW_DIST_TIMEOUT": "soon"}, "must be a positive number of seconds"),
    ],
)
def test_a_bad_environment_is_explained(scripts, variables, expected):
    scripts.rank(1, 2, "dist.barrier()", **variables).ends_with(1, "ValueError", expected)
