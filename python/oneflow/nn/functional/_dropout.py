"""Dropout."""

from __future__ import annotations

from oneflow import _C
from oneflow._C import Tensor


def check_probability(caller: str, p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"{caller}: p must be between 0 and 1, got {p}")


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zeroes each element with probability ``p`` and scales the rest to make up."""
    check_probability("dropout", p)
    return _C.dropout_(input, p, training) if inplace else _C.dropout(input, p, training)


def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Dropout of whole channels of an (N, C, L) or (C, L) input."""
    check_probability("dropout1d", p)
    if input.dim() not in (2, 3):
        raise RuntimeError(f"dropout1d: expected 2 or 3 dimensions, got shape {tuple(input.shape)}")
    if input.dim() == 3:
        return dropout2d(input, p, training, inplace)
    output = dropout2d(input.unsqueeze(0), p, training, inplace)
    return input if inplace else output.squeeze(0)


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Dropout of whole channels; the first two dimensions are the batch and the channels."""
    check_probability("dropout2d", p)
    return (_C.feature_dropout_ if inplace else _C.feature_dropout)(input, p, training)


def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Dropout of whole channels of an (N, C, D, H, W) or (C, D, H, W) input."""
    check_probability("dropout3d", p)
    if input.dim() == 5:
        return dropout2d(input, p, training, inplace)
    output = dropout2d(input.unsqueeze(0), p, training, inplace)
    return input if inplace else output.squeeze(0)


def _saturate(input: Tensor, shape: tuple[int, ...], p: float, inplace: bool) -> Tensor:
    """Sets elements to SELU's lower limit, then restores mean 0 and variance 1."""
    limit = -1.7580993408473766
    scale = ((1 - p) * (1 + p * limit**2)) ** -0.5 if p < 1 else 0.0
    dropped = input.new_empty(shape, dtype=_C.bool).bernoulli_(p)
    output = (input.masked_fill(dropped, limit) - p * limit) * scale
    return input.copy_(output) if inplace else output


def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """The dropout for SELU networks, which keeps mean 0 and variance 1."""
    check_probability("alpha_dropout", p)
    return _saturate(input, tuple(input.shape), p, inplace) if training and p else input


def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """``alpha_dropout`` of whole channels of an (N, C, ...) input."""
    check_probability("feature_alpha_dropout", p)
    shape = (*input.shape[:2], *[1] * (input.dim() - 2))
    return _saturate(input, shape, p, inplace) if training and p else input
