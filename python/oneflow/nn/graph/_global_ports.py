"""Global tensors at the edge of a job, which itself takes and returns this rank's pieces."""

from __future__ import annotations

from collections.abc import Sequence

from oneflow import _C
from oneflow._C import Tensor
from oneflow.autograd import no_grad


class Port:
    """A global input or output, as one micro-batch has it.

    Micro-batch i is the i-th stretch of the whole batch, as on one device. So a batch that is
    split by rows is dealt out again, to give each rank its share of every micro-batch.
    """

    def __init__(self, like: Tensor, micro_batches: int) -> None:
        self.device, self.sbp, self.shape = like.device, _C._sbp_of(like), tuple(like.shape)
        self._count = micro_batches
        self._is_dealt = micro_batches > 1 and 0 in self.sbp
        self._stacked_sbp = [code + 1 if code >= 0 else code for code in self.sbp]

    def piece_of(self, whole: Tensor) -> Tensor:
        if not self._is_dealt:
            return _C._to_local(whole)
        stacked = whole.reshape(self._count, *self.shape)
        piece = _C._to_local(_C._to_global(stacked, self.device, self._stacked_sbp, (), False))
        return piece.flatten(0, 1) if piece.dim() > 1 else piece

    def whole_of(self, piece: Tensor) -> Tensor:
        shape, count = self.shape, self._count
        joined = shape if count == 1 else (count * (shape[0] if shape else 1), *shape[1:])
        if not self._is_dealt:
            return _C._from_piece(piece, self.device, self.sbp, joined)
        stacked = piece.reshape(count, len(piece) // count, *piece.shape[1:])
        whole = _C._from_piece(stacked, self.device, self._stacked_sbp, (count, *shape))
        by_batch = _C._to_global(
            whole, self.device, [0 if c == 1 else c for c in self._stacked_sbp], (), False
        )
        return _C._to_global(by_batch.reshape(joined), self.device, self.sbp, (), False).detach()


def example_of(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """A contiguous tensor of this shape, spread as ``tensor`` is."""
    return _C.empty(shape, dtype=tensor.dtype, placement=tensor.placement, sbp=tensor.sbp)


class Ports:
    """A port for each global input and output, and None for each local one."""

    def __init__(self, micro_batches: int) -> None:
        self._micro_batches = micro_batches
        self.inputs: list[Port | None] = []
        self.outputs: list[Port | None] = []
        self.written: list[int] = []
        # The global tensors that the job may have pieces of as state.
        self.captured: list[Tensor] = []

    def __bool__(self) -> bool:
        return bool(self.captured) or any(self.inputs) or any(self.outputs)

    def trace_input(self, example: Tensor) -> Tensor:
        port = Port(example, self._micro_batches) if example.is_global else None
        self.inputs.append(port)
        if port is None:
            return _C._trace_input(example)
        piece = _C._trace_input(_C._to_local(example))
        return _C._from_piece(piece, port.device, port.sbp, port.shape)

    def trace_output(self, tensor: Tensor) -> None:
        # The piece comes first, as asking for it settles the layout.
        _C._trace_output(_C._to_local(tensor.detach()) if tensor.is_global else tensor)
        self.outputs.append(Port(tensor, self._micro_batches) if tensor.is_global else None)

    def takes(self, tensors: Sequence[Tensor]) -> bool:
        pairs = zip(self.inputs, tensors, strict=True)
        return all(port is None or port.sbp == _C._sbp_of(tensor) for port, tensor in pairs)

    @no_grad()
    def run(
        self, plan: _C._Plan, tensors: Sequence[Tensor]
    ) -> tuple[tuple[Tensor, ...], bool] | None:
        pairs = list(zip(self.inputs, tensors, strict=True))
        pieces = [port.piece_of(tensor) if port else tensor for port, tensor in pairs]
        done = plan.run(pieces)
        if done is None:
            return None
        for index in self.written:
            port, tensor = pairs[index]
            if port:
                tensor.copy_(port.whole_of(pieces[index]))
        results = zip(self.outputs, done[0], strict=True)
        return tuple(port.whole_of(each) if port else each for port, each in results), done[1]
