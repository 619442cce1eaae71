"""Runs scripts as users do, for tests in which ranks fail or end."""

import os
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

from ranks import DEADLINE, environment, free_port, rank_environment

PRELUDE = """\
import os, signal, subprocess, sys, time
from datetime import timedelta
import oneflow as flow
from oneflow import distributed as dist, nn
rank = flow.env.get_rank()
def say(*words):
    os.write(1, " ".join([*map(str, words), "\\n"]).replace(" \\n", "\\n").encode())
"""
LAUNCH = [sys.executable, "-m", "oneflow.distributed.launch"]


def python(code):
    return [sys.executable, "-u", "-c", PRELUDE + textwrap.dedent(code)]


def eventually(is_done, what):
    end = time.monotonic() + DEADLINE
    while not is_done():
        assert time.monotonic() < end, what()
        time.sleep(0.02)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Process:
    """Its two streams go to one log."""

    def __init__(self, command, variables, **options):
        self.log = tempfile.TemporaryFile("ab+")
        self.popen = subprocess.Popen(
            [str(word) for word in command],
            env=variables,
            stdin=subprocess.PIPE,
            stdout=self.log,
            stderr=subprocess.STDOUT,
            # A shell's background job hands on its deafness to Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **options,
        )
        self.pid = self.popen.pid

    @property
    def output(self):
        return os.pread(self.log.fileno(), 1 << 20, 0).decode(errors="replace")

    def await_output(self, text, count=1):
        eventually(
            lambda: self.popen.poll() is not None or self.output.count(text) >= count,
            lambda: self.output,
        )
        assert self.output.count(text) >= count, self.output

    def go_on(self):
        """Ends the script's ``sys.stdin.read()``."""
        self.popen.stdin.close()

    def ends_with(self, status, *texts):
        eventually(lambda: self.popen.poll() is not None, lambda: self.output)
        output = self.output
        assert self.popen.returncode == status and all(text in output for text in texts), output
        return output

    def close(self):
        self.popen.kill()
        self.popen.wait()
        self.popen.stdin.close()
        self.log.close()


class Scripts:
    """Starts processes, which meet on ``port``."""

    def __init__(self):
        self.port = free_port()
        self.started = []

    def start(self, command, variables=None, **options):
        self.started.append(Process(command, variables or environment(), **options))
        return self.started[-1]

    def rank(self, rank, size, code, **variables):
        return self.start(python(code), rank_environment(rank, size, self.port, **variables))

    def job(self, size, code, **variables):
        """With no launcher, so nothing but the ranks themselves can end it."""
        return [self.rank(rank, size, code, **variables) for rank in range(size)]

    def launch(self, flags, code, within=(), **variables):
        flags = ["--master_port", self.port, *flags.split(), "--no_python"]
        return self.start([*within, *LAUNCH, *flags, *python(code)], environment(**variables))

    def close(self):
        for process in self.started:
            process.close()
