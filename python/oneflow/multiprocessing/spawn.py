"""Running one function in several processes, which succeed or fail together."""

from __future__ import annotations

import contextlib
import multiprocessing
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import wait
from typing import Any

from oneflow import _lifeline

_SECONDS_TO_TERMINATE = 10.0
# A process's own children may hold its sentinel open, so it is also asked this often.
_POLL_SECONDS = 1.0


class ProcessException(Exception):
    """Process number ``error_index`` failed."""

    def __init__(self, msg: str, error_index: int, error_pid: int) -> None:
        super().__init__(msg, error_index, error_pid)
        self.msg, self.error_index = msg, error_index
        self.pid = self.error_pid = error_pid

    def __str__(self) -> str:
        return self.msg


class ProcessRaisedException(ProcessException):
    """It raised an exception, whose traceback is in the message."""


class ProcessExitedException(ProcessException):
    """It exited with a status other than 0, or a signal ended it."""

    def __init__(
        self,
        msg: str,
        error_index: int,
        error_pid: int,
        exit_code: int,
        signal_name: str | None = None,
    ) -> None:
        super().__init__(msg, error_index, error_pid)
        self.args += (exit_code, signal_name)
        self.exit_code, self.signal_name = exit_code, signal_name


def _run(fn: Callable[..., object], index: int, args: Any, errors: Any, lifeline: Any) -> None:
    _lifeline.hang_on(lifeline)
    # It must stay open while the interpreter shuts down, which may hang too.
    vars(multiprocessing.current_process())["_lifeline"] = lifeline
    _lifeline.keep_from_forks(errors)
    try:
        fn(index, *args)
    except KeyboardInterrupt:
        pass  # The terminal interrupts the parent too, which reports it once.
    except Exception:
        errors.send(traceback.format_exc())
        sys.exit(1)


class ProcessContext:
    """The processes of one ``spawn``."""

    def __init__(self, processes: list[Any], errors: list[Any]) -> None:
        self.processes = processes
        self._errors = {pipe: index for index, pipe in enumerate(errors)}
        # In order of arrival, since the first failure is often the cause of the others.
        self._tracebacks: dict[int, str] = {}

    def pids(self) -> list[int]:
        """The ids of the processes."""
        return [process.pid for process in self.processes]

    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Waits until a process ends or ``timeout`` passes, and says whether all have succeeded.

        If one has failed, gives the others ``grace_period`` seconds, ends them, and raises.
        """
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        running = self._running()
        while running and self._running() == running and self._first_failure() is None:
            left = deadline - time.monotonic()
            self._listen(running, max(0.0, min(left, _POLL_SECONDS)))
            if left <= 0:
                break
        running = self._running()
        if (index := self._first_failure()) is None:
            return not running
        self._listen([], 0)
        # One that was killed or exited is more likely the cause than those that then raised.
        silent = [i for i, each in enumerate(self.processes) if each.exitcode]
        index = next((i for i in silent if i not in self._tracebacks), index)
        self._await_all(grace_period or 0)
        self.processes[index].join(_SECONDS_TO_TERMINATE)
        self._end()
        raise self._exception(index)

    def _running(self) -> list[Any]:
        return [process for process in self.processes if process.exitcode is None]

    def _first_failure(self) -> int | None:
        failed = (index for index, process in enumerate(self.processes) if process.exitcode)
        return next(iter(self._tracebacks), next(failed, None))

    def _listen(self, running: list[Any], seconds: float) -> None:
        for ready in wait([*self._errors, *(each.sentinel for each in running)], seconds):
            if ready in self._errors:
                pipe: Any = ready
                index = self._errors.pop(pipe)
                with pipe, contextlib.suppress(EOFError, OSError):
                    self._tracebacks[index] = pipe.recv()

    def _await_all(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (running := self._running()) and (left := deadline - time.monotonic()) > 0:
            self._listen(running, min(left, _POLL_SECONDS))

    def _end(self) -> None:
        try:
            for process in self._running():
                process.terminate()
            self._await_all(_SECONDS_TO_TERMINATE)
        finally:
            for process in self._running():
                process.kill()
                process.join()

    def _exception(self, index: int) -> ProcessException:
        pid, status = self.processes[index].pid, self.processes[index].exitcode
        if index in self._tracebacks:
            message = f"process {index} raised an exception:\n{self._tracebacks[index]}"
            return ProcessRaisedException(message, index, pid)
        name = _lifeline.signal_name(-status) if status < 0 else None
        how = f"was killed by {name}" if name else f"ended with exit code {status}"
        return ProcessExitedException(f"process {index} {how}", index, pid, status, name)


SpawnContext = ProcessContext


def start_processes(
    fn: Callable[..., object],
    args: Sequence[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Calls ``fn(index, *args)`` in each of ``nprocs`` new processes, which die with this one.

    With ``join``, waits for them all. If one fails, the others are ended and a
    ``ProcessException`` is raised. Otherwise returns a context to ``join`` later.
    """
    if nprocs < 0:
        raise ValueError(f"spawn: nprocs must be >= 0, got {nprocs}")
    starter: Any = multiprocessing.get_context(start_method)
    context = ProcessContext([], [])
    try:
        for index in range(nprocs):
            errors, childs_errors = multiprocessing.Pipe(duplex=False)
            childs_lifeline, lifeline = _lifeline.new_lifeline()
            with childs_errors, childs_lifeline:
                arguments = (fn, index, tuple(args), childs_errors, childs_lifeline)
                process = starter.Process(target=_run, args=arguments, daemon=daemon)
                process.start()
            # multiprocessing keeps a running process, even if the caller drops the context.
            process._lifeline = lifeline
            context.processes.append(process)
            context._errors[errors] = index
        while join and not context.join():
            pass
    except BaseException as error:
        try:
            # After Ctrl-C they may be saving their work.
            context._await_all(_SECONDS_TO_TERMINATE / 2 * isinstance(error, KeyboardInterrupt))
        finally:
            context._end()
        raise
    return None if join else context


spawn = start_processes
