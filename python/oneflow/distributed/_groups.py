"""Groups of ranks."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any

from oneflow import _C, env
from oneflow.distributed._deadlines import seconds_of
from oneflow.distributed._work import Work

_BOTH = "cpu:gloo,cuda:nccl"


class Backend(str):
    """The name of a back end. ``Backend("GLOO")`` checks it, and returns it in lower case."""

    GLOO = "gloo"
    NCCL = "nccl"

    def __new__(cls, name: str) -> Any:
        if not isinstance(name, str):
            raise ValueError(f"a back end's name must be a str, got {type(name).__name__}")
        known = {"gloo", "nccl", "cpu:gloo", "cuda:gloo", "cuda:nccl"}
        if not known.issuperset(name.lower().split(",")):
            raise ValueError(f"the back end must be 'gloo', 'nccl' or '{_BOTH}', got '{name}'")
        return name.lower()


class ProcessGroup:
    """Ranks that communicate. ``new_group`` makes one."""

    def __init__(
        self, ranks: Sequence[int], backend: str, timeout: float | None, *, shared: bool = False
    ) -> None:
        self.ranks = tuple(ranks)
        self.backend = backend
        # PyTorch's Gloo takes GPU tensors, which is how several ranks can share a GPU.
        self.through_host = not {"gloo", "cuda:gloo"}.isdisjoint(backend.split(","))
        if shared and not self.through_host:
            self.id = _C._group_of(self.ranks)
        else:
            self.id = _C._new_group(self.ranks, timeout, self.through_host)
        self.member = self.ranks.index(env.get_rank())
        self.is_destroyed = False
        # Work whose results have yet to be copied to the user's tensors.
        self.undelivered: list[Work] = []

    def rank(self) -> int:
        """This process's position in the group."""
        return self.member

    def size(self) -> int:
        """The number of members."""
        return len(self.ranks)

    def name(self) -> str:
        """The name of the group's back end."""
        return self.backend

    def position(self, origin: str, name: str, rank: int | None, position: int | None) -> int:
        """The member that an argument such as ``src``, or else ``group_src``, names."""
        if (rank is None) == (position is None):
            raise ValueError(f"{origin}: give either {name} or group_{name}")
        if rank is not None:
            if operator.index(rank) not in self.ranks:
                raise ValueError(
                    f"{origin}: {name} is {rank}, but the group has {list(self.ranks)}"
                )
            return self.ranks.index(operator.index(rank))
        if position is None or not 0 <= operator.index(position) < self.size():
            raise ValueError(
                f"{origin}: group_{name} is {position}, but the group has {self.size()} ranks"
            )
        return operator.index(position)

    def __deepcopy__(self, memo: dict[int, Any]) -> ProcessGroup:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        if self is not _world:
            raise TypeError("only the default group can be pickled: others belong to one job")
        return world, ()

    def __repr__(self) -> str:
        return f"ProcessGroup(ranks={list(self.ranks)}, backend={self.backend!r})"


# What a function's ``group`` argument takes. The int is what non-members get from ``new_group``.
GroupLike = ProcessGroup | int | None

_world: ProcessGroup | None = None
_is_initialized = False


def world() -> ProcessGroup:
    """The group of all ranks, whether or not ``init_process_group`` has been called."""
    global _world
    if _is_initialized and _world is not None:
        return _world
    rank, size, _, _ = _C._job_place()
    if _world is None or (_world.member, _world.size()) != (rank, size):
        _world = ProcessGroup(range(size), _BOTH, None, shared=True)
    return _world


def set_world(backend: str | None) -> None:
    """None: there is no job now."""
    global _world, _is_initialized
    _is_initialized = backend is not None
    _world = None
    if backend is not None:
        _world = ProcessGroup(range(env.get_world_size()), backend, None, shared=True)


def backend_name(backend: str | None) -> str:
    return _BOTH if backend is None else Backend(backend)


class _GroupNames:
    NON_GROUP_MEMBER = -100
    world = staticmethod(world)

    @property
    def WORLD(self) -> ProcessGroup:
        return world()


group = GroupMember = _GroupNames()


def find(group: GroupLike, origin: str) -> ProcessGroup | None:
    """None if this rank is not in it."""
    if group is None:
        return world()
    if isinstance(group, ProcessGroup):
        if group.is_destroyed:
            raise ValueError(f"{origin}: the group has been destroyed")
        return group
    if isinstance(group, int) and group == GroupMember.NON_GROUP_MEMBER:
        return None
    raise TypeError(f"{origin}: group must be a ProcessGroup, got {type(group).__name__}")


