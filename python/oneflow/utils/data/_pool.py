"""The worker processes of a loader: starting, feeding, watching and stopping them."""

from __future__ import annotations

import collections
import contextlib
import copyreg
import io
import multiprocessing
import os
import pickle
import select
import signal
import socket
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from oneflow import _lifeline
from oneflow._C import Tensor
from oneflow.utils.data import _channel, _worker
from oneflow.utils.data._fetch import Fetcher
from oneflow.utils.data._slots import Packet, SlotReader
from oneflow.utils.data._worker import Epoch, Job, Result, Task

# A worker's death closes its socket, unless something else holds that. So it is also asked.
_POLL_SECONDS = 1.0
_INDEX_REDUCERS: Any = collections.ChainMap(
    {Tensor: lambda tensor: tensor.clone().__reduce_ex__(pickle.HIGHEST_PROTOCOL)},
    copyreg.dispatch_table,
)


def _pickled(item: Any) -> bytes:
    """An index that is a view would otherwise take the whole permutation along."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = _INDEX_REDUCERS
    pickler.dump(item)
    return buffer.getvalue()


class _Handle:
    """The loader's side of one worker."""

    def __init__(self, context: Any, index: int, count: int, job: Job) -> None:
        self.index = index
        self.slots = SlotReader()
        self.results: collections.deque[Result] = collections.deque()
        self.channel, childs_channel = socket.socketpair()
        _lifeline.keep_from_forks(self.channel)
        childs_lifeline, self.lifeline = _lifeline.new_lifeline()
        with childs_channel, childs_lifeline:
            arguments = (index, count, job, childs_channel, childs_lifeline)
            self.process = context.Process(target=_worker.main, args=arguments, daemon=True)
            self.process.start()
        self.pickled_job, job.pickled = job.pickled, None

    def death(self) -> RuntimeError:
        self.process.join(_POLL_SECONDS)
        status = self.process.exitcode
        if status is None:
            how = "closed its connection"
        elif status >= 0:
            how = f"exited unexpectedly with status {status}; it may have printed why"
        else:
            how = f"was killed by {_lifeline.signal_name(-status)}"
            how += ", as happens when memory runs out" * (status == -signal.SIGKILL)
        return RuntimeError(f"DataLoader worker {self.index} (pid {self.process.pid}) {how}")


def _stop(owner: int, handles: list[_Handle], seconds: float) -> None:
    if os.getpid() != owner:
        return
    stopping, handles[:] = handles[:], []
    try:
        for handle in stopping:
            with contextlib.suppress(OSError):
                handle.channel.shutdown(socket.SHUT_RDWR)
        deadline = time.monotonic() + seconds
        for handle in stopping:
            handle.process.join(max(0.0, deadline - time.monotonic()))
    finally:
        for handle in stopping:
            handle.process.kill()
        for handle in stopping:
            handle.process.join(_worker.SECONDS_TO_STOP)
            handle.channel.close()
            handle.lifeline.close()


class Pool:
    """Its workers stop when it is closed or collected. Each answers its tasks in order."""

    def __init__(
        self, fetcher: Fetcher, count: int, init: Callable[[int], None] | None, context: Any
    ) -> None:
        self.epoch = 0
        self._owner = os.getpid()
        self._handles: list[_Handle] = []
        self._timeout = 0.0
        weakref.finalize(self, _stop, self._owner, self._handles, _worker.SECONDS_TO_STOP)
        job = Job(fetcher, init)
        # A worker inherits the mask, and so is not interrupted before it has its own handler.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            try:
                for index in range(count):
                    self._handles.append(_Handle(context or multiprocessing, index, count, job))
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        except BaseException:
            self.close(at_once=True)
            raise
        self._poll = select.poll()
        self._by_descriptor = {handle.channel.fileno(): handle.index for handle in self._handles}
        for descriptor in self._by_descriptor:
            self._poll.register(descriptor, select.POLLIN)

    @property
    def size(self) -> int:
        """0 once it is closed, and in a fork of its owner."""
        return len(self._handles) if os.getpid() == self._owner else 0

    def close(self, at_once: bool = False) -> None:
        _stop(self._owner, self._handles, 0 if at_once else _worker.SECONDS_TO_STOP)

    def begin(self, seed: int, skips: list[int], states: list[Any], timeout: float) -> int:
        """Starts an epoch in place of any other, and returns its number."""
        self.epoch += 1
        self._timeout = timeout
        for handle, skip, state in zip(self._handles, skips, states, strict=True):
            while handle.results:
                self._discard(handle, handle.results.popleft())
            handle.channel.settimeout(timeout if 0 < timeout < 1e9 else None)
            with self._talking_to(handle):
                if handle.pickled_job is not None:
                    _channel.send(handle.channel, handle.pickled_job)
                    handle.pickled_job = None
                _channel.send(handle.channel, Epoch(self.epoch, seed, skip, state))
        return self.epoch

    def submit(self, worker: int, item: Any) -> None:
        handle = self._handles[worker]
        task = Task(self.epoch, _pickled(item), handle.slots.take_returns())
        with self._talking_to(handle):
            _channel.send(handle.channel, task)

    def take(self, candidates: list[int]) -> tuple[int, Result]:
        """The next result of the first of these workers that has one."""
        deadline = time.monotonic() + (self._timeout or float("inf"))
        seconds = 0.0
        while True:
            events = self._poll.poll(seconds * 1000)
            for descriptor, _ in events:
                self._receive(self._handles[self._by_descriptor[descriptor]])
            for worker in candidates:
                if self._handles[worker].results:
                    return worker, self._handles[worker].results.popleft()
            if seconds and not events:
                for handle in self._handles:
                    if not handle.process.is_alive():
                        raise handle.death()
            seconds = min(_POLL_SECONDS, deadline - time.monotonic())
            if seconds <= 0:
                raise self._timed_out(candidates[0])

    def unpack(self, worker: int, packet: Packet) -> Any:
        return self._handles[worker].slots.unpack(packet)

    def _timed_out(self, worker: int) -> RuntimeError:
        return RuntimeError(
            f"DataLoader timed out after {self._timeout} seconds, waiting for worker {worker}"
        )

    @contextlib.contextmanager
    def _talking_to(self, handle: _Handle) -> Iterator[None]:
        try:
            yield
        except (EOFError, ConnectionError):
            raise handle.death() from None
        except TimeoutError:
            raise self._timed_out(handle.index) from None

    def _receive(self, handle: _Handle) -> None:
        with self._talking_to(handle):
            result, file = _channel.receive(handle.channel)
        try:
            if isinstance(result.outcome, Packet):
                handle.slots.accept(result.outcome, file)
        finally:
            if file is not None:
                os.close(file)
        if result.epoch == self.epoch:
            handle.results.append(result)
        else:
            self._discard(handle, result)

    @staticmethod
    def _discard(handle: _Handle, result: Result) -> None:
        if isinstance(result.outcome, Packet):
            handle.slots.discard(result.outcome)
