"""Tools that act on the parameters of a model."""

from oneflow.nn.utils import parametrizations, parametrize, rnn
from oneflow.nn.utils.clip_grad import clip_grad_norm_, clip_grad_value_

__all__ = ["clip_grad_norm_", "clip_grad_value_", "parametrizations", "parametrize", "rnn"]
