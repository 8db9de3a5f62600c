"""What a profiler has seen, as a tree of events for each thread. Times are in microseconds."""

from __future__ import annotations

import enum
import operator
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from rushlight._core.labels import Category

MEMORY = "[memory]"
"""The name of the events for memory that was freed outside all others."""
_SUMMED = "count", "cpu_time_total", "self_cpu_time_total", "cpu_memory_usage", "self_cpu_memory_usage", "flops"


class DeviceType(enum.Enum):
    """Where an event ran, which is always the CPU."""

    CPU = 0
    CUDA = 1
    XPU = 12


class Interval(NamedTuple):
    start: float
    end: float

    def elapsed_us(self) -> float:
        return self.end - self.start


@dataclass(eq=False, repr=False, kw_only=True)
class Figures:
    """Those with `self` in their names leave out the events inside. Memory is bytes allocated less bytes freed."""

    key: str = ""
    count: int = 0
    cpu_time_total: float = 0.0
    self_cpu_time_total: float = 0.0
    cpu_memory_usage: int = 0
    self_cpu_memory_usage: int = 0
    flops: int = 0
    input_shapes: Any = ""
    stack: Sequence[str] = ()
    cpu_parent: FunctionEvent | None = None
    is_user_annotation: bool = False

    device_type = DeviceType.CPU
    device_time = device_time_total = self_device_time_total = device_memory_usage = self_device_memory_usage = 0
    is_async = False

    @property
    def cpu_time(self) -> float:
        """Of one call."""
        return self.cpu_time_total / max(self.count, 1)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.key!r}: {self.count} in {self.cpu_time_total:.3f} us>"


@dataclass(eq=False, repr=False, kw_only=True)
class FunctionEvent(Figures):
    """One call of an op, one labelled block, or all the runs of a kernel in one run of its plan."""

    trace_name: str
    category: str
    thread: int
    time_range: Interval
    cpu_children: list[FunctionEvent] = field(default_factory=list)
    _blocks: Sequence[tuple[str, int, Interval]] = ()  # of a native run: what each thread did, which is 0 for its own
    _allocations: list[tuple[float, int]] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.key


class FunctionEventAvg(Figures):
    """The sums over some events."""

    def add(self, other: Figures) -> Self:
        if not self.count:
            self.key, self.cpu_parent, self.is_user_annotation = other.key, other.cpu_parent, other.is_user_annotation
        if other.cpu_parent is None:
            self.cpu_parent = None
        for name in _SUMMED:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        return self

    __iadd__ = add


def events_of(spans: Iterable[Any], allocations: Iterable[Any], origin: int) -> list[FunctionEvent]:
    """From a `Timeline`, in the order in which they began."""
    events: list[FunctionEvent] = []
    enclosing: dict[int, list[tuple[int, FunctionEvent]]] = {}  # by thread, each with its end
    moments = [(span.start, -span.end, span) for span in spans]
    moments += [(each.time, -each.time, each) for each in allocations]
    for start, negative_end, each in sorted(moments, key=operator.itemgetter(0, 1)):
        above, end = enclosing.setdefault(each.thread, []), -negative_end
        while above and above[-1][0] < end:
            above.pop()
        parent, time = above[-1][1] if above else None, Interval((start - origin) / 1e3, (end - origin) / 1e3)
        if hasattr(each, "nbytes"):
            if parent is None:
                events.append(parent := _event(MEMORY, "memory", each.thread, time, None))
            parent._allocations.append((time.start, each.nbytes))
            continue
        event = _event(each.name, each.category.value, each.thread, time, parent)
        event.input_shapes, event.stack, event.flops = list(each.shapes), list(each.stack), each.flops
        above.append((end, event))
        events += event, *(_kernels(event, each.kernels, each.timing) if each.timing else ())
    for event in reversed(events):
        event.self_cpu_time_total = max(event.cpu_time_total - _covered(event.cpu_children), 0.0)
        event.self_cpu_memory_usage = sum(nbytes for _, nbytes in event._allocations)
        event.cpu_memory_usage = event.self_cpu_memory_usage + sum(each.cpu_memory_usage for each in event.cpu_children)
    return events


def _event(name: str, category: str, thread: int, time: Interval, parent: FunctionEvent | None) -> FunctionEvent:
    event = FunctionEvent(
        key="ProfilerStep*" if re.fullmatch(r"ProfilerStep#\d+", name) else name,
        count=1,
        cpu_time_total=time.elapsed_us(),
        input_shapes=[],
        cpu_parent=parent,
        is_user_annotation=category == Category.LABEL,
        trace_name=name,
        category=category,
        thread=thread,
        time_range=time,
    )
    if parent is not None:
        parent.cpu_children.append(event)
    return event


def _kernels(run: FunctionEvent, names: Sequence[str], timing: Any) -> Iterator[FunctionEvent]:
    """Each has its part of the elapsed time, and they are laid end to end. The run keeps what really came when."""
    start, totals = run.time_range.start, dict[str, list[Any]]()
    run._blocks = [
        (names[piece], thread, Interval(start + began * 1e6, start + (began + seconds) * 1e6))
        for piece, thread, began, seconds in timing.spans
    ]
    for name, seconds, runs in zip(names, timing.piece_seconds.tolist(), timing.piece_runs.tolist(), strict=True):
        if runs:
            total = totals.setdefault(name, [0.0, 0])
            total[:] = total[0] + seconds * 1e6, total[1] + runs
    for name, (time, runs) in totals.items():
        event = _event(name, Category.KERNEL.value, run.thread, Interval(start, start := start + time), run)
        event.count, event.stack = runs, run.stack
        yield event


def _covered(events: Sequence[FunctionEvent]) -> float:
    """The time that any of them takes. Labels may overlap."""
    total, reached = 0.0, -float("inf")
    for start, end in (each.time_range for each in events):
        total, reached = total + max(end - max(start, reached), 0), max(end, reached)
    return total
