"""Making child processes die with their parent, however it dies."""

from __future__ import annotations

import contextlib
import fcntl
import multiprocessing
import os
import signal
import weakref
from typing import Any

_private: weakref.WeakSet[Any] = weakref.WeakSet()


def _close_private() -> None:
    for each in list(_private):
        with contextlib.suppress(OSError):
            each.close()


os.register_at_fork(after_in_child=_close_private)


def keep_from_forks(channel: Any) -> None:
    """Closes a pipe or socket in every later fork, whose copy would hide this process's death."""
    _private.add(channel)


def new_lifeline() -> tuple[Any, Any]:
    """The child's end, for ``hang_on``, and the parent's, whose closing kills the child."""
    childs, parents = multiprocessing.Pipe(duplex=False)
    keep_from_forks(parents)
    return childs, parents


def hang_on(lifeline: Any) -> None:
    """Has the kernel kill this process when the other end closes. Keep ``lifeline`` open.

    A watching thread could be starved of the GIL, and PR_SET_PDEATHSIG fires when the thread that
    forked ends, not its process.
    """
    with contextlib.suppress(OSError):  # Some sandboxes have no signal-driven I/O.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, fcntl.fcntl(lifeline, fcntl.F_GETFL) | os.O_ASYNC)
    if lifeline.poll():
        os.kill(os.getpid(), signal.SIGKILL)


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
