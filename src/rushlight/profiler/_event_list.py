"""Summing events, and writing them out as a table, a Chrome trace or stacks."""

from __future__ import annotations

import gzip
import json
import operator
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from rushlight._core.errors import ValueRangeError
from rushlight._core.labels import Category
from rushlight._core.printing import printable
from rushlight.profiler._events import MEMORY, Figures, FunctionEvent, FunctionEventAvg, Interval

Path = str | os.PathLike[str]
_MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0}
_BYTES = {"GB": 2**30, "MB": 2**20, "KB": 2**10}


class EventList(list[Any]):
    """Events, or the sums of those that are alike."""

    def __init__(
        self, events: Iterable[Figures] = (), *, profile_memory: bool = False, with_flops: bool = False
    ) -> None:
        super().__init__(events)
        self._profile_memory, self._with_flops = profile_memory, with_flops

    def __str__(self) -> str:
        return self.table()

    @property
    def self_cpu_time_total(self) -> float:
        return sum(each.self_cpu_time_total for each in self)

    def key_averages(
        self, group_by_input_shapes: bool = False, group_by_stack_n: int = 0, group_by_overload_name: bool = False
    ) -> EventList:
        """The sums for each name, or for each name with its shapes, or with so many frames of its stack."""
        sums: dict[tuple[Any, ...], FunctionEventAvg] = {}
        for event in self:
            shapes, stack = event.input_shapes if group_by_input_shapes else "", list(event.stack[:group_by_stack_n])
            if (key := (event.key, str(shapes), *stack)) not in sums:
                sums[key] = FunctionEventAvg(input_shapes=shapes, stack=stack)
            sums[key].add(event)
        return EventList(sums.values(), profile_memory=self._profile_memory, with_flops=self._with_flops)

    def total_average(self) -> FunctionEventAvg:
        """The sums over all events."""
        total = FunctionEventAvg()
        for event in self:
            total.add(event)
        total.key = "Total"
        return total

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_src_column_width: int | None = 75,
        max_name_column_width: int | None = 55,
        max_shapes_column_width: int | None = 80,
        header: str | None = None,
        top_level_events_only: bool = False,
        time_unit: str | None = None,
    ) -> str:
        """A row for each, the largest `sort_by` first, such as "self_cpu_time_total". A negative limit shows all."""
        if time_unit is not None and time_unit not in _MICROSECONDS:
            raise ValueRangeError(f"time_unit must be one of {', '.join(_MICROSECONDS)}, got {time_unit!r}")
        events = [each for each in self if each.cpu_parent is None or not top_level_events_only]
        if sort_by is not None:
            events.sort(key=_figure(sort_by), reverse=True)
        if not events:
            return ""
        whole = self.self_cpu_time_total
        columns: dict[str, Callable[[Figures], str]] = {
            "Name": lambda each: _cut(each.key, max_name_column_width),
            "Self CPU %": lambda each: f"{each.self_cpu_time_total / (whole or 1):.2%}",
            "Self CPU": lambda each: _time(each.self_cpu_time_total, time_unit),
            "CPU total %": lambda each: f"{each.cpu_time_total / (whole or 1):.2%}",
            "CPU total": lambda each: _time(each.cpu_time_total, time_unit),
            "CPU time avg": lambda each: _time(each.cpu_time, time_unit),
        }
        if self._profile_memory:
            columns["CPU Mem"] = lambda each: _size(each.cpu_memory_usage)
            columns["Self CPU Mem"] = lambda each: _size(each.self_cpu_memory_usage)
        columns["# of Calls"] = lambda each: str(each.count)
        if any(each.input_shapes for each in events):
            columns["Input Shapes"] = lambda each: _cut(str(each.input_shapes), max_shapes_column_width)
        if self._with_flops:
            columns["Total MFLOPs"] = lambda each: f"{each.flops / 1e6:.3f}" if each.flops else "--"
        rows = []
        has_stacks = any(each.stack for each in events)
        for each in events[: None if row_limit < 0 else row_limit]:
            frames = [_cut(frame[::-1], max_src_column_width)[::-1] for frame in each.stack] or [""] * has_stacks
            rows.append([cell(each) for cell in columns.values()] + frames[:1])
            rows += [[""] * len(columns) + [frame] for frame in frames[1:]]
        lines = _aligned([*columns, *["Source Location"] * has_stacks], rows)
        return "\n".join([*filter(None, [header]), *lines, f"Self CPU time total: {_time(whole, time_unit)}", ""])

    def export_chrome_trace(self, path: Path, metadata: Mapping[str, Any] | None = None) -> None:
        """Write JSON for Perfetto or chrome://tracing, compressed if the name ends with ".gz"."""
        trace = {**(metadata or {}), "traceEvents": list(_trace_events(self)), "displayTimeUnit": "ms"}
        with (gzip.open if os.fspath(path).endswith(".gz") else open)(path, "wt", encoding="ascii") as file:
            json.dump(trace, file)

    def export_stacks(self, path: Path, metric: str = "self_cpu_time_total") -> None:
        """Write a line for each event that has a stack, from which tools draw a flame graph."""
        if metric != "self_cpu_time_total":
            raise ValueRangeError(f"metric must be 'self_cpu_time_total', got {metric!r}")
        with open(path, "w", encoding="utf-8") as file:
            for event in self:
                if event.stack and (time := round(event.self_cpu_time_total)):
                    frames = (re.sub(r"[;\s]", "_", each) for each in (*reversed(event.stack), event.key))
                    print(printable(";".join(frames)), time, file=file)


