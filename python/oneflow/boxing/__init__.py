"""Settings for how a graph moves tensors between ranks. ``flow.resource_settings()`` reads them."""

from oneflow._resources import setter
from oneflow.boxing import nccl

__all__ = ["enable_fusion", "nccl"]

enable_fusion = setter("boxing.fusion", True)
