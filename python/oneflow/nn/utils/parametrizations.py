"""Ready-made parametrizations."""

from __future__ import annotations

from typing import Any, TypeVar

from oneflow import _C
from oneflow._C import Tensor
from oneflow.nn.modules.module import Module
from oneflow.nn.utils._weight_norms import PowerIteration, slice_norms, with_magnitude
from oneflow.nn.utils.parametrize import register_parametrization

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]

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


def _reflect(vectors: Tensor) -> Tensor:
    """The first columns of the product of Householder reflections, kept below the diagonal."""
    rows, columns = vectors.shape[-2:]
    product = _C.eye(rows, columns, dtype=vectors.dtype, device=vectors.device)
    for normal in reversed((vectors.tril(-1) + product).split(1, -1)):
        product = product - normal * (2 / normal.square().sum(-2, True)) @ (normal.mT @ product)
    return product


class _Orthogonal(Module):
    base: Tensor | None

    def __init__(self, orthogonal_map: str) -> None:
        super().__init__()
        self.orthogonal_map = orthogonal_map
        self.register_buffer("base", None)

    def forward(self, X: Tensor) -> Tensor:
        wide = X.shape[-2] < X.shape[-1]
        tall = X.mT if wide else X
        rows, columns = tall.shape[-2:]
        if self.orthogonal_map == "householder":
            # The diagonal holds signs, which rounding keeps from learning.
            result = _reflect(tall) * tall.diagonal(0, -2, -1).int().unsqueeze(-2)
        else:
            lower = _C.pad(tall.tril(), (0, rows - columns))
            skew = lower - lower.mT
            if self.orthogonal_map == "matrix_exp":
                result = _C.matrix_exp(skew)
            else:
                identity = _C.eye(rows, dtype=X.dtype, device=X.device)
                result = _C.linalg_solve(identity - skew / 2, identity + skew / 2)
            result = result[..., :columns]
        result = result if self.base is None else self.base @ result
        return result.mT if wide else result


class _TrivializedOrthogonal(_Orthogonal):
    def _get_name(self) -> str:
        return "_Orthogonal"

    def right_inverse(self, Q: Tensor) -> Tensor:
        """Keeps an orthonormal frame of ``Q`` as ``base``, and learns a rotation of it."""
        tall = Q.mT if Q.shape[-2] < Q.shape[-1] else Q
        frame, triangle = _C.linalg_qr(tall, "complete")
        signs = _C.where(triangle.diagonal(0, -2, -1) < 0, -1, 1)
        signs = _C.pad(signs, (0, frame.shape[-1] - signs.shape[-1]), value=1)
        self.base = frame * signs.unsqueeze(-2)
        return _C.zeros_like(Q) - _C.eye(*Q.shape[-2:], dtype=Q.dtype, device=Q.device)


def orthogonal(
    module: _M,
    name: str = "weight",
    orthogonal_map: str | None = None,
    *,
    use_trivialization: bool = True,
) -> _M:
    """Keeps a matrix's rows or columns orthonormal, by "matrix_exp", "cayley" or "householder".

    ``use_trivialization`` keeps a frame to start from, and lets the weight be assigned.
    """
    weight = _tensor_of(module, name)
    if weight.dim() < 2:
        raise ValueError(f"orthogonal: expected a matrix, got shape {tuple(weight.shape)}")
    square = weight.shape[-2] == weight.shape[-1]
    chosen = orthogonal_map or ("matrix_exp" if square else "householder")
    if chosen not in ("matrix_exp", "cayley", "householder"):
        raise ValueError(f"orthogonal: unknown orthogonal_map {chosen!r}")
    kind = _TrivializedOrthogonal if use_trivialization else _Orthogonal
    register_parametrization(module, name, kind(chosen), unsafe=True)
    if chosen == "householder" and not use_trivialization:
        module.parametrizations[name].original.data.diagonal(0, -2, -1).fill_(-1)
    return module
