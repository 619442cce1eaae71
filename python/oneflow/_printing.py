"""The text form of a tensor."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from oneflow import _C
from oneflow.overrides import DisableTorchFunction


class _Options(NamedTuple):
    precision: int = 4
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool | None = None


_PROFILES = {
    "default": _Options(),
    "short": _Options(precision=2, edgeitems=2),
    "full": _Options(threshold=math.inf),
}
_options = _Options()


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Sets how tensors print.

    Args:
        precision: digits after the point.
        threshold: a tensor with more elements than this is summarised.
        edgeitems: how many items a summary keeps at each end of a dimension.
        linewidth: the column at which rows wrap.
        profile: "default", "short" or "full"; the other arguments override it.
        sci_mode: forces scientific notation on or off; None chooses from the values.
    """
    global _options
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"set_printoptions: profile must be in {list(_PROFILES)}, got {profile!r}")
    for name, count in (("precision", precision), ("edgeitems", edgeitems)):
        if count is not None and (not isinstance(count, int) or count < 0):
            raise ValueError(f"set_printoptions: {name} must be an integer >= 0, got {count!r}")
    base = _options if profile is None else _PROFILES[profile]
    _options = _Options(
        base.precision if precision is None else precision,
        base.threshold if threshold is None else threshold,
        base.edgeitems if edgeitems is None else edgeitems,
        base.linewidth if linewidth is None else linewidth,
        sci_mode,
    )


def _summary(tensor: _C.Tensor) -> Any:
    """Like ``tolist()``, with ``...`` for the middle of each long dimension, which is not read."""
    if tensor.dim() == 0:
        return tensor.item()
    size, edge = tensor.shape[0], _options.edgeitems
    if size <= 2 * edge:
        return [_summary(tensor[i]) for i in range(size)]
    head = [_summary(tensor[i]) for i in range(edge)]
    return [*head, ..., *(_summary(tensor[i]) for i in range(size - edge, size))]


def _numbers(nested: Any) -> Iterator[Any]:
    if isinstance(nested, list):
        for item in nested:
            yield from _numbers(item)
    elif nested is not ...:
        yield nested


class _Column:
    """One notation and one width for all the numbers shown, so that they line up."""

    def __init__(self, numbers: list[Any], floating: bool) -> None:
        self._spec = ""
        self._point = ""
        if floating:
            numbers = [x for x in numbers if x != 0 and math.isfinite(x)]
            whole = all(x.is_integer() for x in numbers)
            scientific = _options.sci_mode
            if scientific is None and numbers:
                low, high = min(map(abs, numbers)), max(map(abs, numbers))
                scientific = high / low > 1000 or high > 1e8 or low < 1e-4
            if scientific and numbers:
                self._spec = f".{_options.precision}e"
            elif whole:
                self._spec, self._point = ".0f", "."
            else:
                self._spec = f".{_options.precision}f"
        self.width = max((len(self._digits(x)) for x in numbers), default=1)

    def _digits(self, number: Any) -> str:
        return format(number, self._spec) + (self._point if math.isfinite(number) else "")

    def cell(self, number: Any) -> str:
        return " ..." if number is ... else self._digits(number).rjust(self.width)


class _ComplexColumn:
    """Each part has its own notation. Only the real one is padded."""

    def __init__(self, numbers: list[complex]) -> None:
        self._real = _Column([z.real for z in numbers], floating=True)
        self._imag = _Column([z.imag for z in numbers], floating=True)
        self.width = self._real.width + self._imag.width + 1

    def cell(self, number: Any) -> str:
        if number is ...:
            return " ..."
        imag = self._imag.cell(number.imag).lstrip()
        return f"{self._real.cell(number.real)}{'' if imag.startswith('-') else '+'}{imag}j"


def _lay_out(nested: Any, dims: int, indent: int, column: _Column | _ComplexColumn) -> str:
    if dims == 0:
        return column.cell(nested)
    if dims == 1:
        cells = [column.cell(number) for number in nested]
        per_line = max(1, (_options.linewidth - indent) // (column.width + 2))
        parts = [", ".join(cells[i : i + per_line]) for i in range(0, len(cells), per_line)]
    else:
        parts = ["..." if x is ... else _lay_out(x, dims - 1, indent + 1, column) for x in nested]
    separator = "," + "\n" * max(1, dims - 1) + " " * (indent + 1)
    return f"[{separator.join(parts)}]"


def has_values(tensor: _C.Tensor) -> bool:
    """While a graph is traced, not even an eager tensor has: each call may see other ones."""
    return not (tensor.is_lazy or _C._is_tracing() or tensor.device.type == "meta")


def _values(tensor: _C.Tensor, indent: int) -> str:
    if not has_values(tensor):
        return "..."
    tensor = tensor.detach()
    if tensor.is_global:
        tensor = _C._gathered(tensor, "cpu")
    if tensor.numel() == 0:
        return "[]"
    nested = _summary(tensor) if tensor.numel() > _options.threshold else tensor.tolist()
    numbers, floating = list(_numbers(nested)), tensor.dtype.is_floating_point
    column = _ComplexColumn(numbers) if tensor.is_complex() else _Column(numbers, floating)
    return _lay_out(nested, tensor.dim(), indent, column)


def _annotations(tensor: _C.Tensor) -> Iterator[str]:
    """What the printed values do not tell."""
    hidden, empty = not has_values(tensor), tensor.numel() == 0
    if tensor.is_global:
        yield f"placement={tensor.placement}"
        yield f"sbp={tensor.sbp}"
    elif tensor.device.type != "cpu":
        yield f"device='{tensor.device}'"
    if hidden or (empty and tensor.dim() != 1):
        yield f"size={tuple(tensor.shape)}"
    evident = () if hidden or empty else (_C.int64, _C.bool, _C.get_default_dtype().to_complex())
    if tensor.dtype not in (_C.get_default_dtype(), *evident):
        yield f"dtype={tensor.dtype}"
    if tensor.is_lazy:
        yield "is_lazy=True"
    elif tensor.grad_fn is not None:
        yield f"grad_fn=<{tensor.grad_fn.name()}>"
    elif tensor.requires_grad:
        yield "requires_grad=True"


def tensor_repr(tensor: _C.Tensor, name: str | None = None) -> str:
    if name is None:
        name = "tensor" if type(tensor) is _C.Tensor else type(tensor).__name__
    indent = len(name) + 1
    with DisableTorchFunction():
        text = f"{name}({_values(tensor, indent)}"
        used = len(text.rpartition("\n")[2]) + 2
        for note in _annotations(tensor):
            used += len(note) + 2
            if used > _options.linewidth:
                text += ",\n" + " " * indent + note
                used = indent + len(note)
            else:
                text += ", " + note
    return text + ")"
