"""The layer that sums over ranks."""

from __future__ import annotations

from typing import Any

from oneflow._C import Tensor
from oneflow.autograd import Function
from oneflow.nn.modules.module import Module


class _SumOverRanks(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        from oneflow import comm

        total = x.clone()
        comm.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return _SumOverRanks.apply(grad)


def _device_count(conf: str) -> int:
    import re

    ranges = re.findall(r'device_name\s*:\s*"@?\d+:(\d+)(?:-(\d+))?"', conf)
    return sum(int(last or first) - int(first) + 1 for first, last in ranges)


class AllReduce(Module):
    """Sums a local tensor over all ranks, differentiably.

    ``parallel_conf_str``, as in ``device_tag: "cpu", device_name: "0:0-1"``, must name one device
    for each rank of the job. The sum runs on the tensor's own device.
    """

    def __init__(self, parallel_conf_str: str) -> None:
        from oneflow import env

        super().__init__()
        if _device_count(parallel_conf_str) != env.get_world_size():
            raise ValueError(
                f"AllReduce: expected a device for each of {env.get_world_size()} ranks, got "
                f"{parallel_conf_str!r}"
            )

    def forward(self, x: Tensor) -> Any:
        return _SumOverRanks.apply(x)
