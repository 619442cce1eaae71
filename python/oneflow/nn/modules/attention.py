"""The multi-head attention layer."""

from __future__ import annotations

from oneflow import _C
from oneflow._C import Tensor
from oneflow.nn import functional as F
from oneflow.nn import init
from oneflow.nn.modules.linear import NonDynamicallyQuantizableLinear
from oneflow.nn.modules.module import Module
from oneflow.nn.parameter import Parameter


class MultiheadAttention(Module):
    """Attention with ``num_heads`` heads, between learned projections.

    Args:
        add_bias_kv: appends a learned key and value.
        add_zero_attn: appends a key and a value of zeros.
        kdim, vdim: the features of keys and values, if not ``embed_dim``.
        batch_first: tensors are (N, L, E) and not (L, N, E). Either way (L, E) is one sequence.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: _C.device | str | None = None,
        dtype: _C.dtype | None = None,
    ) -> None:
        super().__init__()
        if embed_dim <= 0 or num_heads <= 0:
            raise ValueError(
                f"MultiheadAttention: embed_dim and num_heads must be positive, got {embed_dim} "
                f"and {num_heads}"
            )
        if embed_dim % num_heads:
            raise AssertionError(
                f"MultiheadAttention: {embed_dim} features do not divide into {num_heads} heads"
            )
        self.embed_dim = embed_dim
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self._qkv_same_embed_dim = joint = self.kdim == self.vdim == embed_dim
        self.num_heads = num_heads
        self.head_dim = embed_dim // num_heads
        self.dropout = dropout
        self.batch_first = batch_first
        self.add_zero_attn = add_zero_attn
        for name, present, shape in (
            ("in_proj_weight", joint, (3 * embed_dim, embed_dim)),
            ("q_proj_weight", not joint, (embed_dim, embed_dim)),
            ("k_proj_weight", not joint, (embed_dim, self.kdim)),
            ("v_proj_weight", not joint, (embed_dim, self.vdim)),
            ("in_proj_bias", bias, (3 * embed_dim,)),
            ("bias_k", add_bias_kv, (1, 1, embed_dim)),
            ("bias_v", add_bias_kv, (1, 1, embed_dim)),
        ):
            param = Parameter(_C.empty(shape, device=device, dtype=dtype)) if present else None
            self.register_parameter(name, param)
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for fill, params in (
            (
                init.xavier_uniform_,
                (self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight),
            ),
            (init.zeros_, (self.in_proj_bias, self.out_proj.bias)),
            (init.xavier_normal_, (self.bias_k, self.bias_v)),
        ):
            for param in params:
                if param is not None:
                    fill(param)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output and, with ``need_weights``, the attention weights. It is faster without.

        A bool mask is True where attention is forbidden, and any other is added to the scores.
        ``key_padding_mask`` is (N, S), and ``attn_mask`` (L, S) or (N * heads, L, S).
        ``is_causal`` promises that ``attn_mask`` is the causal mask.
        """
        return F.multi_head_attention_forward(
            query,
            key,
            value,
            self.embed_dim,
            self.num_heads,
            self.in_proj_weight,
            self.in_proj_bias,
            self.bias_k,
            self.bias_v,
            self.add_zero_attn,
            self.dropout,
            self.out_proj.weight,
            self.out_proj.bias,
            self.training,
            key_padding_mask,
            need_weights,
            attn_mask,
            not self._qkv_same_embed_dim,
            self.q_proj_weight,
            self.k_proj_weight,
            self.v_proj_weight,
            average_attn_weights=average_attn_weights,
            is_causal=is_causal,
            batch_first=self.batch_first,
        )
