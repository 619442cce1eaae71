"""Conversions that the distributions share."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from numbers import Real
from typing import Any, TypeVar

import oneflow as flow
from oneflow import Tensor

__all__ = ["broadcast_all", "clamp_probs", "lazy_property", "logits_to_probs", "probs_to_logits"]


T = TypeVar("T")


def lazy_property(compute: Callable[[Any], T]) -> cached_property[T]:
    """Worked out once, and with history even if its first use is under ``no_grad``."""
    return cached_property(flow.enable_grad()(compute))


def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Tensors of one shape. Numbers take the dtype and device of the first tensor."""
    for value in values:
        if not isinstance(value, Tensor | Real):
            raise ValueError(f"expected a tensor or a number, got {type(value).__name__}")
    like = next((value for value in values if isinstance(value, Tensor)), flow.zeros(()))
    tensors = [each if isinstance(each, Tensor) else like.new_tensor(each) for each in values]
    return tuple(flow.broadcast_tensors(*tensors))


def clamp_probs(probs: Tensor) -> Tensor:
    """Keeps them from 0 and 1, so that their logarithms are finite."""
    eps = flow.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    safe = clamp_probs(probs)
    return safe.log() - (-safe).log1p() if is_binary else safe.log()


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    return value.sum(tuple(range(-dim, 0))) if dim else value
