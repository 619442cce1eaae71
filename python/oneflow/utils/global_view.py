"""Global tensors in nested containers, and the mode in which single-device code makes them."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from oneflow import _C, _global
from oneflow._C import Tensor
from oneflow._decorating import decorate_with
from oneflow._global import SbpLike
from oneflow._nesting import map_leaves, map_tensors, tensors_in
from oneflow._placement import placement as Placement
from oneflow.sbp import _from_code
from oneflow.sbp import sbp as Sbp

__all__ = ["current_global_mode", "global_mode", "to_global", "to_local"]


class _Slot:
    """Stands for a tensor in what the placement's first rank tells the ranks outside it."""

    def __init__(self, sbp: SbpLike) -> None:
        self.sbp = sbp


def _outline_of_first_rank(input: Any, placement: Placement, choose: Callable[..., Any]) -> Any:
    from oneflow import distributed

    first = placement._ranks[0]
    is_first = distributed.get_rank() == first
    outline = [map_tensors(lambda tensor: _Slot(choose(tensor)), input) if is_first else None]
    distributed.broadcast_object_list(outline, src=first)
    return outline[0]


def to_global(
    input: Any,
    placement: Placement | None = None,
    sbp: SbpLike | Callable[[Any, Tensor], SbpLike] | None = None,
    warn_on_non_tensor_leaf: bool = True,
    **kwargs: Any,
) -> Any:
    """``Tensor.to_global`` for each tensor in nested tuples, lists and dicts.

    ``sbp`` may be a function of ``input`` and one of its tensors. With local tensors, ranks outside
    the placement may pass None, and get the structure that its first rank passed.
    """
    from oneflow import env

    def choose(tensor: Tensor) -> Any:
        return sbp(input, tensor) if callable(sbp) and not isinstance(sbp, Sbp) else sbp

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            return leaf.to_global(placement, choose(leaf), **kwargs)
        if isinstance(leaf, _Slot):
            return _C.empty(0).to_global(placement, leaf.sbp, **kwargs)
        if warn_on_non_tensor_leaf and leaf is not None:
            warnings.warn(f"to_global leaves a {type(leaf).__name__} as it is", stacklevel=2)
        return leaf

    if placement is not None and not any(each.is_global for each in tensors_in(input)):
        _global.device_of(placement)
        if len(placement._ranks) < env.get_world_size():
            outline = _outline_of_first_rank(input, placement, choose)
            input = input if env.get_rank() in placement._ranks else outline
    with _global.factory_layout(None):
        return map_leaves(convert, input)


def to_local(input: Any, *, copy: bool = False) -> Any:
    """``Tensor.to_local`` for each tensor in nested tuples, lists and dicts."""
    return map_tensors(lambda tensor: tensor.to_local(copy=copy), input)


class GlobalMode(NamedTuple):
    is_enabled: bool
    placement: Placement | None
    sbp: tuple[Sbp, ...] | None


def current_global_mode() -> GlobalMode:
    """This thread's ``is_enabled``, ``placement`` and ``sbp``."""
    layout = _global.mode.layout
    return GlobalMode(False, None, None) if layout is None else GlobalMode(True, *layout)


class global_mode(_global.factory_layout):
    """Within it, factories make global tensors in this layout. It nests, and decorates functions.

    A tensor that lacks the dimension to split is broadcast instead. A ``device`` argument chooses
    the placement's type.
    """

    def __init__(
        self, enabled: bool, placement: Placement | None = None, sbp: SbpLike | None = None
    ) -> None:
        if not enabled:
            super().__init__(None)
            return
        if placement is None or sbp is None:
            raise ValueError("global_mode: give both a placement and an sbp")
        _global.device_of(placement)
        codes = _global.codes_of(sbp)
        if len(codes) != len(placement._mesh):
            raise RuntimeError(f"global_mode: expected an sbp for each axis of {placement}")
        super().__init__((placement, tuple(map(_from_code, codes))))

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return decorate_with(lambda: _global.factory_layout(self._layout), function)
