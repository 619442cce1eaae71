"""Ready-made parametrizations."""

from __future__ import annotations

from typing import Any, TypeVar

from oneflow._C import Tensor
from oneflow.nn.modules.module import Module
from oneflow.nn.utils._weight_norms import PowerIteration, slice_norms, with_magnitude
from oneflow.nn.utils.parametrize import register_parametrization

__all__ = ["spectral_norm", "weight_norm"]

_M = TypeVar("_M", bound=Module)


def _tensor_of(module: Module, name: str) -> Tensor:
    tensor = getattr(module, name, None)
    if not isinstance(tensor, Tensor):
        raise ValueError(f"{type(module).__name__} has no parameter or buffer {name!r}")
    return tensor


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return with_magnitude(weight_g, weight_v, self.dim)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return slice_norms(weight, self.dim), weight


class _RenameHookKeys:
    """Lets a module load what was saved under the hook ``nn.utils.weight_norm``."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, module: Module, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        keys = [f"{prefix}{self.name}_{part}" for part in "gv"]
        if all(key in state_dict for key in keys):
            for i, key in enumerate(keys):
                state_dict[f"{prefix}parametrizations.{self.name}.original{i}"] = state_dict.pop(
                    key
                )


def weight_norm(module: _M, name: str = "weight", dim: int | None = 0) -> _M:
    """Learns a direction and a length for each slice of ``dim``; with None, for the whole."""
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module.register_load_state_dict_pre_hook(_RenameHookKeys(name))
    return module


class _SpectralNorm(Module):
    def __init__(self, weight: Tensor, iteration: PowerIteration) -> None:
        super().__init__()
        self.iteration = iteration
        if weight.dim() > 1:
            u, v = iteration.random_vectors(weight)
            self.register_buffer("_u", u)
            self.register_buffer("_v", v)
            iteration.refine(iteration.matrix(weight), u, v, 15)

    def forward(self, weight: Tensor) -> Tensor:
        iteration = self.iteration
        if weight.dim() == 1:
            return iteration.unit(weight)
        if self.training:
            iteration.refine(iteration.matrix(weight), self._u, self._v, iteration.steps)
        return iteration.divide(weight, self._u, self._v)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: _M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> _M:
    """Divides a weight by its largest singular value, whose estimate each training read refines.

    ``dim`` is the dimension of the outputs: by default 0, and 1 in a transposed convolution.
    """
    iteration = PowerIteration(module, n_power_iterations, eps, dim)
    register_parametrization(module, name, _SpectralNorm(_tensor_of(module, name), iteration))
    return module
