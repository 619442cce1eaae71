"""python -m fuzzing FUZZER FIRST_SEED END_SEED [NAME...] prints each attempt that goes wrong."""

import importlib
import mmap
import os
import random
import resource
import signal
import sys
import traceback
import warnings
from pathlib import Path

import oneflow as flow

# Of CPU time, for one attempt. A sanitizer slows kernels tenfold.
SECONDS = 50 if "san.so" in os.environ.get("LD_PRELOAD", "") else 5
# For one that sleeps instead.
WALL_SECONDS = 120
# More than this fails at once, where filling it would take long.
SPARE_BYTES = 1 << 29


def run_attempts(name, ways, seeds, board):
    def announce(text):
        board.seek(0)
        board.write(f"{seed} {text}".encode()[: len(board) - 1] + b"\n")

    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
    resource.setrlimit(resource.RLIMIT_AS, (used + SPARE_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for seed in seeds:
        pick = random.Random(f"{name} {seed}")
        signal.setitimer(signal.ITIMER_PROF, SECONDS)
        signal.alarm(WALL_SECONDS)
        pick.choice(ways)(pick, announce)


def fault_of(name, ways, seeds):
    """Each target gets a process of its own, which leaves its latest attempt on a shared board."""
    board = mmap.mmap(-1, 2048)
    if (child := os.fork()) == 0:
        try:
            run_attempts(name, ways, seeds, board)
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == 0:
        return None
    ending = "hangs" if -status in (signal.SIGPROF, signal.SIGALRM) else f"ends with {status}"
    return f"{name} {ending} at seed {board.readline().decode(errors='replace').strip()}"


def main(fuzzer, first, end, *names):
    warnings.simplefilter("ignore")
    flow.set_num_threads(1)
    everything = importlib.import_module(f"fuzzing.{fuzzer}").targets()
    for name in names or everything:
        if fault := fault_of(name, everything[name], range(int(first), int(end))):
            print(fault, flush=True)
    print(f"tried {len(names or everything)} targets")


if __name__ == "__main__":
    main(*sys.argv[1:])
