"""Layers that take their number of input features from their first input, or from a state dict."""

from __future__ import annotations

from typing import Any

from oneflow._C import Tensor, TracingError, _is_tracing
from oneflow.autograd import no_grad
from oneflow.nn.modules import batchnorm, conv, instancenorm, linear
from oneflow.nn.modules.module import Module
from oneflow.nn.parameter import UninitializedBuffer, UninitializedParameter, is_lazy


class LazyModuleMixin:
    """Calls ``initialize_parameters`` with the first call's arguments, to materialize tensors.

    The module then changes its class to ``cls_to_become``, unless that is None.
    """

    cls_to_become: type | None = None

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._initialize_hook = self.register_forward_pre_hook(_initialize, with_kwargs=True)
        self._load_hook = self.register_load_state_dict_pre_hook(_adopt_shapes)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} does not define initialize_parameters()")

    def has_uninitialized_params(self: Any) -> bool:
        """Whether a parameter or buffer still waits for its shape."""
        return any(map(is_lazy, (*self._parameters.values(), *self._buffers.values())))

    def _save_to_state_dict(self: Any, destination: Any, prefix: str, keep_vars: bool) -> None:
        Module._save_to_state_dict(self, destination, prefix, keep_vars)
        for name, tensor in (self._parameters | self._buffers).items():
            if is_lazy(tensor) and prefix + name in destination:
                destination[prefix + name] = tensor


def _initialize(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if module.has_uninitialized_params() and _is_tracing():
        raise TracingError(f"{type(module).__name__} must be called once before a graph traces it")
    module.initialize_parameters(*args, **kwargs)
    if module.has_uninitialized_params():
        raise RuntimeError(f"{type(module).__name__} left a tensor uninitialized")
    for name, buffer in module._buffers.items():
        if type(buffer) is UninitializedBuffer.cls_to_become:
            module._buffers[name] = buffer.detach()  # A plain tensor.
    for name in ("_initialize_hook", "_load_hook"):
        vars(module).pop(name).remove()
    module.__class__ = module.cls_to_become or type(module)


def _adopt_shapes(module: Any, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
    for name, tensor in (module._parameters | module._buffers).items():
        value = state_dict.get(prefix + name)
        if is_lazy(tensor) and value is not None and not is_lazy(value):
            tensor.materialize(value.shape)


class _LazyLayer(LazyModuleMixin):
    """A layer that is built with 0 input features, and takes the real number later."""

    _features: str
    _tensors: tuple[str, ...] = ("weight", "bias")

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(0, *args, **kwargs)
        self._provisional_shapes = {}
        for name in self._tensors:
            if (tensor := getattr(self, name)) is not None:
                kind = UninitializedParameter if name in self._parameters else UninitializedBuffer
                self._provisional_shapes[name] = tuple(tensor.shape)
                setattr(self, name, kind(device=tensor.device, dtype=tensor.dtype))

    def reset_parameters(self: Any) -> None:
        if not self.has_uninitialized_params():
            super().reset_parameters()  # type: ignore[misc]

    def _count(self, input: Tensor) -> int:
        raise NotImplementedError

    def _size(self, features: int) -> int:
        """What stands in a tensor's shape for that many features."""
        return features

    def _check_loaded(self: Any, features: int) -> None:
        for name, shape in self._provisional_shapes.items():
            loaded = tuple(getattr(self, name).shape)
            if loaded != tuple(each or self._size(features) for each in shape):
                raise RuntimeError(
                    f"{self._get_name()}: the loaded {name} of shape {loaded} does not suit an "
                    f"input of {features} features"
                )

    @no_grad()
    def initialize_parameters(self: Any, input: Tensor, *args: Any, **kwargs: Any) -> None:
        """Gives the uninitialised tensors their shapes, from an input. The first call does this."""
        features = self._count(input)
        if self.has_uninitialized_params():
            size = self._size(features)
            for name, shape in self._provisional_shapes.items():
                if is_lazy(tensor := getattr(self, name)):
                    tensor.materialize([each or size for each in shape])
            self.reset_parameters()
        else:
            self._check_loaded(features)
        setattr(self, self._features, features)


class LazyLinear(_LazyLayer, linear.Linear):
    """``Linear`` without ``in_features``."""

    cls_to_become = linear.Linear
    _features = "in_features"

    def _count(self, input: Tensor) -> int:
        return input.size(-1)


class _LazyConv(_LazyLayer):
    _features = "in_channels"

    def _count(self: Any, input: Tensor) -> int:
        return input.size(-1 - int(self._spatial_dims))

    def _size(self: Any, features: int) -> int:
        if features % self.groups:
            raise ValueError(f"{features} channels do not divide into {self.groups} groups")
        return features if self.transposed else features // int(self.groups)


class _LazyNorm(_LazyLayer):
    _features = "num_features"
    _tensors = ("weight", "bias", "running_mean", "running_var")

    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(eps, momentum, affine, track_running_stats, *args, **kwargs)

    def _count(self, input: Tensor) -> int:
        single = (
            isinstance(self, instancenorm._InstanceNorm) and input.dim() == self._get_no_batch_dim()
        )
        return input.size(0 if single else 1)


class LazyConv1d(_LazyConv, conv.Conv1d):
    """``Conv1d`` without ``in_channels``."""

    cls_to_become = conv.Conv1d


class LazyConv2d(_LazyConv, conv.Conv2d):
    """``Conv2d`` without ``in_channels``."""

    cls_to_become = conv.Conv2d


class LazyConv3d(_LazyConv, conv.Conv3d):
    """``Conv3d`` without ``in_channels``."""

    cls_to_become = conv.Conv3d


class LazyConvTranspose1d(_LazyConv, conv.ConvTranspose1d):
    """``ConvTranspose1d`` without ``in_channels``."""

    cls_to_become = conv.ConvTranspose1d


class LazyConvTranspose2d(_LazyConv, conv.ConvTranspose2d):
    """``ConvTranspose2d`` without ``in_channels``."""

    cls_to_become = conv.ConvTranspose2d


class LazyConvTranspose3d(_LazyConv, conv.ConvTranspose3d):
    """``ConvTranspose3d`` without ``in_channels``."""

    cls_to_become = conv.ConvTranspose3d


class LazyBatchNorm1d(_LazyNorm, batchnorm.BatchNorm1d):
    """``BatchNorm1d`` without ``num_features``."""

    cls_to_become = batchnorm.BatchNorm1d


class LazyBatchNorm2d(_LazyNorm, batchnorm.BatchNorm2d):
    """``BatchNorm2d`` without ``num_features``."""

    cls_to_become = batchnorm.BatchNorm2d


class LazyBatchNorm3d(_LazyNorm, batchnorm.BatchNorm3d):
    """``BatchNorm3d`` without ``num_features``."""

    cls_to_become = batchnorm.BatchNorm3d


class LazyInstanceNorm1d(_LazyNorm, instancenorm.InstanceNorm1d):
    """``InstanceNorm1d`` without ``num_features``."""

    cls_to_become = instancenorm.InstanceNorm1d


class LazyInstanceNorm2d(_LazyNorm, instancenorm.InstanceNorm2d):
    """``InstanceNorm2d`` without ``num_features``."""

    cls_to_become = instancenorm.InstanceNorm2d


class LazyInstanceNorm3d(_LazyNorm, instancenorm.InstanceNorm3d):
    """``InstanceNorm3d`` without ``num_features``."""

    cls_to_become = instancenorm.InstanceNorm3d
