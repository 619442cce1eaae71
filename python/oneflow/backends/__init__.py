"""Settings of the device back ends."""

from oneflow.backends import cpu

__all__ = ["cpu"]
