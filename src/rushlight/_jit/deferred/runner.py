"""Running batches: each program is interpreted until that has cost as much as compiling it would."""

from __future__ import annotations

import itertools
import operator
import warnings
from collections.abc import Hashable, Sequence
from time import perf_counter
from typing import Any

from rushlight._backends.cache import ExecutableCache
from rushlight._backends.compiling import claiming
from rushlight._core import dtypes
from rushlight._core.errors import CaptureError, KernelError
from rushlight._core.interruptions import tracing_unasked
from rushlight._core.layout import Layout
from rushlight._core.location import user_location
from rushlight._core.storage import Storage, unflushed
from rushlight._jit.deferred.batch import FIELDS, Batch, Overlaps, Window
from rushlight._jit.deferred.compiling import Compiled, Launch
from rushlight._jit.deferred.interpreting import interpret
from rushlight._jit.deferred.pacing import Pace
from rushlight._jit.deferred.patterns import split, split_layout
from rushlight._jit.deferred.programs import Operands, Program, Recording
from rushlight._jit.deferred.stats import DeferredStats
from rushlight._jit.deferred.steps import Step
from rushlight._jit.problems import CompileWarning

_MOST_PROGRAMS = 256  # that have executables
_MOST_VARIANTS = 8  # executables of one program
_MOST_WORDS = 1 << 20  # in the keys of the recordings that are remembered, and again in those of the programs

_layout_of, _kind_of, _sizes_of = operator.itemgetter(1), operator.attrgetter("kind"), operator.attrgetter("sizes")
_flattened = itertools.chain.from_iterable


class Runner:
    """Keeps the programs and the executables of all threads. It takes no lock: a race only repeats some work."""

    def __init__(self) -> None:
        self.computes_unused = False  # results, for the sake of a script that times them
        self.compiled: ExecutableCache[list[Compiled]] = ExecutableCache(_MOST_PROGRAMS)  # by program, oldest first
        self.programs: dict[Hashable, Program] = {}
        self.recordings: dict[Hashable, Recording] = {}
        self._program_words = self._recording_words = 0

    def run(self, batch: Batch, stats: DeferredStats, pace: Pace) -> None:
        log, inputs = batch.log, list(batch.inputs)
        steps, operands, layouts = tuple(log[::FIELDS]), tuple(log[1::FIELDS]), tuple(map(_layout_of, inputs))
        key = steps, operands, layouts, batch.overlaps(inputs), dtypes.get_default_dtype()
        recording = self.recordings.get(key) or self._new_recording(*key)
        program, numbers = recording.program, list(_flattened(log[2::FIELDS]))
        wanted = {storage.slot: storage for storage in batch.wanted()}
        program.runs += 1
        compiled, launch = self._serving(recording, numbers, wanted)
        if compiled is None:
            program.observe(recording, numbers, list(wanted))
            pace.savings += recording.cost
            if program.is_worth_compiling(pace.savings):
                pace.savings -= program.throttle.debt
                self._compile(batch, recording, numbers, stats)
                if batch not in unflushed:
                    return
                compiled, launch = self._serving(recording, numbers, wanted)
        pace.settle(batch, recording.cost, program.runs, compiled is not None, not program.is_compilable)
        stats.flushes += 1
        try:
            if compiled is not None and _ran_natively(compiled, launch, batch, inputs, numbers, wanted, stats):
                return
        except KernelError:  # so that the results and the writes are not lost
            interpret(batch, recording, inputs, wanted)
            raise
        interpret(batch, recording, inputs, wanted)

    def _serving(self, recording: Recording, numbers: Sequence[float], wanted: dict[int, Storage]) -> tuple[Any, Any]:
        for compiled in self.compiled.get(recording.program) or ():
            launch = compiled.launch_of(recording)
            if launch is not None and compiled.serves(numbers, wanted):
                return compiled, launch
        return None, None

    def _new_recording(
        self, steps: Sequence[Step], operands: Operands, layouts: Sequence[Layout], overlaps: Overlaps, dtype: Any
    ) -> Recording:
        patterns, sizes = [], list[int]()
        for each in layouts:
            pattern, own = each.split or split_layout(each)
            patterns.append(pattern)
            sizes += own
        groups = tuple([tuple([(number, split(apart, sizes)) for number, apart in group]) for group in overlaps])
        sizes += _flattened(map(_sizes_of, steps))
        key = tuple(map(_kind_of, steps)), operands, tuple(patterns), groups, dtype
        program = self.programs.get(key) or self._new_program(key)
        self._recording_words += len(steps) + len(layouts) + len(sizes) + 64
        if self._recording_words > _MOST_WORDS:
            self.recordings, self._recording_words = {}, 0
        recording = Recording(program, steps, layouts, overlaps, tuple(sizes))
        self.recordings[steps, program.operands, layouts, overlaps, dtype] = recording
        return recording

    def _new_program(self, key: tuple[Any, ...]) -> Program:
        self._program_words += 16 * len(key[0]) + 256
        if self._program_words > _MOST_WORDS:
            kept = set(self.compiled)
            self.programs = {key: each for key, each in list(self.programs.items()) if each in kept}
            self.recordings, self._program_words, self._recording_words = {}, 0, 0
        return self.programs.setdefault(key, Program(key[0], key[1]))

    def _compile(self, batch: Batch, recording: Recording, numbers: Sequence[float], stats: DeferredStats) -> None:
        program, started = recording.program, perf_counter()
        with claiming(program) as is_mine:
            if not is_mine:
                return
            with batch.set_aside(), tracing_unasked():
                compiled = self._attempt(recording, numbers)
                if compiled is None and program.is_compilable:
                    compiled = self._attempt(recording, numbers)
            if compiled is not None:
                others = [each for each in self.compiled.get(program) or () if each.launch_of(recording) is None]
                self.compiled.put(program, [*others[1 - _MOST_VARIANTS :], compiled])
                program.note_compile(len(others))
                stats.compiles += 1
                stats.fallback_ops = tuple(dict.fromkeys(stats.fallback_ops + compiled.executable.fallback_ops))
        stats.compile_seconds += perf_counter() - started

    def _attempt(self, recording: Recording, numbers: Sequence[float]) -> Compiled | None:
        """A failure with symbols leaves the program to be compiled for fixed sizes, and one with none ends that too."""
        program, samples = recording.program, recording.program.samples_ending_with(recording.sizes)
        outputs = set(program.outputs)
        if self.computes_unused:
            outputs.update(slot for slot in program.unread if recording.layout_at(slot) is not None)
        try:
            return Compiled(recording, samples, numbers, outputs, program.varying.union(program.scheduled))
        except Exception as error:
            program.takes_sizes, program.is_compilable = False, len(samples) > 1
            if not isinstance(error, (CaptureError, MemoryError)):
                outcome = "compiled for each size" if program.is_compilable else "interpreted"
                reason = f"the compiler failed with {type(error).__name__}: {error}"
                message = f"the ops up to this line are {outcome}, because {reason}"
                warnings.warn_explicit(message, CompileWarning, *(user_location() or ("<unknown>", 0)))
        return None


def _ran_natively(
    compiled: Compiled,
    launch: Launch,
    batch: Batch,
    inputs: Sequence[Window],
    numbers: Sequence[float],
    wanted: dict[int, Storage],
    stats: DeferredStats,
) -> bool:
    succeeded, started = None, perf_counter()
    try:
        succeeded = compiled.run(launch, inputs, numbers, wanted)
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
            batch.release(list(wanted.values()))
    stats.native_seconds += perf_counter() - started
    stats.native_flushes += succeeded
    return succeeded


shared = Runner()
