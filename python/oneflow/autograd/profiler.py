"""The older form of ``oneflow.profiler``."""

from __future__ import annotations

from typing import Any

from oneflow import profiler
from oneflow.profiler import EventList, FunctionEvent, FunctionEventAvg, record_function

__all__ = ["EventList", "FunctionEvent", "FunctionEventAvg", "profile", "record_function"]


class profile(profiler.profile):
    """``oneflow.profiler.profile`` without a schedule. It records nothing unless ``enabled``.

    ``use_device="cuda"`` or ``use_cuda`` times a GPU's kernels. ``use_kineto`` and ``use_cpu`` have
    no effect.
    """

    def __init__(
        self,
        enabled: bool = True,
        *,
        use_cuda: bool = False,
        use_device: str | None = None,
        use_kineto: bool = False,
        use_cpu: bool = True,
        **options: Any,
    ) -> None:
        if use_device not in (None, "cpu", "cuda"):
            raise ValueError(f"profile: use_device must be 'cpu' or 'cuda', got {use_device!r}")
        on_gpu = use_cuda or use_device == "cuda"
        super().__init__(activities=None if on_gpu else [profiler.ProfilerActivity.CPU], **options)
        self.enabled = enabled

    def start(self) -> None:
        if self.enabled:
            super().start()

    @property
    def function_events(self) -> EventList[FunctionEvent]:
        """The recorded events."""
        return self.events()

    @property
    def self_cpu_time_total(self) -> float:
        """The sum of the events' self times on the host, in microseconds."""
        return self.events().self_cpu_time_total

    def table(self, *args: Any, **kwargs: Any) -> str:
        """The events as text, with the arguments of ``EventList.table``."""
        return self.events().table(*args, **kwargs)

    def total_average(self) -> FunctionEventAvg:
        """All the events summed in one row."""
        return self.events().total_average()

    def __str__(self) -> str:
        return self.table()
