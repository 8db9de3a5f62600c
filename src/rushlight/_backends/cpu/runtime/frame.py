"""The state of a program's run."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from rushlight._backends.cpu.codegen.driver_records import FrameRecord, Outcome, Region
from rushlight._backends.cpu.runtime.allocation import bytes_at, whole_lines
from rushlight._backends.cpu.runtime.arenas import IDLE, Arena
from rushlight._backends.cpu.runtime.pool import Pool, shared_pool
from rushlight._backends.cpu.runtime.table import Table, word_of
from rushlight._backends.loops.formulas import Computed, Number, fixed
from rushlight._backends.loops.program import ARENA, FIRST_EXTERNAL, Address
from rushlight._core.storage import Array

FIRST_BUFFER = FIRST_EXTERNAL * ctypes.sizeof(ctypes.c_uint64)
"""Where the caller's slots begin, in bytes."""


class Frame:
    """For one run at a time. Different frames can run at once, from different threads.

    The slots from `FIRST_EXTERNAL` on hold the addresses of `arrays`, by slot, and those that the caller fills in. They
    and `sizes` keep their values between runs. Each run borrows one of `arenas`.
    """

    def __init__(self, table: Table, arrays: Mapping[int, Array] | None = None) -> None:
        self._arrays = arrays or {}
        self._driver = table.driver
        self._pool: Pool | None = None
        self._arena: Arena | None = None  # while a run is paused
        self.arenas = IDLE

        self.slots = (ctypes.c_uint64 * max(table.program.slots, FIRST_EXTERNAL))()
        for slot, array in self._arrays.items():
            self.slots[slot] = array.ctypes.data
        self.sizes = (ctypes.c_int64 * table.program.symbols)()
        self._record = FrameRecord(slots=ctypes.addressof(self.slots), sizes=ctypes.addressof(self.sizes), threads=1)
        self._record.begins_with_gil = self._begins_with_gil = not table.is_always_parallel
        self._address = ctypes.addressof(self._record)
        self._table, self._is_parallel = table, table.is_parallel
        self._words = table.words[:] if table.program.symbols else table.words
        self._record.table = self._words.buffer_info()[0]

    def value_of(self, number: Number) -> int:
        """In the latest run."""
        return self._words[word_of(number)] if isinstance(number, Computed) else number

    def view(self, address: Address, nbytes: int) -> NDArray[np.uint8]:
        """The bytes at an address, without a copy. The arena's are there only during a host call."""
        offset = self.value_of(address.offset)
        if address.slot == ARENA and nbytes:
            assert self._arena is not None
            return self._arena.memory[Region.VALUES].array[offset : offset + nbytes]
        return bytes_at(self.slots[address.slot] + offset, nbytes) if nbytes else np.empty(0, np.uint8)

    def run(self, host_call: Callable[[int], None] | None = None) -> bool:
        """Run the program from its first step. False means that a routine failed a check, and no later step ran."""
        if self._is_parallel and shared_pool() is not self._pool:
            self._join(shared_pool())
        try:
            arena = self.arenas.pop()
        except IndexError:
            arena = Arena()
        try:
            begin = self._driver.begin if self._begins_with_gil else self._driver.resume
            outcome = begin(self._address, arena.address)
            return not outcome or self._resume(outcome, arena, host_call)  # FINISHED is zero
        except BaseException:
            self._roll_back()
            raise
        finally:
            self._arena = None
            self.arenas.append(arena)

    def _resume(self, outcome: int, arena: Arena, host_call: Callable[[int], None] | None) -> bool:
        self._arena, record = arena, self._record
        while outcome:
            match outcome:
                case Outcome.HOST_CALL:
                    assert host_call is not None
                    host_call(record.request)
                case Outcome.FAILED:
                    self._roll_back()
                    return False
                case Outcome.REGION_FULL:
                    kept = record.stack_used if record.region == Region.STACK else 0
                    arena.grow(record.region, record.request, kept, self)
                case Outcome.STACK_EMPTY:
                    raise RuntimeError("a compiled loop popped more values than it pushed")
                case Outcome.PAUSED:
                    pass  # being back in Python is enough to run signal handlers
            outcome = self._driver.resume(self._address, None)
        return True

    def _roll_back(self) -> None:
        """Undo what an unfinished run has written to the caller's memory. The driver does so with no pause."""
        record = self._record
        if record.next_step and (entry := self._table.rollback_from(record.next_step - record.table)) is not None:
            record.next_step, record.failed = record.table + entry, 0
            self._driver.resume(self._address, None)

    def scratches(self) -> list[NDArray[np.uint8]]:
        """The scratch memory of each thread that the next run will use, without a copy. Its size must be fixed."""
        if self._is_parallel and shared_pool() is not self._pool:
            self._join(shared_pool())
        if self.arenas is IDLE:
            self.arenas = [Arena()]
        (arena,), lead, threads = self.arenas, self._table.lead_bytes, self._record.threads
        needed = threads * (lead + whole_lines(fixed(self._table.program.scratch_bytes)))
        if Region.WORKSPACES not in arena.memory or arena.memory[Region.WORKSPACES].array.size < needed:
            arena.grow(Region.WORKSPACES, needed, 0, self)
        return list(arena.memory[Region.WORKSPACES].array[:needed].reshape(threads, -1)[:, lead:])

    def _join(self, pool: Pool) -> None:
        self._pool, self._record.pool, self._record.threads = pool, pool.address, pool.threads
