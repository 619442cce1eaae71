"""What runs in a worker process, and the messages that it exchanges with the loader."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import io
import os
import pickle
import queue
import random
import signal
import socket
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple

import numpy.random

import oneflow
from oneflow import _lifeline, _pickling, _shared_memory
from oneflow.utils.data import _channel, _worker_info, collate
from oneflow.utils.data._fetch import Fetcher
from oneflow.utils.data._random_states import get_states, global_generators, set_states
from oneflow.utils.data._slots import Packet, SlotWriter

# How long a worker that is told to stop may take to finish its batch.
SECONDS_TO_STOP = 5.0
# Each shared storage takes a descriptor, so a spawned worker gets copies of small ones.
_LEAST_BYTES_TO_MOVE = 4 << 20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class Epoch(NamedTuple):
    number: int
    seed: int
    # For resuming: the batches of a stream to skip, and the generators' states after them.
    skip: int
    states: dict[str, Any] | None


class Task(NamedTuple):
    epoch: int
    pickled_item: bytes
    returns: list[tuple[int, bool]]


class _Text(str):
    """A KeyError shows its argument's repr, which would put the traceback on one line."""

    def __repr__(self) -> str:
        return str(self)


class Failure(NamedTuple):
    """An exception, as text: the object itself may not survive pickling."""

    pickled_type: bytes | None
    text: str

    @classmethod
    def of(cls, error: BaseException, worker: int) -> Failure:
        try:
            kind = pickle.dumps(type(error))
        except Exception:
            kind = None
        trace = "".join(traceback.format_exception(error))
        return cls(kind, f"Caught {type(error).__name__} in DataLoader worker {worker}.\n{trace}")

    def exception(self) -> Exception:
        with contextlib.suppress(Exception):
            error = pickle.loads(self.pickled_type or b"")(_Text(self.text))
            if isinstance(error, Exception) and self.text in str(error):
                return error
        return RuntimeError(self.text)


class Result(NamedTuple):
    epoch: int
    # None: the stream has ended.
    outcome: Packet | Failure | None
    pickled_states: bytes | None


class Job:
    """What a worker is started with.

    A forked worker inherits it. For any other it is pickled as the process starts, which locks and
    descriptors require, but sent afterwards: ``Process.start`` hangs if its child dies before it
    has read a large argument.
    """

    def __init__(self, fetcher: Fetcher, init: Callable[[int], None] | None) -> None:
        self.contents = fetcher, init
        self.pickled: bytes | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        buffer = io.BytesIO()
        pickler: Any = ForkingPickler(buffer, pickle.HIGHEST_PROTOCOL)
        pickler.dispatch_table[_pickling.StorageRecord] = _reduce_record
        pickler.dump(self.contents)
        self.pickled = buffer.getvalue()
        return type(None), ()


def _reduce_record(record: _pickling.StorageRecord) -> tuple[Any, ...]:
    # Memory that an array or a mapped file also holds would be doubled, and cut off from it.
    move = record.storage.nbytes() >= _LEAST_BYTES_TO_MOVE and not record.storage._is_exported()
    with contextlib.suppress(OSError):
        return _shared_memory.reduce_storage(record.storage, move)
    return record.__reduce__()


def _seed_all(seed: int) -> None:
    oneflow.manual_seed(seed)
    random.seed(seed)
    # Hashed, or NumPy's Mersenne Twister would repeat Python's.
    numpy.random.seed(numpy.random.SeedSequence(seed).generate_state(4))


def _keep_freed_heap() -> None:
    """By default glibc hands each decoded image's pages back, and faults them in for the next."""
    tuned = {"MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"} & os.environ.keys()
    if tuned or "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", ""):
        return
    with contextlib.suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)