def find_or_warn(group: GroupLike, origin: str) -> ProcessGroup | None:
    found = find(group, origin)
    if found is None:
        warnings.warn(
            f"{origin} does nothing: rank {env.get_rank()} is not in the group", stacklevel=3
        )
    return found


def require(group: GroupLike, origin: str) -> ProcessGroup:
    found = find(group, origin)
    if found is None:
        raise ValueError(f"{origin}: rank {env.get_rank()} is not in the group")
    return found


def is_initialized() -> bool:
    """Whether ``init_process_group`` has been called. Everything else works without it too."""
    return _is_initialized


def get_rank(group: GroupLike = None) -> int:
    """This process's position in the group; -1 if it is not in it."""
    found = find(group, "get_rank")
    return -1 if found is None else found.member


def get_world_size(group: GroupLike = None) -> int:
    """The number of ranks in the group; -1 if this one is not in it."""
    found = find(group, "get_world_size")
    return -1 if found is None else found.size()


def get_backend(group: GroupLike = None) -> str:
    """The name that the group was made with."""
    return require(group, "get_backend").backend


def get_process_group_ranks(group: GroupLike) -> list[int]:
    """The job's ranks that are in the group, in its order."""
    return list(require(group, "get_process_group_ranks").ranks)


def get_group_rank(group: GroupLike, global_rank: int) -> int:
    """The position in the group of one of the job's ranks."""
    return require(group, "get_group_rank").position("get_group_rank", "rank", global_rank, None)


def get_global_rank(group: GroupLike, group_rank: int) -> int:
    """The job's rank at a position of the group."""
    found = require(group, "get_global_rank")
    return found.ranks[found.position("get_global_rank", "rank", None, group_rank)]


def new_group(
    ranks: Iterable[int] | None = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: object = None,
    use_local_synchronization: bool = False,
    group_desc: str | None = None,
    device_id: _C.device | None = None,
    sort_ranks: bool = True,
) -> ProcessGroup | int:
    """A group of some of the job's ranks, or ``GroupMember.NON_GROUP_MEMBER`` on the others.

    Only members need call it, and they connect when they first use it. So ``pg_options``,
    ``use_local_synchronization``, ``group_desc`` and ``device_id`` have no effect.
    """
    everyone = world()
    members = [operator.index(rank) for rank in (everyone.ranks if ranks is None else ranks)]
    if len(set(members)) < len(members) or not set(members) <= set(everyone.ranks):
        raise ValueError(
            f"new_group: expected different ranks from 0 to {everyone.size() - 1}, got {members}"
        )
    seconds = None if timeout is None else seconds_of(timeout, "new_group")
    name = everyone.backend if backend is None else backend_name(backend)
    if everyone.member not in members:
        return GroupMember.NON_GROUP_MEMBER
    return ProcessGroup(sorted(members) if sort_ranks else members, name, seconds)


def new_subgroups_by_enumeration(
    ranks_per_subgroup_list: Sequence[Sequence[int]],
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: object = None,
    group_desc: str | None = None,
) -> tuple[ProcessGroup | None, list[ProcessGroup | int]]:
    """This rank's group, and ``new_group`` of each list. No rank may be in two."""
    listed = [rank for ranks in ranks_per_subgroup_list for rank in ranks]
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(
            f"new_subgroups_by_enumeration: expected lists of different ranks, got {listed}"
        )
    groups = [new_group(ranks, timeout, backend) for ranks in ranks_per_subgroup_list]
    return next((each for each in groups if isinstance(each, ProcessGroup)), None), groups


def new_subgroups(
    group_size: int | None = None,
    group: GroupLike = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: object = None,
    group_desc: str | None = None,
) -> tuple[ProcessGroup | None, list[ProcessGroup | int]]:
    """Cuts a group into runs of ``group_size`` ranks, by default one for each machine."""
    ranks = require(group, "new_subgroups").ranks
    size = env.get_world_size() // env.get_node_size() if group_size is None else group_size
    if size <= 0 or len(ranks) % size:
        raise ValueError(f"new_subgroups: {len(ranks)} ranks cannot be cut into groups of {size}")
    runs = [ranks[start : start + size] for start in range(0, len(ranks), size)]
    return new_subgroups_by_enumeration(runs, timeout, backend)
