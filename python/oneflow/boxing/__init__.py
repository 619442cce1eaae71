"""Settings for how a graph moves tensors between ranks. ``flow.resource_settings()`` reads them."""

from oneflow import _C
from oneflow._resources import setter
from oneflow.boxing import nccl

__all__ = ["enable_debug", "enable_fusion", "nccl"]

enable_fusion = setter("boxing.fusion", True)


def enable_debug(val: bool = True) -> None:
    """Describes each boxing on standard error, with its bytes and the line that caused it.

    In a graph that happens when it is traced. ``ONEFLOW_DEBUG_BOXING=1`` does the same.
    """
    _C._set_boxing_log(val)
