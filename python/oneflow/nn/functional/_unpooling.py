"""Putting pooled maxima back where they came from."""

from __future__ import annotations

import math
from collections.abc import Sequence

from oneflow._C import Tensor
from oneflow.nn._sizes import Sizes, expand_sizes


def max_unpool(
    dims: int,
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    output_size: Sequence[int] | None,
) -> Tensor:
    name = f"max_unpool{dims}d"
    if input.dim() - dims not in (1, 2) or indices.shape != input.shape:
        raise RuntimeError(
            f"{name}: expected an input of {dims + 1} or {dims + 2} dimensions and indices of "
            f"its shape, got {tuple(input.shape)} and {tuple(indices.shape)}"
        )
    strides = expand_sizes(kernel_size if stride is None else stride, dims)
    windows = expand_sizes(kernel_size, dims), strides, expand_sizes(padding, dims)
    sizes = [
        (n - 1) * s + k - 2 * p for n, k, s, p in zip(input.shape[-dims:], *windows, strict=True)
    ]
    if output_size is not None:
        wanted = list(output_size)[2:] if len(output_size) == dims + 2 else list(output_size)
        if len(wanted) != dims or any(
            abs(w - n) >= s for w, n, s in zip(wanted, sizes, strides, strict=True)
        ):
            raise ValueError(
                f"{name}: output_size must be less than a stride from {sizes}, got {output_size}"
            )
        sizes = wanted
    zeros = input.new_zeros((*input.shape[:-dims], math.prod(sizes)))
    return zeros.scatter(-1, indices.flatten(-dims), input.flatten(-dims)).unflatten(-1, sizes)


def max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Puts each value at the index that ``max_pool1d`` gave for it, among zeros."""
    return max_unpool(1, input, indices, kernel_size, stride, padding, output_size)


def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Puts each value at the index that ``max_pool2d`` gave for it, among zeros."""
    return max_unpool(2, input, indices, kernel_size, stride, padding, output_size)


def max_unpool3d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Puts each value at the index that ``max_pool3d`` gave for it, among zeros."""
    return max_unpool(3, input, indices, kernel_size, stride, padding, output_size)
