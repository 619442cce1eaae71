"""All parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable

from oneflow import _C
from oneflow._C import Tensor


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """Their elements, end to end."""
    return _C.cat([param.reshape(-1) for param in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Points each parameter at its part of ``vec``."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"vector_to_parameters: expected a tensor, got {type(vec).__name__}")
    params = list(parameters)
    sizes = [param.numel() for param in params]
    for param, part in zip(params, vec.detach()[: sum(sizes)].split(sizes), strict=True):
        param.data = part.view_as(param)
