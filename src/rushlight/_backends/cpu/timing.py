"""Timing each task and host call of a program while it runs as it always does, on all of its threads."""

from __future__ import annotations

import ctypes
import dataclasses
import functools
import itertools
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from rushlight._backends.compiling import compiling
from rushlight._backends.cpu.codegen.stopwatch import TotalRecord, WatchRecord, stopwatch_module
from rushlight._backends.cpu.codegen.target import host
from rushlight._backends.cpu.runtime.allocation import SLACK, whole_lines
from rushlight._backends.cpu.runtime.frame import Frame
from rushlight._backends.cpu.runtime.loader import Library
from rushlight._backends.cpu.runtime.table import Table
from rushlight._backends.loops.formulas import Number
from rushlight._backends.loops.program import (
    SCRATCH,
    Address,
    HostCall,
    Jump,
    Kernel,
    Program,
    ProgramStep,
    Task,
)
from rushlight._core.storage import Array

MOST_SPANS = 50_000
"""For each thread. Later ones count in the totals all the same."""

_WORD = ctypes.sizeof(ctypes.c_int64)
_MOST_TICKS = 1 << 62
_BETWEEN = -1  # the last total has the time that belongs to no piece


class Span(NamedTuple):
    """A thread's work on one block of a piece, in seconds since the run began."""

    piece: int
    thread: int
    start: float
    seconds: float


class Timing(NamedTuple):
    """The pieces are the program's tasks and host calls, in the order of its steps."""

    start: int  # as `perf_counter_ns`
    seconds: float
    piece_seconds: Array  # each piece's part of the elapsed time
    piece_runs: Array
    spans: Iterator[Span]


class Stopwatch:
    """The program with a lap before and after each piece. Each thread keeps its times behind its scratch memory.

    The profiler runs it in the program's place, so it must do all that the program does, even when a check fails.
    """

    def __init__(self, table: Table, arrays: Mapping[int, Array], scratch_bytes: int) -> None:
        program, addresses = table.program, table.addresses
        self._library = _library()
        self._now = ctypes.CFUNCTYPE(ctypes.c_int64)(self._library.address("now"))
        self._origin = self._now(), time.perf_counter()
        sizes = [len(step.tasks) if isinstance(step, Kernel) else isinstance(step, HostCall) for step in program.steps]
        self._step_of = np.repeat(np.arange(len(sizes)), sizes)
        self._blocks = [getattr(step, "blocks", 1) for step in program.steps]
        self._watch_at = whole_lines(scratch_bytes + SLACK)
        self._log_at = self._watch_at + ctypes.sizeof(WatchRecord)
        self._totals_at = self._log_at + 2 * _WORD * MOST_SPANS
        self._end = self._totals_at + (sum(sizes) + 1) * ctypes.sizeof(TotalRecord)
        timed = dataclasses.replace(self._with_laps(program), scratch_bytes=self._end)
        lap = self._library.address("lap")
        code = {task.routine: addresses.get(task.routine, lap) for task in timed.tasks}
        self.frame = Frame(Table(timed, code, table), arrays)

    def _with_laps(self, program: Program) -> Program:
        def lap(piece: int, units: Number = 1) -> Task:
            total = self._totals_at + piece % (len(self._step_of) + 1) * ctypes.sizeof(TotalRecord)
            operands = Address(SCRATCH, self._watch_at), Address(SCRATCH, total)
            return Task("lap", operands, rows=units)  # so that it runs once in each block

        moved = list(itertools.accumulate((1 + 2 * isinstance(step, HostCall) for step in program.steps), initial=0))
        steps: list[ProgramStep] = []
        pieces = itertools.count()
        for step in program.steps:
            match step:
                case Kernel():
                    tasks = [each for task in step.tasks for each in (task, lap(next(pieces), step.units))]
                    steps.append(dataclasses.replace(step, tasks=(lap(_BETWEEN, step.units), *tasks)))
                case HostCall():
                    steps += Kernel((lap(_BETWEEN),)), step, Kernel((lap(next(pieces)),))
                case Jump():
                    steps.append(dataclasses.replace(step, target=moved[step.target]))
                case _:
                    steps.append(step)
        rollbacks = tuple([(moved[savepoint], moved[entry]) for savepoint, entry in program.rollbacks])
        return dataclasses.replace(program, steps=tuple(steps), rollbacks=rollbacks)

    def run(self, host_call: Callable[[int], None], most_seconds: float) -> Timing | None:
        """None if a check failed, or the time ran out."""
        scratches = self.frame.scratches()
        for scratch in scratches:
            scratch[self._totals_at : self._end] = 0
        watches = [WatchRecord.from_buffer(scratch.data, self._watch_at) for scratch in scratches]
        allowed = int(min(most_seconds / self._tick(), _MOST_TICKS))
        for watch in watches:
            watch.deadline, watch.laps, watch.capacity = self._now() + allowed, 0, MOST_SPANS
        began, start = time.perf_counter_ns(), self._now()
        if not self.frame.run(host_call):
            return None
        ticks, seconds = self._now() - start, (time.perf_counter_ns() - began) / 1e9
        tick = min(self._tick(), seconds / max(ticks, 1))
        totals = np.stack([each[self._totals_at : self._end].view(np.int64).reshape(-1, 2) for each in scratches])
        logs = [self._log(scratch, watch.laps) for scratch, watch in zip(scratches, watches, strict=True)]
        blocks = np.maximum(list(map(self.frame.value_of, self._blocks)), 1)[self._step_of]
        runs, elapsed = totals[:, :_BETWEEN, 1].sum(0) // blocks, self._elapsed(totals[:, :_BETWEEN, 0])
        return Timing(began, ticks * tick, elapsed * tick, runs, _spans(logs, len(self._step_of), start, tick))

    def _tick(self) -> float:
        """In seconds."""
        return (time.perf_counter() - self._origin[1]) / max(self._now() - self._origin[0], 1)

    def _elapsed(self, busy: Array) -> Array:
        """A step lasts as long as its busiest thread works, and its pieces share that by the work that they took."""
        by_step = np.stack([np.bincount(self._step_of, each) for each in busy])
        return busy.sum(0) * (by_step.max(0) / np.maximum(by_step.sum(0), 1))[self._step_of]

    def _log(self, scratch: Array, laps: int) -> Array:
        """Rows of a piece and the time at which it ended."""
        log = scratch[self._log_at : self._totals_at].view(np.int64).reshape(-1, 2)[:laps].copy()
        log[:, 0] = (log[:, 0] - scratch.ctypes.data - self._totals_at) // ctypes.sizeof(TotalRecord)
        return log


def _spans(logs: list[Array], pieces: int, start: int, tick: float) -> Iterator[Span]:
    for thread, log in enumerate(logs):
        for (_, began), (piece, ended) in itertools.pairwise(log.tolist()):
            if piece < pieces:
                yield Span(piece, thread, (began - start) * tick, (ended - began) * tick)


@functools.cache
def _library() -> Library:
    with compiling():
        return Library(str(stopwatch_module()), host())
