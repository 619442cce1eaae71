"""Automatic differentiation."""

import importlib as _importlib
import typing as _typing

from oneflow.autograd import graph
from oneflow.autograd._gradients import backward, grad
from oneflow.autograd.anomaly_mode import detect_anomaly, set_detect_anomaly
from oneflow.autograd.function import Function
from oneflow.autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled

# Not lazy: a later import of the module would take the function's name.
from oneflow.autograd.gradcheck import GradcheckError, gradcheck, gradgradcheck
from oneflow.autograd.variable import Variable

__all__ = [
    "DeviceType",
    "Function",
    "GradcheckError",
    "ProfilerActivity",
    "Variable",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "graph",
    "hessian",
    "hvp",
    "inference_mode",
    "jacobian",
    "jvp",
    "no_grad",
    "profiler",
    "set_detect_anomaly",
    "set_grad_enabled",
    "vhp",
    "vjp",
]

if _typing.TYPE_CHECKING:
    from oneflow.autograd import functional, profiler
    from oneflow.autograd.functional import hessian, hvp, jacobian, jvp, vhp, vjp
    from oneflow.profiler import DeviceType, ProfilerActivity
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        if name == "profiler":
            return _importlib.import_module(f"{__name__}.profiler")
        if name in ("DeviceType", "ProfilerActivity"):
            return getattr(_importlib.import_module("oneflow.profiler"), name)
        functional = _importlib.import_module(f"{__name__}.functional")
        return functional if name == "functional" else getattr(functional, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
