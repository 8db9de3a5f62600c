"""Running one routine on the thread pool, for an eager op.

Such a routine reads its sizes from a record, which is its first operand, and its rows are jobs. So it is compiled once
for all shapes, and kept on disk by itself.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence

from rushlight._backends.compiling import compiling
from rushlight._backends.cpu.codegen.builder import Module
from rushlight._backends.cpu.runtime.entry_points import cached_library, load_driver
from rushlight._backends.cpu.runtime.frame import Frame
from rushlight._backends.cpu.runtime.loader import can_run_code
from rushlight._backends.cpu.runtime.table import Table
from rushlight._backends.loops.matmul.sized import SizedMultiply
from rushlight._backends.loops.program import FIRST_EXTERNAL, SCRATCH, Address, Kernel, Program, Task
from rushlight._core.storage import Array

_NAME = "routine"
_BLOCKS_PER_THREAD = 16


class Launcher:
    """A routine's machine code, and the frames that it runs in. Threads can share it."""

    def __init__(self, routine: SizedMultiply) -> None:
        self._routine = routine
        self._library = cached_library(repr(routine), self._module)
        self._address = self._library.address(_NAME)
        self._idle_frames: list[Frame] = []
        load_driver()  # now, while a fork waits

    def _module(self) -> Module:
        from rushlight._backends.cpu.codegen.matmul.sized import emit_sized_multiply

        module = Module()
        emit_sized_multiply(module.routine(_NAME), self._routine)
        return module

    def table(self, jobs: int, threads: int) -> Table:
        slots = FIRST_EXTERNAL + 1 + self._routine.arrays
        task = Task(_NAME, tuple(map(Address, (*range(FIRST_EXTERNAL, slots), SCRATCH))), jobs)
        blocks = min(jobs, threads * _BLOCKS_PER_THREAD) if threads > 1 else 1
        program = Program((Kernel((task,), blocks, blocks),), slots, 0, self._routine.scratch_bytes)
        return Table(program, {_NAME: self._address}, self._library)

    def run(self, table: Table, record: ctypes.Structure, arrays: Sequence[Array]) -> None:
        try:
            frame = self._idle_frames.pop()
        except IndexError:
            frame = Frame(table)
        frame.switch_to(table)
        frame.slots[FIRST_EXTERNAL:] = [ctypes.addressof(record), *map(_address_of, arrays)]
        frame.run()
        self._idle_frames.append(frame)


@functools.cache
def launcher_for(routine: SizedMultiply) -> Launcher | None:
    """None where the system forbids machine code."""
    with compiling():
        return Launcher(routine) if can_run_code() else None


def _address_of(array: Array) -> int:
    flags = array.flags
    if flags.forc and flags.writeable:  # a quarter of the cost of the general way
        return ctypes.addressof(ctypes.c_char.from_buffer(array if flags.c_contiguous else array.T))  # type: ignore[arg-type]
    return array.ctypes.data
