"""What the CUDA tests share."""

import ctypes
import os
import subprocess
import sys
import textwrap

import pytest

import oneflow as flow
from oneflow import nn

PLUGIN = os.environ.get("ONEFLOW_CUDA_PLUGIN", "")
emulated_only = pytest.mark.skipif("emulated" not in PLUGIN, reason="needs the emulated device")
SCHEDULES = ["latest", "newest", "random"]


def run_script(source, environment, **variables):
    """Runs it in a new process that has imported `flow` and `pytest`, and returns its output."""
    source = "import pytest\nimport oneflow as flow\n" + textwrap.dedent(source)
    done = subprocess.run(
        [sys.executable, "-c", source], env=environment | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def emulator_count(name):
    read = getattr(ctypes.CDLL(PLUGIN), f"oneflow_emulator_{name}")
    read.restype = ctypes.c_int64
    return read()


class Block(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
            nn.Conv2d(outputs, outputs, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        self.shortcut = nn.Identity() if stride == 1 else nn.Conv2d(inputs, outputs, 1, stride)

    def forward(self, x):
        return (self.body(x) + self.shortcut(x)).relu()


def small_resnet():
    flow.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1, bias=False),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        Block(8, 8, 1),
        Block(8, 16, 2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Linear(16, 5),
    )
