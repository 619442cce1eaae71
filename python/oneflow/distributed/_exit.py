"""Takes a process out of its job when it ends."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys

from oneflow import _C

_armed_in = 0


def arm() -> None:
    """The core calls this whenever the process has joined a job."""
    global _armed_in
    if _armed_in == os.getpid():
        return
    _armed_in = os.getpid()
    atexit.register(_leave)
    if (util := sys.modules.get("multiprocessing.util")) is not None:
        # A child of multiprocessing runs these instead, while its exception is being raised.
        util.Finalize(None, _leave, exitpriority=0)


def _describe(error: BaseException | None) -> str | None:
    if isinstance(error, SystemExit):
        if not error.code:
            return None
        return _describe(error.__context__) or f"exited with {error.code!r}"
    if error is None:
        return None
    text = f"raised {type(error).__name__}: {error}".removesuffix(": ")
    return text.encode(errors="replace").decode()


def _leave() -> None:
    global _armed_in
    if _armed_in != os.getpid():
        return
    _armed_in = 0
    # A prompt, or a test runner, outlives the last exception that it has shown.
    is_fatal = not hasattr(sys, "ps1") and "pytest" not in sys.argv[0]
    uncaught = getattr(sys, "last_value", None) if is_fatal else None
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    try:
        _C._leave_job(_describe(sys.exc_info()[1] or uncaught))
        _C._await_other_ranks()
    except _C._DistError as error:
        print(f"oneflow: {error}", file=sys.stderr)
