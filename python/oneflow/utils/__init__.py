"""Data loading and other tools around a model."""

from oneflow.utils import checkpoint, data, dlpack, global_view, hooks, tensor
from oneflow.utils._libraries import load_library

__all__ = ["checkpoint", "data", "dlpack", "global_view", "hooks", "load_library", "tensor"]
