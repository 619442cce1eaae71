"""``python -m oneflow.distributed.launch`` starts this machine's ranks, and watches over them."""

from __future__ import annotations

import argparse
import os
import secrets
import signal
import sys
import time
from collections.abc import Sequence
from types import FrameType

from oneflow import _C
from oneflow.distributed._launcher.nodes import Nodes
from oneflow.distributed._launcher.options import parse
from oneflow.distributed._launcher.ranks import Ranks

_POLL_SECONDS = 0.05
# After a failure the other ranks may first say how it struck them. Then they are told to end.
_SECONDS_TO_NOTICE = 1.0
_SECONDS_TO_END = 5.0
# A rank that the user or a scheduler stops may want to save a checkpoint.
_SECONDS_TO_SAVE = 30.0


class _Signalled(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def _raise_signalled(number: int, frame: FrameType | None) -> None:
    raise _Signalled(number)


def _say(text: str) -> None:
    print(f"oneflow.distributed.launch: {text}", file=sys.stderr, flush=True)


def _watch(ranks: Ranks, nodes: Nodes) -> tuple[str, int] | None:
    """Returns None once all ranks have succeeded, or else why not and the status to exit with."""
    while True:
        for ended in ranks.newly_ended():
            if ended.status == 0:
                nodes.report_success(ended.rank)
                continue
            # Others may have ended sooner, but only because of the one that the job blames.
            first = ranks.await_end(nodes.first_to_fail(), _SECONDS_TO_NOTICE)
            failed = first if first is not None and first.status else ended
            return nodes.report_failure(failed.describe()), failed.exit_code()
        is_over, failure = nodes.outcome()
        if is_over:
            return None if failure is None else (failure, 1)
        time.sleep(_POLL_SECONDS)


def _attempt(options: argparse.Namespace, nodes: Nodes) -> tuple[str, int] | None:
    ranks = Ranks(options, nodes.rank, nodes.port, nodes.attempt)
    try:
        ranks.start()
        failure = _watch(ranks, nodes)
        if failure is None:
            ranks.release()
            return None
        _say(failure[0])
        ranks.await_all(_SECONDS_TO_NOTICE)
        ranks.stop(signal.SIGTERM, _SECONDS_TO_END)
        return failure
    except _Signalled as signalled:
        ranks.stop(signalled.number, _SECONDS_TO_SAVE)
        raise
    except _C._DistError:
        ranks.await_all(_SECONDS_TO_NOTICE)
        ranks.stop(signal.SIGTERM, _SECONDS_TO_END)
        raise
    finally:
        ranks.kill()


def _run(options: argparse.Namespace) -> int:
    if options.nnodes == 1 and not os.environ.get("ONEFLOW_JOB_TOKEN"):
        os.environ["ONEFLOW_JOB_TOKEN"] = secrets.token_hex(16)
    nodes = Nodes(options)
    while (failure := _attempt(options, nodes)) and nodes.attempt < options.max_restarts:
        nodes.restart()
        _say(f"starting again, {nodes.attempt} of {options.max_restarts} times")
    nodes.leave()
    if failure is None:
        return 0
    _say(f"the job has failed, first because {failure[0].splitlines()[0]}")
    return failure[1]


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 0 if every rank succeeds, and otherwise the status of the first that failed."""
    options = parse(arguments)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        # As under nohup.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _raise_signalled)
    try:
        return _run(options)
    except _Signalled as signalled:
        _say(f"stopped by {signal.Signals(signalled.number).name}")
        return 128 + signalled.number
    except (_C._DistError, OSError, ValueError) as error:
        _say(str(error))
        return 1


if __name__ == "__main__":
    sys.exit(main())
