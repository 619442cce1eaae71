"""Where the time and the memory go, by op and shape."""

from oneflow.profiler._events import DeviceType, EventList, FunctionEvent, FunctionEventAvg
from oneflow.profiler._schedule import ProfilerAction, schedule
from oneflow.profiler._trace import tensorboard_trace_handler
from oneflow.profiler.profiler import (
    ProfilerActivity,
    profile,
    record_function,
    supported_activities,
)

__all__ = [
    "DeviceType",
    "EventList",
    "FunctionEvent",
    "FunctionEventAvg",
    "ProfilerAction",
    "ProfilerActivity",
    "profile",
    "record_function",
    "schedule",
    "supported_activities",
    "tensorboard_trace_handler",
]
