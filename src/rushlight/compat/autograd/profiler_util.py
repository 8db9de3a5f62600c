"""Where PyTorch has the classes of a profiler's results."""

from rushlight.profiler._event_list import EventList
from rushlight.profiler._events import FunctionEvent, FunctionEventAvg, Interval

__all__ = ["EventList", "FunctionEvent", "FunctionEventAvg", "Interval"]
