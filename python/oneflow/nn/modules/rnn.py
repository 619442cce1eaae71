"""Recurrent layers and their single steps."""

from __future__ import annotations

import math
import warnings
from typing import Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow.amp.autocast_mode import is_autocast_enabled
from oneflow.nn import functional as F
from oneflow.nn import init
from oneflow.nn._sizes import require_few_layers
from oneflow.nn.functional._recurrence import GATE_COUNTS, Cell, State
from oneflow.nn.modules.module import Module
from oneflow.nn.parameter import Parameter
from oneflow.nn.utils.rnn import PackedSequence


def _elman_mode(nonlinearity: str, error: type[Exception]) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise error(f"nonlinearity must be 'tanh' or 'relu', got {nonlinearity!r}")
    return f"RNN_{nonlinearity.upper()}"


class _Recurrent(Module):
    input_size: int
    hidden_size: int
    _defaults: dict[str, object]

    def reset_parameters(self) -> None:
        """Draws the parameters uniformly within ``1 / sqrt(hidden_size)`` of zero."""
        bound = 1 / math.sqrt(self.hidden_size) if self.hidden_size else 0.0
        for param in self.parameters():
            init.uniform_(param, -bound, bound)

    def _check_input(self, input: Tensor, dims: tuple[int, ...]) -> None:
        shape = tuple(input.shape)
        if len(shape) not in dims:
            raise ValueError(f"{self._get_name()}: expected a rank in {dims}, got shape {shape}")
        if shape[-1] != self.input_size:
            raise RuntimeError(
                f"{self._get_name()}: expected {self.input_size} features, got shape {shape}"
            )

    def _initial_state(self, hx: Any, input: Tensor, shapes: list[tuple[int, ...]]) -> State:
        if hx is None:
            return tuple(input.new_zeros(shape) for shape in shapes)
        state = (hx,) if isinstance(hx, Tensor) else tuple(hx)
        if (given := [tuple(each.shape) for each in state]) != shapes:
            raise RuntimeError(
                f"{self._get_name()}: expected a state of shapes {shapes}, got {given}"
            )
        return state

    def extra_repr(self) -> str:
        changed = (
            name for name, value in self._defaults.items() if getattr(self, name, value) != value
        )
        options = "".join(f", {name}={getattr(self, name)}" for name in changed)
        return f"{self.input_size}, {self.hidden_size}{options}"


class RNNBase(_Recurrent):
    """Layers that run over (L, N, features), (L, features) or a ``PackedSequence``.

    A call takes the input and an optional state, and returns the last layer's outputs and the final
    state, which is (layers * directions, N, features). ``dropout`` acts between layers.
    """

    _defaults = {
        "proj_size": 0,
        "num_layers": 1,
        "bias": True,
        "batch_first": False,
        "dropout": 0,
        "bidirectional": False,
    }

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: _C.device | str | None = None,
        dtype: _C.dtype | None = None,
    ) -> None:
        super().__init__()
        name = self._get_name()
        if mode not in GATE_COUNTS:
            raise ValueError(f"{name}: mode must be in {list(GATE_COUNTS)}, got {mode!r}")
        if not isinstance(hidden_size, int):
            raise TypeError(f"{name}: hidden_size must be an int, got {type(hidden_size).__name__}")
        if isinstance(dropout, bool) or not 0 <= dropout <= 1:
            raise ValueError(f"{name}: dropout must be between 0 and 1, got {dropout}")
        if min(input_size, hidden_size, num_layers) <= 0:
            raise ValueError(f"{name}: the sizes and num_layers must be positive")
        if not 0 <= proj_size < (hidden_size if mode == "LSTM" else 1):
            raise ValueError(
                f"{name}: only an LSTM has a proj_size, which is below hidden_size; got {proj_size}"
            )
        require_few_layers(self, num_layers)
        if dropout and num_layers == 1:
            warnings.warn(f"{name}: dropout acts between layers, but there is one", stacklevel=3)
        self.mode = mode
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.num_layers = num_layers
        self.bias = bias
        self.batch_first = batch_first
        self.dropout = float(dropout)
        self.bidirectional = bidirectional
        self.proj_size = proj_size
        self._all_weights: list[list[str]] = []
        gates, shown = GATE_COUNTS[mode] * hidden_size, proj_size or hidden_size
        for layer in range(num_layers):
            inputs = shown * (1 + bidirectional) if layer else input_size
            shapes: dict[str, tuple[int, ...]] = {
                "weight_ih": (gates, inputs),
                "weight_hh": (gates, shown),
            }
            if bias:
                shapes.update(bias_ih=(gates,), bias_hh=(gates,))
            if proj_size:
                shapes["weight_hr"] = proj_size, hidden_size
            for suffix in self._suffixes(layer):
                self._all_weights.append([kind + suffix for kind in shapes])
                for kind, shape in shapes.items():
                    setattr(
                        self, kind + suffix, Parameter(_C.empty(shape, device=device, dtype=dtype))
                    )
        self.reset_parameters()

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + self.bidirectional]

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The parameters of each direction of each layer."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    @property
    def _flat_weights_names(self) -> list[str]:
        return [name for names in self._all_weights for name in names]

    @property
    def _flat_weights(self) -> list[Tensor]:
        return [getattr(self, name) for name in self._flat_weights_names]

    def flatten_parameters(self) -> None:
        """Has no effect: no kernel needs the parameters in one buffer."""

    def _run(self, rows: Tensor, sizes: list[int], initial: State) -> tuple[Tensor, State]:
        dtype = next(self.parameters(), rows).dtype
        if rows.dtype != dtype and not is_autocast_enabled(rows.device.type):
            raise ValueError(f"{self._get_name()}: expected a {dtype} input, got {rows.dtype}")
        finals: list[State] = []
        for layer in range(self.num_layers):
            inputs = F.dropout(rows, self.dropout, self.training) if layer else rows
            outputs = []
            for reverse, suffix in enumerate(self._suffixes(layer)):
                weights: list[Any] = [
                    getattr(self, kind + suffix, None) for kind in Cell._fields[1:]
                ]
                state = tuple(each[len(finals)] for each in initial)
                output, final = Cell(self.mode, *weights).run(inputs, sizes, state, bool(reverse))
                outputs.append(output)
                finals.append(final)
            rows = _C.cat(outputs, 1) if self.bidirectional else outputs[0]
        return rows, tuple(_C.stack(parts) for parts in zip(*finals, strict=True))

    def _state_shapes(self, *batch: int) -> list[tuple[int, ...]]:
        widths = (self.proj_size or self.hidden_size, self.hidden_size)[: 1 + (self.mode == "LSTM")]
        return [(len(self._all_weights), *batch, width) for width in widths]

    def _forward_packed(self, input: PackedSequence, hx: Any) -> tuple[Any, State]:
        def reorder(state: State, order: Tensor | None) -> State:
            return state if order is None else tuple(each.index_select(1, order) for each in state)

        self._check_input(input.data, (2,))
        sizes = input.batch_sizes.tolist()
        initial = self._initial_state(hx, input.data, self._state_shapes(sizes[0]))
        rows, final = self._run(input.data, sizes, reorder(initial, input.sorted_indices))
        return input._replace(data=rows), reorder(final, input.unsorted_indices)

    def _forward_padded(self, input: Tensor, hx: Any) -> tuple[Any, State]:
        self._check_input(input, (2, 3))
        batched = input.dim() == 3
        steps = input.transpose(0, 1) if batched and self.batch_first else input
        if len(steps) == 0:
            raise RuntimeError(f"{self._get_name()}: the sequence is empty")
        initial = self._initial_state(hx, input, self._state_shapes(*steps.shape[1:-1]))
        if not batched:
            rows, final = self._run(steps, [1] * len(steps), tuple(s[:, None] for s in initial))
            return rows, tuple(each.squeeze(1) for each in final)
        rows, final = self._run(steps.flatten(0, 1), [steps.shape[1]] * len(steps), initial)
        output = rows.unflatten(0, steps.shape[:2])
        return output.transpose(0, 1) if self.batch_first else output, final

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        if isinstance(input, PackedSequence):
            output, final = self._forward_packed(input, hx)
        else:
            output, final = self._forward_padded(input, hx)
        return output, final if self.mode == "LSTM" else final[0]


