"""Joining a job and leaving it."""

from __future__ import annotations

import operator
import os
from datetime import timedelta

import oneflow
from oneflow import _C, env
from oneflow.distributed import _groups
from oneflow.distributed._deadlines import seconds_of
from oneflow.distributed._stores import FileStore, Store

_LOOPBACK = "127.0.0.1"


def _meet_through(store: Store, rank: int, size: int, timeout: timedelta) -> tuple[str, int]:
    """A job runs on a store of its own. The user's only tells the ranks where that is."""
    prefix = f"oneflow/meeting/{store.add(f'oneflow/meetings/{rank}', 1)}"
    store.set(f"{prefix}/{rank}", store.machine())
    keys = [f"{prefix}/{each}" for each in range(size)]
    try:
        store.wait(keys, timeout)
    except _C._DistStoreError:
        missing = [each for each, key in enumerate(keys) if not store.check([key])]
        raise _C._DistStoreError(
            f"init_process_group: gave up after {timeout} of waiting for the ranks {missing}"
        ) from None
    machines = [store.get(key).decode() for key in keys]
    host = _LOOPBACK if len(set(machines)) == 1 else machines[0]
    if rank == 0:
        store.set(f"{prefix}/port", str(_C._serve_job(host)))
    store.wait([f"{prefix}/port"], timeout)
    return host, int(store.get(f"{prefix}/port"))


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    store: Store | None = None,
    group_name: str = "",
    pg_options: object = None,
    device_id: _C.device | int | None = None,
) -> None:
    """Joins a job, and waits for all its ranks. Without it, the first collective joins.

    The ranks meet by ``init_method``, which is ``env://``, ``tcp://host:port`` or ``file:///path``,
    or through ``store``. ``timeout`` bounds each wait from now on. CPU tensors always go over Gloo,
    and GPU tensors over NCCL unless ``backend`` is "gloo". ``device_id`` becomes the current
    device. ``group_name`` and ``pg_options`` have no effect.
    """
    from urllib.parse import parse_qsl, urlsplit

    origin = "init_process_group"
    if _groups.is_initialized():
        raise ValueError(f"{origin}: it has been called already. Call destroy_process_group first")
    if store is not None and init_method is not None:
        raise ValueError(f"{origin}: give either init_method or store")
    if store is not None and not isinstance(store, Store):
        raise TypeError(f"{origin}: store must be a Store, got {type(store).__name__}")
    name = _groups.backend_name(backend)
    seconds = _C._default_timeout() if timeout is None else seconds_of(timeout, origin)
    url = urlsplit(init_method or "env://")
    query = dict(parse_qsl(url.query))
    rank, size, _, _ = _C._place_from_environment(
        int(query.get("rank", operator.index(rank))),
        int(query.get("world_size", operator.index(world_size))),
    )
    if device_id is not None and _C.device(device_id).type != "cpu":
        oneflow.cuda.set_device(device_id)

    host, port, file = None, 0, None
    if url.scheme == "tcp" and url.hostname and url.port:
        host, port = url.hostname, url.port
    elif url.scheme == "file" and url.path:
        store = file = FileStore(url.path)
    elif url.scheme != "env":
        raise ValueError(
            f"{origin}: init_method must be env://, tcp://host:port or file:///path, "
            f"got '{init_method}'"
        )
    try:
        if store is not None and size > 1:
            host, port = _meet_through(store, rank, size, timedelta(seconds=min(seconds, 1e9)))
        _C._join_job(rank, size, host, port, seconds)
    finally:
        # What it holds would lead the next job astray.
        if file is not None and rank == 0:
            file.remove()
    _groups.set_world(name)


def destroy_process_group(group: _groups.GroupLike = None) -> None:
    """Leaves the job, once all that this rank has started is done; or retires one group."""
    found = _groups.find(group, "destroy_process_group")
    if found is _groups.world():
        _groups.set_world(None)
        _C._leave_job(None)
    elif found is not None:
        found.is_destroyed = True


def get_node_local_rank(fallback_rank: int | None = None) -> int:
    """This process's number on its machine, or ``fallback_rank`` in a job of one."""
    is_launched = "LOCAL_RANK" in os.environ or env.get_world_size() > 1
    return env.get_local_rank() if is_launched or fallback_rank is None else fallback_rank


def is_torchelastic_launched() -> bool:
    """Whether the launcher has started this process."""
    return "TORCHELASTIC_RUN_ID" in os.environ


def is_backend_available(backend: str) -> bool:
    """Gloo always is, and NCCL is where CUDA is."""
    return backend.lower() == "gloo" or (backend.lower() == "nccl" and oneflow.cuda.is_available())


def is_available() -> bool:
    """Always True: every build can run distributed jobs."""
    return True


def is_gloo_available() -> bool:
    """Whether the "gloo" back end can be used."""
    return is_backend_available("gloo")


def is_nccl_available() -> bool:
    """Whether the "nccl" back end can be used."""
    return is_backend_available("nccl")


def is_mpi_available() -> bool:
    """False: ranks that ``mpirun`` starts use Gloo and NCCL too."""
    return is_backend_available("mpi")
