"""Waiting for a limited time."""

from __future__ import annotations

import time
from collections.abc import Callable
from datetime import timedelta


def seconds_of(timeout: timedelta, origin: str) -> float:
    if not isinstance(timeout, timedelta):
        raise TypeError(f"{origin}: timeout must be a timedelta, got {type(timeout).__name__}")
    if timeout <= timedelta(0):
        raise ValueError(f"{origin}: timeout must be positive, got {timeout}")
    return timeout.total_seconds()


def poll(is_done: Callable[[], object], seconds: float) -> bool:
    """Whether it is done in time. It asks less and less often."""
    start, pause = time.monotonic(), 0.001
    while not is_done():
        if time.monotonic() - start >= seconds:
            return False
        time.sleep(pause := min(pause * 1.5, 0.05))
    return True
