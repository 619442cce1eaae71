"""Optimizers."""

from oneflow.optim.adam import Adam, AdamW
from oneflow.optim.optimizer import Optimizer
from oneflow.optim.sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]
