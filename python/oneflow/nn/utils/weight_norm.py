"""Weight normalisation as a forward pre-hook. ``parametrizations`` has the newer form."""

from __future__ import annotations

from typing import Any, TypeVar

from oneflow._C import Tensor
from oneflow.nn.modules.module import Module
from oneflow.nn.parameter import Parameter
from oneflow.nn.utils._weight_norms import WeightHook, slice_norms, with_magnitude

_M = TypeVar("_M", bound=Module)


class WeightNorm(WeightHook):
    """Computes the weight from its length and its direction."""

    def __init__(self, name: str, dim: int | None) -> None:
        self.name = name
        self.dim = -1 if dim is None else dim

    def compute_weight(self, module: Any, refine: bool = False) -> Tensor:
        magnitude, direction = (getattr(module, f"{self.name}_{part}") for part in "gv")
        return with_magnitude(magnitude, direction, self.dim)


def weight_norm(module: _M, name: str = "weight", dim: int | None = 0) -> _M:
    """Replaces a parameter with ``name_g`` and ``name_v``: each slice's length and direction."""
    hook = WeightNorm(name, dim)
    weight = hook.original(module).detach()
    g, v = Parameter(slice_norms(weight, hook.dim)), Parameter(weight)
    hook.install(module, with_magnitude(g, v, hook.dim), g=g, v=v)
    return module


def remove_weight_norm(module: _M, name: str = "weight") -> _M:
    """Makes the weight a parameter again."""
    WeightNorm.uninstall(module, name, "g", "v")
    return module
