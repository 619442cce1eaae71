"""Multi-head attention."""

from __future__ import annotations

import math

from oneflow import _C
from oneflow._C import Tensor
from oneflow.nn.functional._dropout import dropout

_NAME = "multi_head_attention_forward"


def _expect(name: str, tensor: Tensor, *shapes: tuple[int, ...], error: type[Exception]) -> None:
    if tuple(tensor.shape) not in shapes:
        wanted = " or ".join(map(str, shapes))
        raise error(f"{_NAME}: expected {name} of shape {wanted}, got {tuple(tensor.shape)}")


def _additive(name: str, mask: Tensor, like: Tensor) -> Tensor:
    if mask.dtype.is_floating_point:
        return mask.to(like.dtype)
    if mask.dtype != _C.bool:
        raise AssertionError(f"{_NAME}: {name} must be bool or floating-point, got {mask.dtype}")
    return _C.zeros_like(mask, dtype=like.dtype).masked_fill(mask, -math.inf)


def _merge_masks(
    attn_mask: Tensor | None, key_padding_mask: Tensor | None, q: Tensor, keys: int
) -> Tensor | None:
    """One mask to add to the scores, which are (batch, heads, queries, keys)."""
    batch, heads, queries, _ = q.shape
    mask = None
    if attn_mask is not None:
        shapes = (queries, keys), (batch * heads, queries, keys)
        _expect("an attn_mask", attn_mask, *shapes, error=RuntimeError)
        mask = _additive("attn_mask", attn_mask, q)
        if mask.dim() == 3:
            mask = mask.unflatten(0, (batch, heads))
    if key_padding_mask is not None:
        _expect("a key_padding_mask", key_padding_mask, (batch, keys), error=AssertionError)
        padding = _additive("key_padding_mask", key_padding_mask, q)[:, None, None]
        mask = padding if mask is None else mask + padding
    return mask


def _project(
    inputs: tuple[Tensor, Tensor, Tensor],
    weight: Tensor | None,
    separate: tuple[Tensor | None, ...] | None,
    bias: Tensor | None,
) -> list[Tensor]:
    query, key, value = inputs
    if separate is None and weight is not None:
        if query is key and key is value:
            return list(_C.linear(query, weight, bias).chunk(3, -1))
        separate = tuple(weight.chunk(3))
    weights = [each for each in separate or () if each is not None]
    if len(weights) != 3:
        raise AssertionError(f"{_NAME}: a projection's weight is missing")
    biases = (None,) * 3 if bias is None else bias.chunk(3)
    return [_C.linear(*each) for each in zip(inputs, weights, biases, strict=True)]


def _check_inputs(query: Tensor, key: Tensor, value: Tensor, width: int, heads: int) -> None:
    shapes = [tuple(each.shape) for each in (query, key, value)]
    if query.dim() not in (2, 3) or shapes[1][:-1] != shapes[2][:-1] or key.dim() != query.dim():
        raise AssertionError(f"{_NAME}: query, key and value do not fit together: {shapes}")
    if query.shape[-1] != width or heads <= 0 or width % heads:
        raise AssertionError(
            f"{_NAME}: expected {width} features that divide into {heads} heads, "
            f"got a query of shape {shapes[0]}"
        )


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
    *,
    batch_first: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """What ``nn.MultiheadAttention`` computes. ``batch_first`` saves transposing the inputs.

    ``static_k`` and ``static_v``, of shape (N * heads, S, E / heads), replace the projected keys
    and values.
    """
    _check_inputs(query, key, value, embed_dim_to_check, num_heads)
    if is_causal and attn_mask is None:
        raise RuntimeError(f"{_NAME}: is_causal is a hint about attn_mask, which is missing")
    if (bias_k is None) != (bias_v is None):
        raise AssertionError(f"{_NAME}: expected both of bias_k and bias_v, or neither")
    batched = query.dim() == 3
    order = (0, 2, 1, 3) if batch_first or not batched else (1, 2, 0, 3)

    def split(x: Tensor) -> Tensor:
        x = x.unflatten(-1, (num_heads, embed_dim_to_check // num_heads))
        return (x if batched else x.unsqueeze(0)).permute(order)

    separate = (q_proj_weight, k_proj_weight, v_proj_weight) if use_separate_proj_weight else None
    q, k, v = map(split, _project((query, key, value), in_proj_weight, separate, in_proj_bias))
    batch, _, _, width = q.shape
    if k.shape[0] != batch:
        raise RuntimeError(f"{_NAME}: got a batch of {batch} queries, but of {k.shape[0]} keys")
    if static_k is not None:
        k = static_k.unflatten(0, (batch, num_heads))
    if static_v is not None:
        v = static_v.unflatten(0, (batch, num_heads))
    if key_padding_mask is not None and not batched:
        key_padding_mask = key_padding_mask.unsqueeze(0)
    extras = [] if bias_k is None or bias_v is None else [(bias_k, bias_v)]
    if add_zero_attn:
        extras.append((q.new_zeros(embed_dim_to_check),) * 2)
    causal = is_causal and key_padding_mask is None and not need_weights
    mask = None if causal else _merge_masks(attn_mask, key_padding_mask, q, k.shape[2])
    for extra in extras:
        k, v = (
            _C.cat([x, row.to(x.dtype).reshape(num_heads, 1, width).expand(batch, -1, -1, -1)], 2)
            for x, row in zip((k, v), extra, strict=True)
        )
        mask = None if mask is None else _C.pad(mask, (0, 1))

    dropout_p = dropout_p if training else 0.0
    weights = None
    if need_weights:
        scores = (q * width**-0.5) @ k.transpose(2, 3)
        weights = dropout((scores if mask is None else scores + mask).softmax(-1), dropout_p)
        heads = weights @ v
        weights = weights.mean(1) if average_attn_weights else weights
        weights = weights if batched else weights.squeeze(0)
    else:
        heads = _C.scaled_dot_product_attention(q, k, v, mask, dropout_p, causal)
    merged = heads.permute([order.index(dim) for dim in range(4)]).flatten(2)
    output = _C.linear(merged, out_proj_weight, out_proj_bias)
    return output if batched else output.squeeze(0), weights
