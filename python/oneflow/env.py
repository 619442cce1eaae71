"""This process's place in a distributed job. Asking connects to nothing."""

from __future__ import annotations

import warnings

from oneflow import _C
from oneflow._placement import placement


def get_rank() -> int:
    """This process's number in the job, from 0."""
    return _C._job_place()[0]


def get_world_size() -> int:
    """The number of processes in the job."""
    return _C._job_place()[1]


def get_local_rank() -> int:
    """This process's number among those on its machine."""
    return _C._job_place()[2]


def get_node_size() -> int:
    """The number of machines; 1 if whatever started the job has not said."""
    return max(_C._job_place()[3], 1)


def all_device_placement(type: str) -> placement:
    """``placement.all(type)``."""
    return placement.all(type)


def init_rdma() -> None:
    """Only warns. NCCL finds RDMA hardware by itself, and CPU tensors go over TCP."""
    warnings.warn("init_rdma has no effect: NCCL sets up RDMA by itself", stacklevel=2)


def rdma_is_initialized() -> bool:
    """False, since OneFlow itself opens no RDMA connection."""
    return False


def destory_rdma() -> None:
    """Has no effect. It keeps the spelling that existing programs use."""
