"""Python's ``multiprocessing``, where a CPU tensor that is sent moves to shared memory."""

import multiprocessing as _multiprocessing
from multiprocessing import *  # noqa: F403

from oneflow import _shared_memory
from oneflow.multiprocessing.spawn import ProcessContext as ProcessContext
from oneflow.multiprocessing.spawn import ProcessException as ProcessException
from oneflow.multiprocessing.spawn import ProcessExitedException as ProcessExitedException
from oneflow.multiprocessing.spawn import ProcessRaisedException as ProcessRaisedException
from oneflow.multiprocessing.spawn import SpawnContext as SpawnContext
from oneflow.multiprocessing.spawn import spawn as spawn
from oneflow.multiprocessing.spawn import start_processes as start_processes

_shared_memory.register_reductions(move=True)

_strategy = "file_descriptor"


def get_all_sharing_strategies() -> set[str]:
    """The names that ``set_sharing_strategy`` accepts."""
    return {"file_descriptor", "file_system"}


def get_sharing_strategy() -> str:
    """The name that was last set."""
    return _strategy


def set_sharing_strategy(new_strategy: str) -> None:
    """Memory is always shared by descriptor, so that none outlives its processes.

    Programs ask for "file_system" when they run out of descriptors, so it raises their limit.
    """
    global _strategy
    if new_strategy not in get_all_sharing_strategies():
        raise AssertionError(
            f"set_sharing_strategy: expected file_descriptor or file_system, got {new_strategy!r}"
        )
    if new_strategy == "file_system":
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    _strategy = new_strategy


def __getattr__(name: str) -> object:
    """The standard package's submodules, such as ``pool``, once something has imported them."""
    if name.startswith("_") or not hasattr(_multiprocessing, name):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_multiprocessing, name)
