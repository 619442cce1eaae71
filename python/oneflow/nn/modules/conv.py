"""Convolution layers."""

from __future__ import annotations

from collections.abc import Sequence

from oneflow import _C
from oneflow._C import Tensor
from oneflow.nn import functional as F
from oneflow.nn._sizes import Sizes, expand_sizes
from oneflow.nn.modules._settings import settings
from oneflow.nn.modules.linear import reset_affine
from oneflow.nn.modules.module import Module
from oneflow.nn.parameter import Parameter

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Module):
    _spatial_dims: int
    bias: Parameter | None
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: _C.device | str | None = None,
        dtype: _C.dtype | None = None,
    ) -> None:
        super().__init__()
        dims = self._spatial_dims
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = expand_sizes(kernel_size, dims)
        self.stride = expand_sizes(stride, dims)
        self.padding = padding if isinstance(padding, str) else expand_sizes(padding, dims)
        self.dilation = expand_sizes(dilation, dims)
        self.groups = groups
        self.padding_mode = padding_mode
        self.output_padding = (0,) * dims
        self._check_settings()
        first, second = (
            (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        )
        shape = (first, second // groups, *self.kernel_size)
        self.weight = Parameter(_C.empty(shape, device=device, dtype=dtype))
        self.register_parameter("bias", None)
        if bias:
            self.bias = Parameter(_C.empty(out_channels, device=device, dtype=dtype))
        self.reset_parameters()

    def _check_settings(self) -> None:
        name = type(self).__name__
        if self.groups <= 0 or self.in_channels % self.groups or self.out_channels % self.groups:
            raise ValueError(
                f"{name}: groups must be positive and divide {self.in_channels} input and "
                f"{self.out_channels} output channels, got {self.groups}"
            )
        if isinstance(self.padding, str) and self.padding not in ("same", "valid"):
            raise ValueError(
                f"{name}: padding must be 'same', 'valid' or sizes, got {self.padding!r}"
            )
        if self.padding == "same" and set(self.stride) != {1}:
            raise ValueError(f"{name}: padding='same' needs stride 1, got {self.stride}")
        if self.padding_mode not in _PADDING_MODES:
            raise ValueError(
                f"{name}: padding_mode must be in {_PADDING_MODES}, got {self.padding_mode!r}"
            )

    def reset_parameters(self) -> None:
        """Draws the parameters uniformly within ``1 / sqrt(weight[0].numel())`` of zero."""
        reset_affine(self.weight, self.bias)

    def _pad(self, input: Tensor) -> Tensor:
        """Pads ahead of the convolution, which itself pads with zeros only."""
        if self.padding == "valid":
            return input
        if isinstance(self.padding, str):
            totals = [d * (k - 1) for d, k in zip(self.dilation, self.kernel_size, strict=True)]
        else:
            totals = [2 * size for size in self.padding]
        sides = [side for total in reversed(totals) for side in (total // 2, total - total // 2)]
        return F.pad(input, sides, self.padding_mode)

    def extra_repr(self) -> str:
        optional = {
            "padding": self.padding != (0,) * len(self.padding),
            "dilation": set(self.dilation) != {1},
            "output_padding": any(self.output_padding),
            "groups": self.groups != 1,
        }
        parts = [
            f"{self.in_channels}, {self.out_channels}",
            settings(self, "kernel_size", "stride"),
        ]
        parts += [f"{name}={getattr(self, name)}" for name, shown in optional.items() if shown]
        if self.bias is None:
            parts.append("bias=False")
        if self.padding_mode != "zeros":
            parts.append(f"padding_mode={self.padding_mode}")
        return ", ".join(parts)


class Conv1d(_ConvNd):
    """Cross-correlates an (N, C, L) or (C, L) input with learned filters.

    ``padding`` is sizes, "valid", or "same" (at stride 1). ``padding_mode`` is "zeros", "reflect",
    "replicate" or "circular". Each of ``groups`` sees its own share of the channels.
    """

    _spatial_dims = 1

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if self.padding_mode == "zeros":
            return F.conv1d(
                input, weight, bias, self.stride, self.padding, self.dilation, self.groups
            )
        return F.conv1d(self._pad(input), weight, bias, self.stride, 0, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class Conv2d(_ConvNd):
    """Cross-correlates an (N, C, H, W) or (C, H, W) input with learned filters.

    ``padding`` is sizes, "valid", or "same" (at stride 1). ``padding_mode`` is "zeros", "reflect",
    "replicate" or "circular". Each of ``groups`` sees its own share of the channels.
    """

    _spatial_dims = 2

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if self.padding_mode == "zeros":
            return F.conv2d(
                input, weight, bias, self.stride, self.padding, self.dilation, self.groups
            )
        return F.conv2d(self._pad(input), weight, bias, self.stride, 0, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class Conv3d(_ConvNd):
    """Cross-correlates an (N, C, D, H, W) or (C, D, H, W) input with learned filters.

    ``padding`` is sizes, "valid", or "same" (at stride 1). ``padding_mode`` is "zeros", "reflect",
    "replicate" or "circular". Each of ``groups`` sees its own share of the channels.
    """

    _spatial_dims = 3

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if self.padding_mode == "zeros":
            return F.conv3d(
                input, weight, bias, self.stride, self.padding, self.dilation, self.groups
            )
        return F.conv3d(self._pad(input), weight, bias, self.stride, 0, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class _ConvTransposeNd(_ConvNd):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: _C.device | str | None = None,
        dtype: _C.dtype | None = None,
    ) -> None:
        if padding_mode != "zeros":
            raise ValueError(
                f"{self._get_name()}: padding_mode must be 'zeros', got {padding_mode!r}"
            )
        window = kernel_size, stride, padding, dilation
        super().__init__(in_channels, out_channels, *window, groups, bias, "zeros", device, dtype)
        self.output_padding = expand_sizes(output_padding, self._spatial_dims)

    def _padding_to_reach(self, input: Tensor, output_size: Sequence[int]) -> list[int]:
        dims = self._spatial_dims
        if len(output_size) not in (dims, input.dim()):
            raise ValueError(
                f"{self._get_name()}: expected {dims} or {input.dim()} sizes, got {output_size}"
            )
        extras = []
        for axis in range(-dims, 0):
            stride, reach = (
                self.stride[axis],
                self.dilation[axis] * (self.kernel_size[axis] - 1) + 1,
            )
            least = (input.shape[axis] - 1) * stride + reach - 2 * int(self.padding[axis])
            if not least <= output_size[axis] < least + stride:
                raise ValueError(
                    f"{self._get_name()}: an input of size {input.shape[axis]} gives an output of "
                    f"{least} to {least + stride - 1}, but output_size is {output_size}"
                )
            extras.append(output_size[axis] - least)
        return extras

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra = (
            self.output_padding
            if output_size is None
            else self._padding_to_reach(input, output_size)
        )
        convolve = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[
            self._spatial_dims - 1
        ]
        padding = expand_sizes(self.padding, self._spatial_dims)
        return convolve(
            input, self.weight, self.bias, self.stride, padding, extra, self.groups, self.dilation
        )


class ConvTranspose1d(_ConvTransposeNd):
    """The transpose of ``Conv1d``. ``output_padding`` or ``output_size`` picks the exact size."""

    _spatial_dims = 1


class ConvTranspose2d(_ConvTransposeNd):
    """The transpose of ``Conv2d``. ``output_padding`` or ``output_size`` picks the exact size."""

    _spatial_dims = 2


class ConvTranspose3d(_ConvTransposeNd):
    """The transpose of ``Conv3d``. ``output_padding`` or ``output_size`` picks the exact size."""

    _spatial_dims = 3
