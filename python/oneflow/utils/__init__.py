"""Data loading and other tools around a model."""

from oneflow.utils import checkpoint, data, hooks

__all__ = ["checkpoint", "data", "hooks"]
