"""Batch normalisation layers."""

from __future__ import annotations

from typing import Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow.nn import functional as F
from oneflow.nn import init
from oneflow.nn.modules._settings import settings
from oneflow.nn.modules.module import Module
from oneflow.nn.parameter import Parameter


class _NormBase(Module):
    """The settings and state that batch and instance normalisation share."""

    # Version 2 added num_batches_tracked.
    _version = 2
    _input_dims: tuple[int, ...]

    weight: Parameter | None
    bias: Parameter | None
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: _C.device | str | None = None,
        dtype: _C.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features = num_features
        self.eps = eps
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track_running_stats

        def per_channel() -> Tensor:
            return _C.empty(num_features, device=device, dtype=dtype)

        self.register_parameter("weight", Parameter(per_channel()) if affine else None)
        self.register_parameter("bias", Parameter(per_channel()) if affine and bias else None)
        for name in ("running_mean", "running_var", "num_batches_tracked"):
            self.register_buffer(name, None)
        if track_running_stats:
            self.running_mean = per_channel()
            self.running_var = per_channel()
            self.num_batches_tracked = _C.empty((), device=device, dtype=_C.int64)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Sets the running mean to 0, the variance to 1 and the count of batches to 0."""
        for buffer, value in (
            (self.running_mean, 0),
            (self.running_var, 1),
            (self.num_batches_tracked, 0),
        ):
            if buffer is not None and self.track_running_stats:
                init.constant_(buffer, value)

    def reset_parameters(self) -> None:
        """Sets the weight to 1 and the bias to 0, and resets the running statistics."""
        self.reset_running_stats()
        for param, value in ((self.weight, 1), (self.bias, 0)):
            if param is not None:
                init.constant_(param, value)

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() not in self._input_dims:
            wanted = " or ".join(map(str, self._input_dims))
            raise ValueError(
                f"{self._get_name()}: expected {wanted} dimensions, got shape {tuple(input.shape)}"
            )

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        *args: Any,
        **kwargs: Any,
    ) -> None:
        count = self.num_batches_tracked
        if local_metadata.get("version", 1) < 2 and count is not None:
            fallback = _C.tensor(0) if count.device.type == "meta" else count
            state_dict.setdefault(prefix + "num_batches_tracked", fallback)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *args, **kwargs)

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, {settings(self, 'eps', 'momentum', 'affine')}, "
            f"bias={self.bias is not None}, track_running_stats={self.track_running_stats}"
        )


class _BatchNorm(_NormBase):
    """Normalises each channel over the batch and the positions, then scales and shifts it.

    Training uses the batch's statistics and moves the running ones towards them by ``momentum``;
    None makes those a plain average. Evaluation uses the running statistics, if they are tracked.
    """

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        weight, bias, momentum = self.weight, self.bias, self.momentum
        if not self.training:
            mean, var = self.running_mean, self.running_var
            return F.batch_norm(input, mean, var, weight, bias, mean is None, 0.0, self.eps)
        if not self.track_running_stats:
            return F.batch_norm(input, None, None, weight, bias, True, 0.0, self.eps)
        count = self.num_batches_tracked
        if momentum is None and count is not None and _C._is_tracing():
            return self._forward_averaging(input, count)
        if momentum is None:
            momentum = 0.0 if count is None else 1 / (int(count) + 1)
        output = F.batch_norm(
            input, self.running_mean, self.running_var, weight, bias, True, momentum, self.eps
        )
        # Counted last, so that a refused batch leaves no trace.
        if count is not None:
            count.add_(1)
        return output

    def _forward_averaging(self, input: Tensor, count: Tensor) -> Tensor:
        """A trace cannot read the count, so ops move the statistics by its inverse."""
        running = [each for each in (self.running_mean, self.running_var) if each is not None]
        mean, var = [_C.zeros_like(each) for each in running] or (None, None)
        output = F.batch_norm(input, mean, var, self.weight, self.bias, True, 1.0, self.eps)
        count.add_(1)
        for average, latest in zip(running, (mean, var), strict=False):
            assert latest is not None
            average.add_((latest - average) / count)
        return output


class BatchNorm1d(_BatchNorm):
    """Batch normalisation of an (N, C) or (N, C, L) input."""

    _input_dims = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Batch normalisation of an (N, C, H, W) input."""

    _input_dims = (4,)


class BatchNorm3d(_BatchNorm):
    """Batch normalisation of an (N, C, D, H, W) input."""

    _input_dims = (5,)
