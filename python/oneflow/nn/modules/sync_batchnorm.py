"""Batch normalisation over the batches of all ranks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import oneflow
from oneflow import _C
from oneflow._C import Tensor
from oneflow.autograd import Function, no_grad
from oneflow.nn.modules.batchnorm import _BatchNorm
from oneflow.nn.modules.fused import _FusedBatchNorm
from oneflow.nn.modules.module import Module

if TYPE_CHECKING:
    from oneflow.distributed._groups import GroupLike


class _Gather(Function):
    """Each rank's vector as a row. With ``adjoint``, the sum of the rows that are this rank's."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, group: GroupLike, adjoint: bool) -> Tensor:
        ctx.group, ctx.adjoint, dist = group, adjoint, oneflow.distributed
        if adjoint:
            output = input.new_empty(input.shape[1])
            dist.reduce_scatter_tensor(output, input, group=group)
        else:
            output = input.new_empty(dist.get_world_size(group), len(input))
            dist.all_gather_into_tensor(output, input, group)
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Gather.apply(grad, ctx.group, not ctx.adjoint), None, None


class SyncBatchNorm(_BatchNorm):
    """Batch normalisation of an (N, C, ...) input, which trains on the statistics of all ranks.

    The ranks' batches may differ in size, and may be empty. Evaluation does not communicate.
    """

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: GroupLike = None,
        device: _C.device | str | None = None,
        dtype: _C.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )
        self.process_group = process_group

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() < 2:
            raise ValueError(
                f"SyncBatchNorm: expected 2 or more dimensions, got shape {tuple(input.shape)}"
            )

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or oneflow.distributed.get_world_size(self.process_group) <= 1:
            return super().forward(input)
        self._check_input_dim(input)
        channels = input.shape[1]
        has_state = self.weight is not None or self.running_mean is not None
        if (
            not input.is_floating_point()
            or not channels
            or (has_state and channels != self.num_features)
        ):
            raise RuntimeError(
                f"SyncBatchNorm: expected floats with {self.num_features} channels, got "
                f"{input.dtype} of shape {tuple(input.shape)}"
            )
        x = input if input.dtype == _C.float64 else input.float()
        mean, var, total = self._statistics(x)
        if self.track_running_stats:
            self._track(mean, var * total / (total - 1).clamp(min=1))
        per_channel = (channels,) + (1,) * (x.dim() - 2)
        scale = (var + self.eps).rsqrt()
        if self.weight is not None:
            scale = scale * self.weight
        output = (x - mean.view(per_channel)) * scale.view(per_channel)
        if self.bias is not None:
            output = output + self.bias.view(per_channel)
        return output.to(input.dtype)

    def _statistics(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Ranks exchange variances and not sums of squares, which would lose digits."""
        channels, dims = x.shape[1], [0, *range(2, x.dim())]
        count = x.numel() // channels
        own = [x.mean(dims), x.var(dims, unbiased=False)] if count else [x.sum(dims)] * 2
        rows = _Gather.apply(_C.cat([*own, x.new_full([1], count)]), self.process_group, False)
        means, variances, counts = rows.split([channels, channels, 1], dim=1)
        total = counts.sum()
        shares = counts / total.clamp(min=1)
        mean = (means * shares).sum(0)
        return mean, ((variances + (means - mean).square()) * shares).sum(0), total

    @no_grad()
    def _track(self, mean: Tensor, var: Tensor) -> None:
        count = self.num_batches_tracked
        if count is not None:
            count.add_(1)
        for running, latest in ((self.running_mean, mean), (self.running_var, var)):
            if running is not None and self.momentum is not None:
                running.add_(latest - running, alpha=self.momentum)
            elif running is not None and count is not None:
                running.add_((latest - running) / count)

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: GroupLike = None) -> Module:
        """Returns ``module`` with this class in place of each batch norm, on the same tensors."""
        if isinstance(module, _BatchNorm):
            old = module
            kind = _FusedSyncBatchNorm if isinstance(old, _FusedBatchNorm) else cls
            module = kind(
                *(old.num_features, old.eps, old.momentum, old.affine, old.track_running_stats),
                process_group=process_group,
            ).train(old.training)
            for table in ("_parameters", "_buffers", "_modules"):
                getattr(module, table).update(getattr(old, table))
        for name, child in list(module._modules.items()):
            if child is not None:
                module.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return module


class _FusedSyncBatchNorm(_FusedBatchNorm, SyncBatchNorm):
    """What a ``FusedBatchNorm`` is converted to, so that it keeps its addend and its ReLU."""
