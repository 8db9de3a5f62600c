"""The report that `explain` gives: figures to read, text to print, and a trace to save."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rushlight._core.printing import printable
from rushlight._jit.dynamic.sizing import SizeGuard
from rushlight._jit.replay.recompiles import Compile

_MOST_LINES = 3
_SHOWN = 20


class KernelProfile(NamedTuple):
    """All the runs, in one call, of the kernels that are alike in kind, ops, shapes and source lines."""

    kind: str
    ops: tuple[str, ...]
    shapes: str
    lines: tuple[str, ...]
    runs: int
    seconds: float | None
    share: float | None
    gflops: float | None
    modules: tuple[str, ...] = ()
    """The paths of the innermost modules that called its ops, such as `encoder.layers.0.linear1`."""


class ModuleProfile(NamedTuple):
    """The time of a module's kernels, forward and backward, with those of the modules inside it."""

    path: str
    seconds: float
    share: float


class Event(NamedTuple):
    kernel: KernelProfile
    modules: tuple[str, ...]
    thread: int
    start: float
    seconds: float


@dataclass(frozen=True, repr=False)
class Report:
    """How a compiled function runs. It prints its slowest kernels; `text(None)` has them all."""

    name: str
    calls: int
    native_calls: int
    compiles: Sequence[Compile]
    eager_reasons: Sequence[str]
    fallback_ops: Sequence[str] = ()
    kernels: Sequence[KernelProfile] = ()
    """Of the plan that has taken the most time, the slowest first."""
    seconds: float | None = None
    """One run of that plan, without the Python around it."""
    arena_bytes: int = 0
    scratch_bytes: int = 0
    notes: Sequence[str] = ()
    guards: Sequence[SizeGuard] = ()
    """What that plan needs of its sizes, if any is dynamic."""
    modules: Sequence[ModuleProfile] = ()
    """The slowest first."""
    _events: Sequence[Event] = ()

    def __repr__(self) -> str:
        return self.text()

    def text(self, kernels: int | None = _SHOWN) -> str:
        """The report, with at most this many kernels and modules."""
        return "\n".join(printable(line.rstrip()) for line in self._lines(kernels))

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Write one run, thread by thread, as JSON for Perfetto or chrome://tracing."""
        events = [
            {
                "name": " ".join(kernel.ops),
                "cat": kernel.kind,
                "ph": "X",
                "pid": 0,
                "tid": thread,
                "ts": start * 1e6,
                "dur": seconds * 1e6,
                "args": {"shapes": kernel.shapes, "source": kernel.lines, "modules": modules},
            }
            for kernel, modules, thread, start, seconds in self._events
        ]
        title = {"name": "process_name", "ph": "M", "pid": 0, "args": {"name": self.name}}
        with open(path, "w", encoding="ascii") as file:
            json.dump({"traceEvents": [title, *events], "displayTimeUnit": "ns"}, file)

    def _lines(self, most: int | None) -> Iterator[str]:
        yield f"{self.name}: {self.native_calls} of {self.calls} calls ran in native code"
        yield from (f"Compiled in call {call}, because {cause}" for call, cause in self.compiles)
        yield from (f"Was not replayed, because {reason}" for reason in self.eager_reasons)
        yield from self.notes
        if self.guards:
            yield "Serves all sizes with"
            yield from (f"  {condition}  (at {line})" if line else f"  {condition}" for condition, line in self.guards)
        if not self.kernels:
            return
        yield f"Fell back to NumPy or Python: {', '.join(self.fallback_ops) or 'nothing'}"
        yield f"Memory: an arena of {_size(self.arena_bytes)}, and {_size(self.scratch_bytes)} of scratch a thread"
        if self.seconds is not None:
            yield f"Time: {self.seconds * 1e6:,.1f} us"
        yield ""
        yield f"{'us':>10} {'share':>6} {'GFLOP/s':>7} {'runs':>5}  kernel"
        shown = self.kernels[:most]
        for each in shown:
            figures = _figures(each.seconds, each.share, each.gflops, each.runs)
            yield f"{figures}  {each.kind}: {' '.join(each.ops)}  {each.shapes}"
            if each.modules:
                others = len(each.modules) - _MOST_LINES
                yield f"{'':35}in {', '.join(each.modules[:_MOST_LINES])}{f' and {others} more' * (others > 0)}"
            yield from (f"{'':35}{line}" for line in each.lines[:_MOST_LINES])
            if len(each.lines) > _MOST_LINES:
                yield f"{'':35}and {len(each.lines) - _MOST_LINES} more"
        if rest := self.kernels[len(shown) :]:
            seconds, share = sum(each.seconds or 0 for each in rest), sum(each.share or 0 for each in rest)
            yield f"{_figures(seconds, share, None, sum(each.runs for each in rest))}  {len(rest)} more"
        if self.modules:
            yield ""
            yield f"{'us':>10} {'share':>6}  module"
            yield from (f"{seconds * 1e6:10,.1f} {share:6.1%}  {path}" for path, seconds, share in self.modules[:most])


def _figures(seconds: float | None, share: float | None, gflops: float | None, runs: int) -> str:
    time = f"{seconds * 1e6:10,.1f} {share or 0:6.1%}" if seconds else ""
    return f"{time:17} {f'{gflops:.1f}' if gflops else '':>7} {runs:5}"


def _size(nbytes: int) -> str:
    return f"{nbytes / 2**20:,.1f} MiB" if nbytes >= 2**20 else f"{nbytes / 2**10:.1f} KiB"
