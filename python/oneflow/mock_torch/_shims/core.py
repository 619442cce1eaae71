"""The private functions of ``torch._C`` that libraries call."""

from oneflow import _C
from oneflow.accelerator import current_accelerator
from oneflow.overrides import DisableTorchFunction

__all__ = [
    "DisableTorchFunction",
    "DisableTorchFunctionSubclass",
    "DispatchKeySet",
    "TensorBase",
    "_get_accelerator",
    "_get_privateuse1_backend_name",
    "_get_tracing_state",
    "_log_api_usage_once",
]

DisableTorchFunctionSubclass = DisableTorchFunction
TensorBase = _C.Tensor


def DispatchKeySet(key: object) -> frozenset[object]:
    """Libraries make these as they are imported, for registrations that have no effect."""
    return frozenset([key])


def _log_api_usage_once(event: str) -> None:
    """Has no effect: OneFlow logs no usage."""


def _get_tracing_state() -> None:
    """TorchScript is never tracing."""


def _get_privateuse1_backend_name() -> str:
    """The name that stands for no custom back end."""
    return "privateuseone"


def _get_accelerator() -> _C.device:
    return current_accelerator() or _C.device("cpu")