class _Worker:
    _fetcher: Fetcher
    _init: Callable[[int], None] | None

    def __init__(self, index: int, count: int, channel: socket.socket) -> None:
        self._index, self._count, self._channel = index, count, channel
        self._inbox: queue.SimpleQueue[Epoch | Task | None] = queue.SimpleQueue()
        self._slots = SlotWriter()
        # Work for any other epoch is no longer wanted.
        self._latest_epoch: int | None = None
        self._failure: Failure | None = None
        self._is_initialized = False
        self._stream: Iterator[Any] | None = None

    def run(self, job: Job | None) -> None:
        pickled = None if job else _channel.receive(self._channel)[0]
        threading.Thread(target=self._listen, name="oneflow-loader", daemon=True).start()
        try:
            self._fetcher, self._init = job.contents if job else pickle.loads(pickled or b"")
        except Exception as error:
            self._failure = Failure.of(error, self._index)
        del pickled
        while (message := self._inbox.get()) is not None:
            if isinstance(message, Epoch):
                if message.number == self._latest_epoch and self._failure is None:
                    self._begin(message)
            elif message.epoch == self._latest_epoch:
                _channel.send(self._channel, *self._answer(message))

    def _listen(self) -> None:
        """On a thread, so that the loader never waits to send while this process waits to."""
        with contextlib.suppress(EOFError, OSError):
            while True:
                message, _ = _channel.receive(self._channel)
                if isinstance(message, Epoch):
                    self._latest_epoch = message.number
                else:
                    self._slots.returned.extend(message.returns)
                self._inbox.put(message)
        self._latest_epoch = None
        self._inbox.put(None)
        time.sleep(SECONDS_TO_STOP)
        os._exit(1)

    def _begin(self, epoch: Epoch) -> None:
        seed, dataset = epoch.seed + self._index, self._fetcher.dataset
        _worker_info.current = _worker_info.WorkerInfo(self._index, self._count, seed, dataset)
        _seed_all(seed)
        self._stream = None
        try:
            if self._init is not None and not self._is_initialized:
                self._init(self._index)
            self._is_initialized = True
            self._load = self._fetcher.loader(self._collate)
            for _ in range(epoch.skip):
                # What fails here failed before, and was reported then.
                with contextlib.suppress(Exception):
                    self._fetcher.collate_fn(self._next_of_stream())
            set_states(global_generators(), epoch.states or {})
        except Exception as error:
            self._failure = Failure.of(error, self._index)

    def _collate(self, samples: Any) -> Any:
        token = collate.batch_memory.set(self._slots.allocate)
        try:
            return self._fetcher.collate_fn(samples)
        finally:
            collate.batch_memory.reset(token)

    def _next_of_stream(self) -> Any:
        if self._stream is None:
            self._stream = iter(())  # So that it has ended, should it fail to start.
            self._stream = self._fetcher.stream_items()
        try:
            return next(self._stream)
        except StopIteration:
            self._stream = iter(())
            raise

    def _answer(self, task: Task) -> tuple[Result, int | None]:
        if self._failure is not None:
            return Result(task.epoch, self._failure, None), None
        outcome: Packet | Failure
        try:
            if not self._fetcher.is_stream:
                item = pickle.loads(task.pickled_item)
            else:
                try:
                    item = self._next_of_stream()
                except StopIteration:
                    return Result(task.epoch, None, None), None
            outcome, file = self._slots.pack(self._load(item))
        except Exception as error:
            self._slots.abandon()
            outcome, file = Failure.of(error, self._index), None
        states = pickle.dumps(get_states(global_generators()), pickle.HIGHEST_PROTOCOL)
        return Result(task.epoch, outcome, states), file


def main(index: int, count: int, job: Job | None, channel: socket.socket, lifeline: Any) -> None:
    _lifeline.hang_on(lifeline)
    _lifeline.keep_from_forks(channel)
    channel.setblocking(True)
    # Ctrl-C reaches the whole process group, and is the loader's to act on. The parent's handler
    # of SIGTERM, which may save a checkpoint, must not run here on stale weights.
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    # The collector would write to every inherited object, and so copy its page.
    gc.freeze()
    _keep_freed_heap()
    oneflow.set_num_threads(1)
    with contextlib.suppress(EOFError, ConnectionError):
        _Worker(index, count, channel).run(job)
