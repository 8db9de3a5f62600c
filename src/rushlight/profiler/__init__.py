"""PyTorch's profiler interface, over ops, recording, compiling and native kernels. See docs/profiling.md."""

from rushlight.profiler._events import DeviceType
from rushlight.profiler._labels import record_function
from rushlight.profiler.profiler import (
    ProfilerAction,
    ProfilerActivity,
    kineto_available,
    profile,
    schedule,
    supported_activities,
    tensorboard_trace_handler,
)

__all__ = [
    "DeviceType",
    "ProfilerAction",
    "ProfilerActivity",
    "kineto_available",
    "profile",
    "record_function",
    "schedule",
    "supported_activities",
    "tensorboard_trace_handler",
]