def _figure(name: str) -> Callable[[Figures], Any]:
    own = re.sub("cuda|xpu", "device", name)
    if not isinstance(getattr(FunctionEventAvg(), own, None), (int, float)):
        raise ValueRangeError(f"sort_by must name a figure such as 'self_cpu_time_total' or 'count', got {name!r}")
    return operator.attrgetter(own)


def _cut(text: str, width: int | None) -> str:
    return text if width is None or len(text) <= width else text[: max(width - 3, 0)] + "..."


def _time(microseconds: float, unit: str | None) -> str:
    unit = unit or next((name for name, size in _MICROSECONDS.items() if microseconds >= size), "us")
    return f"{microseconds / _MICROSECONDS[unit]:.3f}{unit}"


def _size(nbytes: int) -> str:
    return next((f"{nbytes / size:.2f} {name}" for name, size in _BYTES.items() if abs(nbytes) >= size), f"{nbytes} B")


def _aligned(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [list(map(printable, row)) for row in (titles, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    title, *body = ("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells)
    rule = "  ".join("-" * width for width in widths)
    return [rule, title, rule, *body, rule]


def _trace_events(events: Sequence[FunctionEvent]) -> Iterator[dict[str, Any]]:
    process, lanes = os.getpid(), dict[tuple[int, int], int]()
    first_lane = max((each.thread for each in events), default=0) + 1

    def span(name: str, category: str, thread: int, time: Interval, **details: Any) -> dict[str, Any]:
        place = {"pid": process, "tid": thread, "ts": time.start, "dur": time.elapsed_us()}
        args = {key: value for key, value in details.items() if value}
        return {"ph": "X", "name": name, "cat": category, **place, "args": args}

    for event in events:
        if event.key != MEMORY and not (event.cpu_parent and event.cpu_parent._blocks):
            details = {"Input Dims": event.input_shapes, "Call stack": event.stack, "flops": event.flops}
            yield span(event.trace_name, event.category, event.thread, event.time_range, **details)
        for name, worker, time in event._blocks:
            lane = lanes.setdefault((event.thread, worker), first_lane + len(lanes)) if worker else event.thread
            yield span(name, Category.KERNEL, lane, time)
    for (thread, worker), lane in lanes.items():
        title = {"name": f"worker {worker} of thread {thread}"}
        yield {"ph": "M", "name": "thread_name", "pid": process, "tid": lane, "args": title}
    total = 0
    for moment, nbytes in sorted(each for event in events for each in event._allocations):
        yield {"ph": "C", "name": MEMORY, "pid": process, "ts": moment, "args": {"bytes": (total := total + nbytes)}}
