"""A softmax over many classes that spends less on the rare ones."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from oneflow import _C
from oneflow._C import Tensor
from oneflow.nn.modules.container import ModuleList, Sequential
from oneflow.nn.modules.linear import Linear
from oneflow.nn.modules.module import Module


class ASMoutput(NamedTuple):
    """Each target's log-probability, and minus their mean."""

    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """Scores the classes below ``cutoffs[0]`` directly, and each later cluster in two steps.

    Each cluster has ``div_value`` times fewer features than the one before.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: _C.device | str | None = None,
        dtype: _C.dtype | None = None,
    ) -> None:
        super().__init__()
        if not cutoffs or any(a >= b for a, b in itertools.pairwise([0, *cutoffs, n_classes])):
            raise ValueError(
                f"AdaptiveLogSoftmaxWithLoss: cutoffs must rise between 0 and {n_classes}, got "
                f"{cutoffs}"
            )
        self.in_features = in_features
        self.n_classes = n_classes
        self.cutoffs = [*cutoffs, n_classes]
        self.div_value = div_value
        self.head_bias = head_bias
        self.shortlist_size = cutoffs[0]
        self.n_clusters = len(cutoffs)
        self.head_size = self.shortlist_size + self.n_clusters
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for i, (low, high) in enumerate(itertools.pairwise(self.cutoffs), 1):
            sizes = in_features, int(in_features // div_value**i), high - low
            self.tail.append(
                Sequential(
                    *(Linear(*pair, False, device, dtype) for pair in itertools.pairwise(sizes))
                )
            )

    def reset_parameters(self) -> None:
        """Initialises the head and every cluster again."""
        for layer in self.modules():
            if isinstance(layer, Linear):
                layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> ASMoutput:
        if target_.dim() > 1 or input_.shape[:-1] != target_.shape:
            raise RuntimeError(
                f"{self._get_name()}: expected one label for each row of {tuple(input_.shape)}, "
                f"got {tuple(target_.shape)}"
            )
        rows, labels = input_.reshape(-1, self.in_features), target_.reshape(-1)
        if ((labels < 0) | (labels >= self.n_classes)).any():
            raise RuntimeError(f"{self._get_name()}: labels must be from 0 to {self.n_classes - 1}")
        entries, within = labels, rows.new_zeros(len(rows))
        for i, (low, high) in enumerate(itertools.pairwise(self.cutoffs)):
            member = (labels >= low) & (labels < high)
            picked = member.nonzero().squeeze(1)
            if len(picked):
                losses = _C.cross_entropy(
                    self.tail[i](rows[picked]), labels[picked] - low, reduction="none"
                )
                within = within.index_add(0, picked, losses.to(within.dtype))
                entries = entries.masked_fill(member, self.shortlist_size + i)
        losses = _C.cross_entropy(self.head(rows), entries, reduction="none") + within
        return ASMoutput(-losses.view_as(target_), losses.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probabilities of all classes."""
        head, first = self.head(input).log_softmax(1), self.shortlist_size
        tails: list[Any] = [
            tail(input).log_softmax(1) + head[:, first + i, None]
            for i, tail in enumerate(self.tail)
        ]
        return _C.cat([head[:, :first], *tails], 1)

    def predict(self, input: Tensor) -> Tensor:
        """The most likely class of each row."""
        return self.log_prob(input).argmax(1)
