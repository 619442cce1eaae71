"""What is particular to the CPU device. Its kernels are set up in ``backends.cpu``."""

from oneflow.cpu import amp as amp


def is_available() -> bool:
    """True, so that code can treat every kind of device alike."""
    return True


def device_count() -> int:
    """Always 1."""
    return 1


def current_device() -> str:
    """Always "cpu"."""
    return "cpu"


def set_device(device: object) -> None:
    """Has no effect: there is one CPU device."""


def synchronize(device: object = None) -> None:
    """Has no effect: a CPU op is done when it returns."""


def get_num_interop_threads() -> int:
    """1: ops run on the thread that calls them."""
    return 1


def set_num_interop_threads(num_threads: int) -> None:
    """Has no effect."""


def set_flush_denormal(mode: bool) -> bool:
    """Has no effect, and says so by returning False."""
    return False
