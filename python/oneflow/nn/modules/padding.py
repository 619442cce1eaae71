"""Padding layers. ``padding`` is one size, or two for each dimension from the last backwards."""

from __future__ import annotations

from oneflow._C import Tensor
from oneflow.nn import functional as F
from oneflow.nn._sizes import Sizes, expand_sizes
from oneflow.nn.modules._settings import settings
from oneflow.nn.modules.module import Module


class _PadNd(Module):
    _spatial_dims: int
    _mode = "constant"
    value: float | None = None

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        self.padding = expand_sizes(padding, 2 * self._spatial_dims)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode, self.value)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPadNd(_PadNd):
    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def extra_repr(self) -> str:
        return settings(self, "padding", "value")


class _ZeroPadNd(_ConstantPadNd):
    def __init__(self, padding: Sizes) -> None:
        super().__init__(padding, 0.0)

    def extra_repr(self) -> str:
        return str(self.padding)


class ConstantPad1d(_ConstantPadNd):
    """Pads the last dimension with ``value``."""

    _spatial_dims = 1


class ConstantPad2d(_ConstantPadNd):
    """Pads the last two dimensions with ``value``."""

    _spatial_dims = 2


class ConstantPad3d(_ConstantPadNd):
    """Pads the last three dimensions with ``value``."""

    _spatial_dims = 3


class ZeroPad1d(_ZeroPadNd, ConstantPad1d):
    """Pads the last dimension with zeros."""


class ZeroPad2d(_ZeroPadNd, ConstantPad2d):
    """Pads the last two dimensions with zeros."""


class ZeroPad3d(_ZeroPadNd, ConstantPad3d):
    """Pads the last three dimensions with zeros."""


class ReflectionPad1d(_PadNd):
    """Pads the last dimension with a mirror image, which leaves out the edge."""

    _spatial_dims = 1
    _mode = "reflect"


class ReflectionPad2d(_PadNd):
    """Pads the last two dimensions with a mirror image, which leaves out the edge."""

    _spatial_dims = 2
    _mode = "reflect"


class ReflectionPad3d(_PadNd):
    """Pads the last three dimensions with a mirror image, which leaves out the edge."""

    _spatial_dims = 3
    _mode = "reflect"


class ReplicationPad1d(_PadNd):
    """Pads the last dimension by repeating the edge."""

    _spatial_dims = 1
    _mode = "replicate"


class ReplicationPad2d(_PadNd):
    """Pads the last two dimensions by repeating the edge."""

    _spatial_dims = 2
    _mode = "replicate"


class ReplicationPad3d(_PadNd):
    """Pads the last three dimensions by repeating the edge."""

    _spatial_dims = 3
    _mode = "replicate"


class CircularPad1d(_PadNd):
    """Pads the last dimension by wrapping around."""

    _spatial_dims = 1
    _mode = "circular"


class CircularPad2d(_PadNd):
    """Pads the last two dimensions by wrapping around."""

    _spatial_dims = 2
    _mode = "circular"


class CircularPad3d(_PadNd):
    """Pads the last three dimensions by wrapping around."""

    _spatial_dims = 3
    _mode = "circular"
