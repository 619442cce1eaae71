"""Spectral normalisation as a forward pre-hook. ``parametrizations`` has the newer form."""

from __future__ import annotations

from typing import Any, TypeVar

from oneflow._C import Tensor
from oneflow.nn.modules.module import Module
from oneflow.nn.utils._weight_norms import PowerIteration, WeightHook

_M = TypeVar("_M", bound=Module)


class SpectralNorm(WeightHook):
    """Divides the weight by an estimate of its largest singular value."""

    def __init__(self, name: str, iteration: PowerIteration) -> None:
        self.name = name
        self.iteration = iteration

    def compute_weight(self, module: Any, refine: bool = False) -> Tensor:
        weight, u, v = (getattr(module, f"{self.name}_{part}") for part in ("orig", "u", "v"))
        if refine:
            self.iteration.refine(self.iteration.matrix(weight).t(), v, u, self.iteration.steps)
        return self.iteration.divide(weight, u, v)


def spectral_norm(
    module: _M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> _M:
    """Moves a parameter to ``name_orig``, with singular vectors in ``name_u`` and ``name_v``."""
    hook = SpectralNorm(name, PowerIteration(module, n_power_iterations, eps, dim))
    weight = hook.original(module)
    u, v = hook.iteration.random_vectors(weight)
    # Until the first call the attribute shares its memory, so that initialisers still reach it.
    hook.install(module, weight.data, orig=weight, u=u, v=v)
    return module


def remove_spectral_norm(module: _M, name: str = "weight") -> _M:
    """Makes the weight a parameter again."""
    SpectralNorm.uninstall(module, name, "orig", "u", "v")
    return module
