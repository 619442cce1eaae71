"""The processes that the launcher starts."""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import os
import signal
import subprocess
import sys
from pathlib import Path

from oneflow.distributed._deadlines import poll

_PR_SET_PDEATHSIG = 1
_SHOWN_BYTES = 4000


class Rank:
    """A process that leads a group of its own, so that whatever it starts can be ended with it."""

    def __init__(self, rank: int, process: subprocess.Popen[bytes], errors: Path | None) -> None:
        self.rank, self.process, self._errors = rank, process, errors

    @property
    def status(self) -> int | None:
        """As ``returncode``. The process is not reaped, so nobody else can get its group's id."""
        found = os.waitid(os.P_PID, self.process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if found is None:
            return None
        return found.si_status if found.si_code == os.CLD_EXITED else -found.si_status

    def exit_code(self) -> int:
        status = self.status or 0
        return status if status >= 0 else 128 - status

    def describe(self) -> str:
        status = self.status or 0
        text = f"rank {self.rank} (process {self.process.pid} on {os.uname().nodename}) "
        if status >= 0:
            text += f"exited with status {status}"
        else:
            text += f"was killed by signal {-status} ({signal.strsignal(-status)})"
        if self._errors is not None:
            with contextlib.suppress(OSError), self._errors.open("rb") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - _SHOWN_BYTES))
                text += f"\nThe end of {self._errors}:\n{file.read().decode(errors='replace')}"
        return text


class Ranks:
    """This machine's ranks, in one attempt."""

    def __init__(self, options: argparse.Namespace, node: int, port: int, attempt: int) -> None:
        self._options, self._node, self._port, self._attempt = options, node, port, attempt
        self._all: list[Rank] = []
        self._reported: list[Rank] = []

    def _environment(self, rank: int, local_rank: int) -> dict[str, str]:
        options = self._options
        # With it, a crash too leaves a traceback.
        defaults = {"PYTHONFAULTHANDLER": 1}
        if options.nproc_per_node > 1:
            defaults["OMP_NUM_THREADS"] = 1
        settings = {
            "RANK": rank,
            "WORLD_SIZE": options.nnodes * options.nproc_per_node,
            "LOCAL_RANK": local_rank,
            "LOCAL_WORLD_SIZE": options.nproc_per_node,
            "GROUP_RANK": self._node,
            "GROUP_WORLD_SIZE": options.nnodes,
            "MASTER_ADDR": options.master_addr,
            "MASTER_PORT": self._port,
            "ONEFLOW_LAUNCHER_PORT": self._port,
            "ONEFLOW_RESTART_COUNT": self._attempt,
            "TORCHELASTIC_RESTART_COUNT": self._attempt,
            "TORCHELASTIC_MAX_RESTARTS": options.max_restarts,
            "TORCHELASTIC_RUN_ID": options.rdzv_id,
        }
        return {name: str(value) for name, value in {**defaults, **os.environ, **settings}.items()}

    def start(self) -> None:
        options = self._options
        python = [sys.executable, "-u", *(["-m"] if options.module else [])]
        command = [*([] if options.no_python else python), options.script, *options.arguments]
        prctl, launcher = ctypes.CDLL(None).prctl, os.getpid()

        def die_with_launcher() -> None:
            prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
            if os.getppid() != launcher:
                os._exit(1)

        for local_rank in range(options.nproc_per_node):
            rank = self._node * options.nproc_per_node + local_rank
            with contextlib.ExitStack() as files:
                stdout = stderr = errors = None
                if options.redirect_stdout_and_stderr:
                    folder = Path(options.logdir, f"local_rank_{local_rank}")
                    folder.mkdir(parents=True, exist_ok=True)
                    errors, mode = folder / "stderr", "ab" if self._attempt else "wb"
                    stdout = files.enter_context((folder / "stdout").open(mode))
                    stderr = files.enter_context(errors.open(mode))
                process = subprocess.Popen(
                    command,
                    env=self._environment(rank, local_rank),
                    stdout=stdout,
                    stderr=stderr,
                    start_new_session=True,
                    preexec_fn=die_with_launcher,
                )
                self._all.append(Rank(rank, process, errors))

    def newly_ended(self) -> list[Rank]:
        ended = [
            each for each in self._all if each not in self._reported and each.status is not None
        ]
        self._reported += ended
        return ended

    def await_end(self, rank: int | None, seconds: float) -> Rank | None:
        """That rank, if it is this machine's and ends in time."""
        found = next((each for each in self._all if each.rank == rank), None)
        return found if found and poll(lambda: found.status is not None, seconds) else None

    def await_all(self, seconds: float) -> None:
        poll(lambda: all(each.status is not None for each in self._all), seconds)

    def _signal(self, number: int) -> None:
        for each in self._all:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(each.process.pid, number)

    def stop(self, number: int, seconds: float) -> None:
        self._signal(number)
        self.await_all(seconds)

    def release(self) -> None:
        """Reaps them, and leaves alone whatever they have started."""
        while self._all:
            self._all.pop().process.wait()

    def kill(self) -> None:
        self._signal(signal.SIGKILL)
        self.release()
