"""The versions of OneFlow and of what it was built with."""

from oneflow import __version__
from oneflow.cuda import _plugin

__all__ = ["__version__", "cuda", "hip"]

# The oldest release whose libraries the CUDA plugin takes; None without a plugin that loads.
cuda: str | None
hip = None


def __getattr__(name: str) -> str | None:
    if name != "cuda":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return None if _plugin.failure() else "13.0"
