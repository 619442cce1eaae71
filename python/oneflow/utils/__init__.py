"""Data loading and other tools around a model."""

from oneflow.utils import checkpoint, data, hooks
from oneflow.utils._libraries import load_library

__all__ = ["checkpoint", "data", "hooks", "load_library"]
