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
from rushlight._jit.deferred.interpreting import Failure, interpret, last_uses
from rushlight._jit.deferred.steps import Bundle, Number, Operand, Step, leaves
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


class Program:
    """A recording, for one way in which its inputs overlap, with what its runs so far have had in common."""

    def __init__(self, end: Step, numbers: list[float]) -> None:
        self.end = end
        self.steps = end.path()
        self.frees = last_uses(self.steps)
        self.runs = 0
        self.spent = 0.0  # on interpreting, since it was last compiled
        self.outputs: set[int] = set()
        self.numbers = numbers
        # Those of an optimizer are bound to change with its schedule.
        bundles = (step for step in self.steps if type(step.op) is Bundle and step.written)
        self.varying = {arg.position for step in bundles for arg in step.args if type(arg) is Number}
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

    def unused(self) -> set[int]:
        """The results that no step reads."""
        read = {each.slot for step in self.steps for each in leaves(step.args) if type(each) is Operand}
        return set(range(self.end.slots)) - read


class Runner:
    """Runs the batches of one thread, and keeps their plans."""

    def __init__(self) -> None:
        self.stats = DeferredStats()
        self.computes_unused = False  # results, for the sake of a script that times them
        self.with_plans: dict[Program, None] = {}  # the latest to run is last

    def run(self, batch: Batch) -> bool:
        """Whether it ran natively. If it is interrupted while compiling, the batch stays pending."""
        program, wanted = self._program_of(batch), batch.wanted()
        if program.compiled is None or not program.compiled.serves(batch, wanted):
            program.observe(batch, wanted)
            if program.has_paid:
                self._compile(program, batch)
        self.stats.flushes += 1
        compiled = program.compiled
        if compiled is not None and compiled.serves(batch, wanted) and self._run_natively(compiled, batch, wanted):
            self.with_plans[program] = self.with_plans.pop(program)
            return True
        interpret(batch, program.steps, program.frees, wanted)
        return False

    def _program_of(self, batch: Batch) -> Program:
        programs, overlaps = batch.step.programs, batch.overlaps()
        program = programs.get(overlaps) or Program(batch.step, batch.numbers)
        if len(programs) < _MOST_PROGRAMS_OF_A_RECORDING:
            programs[overlaps] = program
        return program

    def _compile(self, program: Program, batch: Batch) -> None:
        started, stats = perf_counter(), self.stats
        outputs = program.outputs | program.unused() if self.computes_unused else program.outputs
        try:
            program.compiled = Compiled(batch, program.steps, outputs, program.varying)
        except (CaptureError, MemoryError):
            program.is_compilable = False
        except Exception as error:
            program.is_compilable = False
            reason = f"the compiler failed with {type(error).__name__}: {error}"
            message = f"the ops from this line on are interpreted, because {reason}"
            warnings.warn_explicit(message, CompileWarning, *(program.steps[0].location or ("<unknown>", 0)))
        else:
            program.spent = 0.0
            self.with_plans[program] = None
            if len(self.with_plans) > _MOST_PLANS:
                oldest = next(iter(self.with_plans))
                oldest.compiled = None
                del self.with_plans[oldest]
            stats.compiles += 1
            stats.fallback_ops = tuple(dict.fromkeys(stats.fallback_ops + program.compiled.plan.fallback_ops))
        stats.compile_seconds += perf_counter() - started

    def _run_natively(self, compiled: Compiled, batch: Batch, wanted: dict[int, Storage]) -> bool:
        started, succeeded = perf_counter(), None
        try:
            outputs = compiled.prepare(batch, wanted)
            batch.is_flushed = True
            started = perf_counter()
            succeeded = compiled.run()
            del outputs
        finally:
            if not succeeded:
                for storage in wanted.values():
                    storage.memory, storage._address = None, 0
            if succeeded is not False and batch.is_flushed:
                batch.release(wanted, Failure())
        self.stats.native_seconds += perf_counter() - started
        self.stats.native_flushes += succeeded
        return succeeded