class RNN(RNNBase):
    """Elman layers: ``h = nonlinearity(W x + U h + b)``. The other arguments are ``RNNBase``'s."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        mode = _elman_mode(nonlinearity, ValueError)
        super().__init__(mode, input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = nonlinearity


class LSTM(RNNBase):
    """Long short-term memory, whose state is ``(h, c)``. ``proj_size`` shrinks ``h``.

    The arguments are ``RNNBase``'s, from ``input_size`` on.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)


class GRU(RNNBase):
    """Gated recurrent units. The arguments are ``RNNBase``'s, from ``input_size`` on."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)


class RNNCellBase(_Recurrent):
    """One step: takes (N, features) or (features,) and an optional state, and gives the next."""

    _defaults = {"bias": True, "nonlinearity": "tanh"}
    _mode: str

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool,
        num_chunks: int,
        device: _C.device | str | None = None,
        dtype: _C.dtype | None = None,
    ) -> None:
        super().__init__()
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.bias = bias

        def gates(*columns: int) -> Parameter:
            return Parameter(
                _C.empty(num_chunks * hidden_size, *columns, device=device, dtype=dtype)
            )

        self.weight_ih = gates(input_size)
        self.weight_hh = gates(hidden_size)
        for name in ("bias_ih", "bias_hh"):
            self.register_parameter(name, gates() if bias else None)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        self._check_input(input, (1, 2))
        paired, shape = self._mode == "LSTM", (*input.shape[:-1], self.hidden_size)
        state = self._initial_state(hx, input, [shape] * (1 + paired))
        cell = Cell(self._mode, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)
        if input.dim() == 2:
            state = cell.step(cell.project(input), state)
        else:
            state = cell.step(cell.project(input[None]), tuple(each[None] for each in state))
            state = tuple(each.squeeze(0) for each in state)
        return state if paired else state[0]


class RNNCell(RNNCellBase):
    """One step of ``RNN``."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: _C.device | str | None = None,
        dtype: _C.dtype | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self._mode = _elman_mode(nonlinearity, RuntimeError)
        self.nonlinearity = nonlinearity


class _GatedCell(RNNCellBase):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: _C.device | str | None = None,
        dtype: _C.dtype | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, GATE_COUNTS[self._mode], device, dtype)


class LSTMCell(_GatedCell):
    """One step of ``LSTM``."""

    _mode = "LSTM"


class GRUCell(_GatedCell):
    """One step of ``GRU``."""

    _mode = "GRU"
