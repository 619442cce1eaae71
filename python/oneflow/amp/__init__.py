"""Mixed precision: running in a half type where that is safe, and scaling the loss."""

from oneflow.amp.autocast_mode import autocast, custom_bwd, custom_fwd, is_autocast_available
from oneflow.amp.grad_scaler import GradScaler, StaticGradScaler

__all__ = [
    "GradScaler",
    "StaticGradScaler",
    "autocast",
    "custom_bwd",
    "custom_fwd",
    "is_autocast_available",
]
