"""Resizing and sampling images."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Sequence
from typing import Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow.nn._sizes import Sizes
from oneflow.nn.functional import _pooling


def _per_dimension(name: str, value: Any, input: Tensor) -> list[Any]:
    dims = input.dim() - 2
    values = list(value) if isinstance(value, (list, tuple)) else [value] * dims
    if len(values) != dims:
        raise ValueError(
            f"interpolate: {name} needs {dims} entries for an input of shape "
            f"{tuple(input.shape)}, got {value}"
        )
    return values


def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the dimensions after the batch and the channels, to ``size`` or by ``scale_factor``.

    Args:
        mode: "nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear" or "area".
        align_corners: matches the centres of the corner pixels, and not their outer edges.
        recompute_scale_factor: samples by the ratio of the rounded sizes.
        antialias: filters as it shrinks, as Pillow does; for "bilinear" and "bicubic".
    """
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate: expected exactly one of size and scale_factor")
    scales = {}
    if size is not None:
        if recompute_scale_factor:
            raise ValueError("interpolate: recompute_scale_factor needs a scale_factor")
        sizes = [operator.index(each) for each in _per_dimension("size", size, input)]
    else:
        factors = [float(each) for each in _per_dimension("scale_factor", scale_factor, input)]
        sizes = [math.floor(input.shape[2 + i] * factor) for i, factor in enumerate(factors)]
        if not recompute_scale_factor:
            scales = {f"scale_{i}": factor for i, factor in enumerate(factors[:3])}
    if mode != "area" or not 1 <= len(sizes) <= 3:
        return _C.interpolate(
            input, sizes, mode=mode, align_corners=align_corners, antialias=antialias, **scales
        )
    if align_corners is not None or antialias:
        raise ValueError("interpolate: mode 'area' takes neither align_corners nor antialias")
    pooled: Tensor = getattr(_pooling, f"adaptive_avg_pool{len(sizes)}d")(input, sizes)
    return pooled


def upsample(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """The older name of ``interpolate``."""
    return interpolate(input, size, scale_factor, mode, align_corners)


def upsample_nearest(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    """``interpolate`` by "nearest"."""
    return interpolate(input, size, scale_factor)


def upsample_bilinear(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    """``interpolate`` by "bilinear", with aligned corners."""
    return interpolate(input, size, scale_factor, "bilinear", True)


def _aligned(caller: str, align_corners: bool | None) -> bool:
    if align_corners is None:
        warnings.warn(f"{caller}: no align_corners given, so using False", stacklevel=3)
    return bool(align_corners)


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Reads images or volumes at the (x, y) or (x, y, z) points of ``grid``, which span [-1, 1].

    ``mode`` is "bilinear", "nearest" or "bicubic", and ``padding_mode`` is "zeros", "border" or
    "reflection".
    """
    return _C.grid_sample(input, grid, mode, padding_mode, _aligned("grid_sample", align_corners))


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid with which ``grid_sample`` applies the maps ``theta`` to give the shape ``size``."""
    return _C.affine_grid(theta, size, _aligned("affine_grid", align_corners))


def unfold(
    input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """The windows of (N, C, H, W) images, as the columns of (N, C * R * S, L)."""
    return _C.im2col(input, kernel_size, dilation, padding, stride)


def fold(
    input: Tensor,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    """Adds the columns that ``unfold`` makes back into images of ``output_size``."""
    return _C.col2im(input, output_size, kernel_size, dilation, padding, stride)
