"""The lazy tensors that stand for a call's arguments."""

from __future__ import annotations

from oneflow import _C
from oneflow._C import Tensor
from oneflow.autograd import no_grad
from oneflow.nn.graph._assignments import storage_of


def _place(tensor: Tensor) -> tuple[object, ...]:
    return storage_of(tensor), tensor.storage_offset(), tensor.shape, tensor.stride()


class Input:
    """A job's input is dense, so ``contiguous()`` and ``reshape`` may alias it where eagerly they
    copy. That shows only in a write, and then the code is traced again with ``exact``, on a copy
    that has the argument's own strides.
    """

    def __init__(self, example: Tensor, dense: Tensor, requires_grad: bool, exact: bool) -> None:
        self._strides = example.stride()
        self.tensor = self._dense = dense
        self._is_exact = self._dense.stride() == self._strides or example.numel() == 0
        if exact and not self._is_exact:
            self._is_exact = True
            distinct = self._dense[tuple(slice(None if step else 1) for step in self._strides)]
            steps = zip(example.shape, self._strides, strict=True)
            extent = 1 + sum(max(size - 1, 0) * step for size, step in steps)
            memory = distinct.new_empty(extent)
            memory.as_strided(distinct.shape, self._strides).copy_(distinct)
            self.tensor = memory.as_strided(example.shape, self._strides).detach()
        self.tensor.requires_grad_(requires_grad)
        self._alias = self.tensor.detach()
        self._writes = _C._write_count(self._alias)

    @property
    def is_written(self) -> bool:
        return _C._write_count(self._alias) != self._writes

    @property
    def is_in_doubt(self) -> bool:
        return self.is_written and not self._is_exact

    @property
    def is_rebound(self) -> bool:
        return _place(self.tensor) != _place(self._alias)

    @no_grad()
    def write_back(self) -> None:
        if self.tensor is not self._dense and self.is_written:
            self._dense.copy_(self._alias)
