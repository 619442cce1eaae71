"""What a dataset can learn about the worker that runs it."""

from __future__ import annotations

from typing import Any, NamedTuple


class WorkerInfo(NamedTuple):
    """``seed`` is this worker's for this epoch, and ``dataset`` its own copy."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


current: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """Describes the worker that calls it. In any other process it is None."""
    return current
