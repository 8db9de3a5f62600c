"""`rushlight run --report`: where all of the wall time went, and the three changes that would save most."""

from __future__ import annotations

import atexit
import collections
import os
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from time import perf_counter

from rushlight._backends.compiling import compiling_threads
from rushlight._core.location import IMPORTED_AT, Location
from rushlight._core.printing import printable
from rushlight._jit.deferred.stats import DeferredStats
from rushlight.cli._activities import Activity, Part, Setting, activity_of
from rushlight.cli._sampling import Sampler, Stack

Row = tuple[float | None, str]  # a line of the report, and its seconds if it has any

_MOST_CHANGES, _MOST_FLUSHES = 3, 5
_OPS = Part.RECORDING, Part.NUMPY, Part.NATIVE, Part.COMPILING
_FOR_PARTS = {
    Part.IMPORTS: "Import this only where it is needed.",
    Part.DATA: "Give the DataLoader workers, or prepare the data once and index whole batches.",
    Part.PYTHON: "This is plain Python or a library. Do it on whole tensors, or move it out of the loop.",
    Part.COMPILING: "This is compiling. Keep the cache between runs, and the steps alike in their ops.",
    Part.NATIVE: "This is native code, so only less work helps. rushlight.profiler shows its kernels.",
    Part.WAITING: "This waits for a thread, a process or a socket. Do other work meanwhile.",
}
_FOR_SETTINGS = {
    Setting.OP_BY_OP: "This function's ops go through Python one by one. Put them under torch.compile, or batch them.",
    Setting.READ: "This forces a flush, which ends a graph. Read values less often, and after the optimizer's step.",
    Setting.REPLAY: "This is the Python around a compiled function's replays. Do more in each call.",
    Setting.NOT_REPLAYED: "This compiled function is not replayed. Its warning, or torch.explain, says why.",
    Setting.FALLBACK: "A compiled graph leaves an op to NumPy or Python here. Write it in other ops.",
    Setting.WORKERS: "This waits for the DataLoader's workers. Add more, or make them persistent.",
}
_LAST_RESORTS = _FOR_PARTS[Part.NATIVE], _FOR_PARTS[Part.WAITING]


class Report:
    """The accounts of a run. `stats` are deferred mode's, if it is on."""

    def __init__(self) -> None:
        self.stats: DeferredStats | None = None
        self.seconds: dict[Activity, float] = collections.defaultdict(float)
        self._samples = 0
        self._main, self._process = threading.get_ident(), os.getpid()

    def print_at_exit(self) -> None:
        """That is after the program's threads have ended, and its traceback has been printed."""
        before = max(time.thread_time(), (time.time_ns() - IMPORTED_AT) / 1e9)  # Python's own start is all work
        self.seconds[Activity(Part.IMPORTS, Setting.OP_BY_OP, None, None)] = before
        started, sampler = perf_counter() - before, Sampler(self.note)

        @atexit.register
        def finish() -> None:
            if os.getpid() == self._process:
                sampler.stop()
                vars(sys)["_rushlight_report"] = _Printout(self._parts(), list(self._details()), started)

    def note(self, stacks: Mapping[int, Stack], seconds: float) -> bool:
        """Divide the time among the main thread and those that run ops or that it waits for. True if others work."""
        self._samples += 1
        compiling = compiling_threads()
        found = {thread: activity_of(stack, thread in compiling) for thread, stack in stacks.items()}
        main = found.pop(self._main, None)
        others = [each for each in found.values() if each.setting is not Setting.POOL and each.part is not Part.WAITING]
        if main is None or main.part is Part.WAITING:
            busy = others or ([main] if main else [])
        else:
            busy = [main, *(each for each in others if each.part in _OPS)]
        for each in busy:
            self.seconds[each] += seconds / len(busy)
        return bool(others)

    def _parts(self) -> list[Row]:
        return [(sum(t for each, t in self.seconds.items() if each.part is part), part.value) for part in Part]

    def _details(self) -> Iterator[Row]:
        yield None, f"From {self._samples:,} samples, so a share may be off by {max(self._samples, 1) ** -0.5:.0%}."
        if (stats := self.stats) is not None:
            flushes = f"flushes: {stats.flushes:,}, of which {stats.native_flushes:,} ran natively"
            yield None, f"Deferred mode: graphs compiled: {stats.compiles}; {flushes}"
            if stats.fallback_ops:
                yield None, f"Ops that compiled graphs leave to NumPy: {', '.join(stats.fallback_ops)}"
            if stats._lines:
                yield None, "Lines that forced a flush:"
                for line, count in stats._lines.most_common(_MOST_FLUSHES):
                    yield None, f"{count:16,}  {line or '(a library)'}"
        if changes := self._changes()[:_MOST_CHANGES]:
            yield None, "The changes that would save most, each with the time at stake:"
        for seconds, advice, line in changes:
            yield seconds, str(line)
            yield None, f"{'':18}{advice}"

    def _changes(self) -> list[tuple[float, str, Location]]:
        """A change that concerns a whole function has all of that's time, and the line that takes the most of it."""
        groups: dict[tuple[str, Location | None], dict[Location, float]] = collections.defaultdict(dict)
        for activity, seconds in self.seconds.items():
            if activity.line is not None:
                advice, place = _remedy(activity)
                groups[advice, place][activity.line] = groups[advice, place].get(activity.line, 0) + seconds
        found = [(sum(lines.values()), key[0], max(lines, key=lines.__getitem__)) for key, lines in groups.items()]
        return sorted(found, key=lambda each: (each[1] in _LAST_RESORTS, -each[0]))


class _Printout:
    """It is printed when Python clears `sys`, its last module, since freeing all the rest takes time too.

    No global is left by then.
    """

    def __init__(self, parts: Sequence[Row], details: Sequence[Row], started: float) -> None:
        encoding = getattr(sys.__stderr__, "encoding", None) or "ascii"
        rows = [(seconds, printable(text).encode(encoding, "backslashreplace")) for seconds, text in (*parts, *details)]
        self._parts, self._details = rows[: len(parts)], rows[len(parts) :]
        self._started, self._ended, self._clock, self._write = started, perf_counter(), perf_counter, os.write

    def __del__(self) -> None:
        now = self._clock()
        wall = now - self._started
        lines = [b"Rushlight: where %.2f s went" % wall]
        for seconds, text in (*self._parts, (now - self._ended, b"exiting"), *self._details):
            lines.append(text if seconds is None else b"%9.2f s %3.0f%%  %s" % (seconds, 100 * seconds / wall, text))
        self._write(2, b"\n".join(lines) + b"\n")


def _remedy(activity: Activity) -> tuple[str, Location | None]:
    """The advice, and the place that it is for: a line, a function, or the whole program."""
    part, setting, line, function = activity
    if part is Part.COMPILING:
        return _FOR_PARTS[part], None
    if part in _FOR_PARTS and not (part is Part.DATA and setting is Setting.WORKERS):
        return _FOR_PARTS[part], function if part is Part.PYTHON else line
    if setting in (Setting.READ, Setting.REPLAY, Setting.FALLBACK, Setting.WORKERS):
        return _FOR_SETTINGS[setting], line
    return _FOR_SETTINGS.get(setting, _FOR_SETTINGS[Setting.OP_BY_OP]), function
