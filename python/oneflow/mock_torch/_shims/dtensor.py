"""DTensor's placements, which libraries make as they are imported. Nothing here takes one."""

from dataclasses import dataclass

__all__ = ["Partial", "Replicate", "Shard"]


@dataclass(frozen=True)
class Shard:
    dim: int


@dataclass(frozen=True)
class Replicate:
    pass


@dataclass(frozen=True)
class Partial:
    reduce_op: str = "sum"
