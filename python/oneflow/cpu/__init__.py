"""What is particular to the CPU device. Its kernels are set up in ``backends.cpu``."""

from oneflow.cpu import amp as amp
