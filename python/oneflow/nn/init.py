"""Initialisers. Each fills a tensor in place, records no history, and returns the tensor."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

from oneflow import _C
from oneflow._C import Generator, Tensor
from oneflow.autograd import no_grad

_GAINS = {
    **dict.fromkeys(("linear", "sigmoid", "conv1d", "conv2d", "conv3d"), 1.0),
    **dict.fromkeys(("conv_transpose1d", "conv_transpose2d", "conv_transpose3d"), 1.0),
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that keeps the variance through an activation; ``param`` is a leaky slope."""
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        if isinstance(slope, bool) or not isinstance(slope, (int, float)):
            raise ValueError(f"calculate_gain: the slope must be a number, got {slope!r}")
        return math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"calculate_gain: unknown nonlinearity {nonlinearity!r}")
    return _GAINS[nonlinearity]


def _check_dims(caller: str, tensor: Tensor, low: int, high: float = math.inf) -> None:
    if not low <= tensor.dim() <= high:
        wanted = (
            low if low == high else f"{low} or more" if high == math.inf else f"{low} to {high}"
        )
        raise ValueError(f"{caller}: expected {wanted} dimensions, got shape {tuple(tensor.shape)}")


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    _check_dims("fan in and fan out", tensor, 2)
    outputs, inputs, *window = tensor.shape
    return inputs * math.prod(window), outputs * math.prod(window)


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', got {mode!r}")
    return _calculate_fan_in_and_fan_out(tensor)[mode.lower() == "fan_out"]


@no_grad()
def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draws uniformly from [a, b)."""
    return tensor.uniform_(a, b, generator=generator)


@no_grad()
def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draws from a normal distribution."""
    return tensor.normal_(mean, std, generator=generator)


@no_grad()
def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Draws from a normal distribution restricted to [a, b]."""
    # Inverts the distribution function, in float64 because its tails need the precision.
    scale = std * math.sqrt(2)
    low, high = math.erf((a - mean) / scale), math.erf((b - mean) / scale)
    draws = _C.empty_like(tensor, dtype=_C.float64).uniform_(low, high, generator=generator)
    limit = math.nextafter(1.0, 0.0)
    return tensor.copy_(draws.clamp_(-limit, limit).erfinv_().mul_(scale).add_(mean).clamp_(a, b))


@no_grad()
def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fills with ``val``."""
    return tensor.fill_(val)


def ones_(tensor: Tensor) -> Tensor:
    """Fills with ones."""
    return constant_(tensor, 1)


def zeros_(tensor: Tensor) -> Tensor:
    """Fills with zeros."""
    return constant_(tensor, 0)


@no_grad()
def eye_(tensor: Tensor) -> Tensor:
    """Makes a matrix the identity."""
    _check_dims("eye_", tensor, 2, 2)
    tensor.zero_().diagonal().fill_(1)
    return tensor


@no_grad()
def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Makes a convolution weight pass its input through, within each group."""
    _check_dims("dirac_", tensor, 3, 5)
    outputs, inputs, *window = tensor.shape
    if groups <= 0 or outputs % groups:
        raise ValueError(f"dirac_: {outputs} output channels do not divide into {groups} groups")
    tensor.zero_()
    per_group = outputs // groups
    centre = [size // 2 for size in window]
    for group in range(groups if tensor.numel() else 0):
        for channel in range(min(per_group, inputs)):
            tensor[(group * per_group + channel, channel, *centre)] = 1
    return tensor


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(1, sum(_calculate_fan_in_and_fan_out(tensor))))


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform, with standard deviation ``gain * sqrt(2 / (fan_in + fan_out))``."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Normal, with standard deviation ``gain * sqrt(2 / (fan_in + fan_out))``."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    return calculate_gain(nonlinearity, a) / math.sqrt(max(1, _calculate_correct_fan(tensor, mode)))


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Uniform, with standard deviation ``calculate_gain(nonlinearity, a) / sqrt(fan)``."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Normal, with standard deviation ``calculate_gain(nonlinearity, a) / sqrt(fan)``."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


@no_grad()
def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """A random matrix with orthonormal rows or columns; later dimensions count as columns."""
    import numpy

    _check_dims("orthogonal_", tensor, 2)
    if tensor.numel() == 0 or tensor.device.type == "meta":
        return tensor
    rows, columns = tensor.shape[0], math.prod(tensor.shape[1:])
    tall = _C.empty((max(rows, columns), min(rows, columns)), dtype=_C.float64)
    q, r = numpy.linalg.qr(tall.normal_(generator=generator).numpy())
    # QR fixes the signs by convention; undoing that makes every such matrix equally likely.
    basis = _C.from_numpy(q * numpy.copysign(gain, gain * r.diagonal()))
    return tensor.copy_((basis if rows >= columns else basis.t()).reshape(tensor.shape))


@no_grad()
def sparse_(
    tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None
) -> Tensor:
    """A normal matrix in which the fraction ``sparsity`` of each column is zero."""
    _check_dims("sparse_", tensor, 2, 2)
    rows, columns = tensor.shape
    tensor.normal_(0.0, std, generator=generator)
    for column in range(columns if rows else 0):
        tensor[_C.randperm(rows, generator=generator)[: math.ceil(sparsity * rows)], column] = 0
    return tensor


def _deprecated(current: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def older(*args: Any, **kwargs: Any) -> Tensor:
        warnings.warn(f"this name is deprecated; call init.{current.__name__}", FutureWarning, 2)
        return current(*args, **kwargs)

    older.__name__ = older.__qualname__ = current.__name__.removesuffix("_")
    older.__doc__ = f"The deprecated name of ``{current.__name__}``."
    return older


constant = _deprecated(constant_)
dirac = _deprecated(dirac_)
eye = _deprecated(eye_)
kaiming_normal = _deprecated(kaiming_normal_)
kaiming_uniform = _deprecated(kaiming_uniform_)
normal = _deprecated(normal_)
orthogonal = _deprecated(orthogonal_)
sparse = _deprecated(sparse_)
uniform = _deprecated(uniform_)
xavier_normal = _deprecated(xavier_normal_)
xavier_uniform = _deprecated(xavier_uniform_)
