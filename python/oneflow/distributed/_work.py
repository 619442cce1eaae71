"""The handle of communication that goes on in the background."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import timedelta

from oneflow import _C
from oneflow._C import Tensor
from oneflow.distributed._deadlines import seconds_of


class Work:
    """What ``async_op=True``, ``isend`` and ``irecv`` return. Wait before using its tensors."""

    def __init__(
        self,
        native: _C._Work | None,
        outputs: Sequence[Tensor] = (),
        deliver: Callable[[], object] | None = None,
    ) -> None:
        self._native = native
        self._outputs = list(outputs)
        self._deliver = deliver
        self._source = -1

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Waits, and raises what the work did. On a GPU it is the current stream that waits.

        After ``timeout`` it raises, and the work goes on. Without one, the group's applies.
        """
        if self._native is not None:
            if timeout and not self._native.settle(seconds_of(timeout, "wait")):
                raise _C._DistBackendError(f"wait: the work is not done after {timeout}")
            self._source = self._native.wait()
        deliver, self._deliver = self._deliver, None
        if deliver is not None:
            deliver()
        return True

    def is_completed(self) -> bool:
        """Whether it has ended, well or badly. It never waits."""
        if self._native is not None and not self._native.is_done():
            return False
        self.exception()
        return True

    def exception(self) -> Exception | None:
        """What it has raised so far."""
        try:
            if self._native is None or self._native.is_done():
                self.wait()
        except RuntimeError as error:
            return error
        return None

    def is_success(self) -> bool:
        """Whether it has raised nothing so far."""
        return self.exception() is None

    def synchronize(self) -> None:
        """The same as ``wait()``."""
        self.wait()

    def result(self) -> list[Tensor]:
        """Waits, and returns the tensors that it has written."""
        self.wait()
        return self._outputs

    def source_rank(self) -> int:
        """For ``irecv``: waits, and returns the sender's rank in the job."""
        self.wait()
        return self._source
