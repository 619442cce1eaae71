"""Loss scaling, which keeps small float16 gradients from rounding to zero."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, overload

from oneflow import _C
from oneflow._C import Tensor
from oneflow._nesting import rebuild
from oneflow.amp._devices import checked_type, present_or_warn

if TYPE_CHECKING:
    from oneflow.optim import Optimizer


def _as_float32(value: float) -> float:
    return float(_C.tensor(value, dtype=_C.float64, device="cpu").float())


class StaticGradScaler:
    """A loss scale that never changes, for ``nn.Graph.set_grad_scaler``."""

    def __init__(self, scale_factor: float) -> None:
        if not 0 < _as_float32(float(scale_factor)) < math.inf:
            raise ValueError(
                f"StaticGradScaler: scale_factor must be a finite float32 > 0, got {scale_factor}"
            )
        self.scale_factor = float(scale_factor)


class GradScaler:
    """Multiplies the loss by a scale, and skips the steps whose gradients overflow.

    Each iteration is ``scale(loss).backward()``, ``step(optimizer)``, ``update()``. The scale is
    multiplied by ``backoff_factor`` after a skipped step, and by ``growth_factor`` after
    ``growth_interval`` good ones in a row. ``device`` only turns the scaler off, with a warning,
    when it names a missing device. A number in its place is ``init_scale``.

    The arguments are ``device=None``, ``init_scale=65536.0``, ``growth_factor=2.0``,
    ``backoff_factor=0.5``, ``growth_interval=2000`` and ``enabled=True``.
    """

    @overload
    def __init__(
        self,
        device: str | _C.device | None = None,
        init_scale: float = ...,
        growth_factor: float = ...,
        backoff_factor: float = ...,
        growth_interval: int = ...,
        enabled: bool = ...,
    ) -> None: ...
    @overload
    def __init__(
        self,
        init_scale: float,
        growth_factor: float = ...,
        backoff_factor: float = ...,
        growth_interval: int = ...,
        enabled: bool = ...,
    ) -> None: ...
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if args and isinstance(args[0], int | float):
            args = (None, *args)
        self._configure(*args, **kwargs)

    def _configure(
        self,
        device: str | _C.device | None = None,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        self._enabled = bool(enabled)
        if enabled and device is not None:
            kind = checked_type("GradScaler", str(device))
            self._enabled = present_or_warn("GradScaler", kind, stacklevel=3)
        if self._enabled and not (growth_factor > 1 and backoff_factor < 1):
            raise AssertionError(
                "GradScaler: expected growth_factor > 1 and backoff_factor < 1, "
                f"got {growth_factor} and {backoff_factor}"
            )
        self._scale = _as_float32(init_scale)
        self._growth_factor, self._backoff_factor = growth_factor, backoff_factor
        self._growth_interval = growth_interval
        self._good_steps = 0
        self._has_scaled = False
        # By optimizer, since the last update: whether its gradients were finite, and who stepped.
        self._finite: dict[int, bool] = {}
        self._stepped: set[int] = set()

    def scale(self, outputs: Any) -> Any:
        """Multiplies a tensor, or each one in nested iterables, by the scale."""
        if not self._enabled:
            return outputs
        self._has_scaled = True
        if isinstance(outputs, Tensor):
            # A float32 factor promotes a half-precision loss, which would overflow.
            return outputs * _C.full((), self._scale, dtype=_C.float32, device=outputs.device)
        if isinstance(outputs, tuple | list):
            return rebuild(outputs, [self.scale(output) for output in outputs])
        if isinstance(outputs, Iterable) and not isinstance(outputs, str):
            return map(self.scale, outputs)
        raise ValueError(f"GradScaler.scale: expected tensors, got {type(outputs).__name__}")

    def _require_scaled(self, caller: str) -> None:
        if not self._has_scaled:
            raise AssertionError(f"GradScaler.{caller}: pass the loss through scale() first")

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divides the gradients by the scale, for clipping. ``step`` does it otherwise."""
        if not self._enabled:
            return
        self._require_scaled("unscale_")
        if id(optimizer) in self._finite or id(optimizer) in self._stepped:
            raise RuntimeError(
                "GradScaler.unscale_: already done for this optimizer; call update()"
            )
        params = [param for group in optimizer.param_groups for param in group["params"]]
        grads = [param.grad.detach() for param in params if param.grad is not None]
        if any(grad.dtype == _C.float16 for grad in grads):
            raise ValueError(
                "GradScaler.unscale_: float16 gradients would underflow; keep float32 parameters"
            )
        inverse = 1 / self._scale if self._scale else math.inf
        for grad in grads:
            grad.mul_(inverse)
        if grads:
            # One read, since each makes the host wait for a GPU.
            finite = [grad.isfinite().all().to(grads[0].device) for grad in grads]
            self._finite[id(optimizer)] = bool(_C.stack(finite).all())

    def step(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """Returns ``optimizer.step(...)`` on unscaled gradients, or None if any is not finite."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs:
            raise RuntimeError("GradScaler.step: a closure is not supported")
        self._require_scaled("step")
        key = id(optimizer)
        if key in self._stepped:
            raise RuntimeError("GradScaler.step: already done for this optimizer; call update()")
        if key not in self._finite:
            self.unscale_(optimizer)
        if key not in self._finite:
            raise AssertionError("GradScaler.step: no parameter has a gradient; call backward()")
        result = optimizer.step(*args, **kwargs) if self._finite[key] else None
        self._stepped.add(key)
        return result

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Ends the iteration, and adjusts the scale or sets it to ``new_scale``."""
        if not self._enabled:
            return
        self._require_scaled("update")
        if new_scale is not None:
            self._scale = _as_float32(float(new_scale))
        elif not self._finite:
            raise AssertionError("GradScaler.update: call step() first")
        elif not all(self._finite.values()):
            self._scale, self._good_steps = _as_float32(self._scale * self._backoff_factor), 0
        else:
            self._good_steps += 1
            if self._good_steps >= self._growth_interval:
                grown, self._good_steps = _as_float32(self._scale * self._growth_factor), 0
                if math.isfinite(grown):
                    self._scale = grown
        self._finite.clear()
        self._stepped.clear()

    def is_enabled(self) -> bool:
        """Whether it scales at all."""
        return self._enabled

    def get_scale(self) -> float:
        """What the loss is multiplied by; 1 if the scaler is disabled."""
        return self._scale if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        """What a run of good steps multiplies the scale by."""
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        """Sets what a run of good steps multiplies the scale by."""
        self._growth_factor = new_factor

    def get_backoff_factor(self) -> float:
        """What an overflow multiplies the scale by."""
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        """Sets what an overflow multiplies the scale by."""
        self._backoff_factor = new_factor

    def get_growth_interval(self) -> int:
        """The good steps in a row after which the scale grows."""
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        """Sets the good steps in a row after which the scale grows."""
        self._growth_interval = new_interval

    def state_dict(self) -> dict[str, Any]:
        """The scale and its schedule; empty for a disabled scaler."""
        if not self._enabled:
            return {}
        return {
            "scale": self._scale,
            "growth_factor": self._growth_factor,
            "backoff_factor": self._backoff_factor,
            "growth_interval": self._growth_interval,
            "_growth_tracker": self._good_steps,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restores a ``state_dict``; a disabled scaler ignores it."""
        if not self._enabled:
            return
        if not state_dict:
            raise RuntimeError("GradScaler: the state is empty, as a disabled scaler saves it")
        # Read in full first, so that a missing key changes nothing.
        scale, *schedule = (state_dict[key] for key in self.state_dict())
        self._scale = _as_float32(float(scale))
        self._growth_factor, self._backoff_factor, self._growth_interval, self._good_steps = (
            schedule
        )
