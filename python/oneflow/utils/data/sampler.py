"""The orders in which a loader visits a dataset."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

from oneflow import _C
from oneflow._C import Generator, Tensor
from oneflow.utils.data._random_states import draw_seed

_T_co = TypeVar("_T_co", covariant=True)


def _check_count(owner: object, name: str, value: object) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value <= 0:
        raise ValueError(f"{type(owner).__name__}: {name} must be an integer > 0, got {value!r}")


def _check_flag(owner: object, name: str, value: object, error: type[Exception]) -> None:
    if not isinstance(value, bool):
        raise error(f"{type(owner).__name__}: {name} must be a bool, got {value!r}")


class Sampler(Generic[_T_co]):
    """An order of indices: define ``__iter__``, and ``__len__`` if the loader needs a length."""

    def __iter__(self) -> Iterator[_T_co]:
        raise NotImplementedError(f"{type(self).__name__} does not define __iter__()")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Shuffled indices, or independent draws with ``replacement``; ``num_samples`` in all."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source = data_source
        self.replacement = replacement
        self._num_samples = num_samples
        self.generator = generator
        _check_flag(self, "replacement", replacement, TypeError)
        _check_count(self, "num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """The number of indices in a pass."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        for piece in self._pieces():
            yield from piece.tolist()

    def _pieces(self) -> Iterator[Tensor]:
        size, remaining = len(self.data_source), self.num_samples
        if remaining and not size:
            raise ValueError(
                f"RandomSampler: cannot draw {remaining} samples from an empty dataset"
            )
        # One draw from outside, so that the rest does not depend on what is drawn in between.
        generator = _C.Generator().manual_seed(draw_seed(self.generator))
        while remaining > 0:
            if self.replacement:
                # In pieces, as num_samples is often huge to stand for "endless".
                drawn = _C.randint(
                    0, size, (min(remaining, 4096),), generator=generator, device="cpu"
                )
            else:
                drawn = _C.randperm(size, generator=generator, device="cpu")[:remaining]
            remaining -= drawn.numel()
            yield drawn

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, shuffled."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices = indices
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        order = _C.randperm(len(self.indices), generator=self.generator, device="cpu")
        for position in order.tolist():
            yield self.indices[position]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """``num_samples`` indices, each drawn with a chance in proportion to its weight."""

    def __init__(
        self,
        weights: Sequence[float] | Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        _check_count(self, "num_samples", num_samples)
        _check_flag(self, "replacement", replacement, ValueError)
        self.weights = _C.as_tensor(weights, dtype=_C.float64, device="cpu")
        if self.weights.dim() != 1:
            raise ValueError(
                f"WeightedRandomSampler: weights must be 1-d, got {self.weights.shape}"
            )
        self.num_samples = num_samples
        self.replacement = replacement
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        drawn = _C.multinomial(
            self.weights, self.num_samples, self.replacement, generator=self.generator
        )
        yield from drawn.tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[Any]]):
    """Lists of ``batch_size`` items of ``sampler``; ``drop_last`` leaves out a shorter one."""

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        _check_count(self, "batch_size", batch_size)
        _check_flag(self, "drop_last", drop_last, ValueError)
        self.sampler: Any = sampler
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[Any]]:
        items = iter(self.sampler)
        while len(batch := list(itertools.islice(items, self.batch_size))) == self.batch_size:
            yield batch
        if batch and not self.drop_last:
            yield batch

    def __len__(self) -> int:
        full, rest = divmod(len(self.sampler), self.batch_size)
        return full + bool(rest and not self.drop_last)


def index_batches(batches: Any) -> Iterator[list[Any] | Tensor]:
    """``iter(batches)``, but a plain shuffle gives tensors, sparing an object for each index."""
    sampler = batches.sampler if type(batches) is BatchSampler else None
    if type(sampler) is not RandomSampler or sampler.replacement or sampler._num_samples:
        yield from batches
        return
    for order in sampler._pieces():
        size = batches.batch_size
        for start in range(0, len(order) - (size - 1) * batches.drop_last, size):
            yield order[start : start + size]
