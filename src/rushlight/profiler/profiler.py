"""The profiler, and the schedule by which it records some steps of a long loop."""

from __future__ import annotations

import enum
import json
import os
import platform
import time
from collections.abc import Callable, Iterable
from typing import Any, Self

from rushlight._core import labels, observers
from rushlight._core.errors import ArgumentError, UnsupportedError, ValueRangeError
from rushlight._core.location import warn
from rushlight.profiler._event_list import EventList, Path
from rushlight.profiler._events import FunctionEvent, events_of


class ProfilerActivity(enum.Enum):
    """What may be profiled. Rushlight has only the CPU."""

    CPU = 0
    XPU = 1
    CUDA = 2
    HPU = 3
    MTIA = 4
    PrivateUse1 = 5


class ProfilerAction(enum.Enum):
    """What a profiler does during one step."""

    NONE = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3


_RECORDING = ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE


def kineto_available() -> bool:
    """True, since libraries ask this before they use schedules and traces."""
    return True


def supported_activities() -> set[ProfilerActivity]:
    return {ProfilerActivity.CPU}


def schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0, skip_first_wait: int = 0
) -> Callable[[int], ProfilerAction]:
    """After `skip_first` steps, cycles that record their last `active` steps: `repeat` of them, or with 0 no end.

    With `skip_first_wait`, the first cycle has no `wait`.
    """
    if min(wait, warmup, repeat, skip_first) < 0 or active < 1:
        given = f"{wait=}, {warmup=}, {active=}, {repeat=}, {skip_first=}"
        raise ValueRangeError(f"a schedule needs an active step, and no negative count; got {given}")
    length = wait + warmup + active

    def action_at(step: int) -> ProfilerAction:
        cycle, position = divmod(step - skip_first + (wait if skip_first_wait else 0), length)
        if step < skip_first or 0 < repeat <= cycle or position < wait:
            return ProfilerAction.NONE
        if position < wait + warmup:
            return ProfilerAction.WARMUP
        return ProfilerAction.RECORD_AND_SAVE if position == length - 1 else ProfilerAction.RECORD

    return action_at


def _default_schedule_fn(step: int) -> ProfilerAction:
    """Lightning asks for it by this name."""
    return ProfilerAction.RECORD


def tensorboard_trace_handler(
    dir_name: Path, worker_name: str | None = None, use_gzip: bool = False
) -> Callable[[profile], None]:
    """An `on_trace_ready` that writes each cycle's Chrome trace to a new file in this folder."""

    def write(profiler: profile) -> None:
        os.makedirs(dir_name, exist_ok=True)
        name = f"{worker_name or f'{platform.node()}_{os.getpid()}'}.{time.time_ns()}.pt.trace.json"
        profiler.export_chrome_trace(os.path.join(dir_name, name + ".gz" * use_gzip))

    return write


