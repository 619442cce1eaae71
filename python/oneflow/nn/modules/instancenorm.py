"""Instance normalisation layers."""

from __future__ import annotations

from oneflow import _C
from oneflow._C import Tensor
from oneflow.nn import functional as F
from oneflow.nn.modules.batchnorm import _NormBase


class _InstanceNorm(_NormBase):
    """Normalises each channel of each sample over its positions."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: _C.device | str | None = None,
        dtype: _C.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )

    def _get_no_batch_dim(self) -> int:
        return self._input_dims[0]

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        batch = input.unsqueeze(0) if input.dim() == self._get_no_batch_dim() else input
        if self.affine and batch.shape[1] != self.num_features:
            raise ValueError(
                f"{self._get_name()}: expected {self.num_features} channels, got shape "
                f"{tuple(input.shape)}"
            )
        state = self.running_mean, self.running_var, self.weight, self.bias
        own_statistics = self.training or not self.track_running_stats
        output = F.instance_norm(batch, *state, own_statistics, self.momentum or 0.0, self.eps)
        return output if batch is input else output.squeeze(0)


class InstanceNorm1d(_InstanceNorm):
    """Instance normalisation of an (N, C, L) or (C, L) input."""

    _input_dims = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Instance normalisation of an (N, C, H, W) or (C, H, W) input."""

    _input_dims = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Instance normalisation of an (N, C, D, H, W) or (C, D, H, W) input."""

    _input_dims = (4, 5)
