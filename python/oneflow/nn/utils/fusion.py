"""Folding a batch norm's fixed statistics into the layer before it."""

from __future__ import annotations

import copy
from typing import TypeVar

from oneflow._C import Tensor
from oneflow.autograd import no_grad
from oneflow.nn.modules.module import Module
from oneflow.nn.parameter import Parameter

_M = TypeVar("_M", bound=Module)


@no_grad()
def fuse_conv_bn_weights(
    conv_w: Tensor,
    conv_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
    transpose: bool = False,
) -> tuple[Parameter, Parameter]:
    """The weight and bias of a convolution, or a transposed one, that also does the batch norm."""
    scale = (bn_rv + bn_eps).rsqrt() * (1 if bn_w is None else bn_w)
    bias = ((0 if conv_b is None else conv_b) - bn_rm) * scale + (0 if bn_b is None else bn_b)
    shape = [1] * conv_w.dim()
    shape[int(transpose)] = -1
    like = conv_w if conv_b is None else conv_b
    weight = (conv_w * scale.reshape(shape)).to(conv_w.dtype)
    return Parameter(weight, conv_w.requires_grad), Parameter(
        bias.to(like.dtype), like.requires_grad
    )


def fuse_linear_bn_weights(
    linear_w: Tensor,
    linear_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
) -> tuple[Parameter, Parameter]:
    """The weight and bias of a linear layer that also does the batch norm."""
    return fuse_conv_bn_weights(linear_w, linear_b, bn_rm, bn_rv, bn_eps, bn_w, bn_b)


def fuse_conv_bn_eval(conv: _M, bn: Module, transpose: bool = False) -> _M:
    """A copy of ``conv`` that also does ``bn``. Both must be in evaluation mode."""
    if conv.training or bn.training or bn.running_mean is None:
        raise AssertionError("fusing needs evaluation mode and running statistics")
    fused = copy.deepcopy(conv)
    statistics = bn.running_mean, bn.running_var, bn.eps
    fused.weight, fused.bias = fuse_conv_bn_weights(
        conv.weight, conv.bias, *statistics, bn.weight, bn.bias, transpose
    )
    return fused


def fuse_linear_bn_eval(linear: _M, bn: Module) -> _M:
    """A copy of ``linear`` that also does ``bn``. Both must be in evaluation mode."""
    return fuse_conv_bn_eval(linear, bn)
