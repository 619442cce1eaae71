"""Batches of sequences of different lengths."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from oneflow import _C
from oneflow._C import Tensor

__all__ = [
    "PackedSequence",
    "invert_permutation",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """The indices that undo ``permutation``."""
    return None if permutation is None else permutation.argsort()


class _Packed(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Packed):
    """The first step of all sequences, longest first, then the second of those that have one...

    ``batch_sizes``, which stays on the CPU, counts the sequences at each step.
    """

    __slots__ = ()

    def __new__(
        cls,
        data: Tensor,
        batch_sizes: Any = None,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> PackedSequence:
        if isinstance(data, (tuple, list)) and batch_sizes is None:
            return cls(*data)
        if batch_sizes is not None and batch_sizes.device.type != "cpu":
            raise ValueError(
                f"PackedSequence: batch_sizes must be on the CPU, not {batch_sizes.device}"
            )
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """Converts ``data`` as ``Tensor.to`` does. The indices follow it to its device."""
        data = self.data.to(*args, **kwargs)
        if data is self.data:
            return self
        indices = self.sorted_indices, self.unsorted_indices
        return type(self)(
            data,
            self.batch_sizes,
            *(None if each is None else each.to(data.device) for each in indices),
        )

    def cuda(self, device: Any = None, non_blocking: bool = False) -> PackedSequence:
        """The sequences on a GPU."""
        return self.to("cuda" if device is None else device, non_blocking=non_blocking)

    def cpu(self) -> PackedSequence:
        """The sequences on the CPU."""
        return self.to("cpu")

    def double(self) -> PackedSequence:
        """The sequences in float64."""
        return self.to(_C.float64)

    def float(self) -> PackedSequence:
        """The sequences in float32."""
        return self.to(_C.float32)

    def half(self) -> PackedSequence:
        """The sequences in float16."""
        return self.to(_C.float16)

    def long(self) -> PackedSequence:
        """The sequences in int64."""
        return self.to(_C.int64)

    def pin_memory(self) -> PackedSequence:
        """The sequences with ``data`` in pinned memory."""
        return self._replace(data=self.data.pin_memory())

    def is_pinned(self) -> bool:
        """Whether ``data`` is in pinned memory."""
        return self.data.is_pinned()

    @property
    def is_cuda(self) -> bool:
        """Whether ``data`` is on a GPU."""
        return self.data.is_cuda


def _integers(values: Tensor | Iterable[int]) -> list[int]:
    return [int(each) for each in (values.tolist() if isinstance(values, Tensor) else values)]


def _counts_above(descending: Sequence[int]) -> list[int]:
    """Turns the lengths of sequences into the sizes of steps, and back."""
    ends = [0] * descending[0]
    for value in descending:
        ends[value - 1] += 1
    return list(itertools.accumulate(reversed(ends)))[::-1]


def _flat_places(sizes: Sequence[int], order: Sequence[int], device: _C.device) -> Tensor:
    """Where each packed row lies in the flattened (T, N) layout."""
    count = len(order)
    return _C.tensor(
        [step * count + i for step, size in enumerate(sizes) for i in order[:size]], device=device
    )


def pack_padded_sequence(
    input: Tensor,
    lengths: Tensor | Iterable[int],
    batch_first: bool = False,
    enforce_sorted: bool = True,
) -> PackedSequence:
    """Packs a padded (T, N, ...) batch. With ``enforce_sorted``, the longest must come first."""
    steps = input.transpose(0, 1) if batch_first else input
    sizes = _integers(lengths)
    if not sizes or len(sizes) != steps.size(1) or min(sizes) <= 0 or max(sizes) > steps.size(0):
        raise RuntimeError(
            f"pack_padded_sequence: expected {steps.size(1)} lengths from 1 to {steps.size(0)}, "
            f"got {sizes}"
        )
    order = sorted(range(len(sizes)), key=lambda i: -sizes[i])
    if enforce_sorted and order != sorted(order):
        raise RuntimeError(
            f"pack_padded_sequence: the lengths {sizes} must not increase; pass "
            "enforce_sorted=False"
        )
    batch_sizes = _counts_above([sizes[i] for i in order])
    data = steps.flatten(0, 1).index_select(0, _flat_places(batch_sizes, order, input.device))
    indices = None if enforce_sorted else _C.tensor(order, device=input.device)
    return PackedSequence(data, _C.tensor(batch_sizes, device="cpu"), indices)


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The padded (T, N, ...) batch and its lengths, in the order from before packing."""
    data, sizes = sequence.data, _integers(sequence.batch_sizes)
    steps, count = len(sizes) if total_length is None else total_length, sizes[0]
    if steps < len(sizes):
        raise ValueError(
            f"pad_packed_sequence: total_length {steps} is less than the longest sequence's "
            f"{len(sizes)}"
        )
    padded = data.new_full((steps * count, *data.shape[1:]), padding_value)
    padded = padded.index_put([_flat_places(sizes, range(count), data.device)], data)
    padded, lengths = (
        padded.unflatten(0, (steps, count)),
        _C.tensor(_counts_above(sizes), device="cpu"),
    )
    if batch_first:
        padded = padded.transpose(0, 1)
    order = sequence.unsorted_indices
    if order is None:
        return padded, lengths
    return padded.index_select(0 if batch_first else 1, order), lengths[order.cpu()]


def pad_sequence(
    sequences: Any,
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stacks (L, ...) tensors of different lengths into (T, N, ...)."""
    sequences = list(sequences)
    if not sequences:
        raise RuntimeError("pad_sequence: expected at least one sequence")
    if padding_side not in ("left", "right"):
        raise RuntimeError(
            f"pad_sequence: padding_side must be 'left' or 'right', got {padding_side!r}"
        )
    first: Tensor = sequences[0]
    longest = max(len(each) for each in sequences)
    filler = first.new_full((longest, *first.shape[1:]), padding_value)
    side = 1 if padding_side == "right" else -1
    rows = [_C.cat([each.to(first.dtype), filler[len(each) :]][::side]) for each in sequences]
    return _C.stack(rows, 0 if batch_first else 1)


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False
) -> list[Tensor]:
    """The reverse of ``pad_sequence``."""
    rows = padded_sequences.unbind(0 if batch_first else 1)
    return [row[:length].clone() for row, length in zip(rows, _integers(lengths), strict=True)]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Packs (L, ...) tensors of different lengths."""
    return pack_padded_sequence(pad_sequence(sequences), map(len, sequences), False, enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The reverse of ``pack_sequence``."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
