"""Settings of cuDNN. ``flow.resource_settings()`` reads them."""

import contextlib as _contextlib
import sys as _sys
import types as _types
from collections.abc import Iterator as _Iterator

from oneflow import _resources
from oneflow.cuda import _plugin

set_reserved_mem_mbytes = _resources.setter("backends.cudnn.reserved_mem_mbytes")
enable_fused_normalization_add_relu = _resources.setter(
    "backends.cudnn.fused_normalization_add_relu"
)
enable_conv_heuristic_search_algo = _resources.setter("backends.cudnn.conv_heuristic_search_algo")

enabled: bool
benchmark: bool
deterministic: bool
allow_tf32: bool


def is_available() -> bool:
    """Whether cuDNN can be used."""
    return not _plugin.failure()


@_contextlib.contextmanager
def flags(
    enabled: bool = False,
    benchmark: bool = False,
    benchmark_limit: int = 10,
    deterministic: bool = False,
    allow_tf32: bool = True,
) -> _Iterator[None]:
    """Sets these for a ``with`` block. ``benchmark_limit`` has no effect."""
    module = _sys.modules[__name__]
    wanted = {"enabled": enabled, "benchmark": benchmark}
    wanted |= {"deterministic": deterministic, "allow_tf32": allow_tf32}
    with _contextlib.ExitStack() as undo:
        for name, value in wanted.items():
            undo.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, value)
        yield


class _Module(_types.ModuleType):
    """A plain module cannot check what is assigned to it."""

    enabled = _resources.Flag("backends.cudnn.enabled")
    benchmark = _resources.Flag("backends.cudnn.benchmark")
    deterministic = _resources.Flag("backends.cudnn.deterministic")
    allow_tf32 = _resources.Flag("backends.cudnn.allow_tf32")


_sys.modules[__name__].__class__ = _Module
