"""Runs functions of a test file on several ranks.

    def check_sum(size):
        x = flow.ones(2)
        flow.distributed.all_reduce(x)
        assert x.tolist() == [size, size]

    def test_sum():
        on_ranks(2, check_sum, 2)

The processes of each world size are started once and kept, so a call costs little. They import the
test's file: import PyTorch inside the tests that need it, or every rank pays for it.
"""

import atexit
import contextlib
import importlib.util
import inspect
import os
import pickle
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from multiprocessing.connection import Connection, wait
from pathlib import Path

import pytest

DEADLINE = 120
SECONDS_TO_FOLLOW = 3  # For the other ranks, once one has failed.
JOB_VARIABLES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "MASTER_ADDR", "MASTER_PORT")


def free_port(wanted=0):
    """Any, or else the wanted one or None."""
    with socket.socket() as probe, contextlib.suppress(OSError):
        probe.bind(("127.0.0.1", wanted))
        return probe.getsockname()[1]


def environment(**variables):
    """For a process that imports what this one does, and is in no job unless told."""
    inherited = {name: value for name, value in os.environ.items() if name not in JOB_VARIABLES}
    ours = {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": 1, "PYTHONFAULTHANDLER": 1}
    ours |= {"ONEFLOW_DIST_TIMEOUT": DEADLINE // 2, "OPENBLAS_NUM_THREADS": 1}
    return {name: str(value) for name, value in (inherited | ours | variables).items()}


def rank_environment(rank, size, port, **variables):
    place = dict(zip(JOB_VARIABLES, (rank, size, rank, "127.0.0.1", port), strict=True))
    return environment(**place | variables)


class Job:
    """``size`` processes that wait for functions to run. ``variables`` go to their environment."""

    def __init__(self, size, **variables):
        self.port = free_port()
        self.processes, self.pipes, self.logs = [], [], []
        for rank in range(size):
            ours, theirs = socket.socketpair()
            self.logs.append(tempfile.TemporaryFile("a+", errors="replace"))
            process = subprocess.Popen(
                [sys.executable, "-u", __file__, str(theirs.fileno())],
                env=rank_environment(rank, size, self.port, **variables),
                pass_fds=[theirs.fileno()],
                stdout=self.logs[-1],
                stderr=subprocess.STDOUT,
            )
            theirs.close()
            self.processes.append(process)
            self.pipes.append(Connection(ours.detach()))

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()

    def output(self, rank):
        """What the rank has printed since this was last asked."""
        log = self.logs[rank]
        log.seek(0)
        text = log.read()
        log.truncate(0)
        return text

    def run(self, function, *args, **kwargs):
        """Returns each rank's result. If any raises, the job is closed and the test fails."""
        call = (inspect.getfile(function), function.__name__, pickle.dumps((args, kwargs)))
        for pipe in self.pipes:
            pipe.send(call)
        results, failures = {}, {}
        end = time.monotonic() + DEADLINE
        while busy := [pipe for pipe in self.pipes if self.pipes.index(pipe) not in results]:
            ready = wait(busy, max(0, end - time.monotonic()))
            for pipe in ready or busy:
                rank = self.pipes.index(pipe)
                try:
                    succeeded, results[rank] = pipe.recv() if ready else (False, "still running")
                except (EOFError, OSError):
                    succeeded, results[rank] = False, f"died with {self.processes[rank].wait()}"
                if not succeeded:
                    failures[rank] = results[rank]
                    end = min(end, time.monotonic() + SECONDS_TO_FOLLOW)
        outputs = [self.output(rank) for rank in range(len(self.pipes))]
        if failures:
            self.close()
            report = [f"--- rank {r} ---\n{outputs[r]}{text}" for r, text in failures.items()]
            pytest.fail("\n".join(report), pytrace=False)
        print(*outputs, sep="", end="")
        return [results[rank] for rank in range(len(self.pipes))]

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        for handle in (*self.pipes, *self.logs):
            handle.close()
        self.processes = []


_jobs = {}


def on_ranks(size, function, /, *args, **kwargs):
    """``Job.run`` on processes that tests share, so leave them as you found them."""
    if size not in _jobs or not _jobs[size].processes:
        _jobs[size] = Job(size)
        atexit.register(_jobs[size].close)
    return _jobs[size].run(function, *args, **kwargs)


def _module_at(path):
    name = Path(path).stem
    if name not in sys.modules:
        sys.path.insert(0, str(Path(path).parent))
        spec = importlib.util.spec_from_file_location(name, path)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _serve(pipe):
    while True:
        try:
            path, name, arguments = pipe.recv()
        except EOFError:
            os._exit(0)
        try:
            function = getattr(_module_at(path), name)
            args, kwargs = pickle.loads(arguments)
            pipe.send((True, function(*args, **kwargs)))
        except BaseException:
            pipe.send((False, traceback.format_exc()))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
