"""The steps of recurrent layers, and running one over a sequence."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from oneflow import _C
from oneflow._C import Tensor

# (h,), or for an LSTM (h, c).
State = tuple[Tensor, ...]


class Cell(NamedTuple):
    """The weights of one direction of one layer."""

    mode: str
    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor | None
    bias_hh: Tensor | None
    weight_hr: Tensor | None = None

    def project(self, input: Tensor) -> Tensor:
        """The part of the gates that needs no state, and so takes one product for all steps."""
        bias = self.bias_ih
        if self.mode != "GRU" and bias is not None and self.bias_hh is not None:
            bias = bias + self.bias_hh
        return _C.linear(input, self.weight_ih, bias)

    def step(self, projected: Tensor, state: State) -> State:
        return _STEPS[self.mode](self, projected, state)

    def run(
        self, input: Tensor, sizes: Sequence[int], initial: State, reverse: bool
    ) -> tuple[Tensor, State]:
        """Takes and gives packed rows, ``sizes[t]`` of them for step ``t``."""
        steps = self.project(input).split(sizes)
        rows = sizes[-1] if reverse else sizes[0]
        state = tuple(each[:rows] for each in initial)
        outputs, ended = [], []
        for projected in reversed(steps) if reverse else steps:
            size = len(projected)
            if size < rows:
                ended.append(tuple(each[size:] for each in state))
                state = tuple(each[:size] for each in state)
            elif size > rows:
                state = tuple(
                    _C.cat([now, first[rows:size]])
                    for now, first in zip(state, initial, strict=True)
                )
            rows, state = size, self.step(projected, state)
            outputs.append(state[0])
        final = tuple(_C.cat(parts) for parts in zip(state, *reversed(ended), strict=True))
        return _C.cat(outputs[::-1] if reverse else outputs), final


def _gates(cell: Cell, projected: Tensor, state: State) -> Tensor:
    return _C.linear(state[0], cell.weight_hh) + projected


def _lstm(cell: Cell, projected: Tensor, state: State) -> State:
    take, keep, new, show = _gates(cell, projected, state).chunk(4, 1)
    c = _C.addcmul(keep.sigmoid() * state[1], take.sigmoid(), new.tanh())
    h = show.sigmoid() * c.tanh()
    return h if cell.weight_hr is None else _C.linear(h, cell.weight_hr), c


def _gru(cell: Cell, projected: Tensor, state: State) -> State:
    (h,) = state
    sizes = 2 * h.shape[1], h.shape[1]
    gates, new = projected.split(sizes, 1)
    own_gates, own_new = _C.linear(h, cell.weight_hh, cell.bias_hh).split(sizes, 1)
    reset, keep = (gates + own_gates).sigmoid().chunk(2, 1)
    new = _C.addcmul(new, reset, own_new).tanh()
    return (_C.addcmul(new, keep, h - new),)


_STEPS: dict[str, Callable[[Cell, Tensor, State], State]] = {
    "RNN_TANH": lambda *args: (_gates(*args).tanh(),),
    "RNN_RELU": lambda *args: (_gates(*args).relu(),),
    "LSTM": _lstm,
    "GRU": _gru,
}
GATE_COUNTS = {"RNN_TANH": 1, "RNN_RELU": 1, "LSTM": 4, "GRU": 3}
