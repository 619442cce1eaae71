"""OneFlow's compound layers. They run their parts in turn, and an ``nn.Graph`` fuses those."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from oneflow import _C
from oneflow._C import Tensor
from oneflow.nn import functional as F
from oneflow.nn.modules._settings import settings
from oneflow.nn.modules.batchnorm import _BatchNorm
from oneflow.nn.modules.linear import reset_affine
from oneflow.nn.modules.module import Module
from oneflow.nn.parameter import Parameter


class _FusedBatchNorm(_BatchNorm):
    def forward(self, x: Tensor, addend: Tensor | None = None) -> Tensor:
        normalized = super().forward(x)
        return F.relu(normalized if addend is None else normalized + addend)


class FusedBatchNorm1d(_FusedBatchNorm):
    """``relu(BatchNorm1d(x) + addend)``."""

    _input_dims = (2, 3)


class FusedBatchNorm2d(_FusedBatchNorm):
    """``relu(BatchNorm2d(x) + addend)``."""

    _input_dims = (4,)


class FusedBatchNorm3d(_FusedBatchNorm):
    """``relu(BatchNorm3d(x) + addend)``."""

    _input_dims = (5,)


class FusedMLP(Module):
    """Linear layers, each followed by ReLU and dropout. Layer i has ``weight_i`` and ``bias_i``."""

    def __init__(
        self,
        in_features: int,
        hidden_features: Sequence[int],
        out_features: int,
        hidden_dropout_rate: Sequence[float] | None = None,
        out_dropout_rate: float = 0.0,
        skip_final_activation: bool = False,
    ) -> None:
        super().__init__()
        rates = hidden_dropout_rate or [0.0] * len(hidden_features)
        if len(rates) != len(hidden_features):
            raise ValueError(
                f"FusedMLP: expected {len(hidden_features)} hidden dropout rates, got {len(rates)}"
            )
        self.in_features = in_features
        self.hidden_features = hidden_features
        self.out_features = out_features
        self.skip_final_activation = skip_final_activation
        self.dropout_rate_list = [*rates, out_dropout_rate]
        for i, (inputs, outputs) in enumerate(
            itertools.pairwise([in_features, *hidden_features, out_features])
        ):
            self.register_parameter(f"weight_{i}", Parameter(_C.empty(outputs, inputs)))
            self.register_parameter(f"bias_{i}", Parameter(_C.empty(outputs)))
        self.reset_parameters()

    def _layer(self, i: int) -> tuple[Tensor, Tensor]:
        return getattr(self, f"weight_{i}"), getattr(self, f"bias_{i}")

    def reset_parameters(self) -> None:
        """Initialises each layer as ``Linear`` does."""
        for i in range(len(self.dropout_rate_list)):
            reset_affine(*self._layer(i))

    def forward(self, x: Tensor) -> Tensor:
        for i, rate in enumerate(self.dropout_rate_list):
            x = F.linear(x, *self._layer(i))
            if i < len(self.hidden_features) or not self.skip_final_activation:
                x = F.relu(x)
            x = F.dropout(x, rate, self.training)
        return x

    def extra_repr(self) -> str:
        return settings(
            self, "in_features", "hidden_features", "out_features", "skip_final_activation"
        )
