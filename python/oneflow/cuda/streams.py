"""Streams and events."""

from __future__ import annotations

from oneflow import _C
from oneflow.cuda._devices import DeviceLike, current_device, set_device

__all__ = ["Event", "Stream", "StreamContext"]


class Stream:
    """An ordered queue of work on a GPU. A negative ``priority`` gives an urgent one.

    Streams come in turn from two pools of 32 for each device.
    """

    def __init__(self, device: DeviceLike = None, priority: int = 0) -> None:
        self._native = _C._cuda_pooled_stream(device, priority < 0)

    @classmethod
    def _wrap(cls, native: _C._Stream) -> Stream:
        stream = cls.__new__(cls)
        stream._native = native
        return stream

    @property
    def device(self) -> _C.device:
        """The GPU that the stream is on."""
        return self._native.device()

    @property
    def cuda_stream(self) -> int:
        """The ``cudaStream_t``."""
        return self._native.handle()

    def wait_event(self, event: Event) -> None:
        """Holds back later work until the event is done."""
        event.wait(self)

    def wait_stream(self, stream: Stream) -> None:
        """Holds back later work until what ``stream`` has now is done."""
        self.wait_event(stream.record_event())

    def record_event(self, event: Event | None = None) -> Event:
        """Records ``event``, or a new one, after the work queued so far, and returns it."""
        event = Event() if event is None else event
        event.record(self)
        return event

    def query(self) -> bool:
        """Whether all its work is done."""
        return self._native.query()

    def synchronize(self) -> None:
        """Waits for the work queued so far."""
        self._native.synchronize()

    def __enter__(self) -> Stream:
        context = StreamContext(self)
        context.__enter__()
        vars(self).setdefault("_contexts", []).append(context)
        return self

    def __exit__(self, *exception: object) -> None:
        vars(self)["_contexts"].pop().__exit__()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other.cuda_stream == self.cuda_stream

    def __hash__(self) -> int:
        return hash(self.cuda_stream)

    def __repr__(self) -> str:
        return f"<oneflow.cuda.Stream device={self.device} cuda_stream={self.cuda_stream:#x}>"


class Event:
    """A position in a stream. Until it is recorded it counts as done.

    ``blocking`` has no effect, and ``interprocess`` is not supported.
    """

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        if interprocess:
            raise NotImplementedError("Event: interprocess=True is not supported")
        self._timed = bool(enable_timing)
        self._native: _C._Event | None = None
        self.device: _C.device | None = None

    def record(self, stream: Stream | None = None) -> None:
        """Moves it to the end of the stream's work so far; by default the current stream's."""
        stream = _or_current(stream)
        self._native, self.device = stream._native.record(self._timed), stream.device

    def wait(self, stream: Stream | None = None) -> None:
        """Holds back the stream's later work until this is done."""
        if self._native is not None:
            _or_current(stream)._native.wait(self._native)

    def query(self) -> bool:
        """Whether the work before the event is done; True if it was never recorded."""
        return self._native is None or self._native.query()

    def synchronize(self) -> None:
        """Waits for the work before the event."""
        if self._native is not None:
            self._native.synchronize()

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to a later one. Both must be done."""
        if not (self._timed and end_event._timed):
            raise ValueError("elapsed_time: both events must be made with enable_timing=True")
        if self._native is None or end_event._native is None:
            raise ValueError("elapsed_time: both events must have been recorded")
        return end_event._native.since(self._native)


def _or_current(stream: Stream | None) -> Stream:
    if not isinstance(stream, Stream | None):
        raise TypeError(f"expected a Stream, got {type(stream).__name__}")
    return current_stream() if stream is None else stream


def current_stream(device: DeviceLike = None) -> Stream:
    """The stream on which this thread queues its work for a GPU."""
    return Stream._wrap(_C._cuda_current_stream(device))


def default_stream(device: DeviceLike = None) -> Stream:
    """The stream that every thread starts with."""
    return Stream._wrap(_C._cuda_role_stream(device, 0))


def copy_stream(device: DeviceLike = None) -> Stream:
    """A stream that is set aside for copies that should overlap computation."""
    return Stream._wrap(_C._cuda_role_stream(device, 1))


def set_stream(stream: Stream | None) -> None:
    """Makes a stream, and its device, this thread's current ones. None changes nothing."""
    if stream is not None:
        _or_current(stream)._native.make_current()
        set_device(stream.device)


class StreamContext:
    """``set_stream`` for a ``with`` block."""

    def __init__(self, stream: Stream | None) -> None:
        self.stream = stream
        self._previous: list[tuple[int, Stream]] = []

    def __enter__(self) -> None:
        if self.stream is not None:
            self._previous.append(
                (current_device(), current_stream(_or_current(self.stream).device))
            )
            set_stream(self.stream)

    def __exit__(self, *exception: object) -> None:
        if self.stream is not None:
            device, stream = self._previous.pop()
            set_stream(stream)
            set_device(device)


def stream(stream: Stream | None) -> StreamContext:
    """Queues the work of a ``with`` block on ``stream``. None changes nothing."""
    return StreamContext(stream)
