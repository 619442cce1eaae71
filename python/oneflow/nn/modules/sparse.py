"""The lookup tables."""

from __future__ import annotations

from oneflow import _C
from oneflow._C import Tensor
from oneflow.autograd import no_grad
from oneflow.nn import functional as F
from oneflow.nn import init
from oneflow.nn.functional._embedding import padding_row
from oneflow.nn.modules.module import Module
from oneflow.nn.parameter import Parameter


class _Table(Module):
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

    def reset_parameters(self) -> None:
        """Draws the weight from the standard normal, and zeroes the row ``padding_idx``."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            with no_grad():
                self.weight[self.padding_idx] = 0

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


class Embedding(_Table):
    """Maps each index to a learned vector; ``functional.embedding`` describes the options.

    The vectors start as standard normal draws, and that of ``padding_idx`` as zeros.
    """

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


class EmbeddingBag(_Table):
    """Reduces bags of embeddings; ``functional.embedding_bag`` describes the options."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: _C.device | str | None = None,
        dtype: _C.dtype | None = None,
    ) -> None:
        options = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        super().__init__(num_embeddings, embedding_dim, *options, _weight, False, device, dtype)
        self.mode = mode
        self.include_last_offset = include_last_offset

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> EmbeddingBag:
        """A table that shares the memory of ``embeddings``, and learns only if not frozen."""
        options = max_norm, norm_type, scale_grad_by_freq, mode, sparse
        rows, width = embeddings.size(0), embeddings.size(-1)
        table = cls(rows, width, *options, embeddings, include_last_offset, padding_idx)
        return table.requires_grad_(not freeze)

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        options = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse
        bags = per_sample_weights, self.include_last_offset, self.padding_idx
        return F.embedding_bag(input, self.weight, offsets, *options, *bags)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{super().extra_repr().replace(padding, '')}, mode={self.mode!r}{padding}"
