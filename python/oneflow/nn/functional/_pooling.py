"""Pooling. A 1-d pool is the 2-d pool of an image one row high."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow.nn._sizes import Sizes, expand_sizes


def _as_image(caller: str, input: Tensor) -> Tensor:
    if input.dim() not in (2, 3):
        raise RuntimeError(f"{caller}: expected 2 or 3 dimensions, got shape {tuple(input.shape)}")
    return input.unsqueeze(-2)


def _as_row(pooled: Any) -> Any:
    if isinstance(pooled, tuple):
        return tuple(tensor.squeeze(-2) for tensor in pooled)
    return pooled.squeeze(-2)


def _with_height(caller: str, height: int, width: Sizes) -> tuple[int, ...]:
    sizes = expand_sizes(width, 1)
    if len(sizes) != 1:
        raise RuntimeError(f"{caller}: expected one size, got {width}")
    return height, *sizes


def _stride(stride: Sizes | None, kernel_size: Sizes) -> Sizes:
    return kernel_size if stride is None or expand_sizes(stride, 1) == () else stride


def _output_size(input: Tensor, output_size: Any, dims: int = 2) -> tuple[int, ...]:
    """Puts the input's size in place of each None."""
    if isinstance(output_size, int):
        return (output_size,) * dims
    sizes = expand_sizes(output_size, dims)
    if input.dim() <= len(sizes):
        raise ValueError(
            f"adaptive pooling to {sizes} needs more dimensions than {tuple(input.shape)}"
        )
    return tuple(input.shape[i] if n is None else n for i, n in enumerate(sizes, -len(sizes)))


def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window; with ``return_indices``, also its place in the flat image."""
    if return_indices:
        return _C.max_pool2d_with_indices(input, kernel_size, stride, padding, dilation, ceil_mode)
    return _C.max_pool2d(input, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window; with ``return_indices``, also its place."""
    name = "max_pool1d"
    pooled = max_pool2d(
        _as_image(name, input),
        _with_height(name, 1, kernel_size),
        _with_height(name, 1, _stride(stride, kernel_size)),
        _with_height(name, 0, padding),
        _with_height(name, 1, dilation),
        ceil_mode,
        return_indices,
    )
    return _as_row(pooled)


def avg_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window."""
    name = "avg_pool1d"
    pooled = _C.avg_pool2d(
        _as_image(name, input),
        _with_height(name, 1, kernel_size),
        _with_height(name, 1, _stride(stride, kernel_size)),
        _with_height(name, 0, padding),
        ceil_mode,
        count_include_pad,
    )
    return pooled.squeeze(-2)


def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    """Means of windows chosen to give ``output_size``, in which None keeps the input's size."""
    return _C.adaptive_avg_pool2d(input, _output_size(input, output_size))


def adaptive_avg_pool1d(input: Tensor, output_size: Sizes) -> Tensor:
    """Means of windows chosen to give ``output_size``."""
    name = "adaptive_avg_pool1d"
    return _C.adaptive_avg_pool2d(
        _as_image(name, input), _with_height(name, 1, output_size)
    ).squeeze(-2)


def adaptive_max_pool2d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """Maxima of windows chosen to give ``output_size``, in which None keeps the input's size."""
    pooled = _C.adaptive_max_pool2d_with_indices(input, _output_size(input, output_size))
    return pooled if return_indices else pooled[0]


def adaptive_max_pool1d(input: Tensor, output_size: Sizes, return_indices: bool = False) -> Any:
    """Maxima of windows chosen to give ``output_size``."""
    name = "adaptive_max_pool1d"
    size = _with_height(name, 1, output_size)
    return _as_row(adaptive_max_pool2d(_as_image(name, input), size, return_indices))


def max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window; with ``return_indices``, also its place in the flat volume."""
    if return_indices:
        return _C.max_pool3d_with_indices(input, kernel_size, stride, padding, dilation, ceil_mode)
    return _C.max_pool3d(input, kernel_size, stride, padding, dilation, ceil_mode)


def adaptive_avg_pool3d(input: Tensor, output_size: Any) -> Tensor:
    """Means of windows chosen to give ``output_size``, in which None keeps the input's size."""
    return _C.adaptive_avg_pool3d(input, _output_size(input, output_size, 3))


def adaptive_max_pool3d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """Maxima of windows chosen to give ``output_size``, in which None keeps the input's size."""
    pooled = _C.adaptive_max_pool3d_with_indices(input, _output_size(input, output_size, 3))
    return pooled if return_indices else pooled[0]


def _window_norms(
    pools: tuple[Callable[..., Tensor], Callable[..., Tensor]],
    input: Tensor,
    p: float,
    kernel: tuple[int, ...],
    stride: Sizes | None,
    ceil_mode: bool,
) -> Tensor:
    average, maximum = pools
    if p == 0:
        raise ValueError("lp_pool: norm_type cannot be 0")
    if math.isinf(p):
        sign = math.copysign(1, p)
        return maximum(input.abs() * sign, kernel, stride, ceil_mode=ceil_mode) * sign
    means = average(input.pow(p), kernel, stride, 0, ceil_mode)
    # The root is infinitely steep at 0, where the gradient is defined to be 0.
    return (means.masked_fill(means == 0, 0) * math.prod(kernel)).pow(1 / p)


def lp_pool1d(
    input: Tensor,
    norm_type: float,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """The ``norm_type``-th root of each window's sum of ``x ** norm_type``."""
    pools, kernel = (avg_pool1d, max_pool1d), expand_sizes(kernel_size, 1)
    return _window_norms(pools, input, norm_type, kernel, stride, ceil_mode)


def lp_pool2d(
    input: Tensor,
    norm_type: float,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """The ``norm_type``-th root of each window's sum of ``x ** norm_type``."""
    pools, kernel = (_C.avg_pool2d, max_pool2d), expand_sizes(kernel_size, 2)
    return _window_norms(pools, input, norm_type, kernel, stride, ceil_mode)


def lp_pool3d(
    input: Tensor,
    norm_type: float,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """The ``norm_type``-th root of each window's sum of ``x ** norm_type``."""
    pools, kernel = (_C.avg_pool3d, max_pool3d), expand_sizes(kernel_size, 3)
    return _window_norms(pools, input, norm_type, kernel, stride, ceil_mode)


def _with_indices(pool: Callable[..., Any]) -> Callable[..., tuple[Tensor, Tensor]]:
    # `return_indices` comes last, and is overruled.
    others = pool.__code__.co_argcount - 1

    def indexed(*args: Any, **kwargs: Any) -> Any:
        return pool(*args[:others], **{**kwargs, "return_indices": True})

    indexed.__name__ = indexed.__qualname__ = f"{pool.__name__}_with_indices"
    indexed.__doc__ = f"``{pool.__name__}`` with ``return_indices=True``."
    return indexed


max_pool1d_with_indices = _with_indices(max_pool1d)
max_pool2d_with_indices = _with_indices(max_pool2d)
max_pool3d_with_indices = _with_indices(max_pool3d)
adaptive_max_pool1d_with_indices = _with_indices(adaptive_max_pool1d)
adaptive_max_pool2d_with_indices = _with_indices(adaptive_max_pool2d)
adaptive_max_pool3d_with_indices = _with_indices(adaptive_max_pool3d)
