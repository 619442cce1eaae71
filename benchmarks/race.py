"""Times one step under two frameworks, in turns, so that both meet the same machine noise."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.steps import Figures, Step

ROOT = Path(__file__).resolve().parent.parent
# The keyword arguments of a step's set-up.
Options = dict[str, Any]


class Entrant(NamedTuple):
    """The step that `setup(framework, **options)` returns, in a process with these variables."""

    framework: str
    setup: Callable[..., Step]
    options: Options
    variables: dict[str, str] | None = None


class WorkerError(RuntimeError):
    """A side's process ended before it answered."""


@dataclass
class Record:
    """What one side measured. Memory is the resident set, in bytes."""

    seconds: list[float] = field(default_factory=list)
    peak_memory: int = 0
    memory_after_import: int = 0
    # The "flops", "bytes" and "table" of one more step, if that was profiled.
    work: dict[str, Any] = field(default_factory=dict)

    def add(self, value: float, peak: int, imported: int) -> None:
        self.seconds.append(value)
        if peak > self.peak_memory:
            self.peak_memory, self.memory_after_import = peak, imported


@dataclass(frozen=True)
class Result:
    subject: Record
    peer: Record

    @property
    def speedups(self) -> list[float]:
        """The peer's time over the subject's, for each pair of neighbouring steps."""
        pairs = zip(self.subject.seconds, self.peer.seconds, strict=True)
        return [peer / subject for subject, peer in pairs]


class Side:
    """A worker process. It is suspended between requests, because idle OpenMP threads spin."""

    def __init__(self, framework: str, process: subprocess.Popen[bytes]) -> None:
        self.framework = framework
        self._process = process
        self._await_reply()

    def step(self, request: bytes = b"") -> Any:
        assert self._process.stdin is not None
        self._process.send_signal(signal.SIGCONT)
        # If the worker has died, the missing reply says so.
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(request + b"\n")
        return self._await_reply()

    def _await_reply(self) -> Any:
        assert self._process.stdout is not None
        line = self._process.stdout.readline()
        if not line:
            status = self._process.wait()
            raise WorkerError(f"the {self.framework} process ended with status {status}")
        os.kill(self._process.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        return json.loads(line)


@contextlib.contextmanager
def start_side(
    framework: str,
    setup: Callable[..., Any],
    options: Options,
    variables: dict[str, str] | None = None,
) -> Iterator[Side]:
    setup_name = f"{setup.__module__}:{setup.__qualname__}"
    with subprocess.Popen(
        [sys.executable, "-m", "benchmarks.worker", framework, setup_name, json.dumps(options)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        cwd=ROOT,
        env=os.environ | (variables or {}),
        # Out of the terminal's reach, whose job control would wake the idle side.
        start_new_session=True,
    ) as process:
        try:
            yield Side(framework, process)
        finally:
            process.kill()


@dataclass(frozen=True)
class Race:
    subject: str
    peer: str
    steps: int
    warmup: int
    rounds: int = 1
    profiles: bool = False

    def profiled(self) -> "Race":
        """The same, but OneFlow ends with an untimed step under its profiler."""
        return replace(self, profiles=True)

    def run(self, setup: Callable[..., Step], **options: Any) -> Result:
        """Races the step that `setup(framework, **options)` returns."""
        return self.between(
            Entrant(self.subject, setup, options), Entrant(self.peer, setup, options)
        )

    def run_variants(
        self, setup: Callable[..., Step], variant: Options, baseline: Options
    ) -> Result:
        """Races the subject against itself, with `baseline` in the peer's place."""
        return self.between(
            Entrant(self.subject, setup, variant), Entrant(self.subject, setup, baseline)
        )

    def measure(
        self, setup: Callable[..., Callable[[], Figures]], processes: int, **options: Any
    ) -> list[Figures]:
        """Runs the subject alone, once in each of some fresh processes."""
        runs = []
        for _ in range(processes):
            with start_side(self.subject, setup, options) as side:
                runs.append(side.step()["value"])
        return runs

    def between(self, subject: Entrant, peer: Entrant) -> Result:
        result = Result(Record(), Record())
        entrants = [(subject, result.subject), (peer, result.peer)]
        # A process can be lucky for life, in its heap or its core, so each round starts new ones.
        for round_ in range(self.rounds):
            with contextlib.ExitStack() as stack:
                sides = [
                    (stack.enter_context(start_side(*entrant)), record)
                    for entrant, record in entrants
                ]
                for turn in range(self.warmup + self.steps):
                    for side, record in sides:
                        reply = side.step()
                        if turn >= self.warmup:
                            record.add(**reply)
                for side, record in sides:
                    if self.profiles and side.framework == "oneflow" and round_ == 0:
                        record.work = side.step(b"profile")
            entrants.reverse()
        return result
