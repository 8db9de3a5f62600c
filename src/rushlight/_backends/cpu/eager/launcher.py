"""Running one routine on the thread pool, for an eager op.

Such a routine reads its sizes from a record, which is its first operand, and its rows are jobs. So it is compiled once
for all shapes, and kept on disk by itself.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from rushlight._backends.cpu.codegen.target import Target
from rushlight._backends.cpu.eager import loading
from rushlight._backends.cpu.runtime import disk_cache
from rushlight._backends.cpu.runtime.frame import Frame, LoadedProgram
from rushlight._backends.cpu.runtime.image import Symbol
from rushlight._backends.cpu.runtime.loader import Library, can_run_code
from rushlight._backends.cpu.runtime.table import Table
from rushlight._backends.loops.program import FIRST_EXTERNAL, SCRATCH, Address, Kernel, Program, Routine, Task
from rushlight._core.storage import Array

_NAME = "routine"
_BLOCKS_PER_THREAD = 16


class SizedRoutine(Protocol):
    """A hashable description, whose `repr` tells it from any other.

    Its operands are its record, `arrays` arrays and the thread's scratch memory.
    """

    @property
    def arrays(self) -> int: ...

    @property
    def scratch_bytes(self) -> int: ...


class Launcher:
    """A routine's machine code, and the frames that it runs in. Threads can share it."""

    def __init__(self, routine: SizedRoutine, target: Target) -> None:
        self._routine = routine
        self._library = Library(_object_code(routine, target), target)
        self._address = self._library.address(_NAME)
        self._loaded = LoadedProgram(*self._program(jobs=1, threads=1), self._library)
        self._idle_frames: list[Frame] = []

    def prepare(self, record: ctypes.Structure, jobs: int, threads: int) -> Launch:
        return Launch(self, Table(*self._program(jobs, threads)), record, ctypes.addressof(record))

    def run(self, launch: Launch, arrays: Sequence[Array]) -> None:
        try:
            frame = self._idle_frames.pop()
        except IndexError:
            frame = self._loaded.frame()
        frame.switch_to(launch.table)
        frame.slots[FIRST_EXTERNAL:] = [launch.record_address, *map(_address_of, arrays)]
        frame.run(_no_host_call)
        self._idle_frames.append(frame)

    def _program(self, jobs: int, threads: int) -> tuple[Program, dict[Routine, int]]:
        symbol, slots = Symbol(0, _NAME, jobs, 0), FIRST_EXTERNAL + 1 + self._routine.arrays
        task = Task(symbol, tuple(map(Address, (*range(FIRST_EXTERNAL, slots), SCRATCH))))
        blocks = min(jobs, threads * _BLOCKS_PER_THREAD) if threads > 1 else 1
        kernel = Kernel((task,), blocks, blocks, parallel=True)
        return Program((kernel,), slots, 0, self._routine.scratch_bytes), {symbol: self._address}


class Launch(NamedTuple):
    """A routine with its sizes."""

    launcher: Launcher
    table: Table
    record: ctypes.Structure
    record_address: int


@functools.cache
def launcher_for(routine: SizedRoutine, target: Target) -> Launcher | None:
    """None where the system forbids machine code."""
    with loading:
        return Launcher(routine, target) if can_run_code() else None


def _object_code(routine: SizedRoutine, target: Target) -> bytes:
    def emit() -> bytes:
        from rushlight._backends.cpu.codegen.routines import emit_alone

        return target.emit_object(emit_alone(routine, _NAME, target))

    return disk_cache.object_code(target, repr(routine), emit)


def _address_of(array: Array) -> int:
    flags = array.flags
    if flags.forc and flags.writeable:  # a quarter of the cost of the general way
        return ctypes.addressof(ctypes.c_char.from_buffer(array if flags.c_contiguous else array.T))  # type: ignore[arg-type]
    return array.ctypes.data


def _no_host_call(index: int) -> None:
    raise AssertionError("a lone routine calls no Python")
