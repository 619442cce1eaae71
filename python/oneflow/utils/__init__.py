"""Data loading and other tools around a model."""

from oneflow.utils import data, hooks

__all__ = ["data", "hooks"]
