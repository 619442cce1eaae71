"""The lookup table."""

from __future__ import annotations

from oneflow import _C
from oneflow._C import Tensor
from oneflow.autograd import no_grad
from oneflow.nn import functional as F
from oneflow.nn.functional._embedding import padding_row
from oneflow.nn.init import normal_
from oneflow.nn.modules.module import Module
from oneflow.nn.parameter import Parameter


class Embedding(Module):
    """Maps each index to a learned vector; ``functional.embedding`` describes the options.

    The vectors start as standard normal draws, and that of ``padding_idx`` as zeros.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: _C.device | str | None = None,
        dtype: _C.dtype | None = None,
    ) -> None:
        super().__init__()
        self.num_embeddings = num_embeddings
        self.embedding_dim = embedding_dim
        self.padding_idx = padding_row("Embedding", padding_idx, num_embeddings)
        self.max_norm = max_norm
        self.norm_type = norm_type
        self.scale_grad_by_freq = scale_grad_by_freq
        self.sparse = sparse
        shape = (num_embeddings, embedding_dim)
        weight = _C.empty(shape, device=device, dtype=dtype) if _weight is None else _weight
        if tuple(weight.shape) != shape:
            raise AssertionError(
                f"Embedding: expected a weight of shape {shape}, got {tuple(weight.shape)}"
            )
        self.weight = Parameter(weight, requires_grad=not _freeze)
        if _weight is None:
            self.reset_parameters()

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Embedding:
        """A table that shares the memory of ``embeddings``, and learns only if not frozen."""
        if embeddings.dim() != 2:
            raise AssertionError(
                f"Embedding.from_pretrained: expected a matrix, got shape {tuple(embeddings.shape)}"
            )
        return cls(
            num_embeddings=embeddings.size(0),
            embedding_dim=embeddings.size(1),
            padding_idx=padding_idx,
            max_norm=max_norm,
            norm_type=norm_type,
            scale_grad_by_freq=scale_grad_by_freq,
            sparse=sparse,
            _weight=embeddings,
            _freeze=freeze,
        )

    def reset_parameters(self) -> None:
        normal_(self.weight)
        if self.padding_idx is not None:
            with no_grad():
                self.weight[self.padding_idx] = 0

    def forward(self, input: Tensor) -> Tensor:
        return F.embedding(
            input,
            self.weight,
            self.padding_idx,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.sparse,
        )

    def extra_repr(self) -> str:
        defaults = {
            "padding_idx": None,
            "max_norm": None,
            "norm_type": 2,
            "scale_grad_by_freq": False,
            "sparse": False,
        }
        changed = (name for name, value in defaults.items() if getattr(self, name) != value)
        options = "".join(f", {name}={getattr(self, name)}" for name in changed)
        return f"{self.num_embeddings}, {self.embedding_dim}{options}"
