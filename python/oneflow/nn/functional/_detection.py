"""Sampling at learned or given places, as object detectors do."""

from __future__ import annotations

import itertools

from oneflow import _C
from oneflow._C import Tensor
from oneflow.nn._sizes import Sizes, expand_sizes


def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    mask: Tensor | None = None,
) -> Tensor:
    """A convolution whose taps are moved by ``offset`` and scaled by ``mask``.

    For each of G groups of channels and each tap, ``offset`` has a (y, x) pair of channels, and
    ``mask`` one channel. Both have the height and width of the output.
    """
    shapes = [tuple(each.shape) for each in (input, offset, weight)]
    if any(len(shape) != 4 or 0 in shape[1:] for shape in shapes):
        raise RuntimeError(f"deform_conv2d: expected three tensors of images, got {shapes}")
    batch, channels, *sizes = input.shape
    kernel = weight.shape[2:]
    taps = kernel[0] * kernel[1]
    strides, pads, spacings = (expand_sizes(each, 2) for each in (stride, padding, dilation))
    if min(*strides, *spacings) < 1 or min(pads) < 0:
        raise RuntimeError(
            "deform_conv2d: expected a positive stride and dilation, and no negative padding"
        )
    outs = [
        (sizes[i] + 2 * pads[i] - spacings[i] * (kernel[i] - 1) - 1) // strides[i] + 1
        for i in range(2)
    ]
    groups = max(offset.shape[1] // (2 * taps), 1)
    if (
        shapes[1] != (batch, 2 * groups * taps, *outs)
        or channels % groups
        or channels % shapes[2][1]
    ):
        raise RuntimeError(f"deform_conv2d: input, offset and weight do not fit together: {shapes}")
    if mask is not None and tuple(mask.shape) != (batch, groups * taps, *outs):
        raise RuntimeError(
            f"deform_conv2d: expected a mask of shape {(batch, groups * taps, *outs)}, got "
            f"{tuple(mask.shape)}"
        )
    moves = offset.reshape(batch * groups, *kernel, 2, *outs).unbind(3)
    coordinates = []
    for i in (1, 0):
        within, start = (
            _C.arange(n, dtype=offset.dtype, device=offset.device) for n in (kernel[i], outs[i])
        )
        places = within[:, None] * spacings[i] + start * strides[i] - pads[i]
        places = places[None, :, None, :] if i else places[:, None, :, None]
        coordinates.append((2 * (moves[i] + places) + 1) / sizes[i] - 1)
    grid = _C.stack(coordinates, -1).reshape(batch * groups, taps, outs[0] * outs[1], 2)
    sampled = _C.grid_sample(input.reshape(batch * groups, channels // groups, *sizes), grid)
    if mask is not None:
        sampled = sampled * mask.reshape(batch * groups, 1, *sampled.shape[2:])
    columns = sampled.reshape(batch, channels * taps, *outs)
    return _C.conv2d(
        columns, weight.flatten(1)[..., None, None], bias, groups=channels // shapes[2][1]
    )


def _neighbours(
    start: Tensor, length: Tensor, bins: int, ratio: int, size: int
) -> list[tuple[Tensor, Tensor]]:
    """Along one axis: the (K, bins) pixels and weights whose sum is each bin's mean."""
    step = (length / bins)[:, None]
    samples = _C.full_like(step, ratio) if ratio > 0 else step.ceil()
    most = ratio if ratio > 0 or not len(step) else int(samples.max())
    edges = start[:, None] + _C.arange(bins, dtype=step.dtype, device=step.device) * step
    shares = samples.clamp_min(1)
    found = []
    for i in range(max(most, 1)):
        place = edges + (i + 0.5) * step / shares
        weight = ((place >= -1) & (place <= size) & (samples > i)) / shares
        place = place.clamp(0, size - 1)
        low, part = place.long(), place.frac()
        found += [(low, weight * (1 - part)), ((low + 1).clamp_max(size - 1), weight * part)]
    return found


def roi_align(
    x: Tensor,
    rois: Tensor,
    spatial_scale: float,
    pooled_h: int,
    pooled_w: int,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """Averages each region (image, x1, y1, x2, y2) of (N, C, H, W) down to (pooled_h, pooled_w).

    A bin has ``sampling_ratio`` squared samples, or one for each pixel if that is not positive.
    ``aligned`` puts the centres of the pixels at the halves.
    """
    if x.dim() != 4 or rois.dim() != 2 or rois.shape[1] != 5 or min(pooled_h, pooled_w) < 1:
        raise RuntimeError(
            f"roi_align: expected (N, C, H, W), (K, 5) and positive sizes, got {tuple(x.shape)}, "
            f"{tuple(rois.shape)} and {(pooled_h, pooled_w)}"
        )
    _, channels, height, width = x.shape
    boxes = rois.detach()[:, 1:] * spatial_scale - 0.5 * aligned
    extents = boxes[:, 2:] - boxes[:, :2]
    extents = extents if aligned else extents.clamp_min(1)
    rows = _neighbours(boxes[:, 1], extents[:, 1], pooled_h, sampling_ratio, height)
    columns = _neighbours(boxes[:, 0], extents[:, 0], pooled_w, sampling_ratio, width)
    pixels, tops = x.permute(0, 2, 3, 1).flatten(0, 2), rois[:, :1].long() * height
    total = x.new_zeros(len(rois) * pooled_h * pooled_w, channels)
    for (row, down), (column, across) in itertools.product(rows, columns):
        places = ((tops + row) * width)[:, :, None] + column[:, None]
        weights = (down[:, :, None] * across[:, None]).to(x.dtype).reshape(len(total), 1)
        total = total.addcmul(pixels.index_select(0, places.flatten()), weights)
    return total.view(len(rois), pooled_h, pooled_w, channels).permute(0, 3, 1, 2).contiguous()
