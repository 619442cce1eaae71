"""Changing the strides of convolution weights, and of nothing else in a model."""

from __future__ import annotations

from typing import TypeVar

from oneflow import _C
from oneflow.nn.modules.conv import _ConvNd
from oneflow.nn.modules.module import Module

_M = TypeVar("_M", bound=Module)


def _convert(module: _M, memory_format: _C.memory_format, rank: int) -> _M:
    for layer in module.modules():
        if isinstance(layer, _ConvNd) and layer.weight.dim() == rank:
            layer.weight.data = layer.weight.detach().clone(memory_format=memory_format)
    return module


def convert_conv2d_weight_memory_format(module: _M, memory_format: _C.memory_format) -> _M:
    """Converts the weight of each ``Conv2d`` and ``ConvTranspose2d`` in place."""
    return _convert(module, memory_format, 4)


def convert_conv3d_weight_memory_format(module: _M, memory_format: _C.memory_format) -> _M:
    """Converts the weight of each ``Conv3d`` and ``ConvTranspose3d`` in place."""
    return _convert(module, memory_format, 5)
