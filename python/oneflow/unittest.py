"""Helpers for tests that need some number of machines and devices.

They go by ``ONEFLOW_TEST_NODE_NUM`` and ``ONEFLOW_TEST_DEVICE_NUM``, which both default to 1, and
not by the job that is running.
"""

from __future__ import annotations

import functools
import os
import unittest
from typing import Any
from unittest import TestCase

__all__ = [
    "TestCase",
    "dataset_dir",
    "env",
    "num_nodes_required",
    "skip_unless_1n1d",
    "skip_unless_1n2d",
    "skip_unless_1n4d",
    "skip_unless_2n1d",
    "skip_unless_2n2d",
    "skip_unless_2n4d",
]


class env:
    """The machines and devices that the tests were given."""

    @staticmethod
    def device_num() -> int:
        """The devices of each machine."""
        return int(os.environ.get("ONEFLOW_TEST_DEVICE_NUM") or 1)

    @staticmethod
    def node_size() -> int:
        """The number of machines."""
        return int(os.environ.get("ONEFLOW_TEST_NODE_NUM") or 1)

    @staticmethod
    def world_size() -> int:
        """The devices of all machines."""
        return env.device_num() * env.node_size()


def dataset_dir(sub_dir: str | None = None) -> str:
    """``ONEFLOW_TEST_DATASET_DIR``, by default /dataset, or a folder in it."""
    root = os.environ.get("ONEFLOW_TEST_DATASET_DIR") or "/dataset"
    return root if sub_dir is None else os.path.join(root, sub_dir)


def num_nodes_required(num_nodes: int = 1) -> Any:
    """A decorator that skips a test, or a class of them, on fewer machines."""
    return unittest.skipIf(env.node_size() < num_nodes, f"it needs {num_nodes} machines")


def _skip_unless(nodes: int, devices: int) -> Any:
    matches = (env.node_size(), env.device_num()) == (nodes, devices)
    return unittest.skipUnless(matches, f"it is for {nodes} machines of {devices} devices each")


skip_unless_1n1d = functools.partial(_skip_unless, 1, 1)
skip_unless_1n2d = functools.partial(_skip_unless, 1, 2)
skip_unless_1n4d = functools.partial(_skip_unless, 1, 4)
skip_unless_2n1d = functools.partial(_skip_unless, 2, 1)
skip_unless_2n2d = functools.partial(_skip_unless, 2, 2)
skip_unless_2n4d = functools.partial(_skip_unless, 2, 4)
