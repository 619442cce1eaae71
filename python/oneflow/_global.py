"""Converting tensors to and from global ones, and the mode in which factories make them."""

from __future__ import annotations

import _thread
from collections.abc import Sequence
from typing import Any

from oneflow import _C
from oneflow import sbp as _sbp
from oneflow._C import Tensor
from oneflow._placement import placement as Placement

SbpLike = _sbp.sbp | Sequence[_sbp.sbp]


def device_of(placement: object) -> _C.device:
    if not isinstance(placement, Placement):
        raise TypeError(f"expected a oneflow.placement, got {type(placement).__name__}")
    return placement._device


def codes_of(sbp: object) -> list[int]:
    each: Sequence[Any] = sbp if isinstance(sbp, list | tuple) else [sbp]
    if not each or not all(isinstance(one, _sbp.sbp) for one in each):
        raise TypeError(f"expected an sbp, or one for each axis of the mesh, got {sbp!r}")
    return [one._code for one in each]


def _require_global(tensor: Tensor, caller: str, expected: bool = True) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{caller}: expected a tensor, got {type(tensor).__name__}")
    if tensor.is_global != expected:
        kinds = ("global", "local") if expected else ("local", "global")
        raise RuntimeError(f"{caller}: expected a {kinds[0]} tensor, got a {kinds[1]} one")


def placement_of(self: Tensor) -> Placement | None:
    """The ranks that hold a global tensor; None for a local one."""
    return Placement._of(self.device)


def sbp_of(self: Tensor) -> tuple[_sbp.sbp, ...] | None:
    """How a global tensor lies along each axis of its mesh; None for a local one."""
    return tuple(map(_sbp._from_code, _C._sbp_of(self))) if self.is_global else None


def local_to_global(
    input: Tensor,
    placement: Placement | None = None,
    sbp: SbpLike | None = None,
    *,
    check_meta: bool = True,
    copy: bool = False,
) -> Tensor:
    """The global tensor of which ``input`` is this rank's piece. Every rank of the job calls it.

    Split pieces are joined and partial ones add up. Of broadcast ones the first rank's counts, and
    overwrites the others unless ``copy``. Without ``check_meta`` the ranks do not compare shapes,
    and each takes all pieces to be like its own.
    """
    _require_global(input, "local_to_global", expected=False)
    if placement is None or sbp is None:
        raise ValueError("to_global: a local tensor needs both a placement and an sbp")
    return _C._local_to_global(
        input, device_of(placement), codes_of(sbp), bool(check_meta), bool(copy)
    )


def global_to_global(
    input: Tensor,
    placement: Placement | None = None,
    sbp: SbpLike | None = None,
    *,
    grad_sbp: SbpLike | None = None,
    check_meta: bool = False,
    copy: bool = False,
) -> Tensor:
    """The same value in another layout, or ``input`` itself if it has that and ``copy`` is false.

    The gradient comes back spread as ``grad_sbp``, if that is given. With ``check_meta``, all ranks
    first make sure that they ask for the same.
    """
    _require_global(input, "global_to_global")
    device = input.device if placement is None else device_of(placement)
    codes = _C._sbp_of(input) if sbp is None else codes_of(sbp)
    if check_meta:
        _C._require_same_request(input, device, codes)
    if mode.ignores_sbp and device == input.device and not copy:
        return input
    return _C._to_global(input, device, codes, codes_of(grad_sbp) if grad_sbp else (), bool(copy))


def to_global(
    input: Tensor, placement: Placement | None = None, sbp: SbpLike | None = None, **kwargs: Any
) -> Tensor:
    """``local_to_global`` or ``global_to_global``, whichever suits ``input``."""
    convert = global_to_global if isinstance(input, Tensor) and input.is_global else local_to_global
    return convert(input, placement, sbp, **kwargs)


def to_local(input: Tensor, *, copy: bool = False) -> Tensor:
    """This rank's piece, on the same memory unless ``copy``; empty outside the placement.

    A local tensor is its own piece.
    """
    if not isinstance(input, Tensor):
        raise TypeError(f"to_local: expected a tensor, got {type(input).__name__}")
    piece = _C._to_local(input) if input.is_global else input
    return piece.clone() if copy else piece


def renamed(old: str, new: str) -> Any:
    def refuse(*args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"{old} is now called {new}")

    refuse.__doc__ = f"Raises: it is now called ``{new}``."
    return refuse


class _Mode(_thread._local):
    layout: tuple[Placement, tuple[_sbp.sbp, ...]] | None = None
    # While a graph searches for layouts of its own.
    ignores_sbp = False


mode = _Mode()


class factory_layout:
    """Within it, this thread's factories make tensors in this layout, or for None local ones."""

    def __init__(self, layout: tuple[Placement, tuple[_sbp.sbp, ...]] | None) -> None:
        self._layout = layout
        self._outer: list[Any] = []

    def __enter__(self) -> None:
        self._outer.append(mode.layout)
        self._set(self._layout)

    def __exit__(self, *exception: object) -> None:
        self._set(self._outer.pop())

    @staticmethod
    def _set(layout: tuple[Placement, tuple[_sbp.sbp, ...]] | None) -> None:
        if layout is not None:
            _C._set_global_mode(layout[0]._device, codes_of(layout[1]))
        elif mode.layout is not None:
            _C._set_global_mode("cpu", ())
        mode.layout = layout


TENSOR_MEMBERS = {
    "placement": property(placement_of),
    "sbp": property(sbp_of),
    "local_to_global": local_to_global,
    "global_to_global": global_to_global,
    "to_global": to_global,
    "to_local": to_local,
    "to_consistent": renamed("to_consistent", "to_global"),
    "is_consistent": property(renamed("is_consistent", "is_global")),
}
