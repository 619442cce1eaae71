"""Datasets for workers. This module is light, as each spawned worker imports it."""

import os
import random
import signal
import time
from pathlib import Path

import numpy as np

import oneflow as flow
from oneflow.utils import data

SIDE = 100  # A batch of such samples is large enough to be shared.


class Calls(data.Dataset):
    def __init__(self, function, length=8):
        self.function, self.length = function, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.function(index)


def image(index):
    return flow.full((SIDE, SIDE), float(index)), index


def draws(index):
    return [index, random.random(), np.random.random(), flow.rand(()).item()]


def pid(index):
    return os.getpid()


def dies_at_5(index):
    if index == 5:
        os.kill(os.getpid(), signal.SIGKILL)
    return index


class Shards(data.IterableDataset):
    """Of unequal lengths, and with random numbers."""

    def __iter__(self):
        info = data.get_worker_info()
        worker = info.id if info else 0
        return (draws(100 * worker + index) for index in range(9 - 4 * worker))


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def shared_mappings():
    """The ranges of this process's addresses that are shared memory."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    spans = [line.split()[0].split("-") for line in lines if "memfd:oneflow" in line]
    return [range(int(start, 16), int(end, 16)) for start, end in spans]


def is_in_shared_memory(tensor):
    return any(tensor.data_ptr() in span for span in shared_mappings())
