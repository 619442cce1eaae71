"""Ranks on one machine exchange through shared memory, with all that Gloo's way guarantees."""

import hashlib
import os
import resource
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from ranks import on_ranks

import oneflow as flow
from oneflow import distributed as dist

SWITCH = "ONEFLOW_DIST_SHARED_MEMORY"


def inboxes():
    return Path("/proc/self/maps").read_text().count("memfd:oneflow-inbox")


def bytes_written():
    """By system calls, as Gloo's are."""
    return int(Path("/proc/self/io").read_text().split("wchar:")[1].split()[0])


def new_group(switched_off=(), cramped=()):
    """A group whose members have settled how they talk, and how many this one shares with."""
    limits, before = resource.getrlimit(resource.RLIMIT_FSIZE), inboxes()
    if dist.get_rank() in switched_off:
        os.environ[SWITCH] = "0"
    if dist.get_rank() in cramped:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 16, limits[1]))
    try:
        dist.barrier(group := dist.new_group())
    finally:
        os.environ.pop(SWITCH, None)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    return group, max(inboxes() - before - 1, 0)


def sum_everything(**options):
    group, neighbours = new_group(**options)
    digest = hashlib.sha256()
    # Around a line, the inline limit and a ring, so that messages wrap at odd places.
    for length in (0, 1, 15, 17, 1024, 1025, 70_001, 262_144, 1_300_003, 3):
        parts = np.random.default_rng(length).standard_normal((3, length), dtype=np.float32)
        dist.all_reduce(total := flow.tensor(parts[dist.get_rank()]), group=group)
        np.testing.assert_array_equal(total, parts[0] + parts[1] + parts[2])
        dist.broadcast(copy := flow.tensor(parts[dist.get_rank()]), 1, group=group)
        np.testing.assert_array_equal(copy, parts[1])
        digest.update(total.numpy().tobytes())
    return neighbours, digest.hexdigest()


def test_every_mix_of_ways_gives_the_same_bits():
    digests = set()
    for options, expected in [
        ({}, (2, 2, 2)),
        ({"switched_off": [1]}, (1, 0, 1)),
        ({"cramped": [0]}, (0, 1, 1)),
        ({"switched_off": [0, 1, 2]}, (0, 0, 0)),
    ]:
        neighbours, results = zip(*on_ranks(3, sum_everything, **options), strict=True)
        assert neighbours == expected
        digests.update(results)
    assert len(digests) == 1


def traffic(**options):
    group, _ = new_group(**options)
    before = bytes_written()
    dist.all_reduce(flow.ones(1 << 20), group=group)
    return bytes_written() - before


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="needs /proc/self/io")
def test_the_data_stays_off_the_network_unless_switched_off():
    assert max(on_ranks(2, traffic)) < 4096
    assert min(on_ranks(2, traffic, switched_off=[0])) >= 4 << 20


def processor_time_of_waiting():
    dist.barrier()
    start = time.thread_time()
    time.sleep(dist.get_rank())
    dist.barrier()
    return time.thread_time() - start


def test_a_waiting_rank_sleeps():
    assert on_ranks(2, processor_time_of_waiting)[0] < 0.25


@pytest.mark.parametrize("off", [None, 1, 3])
def test_a_deadline_names_the_missing_ranks_on_either_way(scripts, off):
    code = f"""
        os.environ["{SWITCH}"] = str(int(rank != {off}))
        dist.barrier()
        if rank in (1, 2):
            sys.stdin.read()
        dist.monitored_barrier(timeout=2 if rank == 0 else 60)
    """
    first, *_, last = scripts.job(4, code)
    for process in (first, last):
        process.ends_with(1, "rank 0 gave up after 2 s of waiting for ranks 1, 2 in barrier")


def test_a_kill_in_mid_transfer_ends_the_job_and_leaves_no_file(scripts):
    code = """
        x = flow.zeros(1 << 23)
        dist.all_reduce(x)
        say("running")
        while True:
            dist.all_reduce(x)
    """
    survivor, victim = scripts.job(2, code, ONEFLOW_DIST_TIMEOUT=3600)
    victim.await_output("running")
    shared = [
        line for line in Path(f"/proc/{victim.pid}/maps").read_text().splitlines() if "rw-s" in line
    ]
    assert shared and all(line.endswith("(deleted)") for line in shared)
    victim.popen.send_signal(signal.SIGKILL)
    survivor.ends_with(1, "DistBackendError", "rank 1 died")
