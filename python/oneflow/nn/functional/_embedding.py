"""Table lookup."""

from __future__ import annotations

from oneflow import _C
from oneflow._C import Tensor
from oneflow.nn.functional._positions import positions


def padding_row(caller: str, padding_idx: int | None, rows: int) -> int | None:
    """Counts a negative index from the end. The exception's type is PyTorch's."""
    if padding_idx is None:
        return None
    if not -rows <= padding_idx < rows:
        raise AssertionError(f"{caller}: padding_idx {padding_idx} is outside the {rows} rows")
    return padding_idx % rows


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of ``weight`` that ``input`` names.

    Args:
        padding_idx: a row that gets no gradient.
        max_norm: first shrinks, in place, each named row whose ``norm_type``-norm exceeds it.
        scale_grad_by_freq: divides a row's gradient by the number of times it is named.
        sparse: must be False, as there are no sparse gradients.
    """
    if padding_idx is not None:
        padding_idx = padding_row("embedding", padding_idx, weight.size(0))
    return _C.embedding(input, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse)


def _bags_of(
    input: Tensor, offsets: Tensor | None, include_last_offset: bool
) -> tuple[Tensor, int]:
    """The bag of each index, and the number of bags. An index in none gets that number."""
    if input.dim() == 2 and offsets is None:
        return positions(len(input), input)[:, None].expand_as(input).flatten(), len(input)
    if input.dim() != 1 or offsets is None or offsets.dim() != 1:
        raise ValueError(
            "embedding_bag: expected a matrix, or a vector with a vector of offsets; got shape "
            f"{tuple(input.shape)}"
        )
    if offsets.device.type == "cpu" and not _C._is_tracing() and len(offsets):
        if offsets[0] != 0 or offsets[-1] > len(input) or (offsets[1:] < offsets[:-1]).any():
            raise RuntimeError(f"embedding_bag: offsets must rise from 0 to at most {len(input)}")
    starts = offsets.new_zeros(len(input) + 1).index_add(0, offsets, _C.ones_like(offsets))
    return (starts[:-1].cumsum(0) - 1).clamp_min(0), len(offsets) - include_last_offset


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The "sum", "mean" or "max" of each bag's embeddings, or zeros for an empty bag.

    The bags are the rows of ``input``, or the runs that start at ``offsets``, whose last entry is
    the end with ``include_last_offset``. ``padding_idx`` is left out of them. The other options are
    those of ``embedding``.
    """
    if mode not in ("sum", "mean", "max"):
        raise ValueError(f"embedding_bag: mode must be 'sum', 'mean' or 'max', got {mode!r}")
    bags, count = _bags_of(input, offsets, include_last_offset)
    padding_idx = padding_row("embedding_bag", padding_idx, weight.size(0))
    indices = input.flatten()
    rows = embedding(indices, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse)
    if per_sample_weights is not None:
        if per_sample_weights.shape != input.shape:
            raise ValueError("embedding_bag: per_sample_weights must have the shape of the input")
        if mode != "sum":
            raise NotImplementedError("embedding_bag: per_sample_weights needs mode 'sum'")
        rows = rows * per_sample_weights.reshape(len(rows), 1)
    # One more bag takes what is left out.
    if padding_idx is not None:
        bags = bags.masked_fill(indices == padding_idx, count)
    zeros = rows.new_zeros(count + 1, weight.size(1))
    if mode == "max":
        return zeros.scatter_reduce(
            0, bags[:, None].expand_as(rows), rows, "amax", include_self=False
        )[:count]
    sums = zeros.index_add(0, bags, rows)[:count]
    if mode == "sum":
        return sums
    sizes = bags.new_zeros(count + 1).index_add(0, bags, _C.ones_like(bags))
    return sums / sizes[:count, None].clamp_min(1)