class profile:
    """A context that records what all threads spend their time on, and changes no result.

    With a `schedule`, call `step()` after each iteration. `on_trace_ready(profiler)` is called as each cycle ends, and
    the results are those of the latest cycle, or with `acc_events` of all. `with_modules` is for TorchScript, and so
    adds nothing.

    >>> with profile(record_shapes=True) as profiler:
    ...     _ = rushlight.ones(2, 3).exp()
    >>> [each.input_shapes for each in profiler.events() if each.name == "aten::exp"]
    [[[2, 3]]]
    """

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[..., Any] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        experimental_config: Any = None,
        execution_trace_observer: Any = None,
        acc_events: bool = False,
        use_cuda: bool | None = None,
    ) -> None:
        if experimental_config is not None or execution_trace_observer is not None:
            raise UnsupportedError("the profiler takes no experimental_config and no execution_trace_observer")
        self.activities = set(activities or supported_activities())
        if ProfilerActivity.CPU not in self.activities:
            raise ValueRangeError("activities must include ProfilerActivity.CPU, since Rushlight runs only on the CPU")
        if use_cuda or len(self.activities) > 1:
            warn("only the CPU is profiled, since there is no other device")
        self.schedule, self.record_steps = schedule or _default_schedule_fn, schedule is not None
        self.on_trace_ready, self.acc_events, self.with_modules = on_trace_ready, acc_events, with_modules
        self.record_shapes, self.profile_memory = record_shapes, profile_memory
        self.with_stack, self.with_flops = with_stack, with_flops
        self.step_num = 0
        self.current_action = self._scheduled()
        self._is_started, self._origin = False, time.perf_counter_ns()
        self._timeline: Any = None  # that is recording
        self._finished: list[Any] = []  # timelines
        self._events: EventList | None = None
        self._metadata: dict[str, Any] = {}

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        if self._is_started:
            raise RuntimeError("this profiler has already been started")
        self._begin_step()
        self._is_started = True

    def stop(self) -> None:
        self._is_started = False
        self._end_cycle(is_ready=True)

    def step(self) -> None:
        """Tell the schedule that an iteration has ended."""
        labels.end(self)
        self.step_num += 1
        previous, self.current_action = self.current_action, self._scheduled()
        if previous is ProfilerAction.RECORD_AND_SAVE or self.current_action not in _RECORDING:
            self._end_cycle(is_ready=previous is ProfilerAction.RECORD_AND_SAVE)
        if self._is_started:
            self._begin_step()

    def events(self) -> EventList:
        """Every event, in the order in which they began."""
        if self._timeline is not None and not self._finished:
            raise RuntimeError("the profiler is still recording; read its results after it stops, or in on_trace_ready")
        if self._events is None:
            found: list[FunctionEvent] = []
            for timeline in self._finished:
                found += events_of(timeline.spans, timeline.ledger.allocations, self._origin)
            self._events = EventList(found, profile_memory=self.profile_memory, with_flops=self.with_flops)
        return self._events

    def key_averages(
        self, group_by_input_shape: bool = False, group_by_stack_n: int = 0, group_by_overload_name: bool = False
    ) -> EventList:
        """The sums for each name. Its `table()` prints them."""
        return self.events().key_averages(group_by_input_shape, group_by_stack_n, group_by_overload_name)

    def export_chrome_trace(self, path: Path) -> None:
        """Write JSON for Perfetto or chrome://tracing, compressed if the name ends with ".gz"."""
        self.events().export_chrome_trace(path, self._metadata)

    def export_stacks(self, path: Path, metric: str = "self_cpu_time_total") -> None:
        """Write the lines of a flame graph. It needs `with_stack`."""
        if not self.with_stack:
            raise ValueRangeError("export_stacks needs a profiler that was made with with_stack=True")
        self.events().export_stacks(path, metric)

    def add_metadata(self, key: str, value: str) -> None:
        """Add a text to the Chrome trace."""
        self._metadata[key] = value

    def add_metadata_json(self, key: str, value: str) -> None:
        """Add what this JSON stands for to the Chrome trace."""
        self._metadata[key] = json.loads(value)

    preset_metadata_json = add_metadata_json

    def _scheduled(self) -> ProfilerAction:
        if not isinstance(action := self.schedule(self.step_num), ProfilerAction):
            raise ArgumentError(f"a schedule must give a ProfilerAction, got {type(action).__name__}")
        return action

    def _begin_step(self) -> None:
        observers.unreplayable("it starts or steps a profiler; do that around the call")
        if self.current_action in _RECORDING and self._timeline is None:
            from rushlight._jit.profiling.timeline import Options, Timeline  # which a label alone should not wait for
            from rushlight.utils.flop_counter import MULTIPLY_ADDS

            shapes, flops = self.record_shapes or self.with_flops, MULTIPLY_ADDS if self.with_flops else {}
            timeline = Timeline(Options(shapes, self.profile_memory, self.with_stack, flops))
            timeline.start()
            self._timeline = timeline
        if self.record_steps and self._timeline is not None:
            self._timeline.begin(self, f"ProfilerStep#{self.step_num}")

    def _end_cycle(self, is_ready: bool) -> None:
        timeline, self._timeline = self._timeline, None
        if timeline is not None:
            timeline.stop()
            self._finished, self._events = [*(self._finished if self.acc_events else ()), timeline], None
            if is_ready and self.on_trace_ready is not None:
                self.on_trace_ready(self)
