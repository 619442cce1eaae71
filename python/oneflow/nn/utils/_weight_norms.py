"""The arithmetic of weight and spectral normalisation, which hooks and parametrizations share."""

from __future__ import annotations

from typing import Any

from oneflow import _C
from oneflow._C import Tensor
from oneflow.autograd import no_grad
from oneflow.nn import functional as F
from oneflow.nn.modules.conv import _ConvTransposeNd
from oneflow.nn.modules.module import Module
from oneflow.nn.parameter import Parameter, is_lazy


def slice_norms(weight: Tensor, dim: int) -> Tensor:
    """The norm of each slice of ``dim``, shaped to broadcast; for -1, that of all."""
    if dim == -1:
        return weight.norm()
    weight.size(dim)
    others = [each for each in range(weight.dim()) if each != dim % weight.dim()]
    return weight.norm(2, others, True) if others else weight.abs()


def with_magnitude(magnitude: Tensor, direction: Tensor, dim: int) -> Tensor:
    return direction * (magnitude / slice_norms(direction, dim))


class PowerIteration:
    """Estimates the largest singular value of a weight, whose dimension ``dim`` gives the rows."""

    def __init__(self, module: Module, steps: int, eps: float, dim: int | None) -> None:
        if steps <= 0:
            raise ValueError(f"spectral_norm: n_power_iterations must be positive, got {steps}")
        self.steps = steps
        self.eps = eps
        self.dim = int(isinstance(module, _ConvTransposeNd)) if dim is None else dim

    def matrix(self, weight: Tensor) -> Tensor:
        return weight.movedim(self.dim, 0).reshape(weight.size(self.dim), -1)

    def unit(self, vector: Tensor) -> Tensor:
        return F.normalize(vector, dim=0, eps=self.eps)

    def random_vectors(self, weight: Tensor) -> list[Tensor]:
        return [self.unit(weight.new_empty(size).normal_()) for size in self.matrix(weight).shape]

    @no_grad()
    def refine(self, matrix: Tensor, first: Tensor, second: Tensor, steps: int) -> None:
        """Updates the singular vectors in place; ``first`` has one entry for each row."""
        for _ in range(steps):
            first.copy_(self.unit(_C.mv(matrix, second)))
            second.copy_(self.unit(_C.mv(matrix.t(), first)))

    def divide(self, weight: Tensor, u: Tensor, v: Tensor) -> Tensor:
        # Copies, since a second forward pass may refine them before this one's backward.
        return weight / _C.dot(u.clone(), _C.mv(self.matrix(weight), v.clone()))


class WeightHook:
    """A forward pre-hook that computes the attribute ``name`` from others called ``name_part``."""

    name: str

    def compute_weight(self, module: Any, refine: bool = False) -> Tensor:
        raise NotImplementedError

    def __call__(self, module: Module, args: Any) -> None:
        setattr(module, self.name, self.compute_weight(module, module.training))

    def original(self, module: Module) -> Tensor:
        param = module._parameters.get(self.name)
        if param is None:
            getattr(module, self.name)
            raise RuntimeError(
                f"{type(module).__name__}.{self.name} is not a parameter; is it normalised already?"
            )
        if is_lazy(param):
            raise ValueError(f"{type(module).__name__} must be called once before it is normalised")
        return param

    def install(self, module: Module, value: Tensor, **parts: Tensor) -> None:
        """Replaces the parameter with ``parts``. It reads as ``value`` until the first call."""
        delattr(module, self.name)
        for part, tensor in parts.items():
            if isinstance(tensor, Parameter):
                module.register_parameter(f"{self.name}_{part}", tensor)
            else:
                module.register_buffer(f"{self.name}_{part}", tensor)
        setattr(module, self.name, value)
        module.register_forward_pre_hook(self)

    @classmethod
    def uninstall(cls, module: Module, name: str, *parts: str) -> None:
        for key, hook in module._forward_pre_hooks.items():
            if isinstance(hook, cls) and hook.name == name:
                setattr(module, name, Parameter(hook.compute_weight(module).detach()))
                for part in parts:
                    delattr(module, f"{name}_{part}")
                del module._forward_pre_hooks[key]
                return
        raise ValueError(f"{type(module).__name__}.{name} has no {cls.__name__}")
