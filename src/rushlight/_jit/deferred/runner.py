"""Running batches: each recording is interpreted until that has cost as much as compiling it would."""

from __future__ import annotations

import collections
import warnings
from dataclasses import dataclass, field
from time import perf_counter

from rushlight._backends.cache import ExecutableCache, Throttle, compile_seconds
from rushlight._core.errors import CaptureError, KernelError
from rushlight._core.location import Location
from rushlight._core.storage import Storage
from rushlight._jit.deferred.batch import Batch
from rushlight._jit.deferred.compiling import Compiled
from rushlight._jit.deferred.interpreting import FlushFailure, interpret
from rushlight._jit.deferred.steps import Bundle, Number, Step
from rushlight._jit.problems import CompileWarning

_MOST_OVERLAP_PATTERNS = 8  # of one recording
_MOST_LINES = 10  # in a report


@dataclass(slots=True)
class DeferredStats:
    """What deferred mode has done so far."""

    flushes: int = 0
    """How often pending ops were run."""
    native_flushes: int = 0
    """How often that was one call of native code."""
    compiles: int = 0
    fallback_ops: tuple[str, ...] = ()
    """The ops in its plans that run on the reference evaluator."""
    native_seconds: float = 0.0
    compile_seconds: float = 0.0
    _lines: collections.Counter[Location | None] | None = field(default=None, repr=False)  # that needed values

    def _report(self, seconds: float) -> str:
        """What `rushlight run --report` prints of a run that took this long."""
        native, compiling = self.native_seconds, self.compile_seconds
        lines = [
            f"Rushlight: {native / seconds:.0%} of the time in native code ({native:.1f} s of {seconds:.1f} s)",
            f"  graphs compiled: {self.compiles}, in {compiling:.1f} s",
            f"  flushes: {self.flushes:,}, of which {self.native_flushes:,} ran natively",
        ]
        if self.fallback_ops:
            lines.append(f"  ops that compiled graphs leave to NumPy: {', '.join(self.fallback_ops)}")
        if self._lines:
            lines.append("  lines that forced a flush:")
            lines += [f"{count:12,}  {line or '(a library)'}" for line, count in self._lines.most_common(_MOST_LINES)]
        return "\n".join(lines)


class Recording:
    """A recording, for one way in which its inputs overlap, with what its runs so far have had in common."""

    def __init__(self, end: Step, numbers: list[float]) -> None:
        self.end = end
        self.runs = 0
        self.throttle = Throttle(limit=0)  # so that each compile is paid for in advance, by interpreting
        self.throttle.charge(compile_seconds(end.size))
        self.outputs: set[int] = set()
        self.numbers = numbers
        self.varying: set[int] = set()  # positions among the numbers
        self.is_compilable = True

    def observe(self, batch: Batch, wanted: dict[int, Storage]) -> None:
        self.runs += 1
        self.throttle.credit(self.end.cost)
        self.outputs.update(wanted)
        if batch.numbers != self.numbers:
            self.varying.update(at for at, number in enumerate(batch.numbers) if number != self.numbers[at])

    @property
    def is_worth_compiling(self) -> bool:
        return self.is_compilable and self.runs > 2 and self.throttle.is_open

    def compile(self, batch: Batch, computes_unused: bool) -> Compiled:
        self.throttle.charge(compile_seconds(self.end.size))
        steps, outputs = self.end.path(), self.outputs
        if computes_unused:
            read = {each.slot for step in steps for each in step.operands}
            outputs = outputs | (set(range(self.end.slots)) - read)
        # An optimizer's numbers are bound to change with its schedule.
        updates = (step for step in steps if type(step.op) is Bundle and step.written)
        self.varying.update(arg.position for step in updates for arg in step.args if type(arg) is Number)
        return Compiled(batch, steps, outputs, self.varying)


class Runner:
    """Runs the batches of one thread, and keeps their executables."""

    def __init__(self) -> None:
        self.stats = DeferredStats()
        self.computes_unused = False  # results, for the sake of a script that times them
        self.compiled: ExecutableCache[Compiled] = ExecutableCache()  # by recording

    def run(self, batch: Batch) -> bool:
        """Whether it ran natively."""
        recording, wanted = self._recording_of(batch), batch.wanted()
        compiled = self.compiled.get(recording)
        if compiled is None or not compiled.serves(batch, wanted):
            recording.observe(batch, wanted)
            compiled = self._compile(recording, batch) if recording.is_worth_compiling else None
        self.stats.flushes += 1
        try:
            if compiled is not None and self._run_natively(compiled, batch, wanted):
                return True
        except KernelError:  # so that the results and the writes are not lost
            interpret(batch, wanted)
            raise
        interpret(batch, wanted)
        return False

    def _recording_of(self, batch: Batch) -> Recording:
        recordings, overlaps = batch.step.recordings, batch.overlaps()
        recording = recordings.get(overlaps) or Recording(batch.step, batch.numbers)
        if len(recordings) < _MOST_OVERLAP_PATTERNS:
            recordings[overlaps] = recording
        return recording

    def _compile(self, recording: Recording, batch: Batch) -> Compiled | None:
        started, stats, compiled = perf_counter(), self.stats, None
        try:
            compiled = self.compiled.put(recording, recording.compile(batch, self.computes_unused))
        except (CaptureError, MemoryError):
            recording.is_compilable = False
        except Exception as error:
            recording.is_compilable = False
            reason = f"the compiler failed with {type(error).__name__}: {error}"
            message = f"the ops from this line on are interpreted, because {reason}"
            warnings.warn_explicit(message, CompileWarning, *(recording.end.first.location or ("<unknown>", 0)))
        else:
            stats.compiles += 1
            stats.fallback_ops = tuple(dict.fromkeys(stats.fallback_ops + compiled.executable.fallback_ops))
        stats.compile_seconds += perf_counter() - started
        return compiled

    def _run_natively(self, compiled: Compiled, batch: Batch, wanted: dict[int, Storage]) -> bool:
        succeeded, started = None, perf_counter()
        try:
            outputs = compiled.prepare(batch, wanted)
            succeeded = compiled.binding.run()
            del outputs
        except MemoryError:  # before any input was written. Interpreting holds fewer results at once.
            succeeded = False
        except KernelError:
            succeeded = False
            raise
        finally:
            if not succeeded:
                for storage in wanted.values():
                    storage.memory, storage._address = None, 0
            if succeeded is not False:
                batch.release(wanted, None if succeeded else FlushFailure())
        self.stats.native_seconds += perf_counter() - started
        self.stats.native_flushes += succeeded
        return succeeded
