"""PyTorch's wrapper for several GPUs in one process."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

from oneflow import _C
from oneflow._nesting import map_tensors
from oneflow.nn.modules.module import Module
from oneflow.nn.utils.rnn import PackedSequence

Gpu = int | str | _C.device


def _index(gpu: Gpu) -> int:
    from oneflow import cuda

    index = gpu if isinstance(gpu, int) else _C.device(gpu).index
    return cuda.current_device() if index is None else index


def _moved(value: Any, gpu: int) -> Any:
    device = _C.device("cuda", gpu)
    if isinstance(value, PackedSequence):
        return value.to(device)
    return map_tensors(lambda tensor: tensor.to(device), value)


class DataParallel(Module):
    """Runs ``module`` on the whole batch on the first of ``device_ids``, or without a GPU as it is.

    The arguments move to that GPU, and the results to ``output_device``. Nothing is split, so
    ``dim`` has no effect: ``DistributedDataParallel`` is what uses several GPUs.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[Gpu] | None = None,
        output_device: Gpu | None = None,
        dim: int = 0,
    ) -> None:
        from oneflow import cuda

        super().__init__()
        self.module = module
        self.dim = dim
        self.device_ids: list[int] = []
        if not cuda.is_available():
            return
        gpus = range(cuda.device_count()) if device_ids is None else device_ids
        self.device_ids = [_index(gpu) for gpu in gpus]
        if not self.device_ids:
            raise RuntimeError("DataParallel: device_ids is empty")
        self.output_device = _index(self.device_ids[0] if output_device is None else output_device)
        self.src_device_obj = _C.device("cuda", self.device_ids[0])
        if len(self.device_ids) == 1:
            module.to(self.src_device_obj)
        else:
            warnings.warn(
                f"DataParallel computes on {self.src_device_obj} alone; use "
                "DistributedDataParallel for several GPUs",
                stacklevel=2,
            )

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if not self.device_ids:
            return self.module(*inputs, **kwargs)
        gpu = self.device_ids[0]
        output = self.module(
            *(_moved(each, gpu) for each in inputs),
            **{name: _moved(each, gpu) for name, each in kwargs.items()},
        )
        return output if self.output_device == gpu else _moved(output, self.output_device)
