"""Table lookup."""

from __future__ import annotations

from oneflow import _C
from oneflow._C import Tensor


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
