"""OneFlow has no back end for Intel's GPUs."""

__all__ = ["device_count", "is_available"]


def is_available() -> bool:
    return False


def device_count() -> int:
    return 0
