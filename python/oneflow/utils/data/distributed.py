"""Dividing a dataset among the processes of a job."""

from __future__ import annotations

from collections.abc import Iterator, Sized

import oneflow
from oneflow import _C
from oneflow.utils.data.sampler import Sampler


class DistributedSampler(Sampler[int]):
    """This rank's share of the indices. All ranks get equally many.

    Args:
        num_replicas: the number of ranks; by default the world size.
        rank: by default this process's.
        shuffle: in an order that follows from ``seed``, which all ranks must agree on, and from
            the epoch. Call ``set_epoch`` before each.
        drop_last: leave out the indices that do not divide evenly, rather than repeat a few.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        if num_replicas is None:
            num_replicas = oneflow.distributed.get_world_size()
        if rank is None:
            rank = oneflow.distributed.get_rank()
        if not 0 <= rank < num_replicas:
            raise ValueError(
                f"DistributedSampler: rank must be from 0 to {num_replicas - 1}, got {rank}"
            )
        self.dataset = dataset
        self.num_replicas = num_replicas
        self.rank = rank
        self.shuffle = shuffle
        self.seed = seed
        self.drop_last = drop_last
        self.epoch = 0
        whole, rest = divmod(len(dataset), num_replicas)
        self.num_samples = whole + bool(rest and not drop_last)
        self.total_size = self.num_samples * num_replicas

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order of the passes that follow."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        size = len(self.dataset)
        if not self.num_samples:
            return iter(())
        indices = _C.arange(self.num_samples, device="cpu") * self.num_replicas + self.rank
        indices %= size
        if self.shuffle:
            generator = _C.Generator().manual_seed(self.seed + self.epoch)
            indices = _C.randperm(size, generator=generator, device="cpu")[indices]
        order: list[int] = indices.tolist()
        return iter(order)

    def __len__(self) -> int:
        return self.num_samples
