"""Choosing, for the calling thread, the half type that matrix products and convolutions use."""

from __future__ import annotations

import _thread
import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from oneflow import _C
from oneflow._decorating import decorate_with
from oneflow._nesting import map_tensors
from oneflow.amp._devices import DEFAULT_DTYPES, checked_type, present_or_warn

_F = TypeVar("_F", bound=Callable[..., Any])


class _Chosen(_thread._local):
    """The core knows a dtype only while autocast is on, but a disabled block has one too."""

    def __init__(self) -> None:
        self.dtypes = dict(DEFAULT_DTYPES)


_chosen = _Chosen()


def is_autocast_available(device_type: str) -> bool:
    """Whether ``autocast`` takes this device type."""
    return device_type in DEFAULT_DTYPES


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether this thread casts operations on the device type."""
    kind = checked_type("is_autocast_enabled", device_type)
    return _C._get_autocast(kind) is not None


def get_autocast_dtype(device_type: str) -> _C.dtype:
    """The dtype of the innermost ``autocast``, or the device type's default."""
    return _chosen.dtypes[checked_type("get_autocast_dtype", device_type)]


class _Setting(NamedTuple):
    device_type: str
    dtype: _C.dtype
    enabled: bool

    @staticmethod
    def current(device_type: str) -> _Setting:
        dtype = get_autocast_dtype(device_type)
        return _Setting(device_type, dtype, is_autocast_enabled(device_type))

    def apply(self) -> None:
        _C._set_autocast(self.device_type, self.dtype if self.enabled else None)
        _chosen.dtypes[self.device_type] = self.dtype


class autocast:
    """A ``with`` block or decorator in which each operation picks a precision that suits it.

    Matrix products and convolutions run in ``dtype``, and losses in float32. ``dtype`` defaults to
    the enclosing block's, or else to bfloat16 for "cpu" and float16 for "cuda". ``cache_enabled``
    has no effect: weights are cast at each use.
    """

    def __init__(
        self,
        device_type: str,
        dtype: _C.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        kind = checked_type("autocast", device_type)
        if dtype is None:
            dtype = get_autocast_dtype(kind)
        if not isinstance(dtype, _C.dtype):
            raise TypeError(f"autocast: dtype must be a dtype, got {type(dtype).__name__}")
        enabled = bool(enabled) and present_or_warn("autocast", kind, stacklevel=2)
        if enabled and dtype not in (_C.bfloat16, _C.float16):
            warnings.warn(f"autocast is off: {dtype} is not bfloat16 or float16", stacklevel=2)
            enabled = False
        self._setting = _Setting(kind, dtype, enabled)
        self._outer_settings: list[_Setting] = []

    def __enter__(self) -> autocast:
        self._outer_settings.append(_Setting.current(self._setting.device_type))
        self._setting.apply()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._outer_settings.pop().apply()

    def __call__(self, func: _F) -> _F:
        return decorate_with(functools.partial(autocast, *self._setting), func)


def capture_autocast() -> Callable[[], list[autocast]]:
    """Returns a maker of blocks that bring back the present mode of every device type."""
    settings = [_Setting.current(kind) for kind in DEFAULT_DTYPES]
    return lambda: [autocast(*setting) for setting in settings]


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: _C.dtype | None = None
) -> Callable[..., Any]:
    """Decorates a ``Function.forward(ctx, ...)``, so that ``custom_bwd`` can repeat its mode.

    With ``cast_inputs``, a call under autocast has its floating-point tensors (float64 aside) cast
    to that dtype, and runs with autocast off.
    """
    kind = checked_type("custom_fwd", device_type)
    if fwd is None:
        return functools.partial(custom_fwd, device_type=kind, cast_inputs=cast_inputs)

    def cast(tensor: _C.Tensor) -> _C.Tensor:
        eligible = tensor.is_floating_point() and tensor.dtype != _C.float64
        if cast_inputs is None or not eligible or tensor.device.type != kind:
            return tensor
        return tensor.to(cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        setting = _Setting.current(kind)
        if cast_inputs is not None and setting.enabled:
            args, kwargs = map_tensors(cast, (args, kwargs))
            setting = setting._replace(enabled=False)
        ctx._autocast_setting = setting
        with autocast(*setting):
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Callable[..., Any]:
    """Decorates a ``Function.backward``, which then runs in the autocast mode of its forward."""
    kind = checked_type("custom_bwd", device_type)
    if bwd is None:
        return functools.partial(custom_bwd, device_type=kind)

    @functools.wraps(bwd)
    def backward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        setting = getattr(ctx, "_autocast_setting", None)
        if setting is None:
            raise AttributeError("custom_bwd: decorate forward with custom_fwd as well")
        with autocast(kind, setting.dtype, setting.enabled and setting.device_type == kind):
            return bwd(ctx, *args, **kwargs)

    return backward
