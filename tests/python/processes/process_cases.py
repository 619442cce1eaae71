"""What child processes run. This module is light, as each spawned one imports it."""

import os
import signal
import sys
import time


def add_rank(rank, tensor):
    tensor[rank] += rank + 1


def fail(rank, how):
    if rank == 0:
        signal.pause()
    if how == "raise":
        raise ValueError("long " * 100_000)
    if how == "exit":
        sys.exit(3)
    os.kill(os.getpid(), signal.SIGKILL)


def sleep(rank):
    os.write(1, b"%d\n" % os.getpid())
    time.sleep(600)
