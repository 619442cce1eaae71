"""Indices that lie where another tensor does."""

from oneflow import _C
from oneflow._C import Tensor


def positions(size: int, like: Tensor) -> Tensor:
    """0, 1... below ``size``, where ``like`` is, which may be on several ranks."""
    return like.new_ones(size, dtype=_C.int64).cumsum(0) - 1
