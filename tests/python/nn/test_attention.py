"""What the op table leaves out of attention: random values, and the result's strides."""

import pytest

import oneflow as flow
from oneflow.nn.functional import scaled_dot_product_attention


def test_dropout_zeroes_weights_and_scales_the_rest():
    flow.manual_seed(0)
    # Equal scores, and values that make the result the weights themselves.
    query, value = flow.zeros(64, 4), flow.eye(64).requires_grad_()
    weights = scaled_dot_product_attention(query, query, value, dropout_p=0.25)
    kept = weights != 0
    assert kept.float().mean().item() == pytest.approx(0.75, abs=0.03)
    assert flow.allclose(weights[kept], flow.tensor(1 / 64 / 0.75))
    weights.sum().backward()
    assert flow.allclose(value.grad[:, 0], weights.sum(0))


def test_heads_that_were_split_off_merge_without_a_copy():
    heads = flow.randn(2, 5, 24).view(2, 5, 3, 8).transpose(1, 2)
    assert scaled_dot_product_attention(heads, heads, heads).transpose(1, 2).is_contiguous()
