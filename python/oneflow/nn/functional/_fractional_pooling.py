"""Max pooling by windows at pseudo-random distances."""

from __future__ import annotations

import math
from typing import Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow.nn._sizes import Sizes, expand_sizes
from oneflow.nn.functional._positions import positions


def _starts(samples: Tensor, size: int, kernel: int, count: int) -> Tensor:
    """Where each window starts, for each sample in [0, 1). The last ends with the input."""
    step = samples.new_full((), size - kernel) / max(count - 1, 1)
    offsets = samples.unsqueeze(-1)
    numbers = _C.cumsum(_C.ones_like(offsets).expand(*samples.shape, count - 1), -1) - 1
    starts = ((numbers + offsets) * step).long() - (offsets * step).long()
    return _C.pad(starts, (0, 1), value=size - kernel)


def fractional_max_pool(
    dims: int,
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None,
    output_ratio: Any,
    return_indices: bool,
    samples: Tensor | None,
) -> Any:
    name = f"fractional_max_pool{dims}d"
    if input.dim() - dims not in (1, 2):
        raise RuntimeError(
            f"{name}: expected {dims + 1} or {dims + 2} dimensions, got shape {tuple(input.shape)}"
        )
    batch = input if input.dim() == dims + 2 else input.unsqueeze(0)
    sizes, kernels = batch.shape[2:], expand_sizes(kernel_size, dims)
    if output_size is None:
        if output_ratio is None:
            raise ValueError(f"{name}: expected an output_size or an output_ratio")
        output_size = [
            int(n * r) for n, r in zip(sizes, expand_sizes(output_ratio, dims), strict=True)
        ]
    counts = expand_sizes(output_size, dims)
    if samples is None:
        samples = _C.rand_like(batch.new_empty((*batch.shape[:2], dims)))
    if samples.element_size() < 4:
        samples = samples.float()
    # (N, C, windows..., taps...): the flat position of every tap.
    places = batch.new_zeros((), dtype=_C.int64)
    for axis, (size, kernel, count) in enumerate(zip(sizes, kernels, counts, strict=True)):
        if min(kernel, count) < 1 or count + kernel - 1 > size:
            raise RuntimeError(f"{name}: {count} windows of size {kernel} do not fit into {size}")
        # PyTorch lists an image's samples as (width, height), but a volume's in order.
        starts = _starts(samples[..., 1 - axis if dims == 2 else axis], size, kernel, count)
        taps = starts.unsqueeze(-1) + positions(kernel, starts)
        shape = [1] * (2 * dims)
        shape[axis], shape[dims + axis] = count, kernel
        places = places * size + taps.reshape(*batch.shape[:2], *shape)
    places = places.reshape(*batch.shape[:2], *counts, math.prod(kernels))
    values, best = batch.flatten(2).gather(2, places.flatten(2)).view_as(places).max(-1)
    results = values, places.gather(-1, best.unsqueeze(-1)).squeeze(-1)
    if batch is not input:
        results = results[0].squeeze(0), results[1].squeeze(0)
    return results if return_indices else results[0]


def fractional_max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: Any = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """The maxima of randomly spaced windows, ``output_size`` or ``output_ratio`` of them."""
    return fractional_max_pool(
        2, input, kernel_size, output_size, output_ratio, return_indices, _random_samples
    )


def fractional_max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: Any = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """The maxima of randomly spaced windows, ``output_size`` or ``output_ratio`` of them."""
    return fractional_max_pool(
        3, input, kernel_size, output_size, output_ratio, return_indices, _random_samples
    )
