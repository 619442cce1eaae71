"""Data loading and other tools around a model."""

from oneflow.utils import checkpoint, data, global_view, hooks
from oneflow.utils._libraries import load_library

__all__ = ["checkpoint", "data", "global_view", "hooks", "load_library"]
