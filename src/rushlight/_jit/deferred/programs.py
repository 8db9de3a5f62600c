"""Running batches: each recording is interpreted until that has cost as much as compiling it would."""

from __future__ import annotations

import collections
import warnings
from dataclasses import dataclass, field
from time import perf_counter

from rushlight._core.errors import CaptureError
from rushlight._core.location import Location
from rushlight._core.storage import Storage
from rushlight._jit.deferred.batch import Batch
from rushlight._jit.deferred.compiling import Compiled
from rushlight._jit.deferred.interpreting import Failure, interpret
from rushlight._jit.deferred.steps import Bundle, Number, Step
from rushlight._jit.problems import CompileWarning

# What compiling is taken to cost.
_SECONDS_PER_PLAN = 0.1
_SECONDS_PER_OP = 5e-4

_MOST_PLANS = 48
_MOST_PROGRAMS_OF_A_RECORDING = 8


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


class Recording:
    """A recording, for one way in which its inputs overlap, with what its runs so far have had in common."""

    def __init__(self, end: Step, numbers: list[float]) -> None:
        self.end = end
        self.runs = 0
        self.spent = 0.0  # on interpreting, since it was last compiled
        self.outputs: set[int] = set()
        self.numbers = numbers
        self.varying: set[int] = set()  # positions among the numbers
        self.compiled: Compiled | None = None
        self.is_compilable = True

    def observe(self, batch: Batch, wanted: dict[int, Storage]) -> None:
        self.runs += 1
        self.spent += self.end.cost
        self.outputs.update(wanted)
        if batch.numbers != self.numbers:
            self.varying.update(at for at, number in enumerate(batch.numbers) if number != self.numbers[at])

    @property
    def has_paid(self) -> bool:
        price = _SECONDS_PER_PLAN + self.end.size * _SECONDS_PER_OP
        return self.is_compilable and self.runs > 2 and self.spent > price

    def compile(self, batch: Batch, computes_unused: bool) -> Compiled:
        steps, outputs = self.end.path(), self.outputs
        if computes_unused:
            read = {each.slot for step in steps for each in step.operands}
            outputs = outputs | (set(range(self.end.slots)) - read)
        # An optimizer's numbers are bound to change with its schedule.
        updates = (step for step in steps if type(step.op) is Bundle and step.written)
        self.varying.update(arg.position for step in updates for arg in step.args if type(arg) is Number)
        self.compiled = Compiled(batch, steps, outputs, self.varying)
        return self.compiled


class Runner:
    """Runs the batches of one thread, and keeps their plans."""

    def __init__(self) -> None:
        self.stats = DeferredStats()
        self.computes_unused = False  # results, for the sake of a script that times them
        self.with_plans: dict[Recording, None] = {}  # the latest to run is last

    def run(self, batch: Batch) -> bool:
        """Whether it ran natively."""
        program, wanted = self._program_of(batch), batch.wanted()
        if program.compiled is None or not program.compiled.serves(batch, wanted):
            program.observe(batch, wanted)
            if program.has_paid:
                self._compile(program, batch)
        self.stats.flushes += 1
        compiled = program.compiled
        if compiled is not None and compiled.serves(batch, wanted) and self._run_natively(compiled, batch, wanted):
            self.with_plans[program] = self.with_plans.pop(program, None)
            return True
        interpret(batch, wanted)
        return False

    def _program_of(self, batch: Batch) -> Recording:
        programs, overlaps = batch.step.programs, batch.overlaps()
        program = programs.get(overlaps) or Recording(batch.step, batch.numbers)
        if len(programs) < _MOST_PROGRAMS_OF_A_RECORDING:
            programs[overlaps] = program
        return program

    def _compile(self, program: Recording, batch: Batch) -> None:
        started, stats = perf_counter(), self.stats
        program.spent = 0.0
        try:
            plan = program.compile(batch, self.computes_unused).plan
        except (CaptureError, MemoryError):
            program.is_compilable = False
        except Exception as error:
            program.is_compilable = False
            reason = f"the compiler failed with {type(error).__name__}: {error}"
            message = f"the ops from this line on are interpreted, because {reason}"
            warnings.warn_explicit(message, CompileWarning, *(program.end.first.location or ("<unknown>", 0)))
        else:
            self.with_plans[program] = None
            if len(self.with_plans) > _MOST_PLANS:
                oldest = next(iter(self.with_plans))
                oldest.compiled = None
                del self.with_plans[oldest]
            stats.compiles += 1
            stats.fallback_ops = tuple(dict.fromkeys(stats.fallback_ops + plan.fallback_ops))
        stats.compile_seconds += perf_counter() - started

    def _run_natively(self, compiled: Compiled, batch: Batch, wanted: dict[int, Storage]) -> bool:
        succeeded, started = None, perf_counter()
        try:
            outputs = compiled.prepare(batch, wanted)
            succeeded = compiled.run()
            del outputs
        except MemoryError:  # before any input was written. Interpreting holds fewer results at once.
            succeeded = False
        finally:
            if not succeeded:
                for storage in wanted.values():
                    storage.memory, storage._address = None, 0
            if succeeded is not False:
                batch.release(wanted, None if succeeded else Failure())
        self.stats.native_seconds += perf_counter() - started
        self.stats.native_flushes += succeeded
        return succeeded
