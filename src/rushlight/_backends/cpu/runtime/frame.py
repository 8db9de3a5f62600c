"""The memory that a program runs in."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from rushlight._backends.cpu.codegen.driver_records import FrameRecord, Outcome
from rushlight._backends.cpu.runtime.allocation import SLACK, allocate, bytes_at, whole_lines
from rushlight._backends.cpu.runtime.pool import Pool, shared_pool
from rushlight._backends.cpu.runtime.table import Table
from rushlight._backends.loops.program import ARENA, FIRST_EXTERNAL, SCRATCH, Address
from rushlight._core.storage import Array

_FIRST_STACK_BYTES = 1 << 16


class Frame:
    """The memory for one run at a time. Different frames can run at once, from different threads.

    The slots from `FIRST_EXTERNAL` on hold the addresses of `arrays`, by slot, and those that the caller fills in. They
    and the arena keep their values between runs.
    """

    def __init__(self, table: Table, arrays: Mapping[int, Array] | None = None) -> None:
        program = table.program
        self._table, self._arrays = table, arrays or {}
        self._drive = table.driver.drive
        self._is_parallel = table.is_parallel
        self._pool: Pool | None = None

        self.slots = (ctypes.c_uint64 * max(program.slots, FIRST_EXTERNAL))()
        for slot, array in self._arrays.items():
            self.slots[slot] = array.ctypes.data
        self._arena = allocate(program.arena_bytes, "a compiled function's intermediate values")
        self.slots[ARENA] = self._arena.address
        self._stack = allocate(0, "the values that a loop saves")

        operands_offset = whole_lines(program.scratch_bytes + SLACK)
        self._workspace_bytes = operands_offset + whole_lines(table.most_operands * ctypes.sizeof(ctypes.c_void_p))
        self._record = FrameRecord(
            steps=table.address,
            slots=ctypes.addressof(self.slots),
            operands_offset=operands_offset,
            workspace_bytes=self._workspace_bytes,
            stack=self._stack.address,
        )
        self._address = ctypes.addressof(self._record)
        self._allocate_workspaces(threads=1)

    def switch_to(self, table: Table) -> None:
        """Run another program from now on. It needs no more slots, operands or memory than the frame's own."""
        self._table, self._record.steps, self._is_parallel = table, table.address, table.is_parallel

    def view(self, address: Address, nbytes: int) -> NDArray[np.uint8]:
        """The bytes at an address, without a copy."""
        if address.slot == ARENA:
            return self._arena.array[address.offset : address.offset + nbytes]
        return bytes_at(self.slots[address.slot] + address.offset, nbytes)

    def run(self, host_call: Callable[[int], None] | None = None) -> bool:
        """Run the program from its first step. False means that a routine failed a check, and no later step ran."""
        if self._is_parallel and shared_pool() is not self._pool:
            self._join(shared_pool())
        outcome = self._drive(self._address, False)
        while outcome:  # FINISHED is zero
            match outcome:
                case Outcome.HOST_CALL:
                    assert host_call is not None
                    host_call(self._record.request)
                case Outcome.FAILED:
                    return False
                case Outcome.STACK_FULL:
                    self._grow_stack(self._record.request)
                case Outcome.STACK_EMPTY:
                    raise RuntimeError("a compiled loop popped more values than it pushed")
                case Outcome.PAUSED:
                    pass  # being back in Python is enough to run signal handlers
            outcome = self._drive(self._address, True)
        return True

    def scratches(self) -> list[NDArray[np.uint8]]:
        """The scratch memory of each thread that the next run will use, without a copy."""
        if self._is_parallel and shared_pool() is not self._pool:
            self._join(shared_pool())
        return list(self._workspaces.array[:-SLACK].reshape(-1, self._workspace_bytes))

    def _join(self, pool: Pool) -> None:
        self._allocate_workspaces(pool.threads)
        self._pool, self._record.pool = pool, pool.address

    def _allocate_workspaces(self, threads: int) -> None:
        workspaces = allocate(threads * self._workspace_bytes, "a compiled function's scratch memory")
        self._workspaces, self.slots[SCRATCH] = workspaces, workspaces.address

    def _grow_stack(self, needed: int) -> None:
        capacity = max(needed, 2 * self._record.stack_capacity, _FIRST_STACK_BYTES)
        stack, used = allocate(capacity, "the values that a loop saves"), self._record.stack_used
        stack.array[:used] = self._stack.array[:used]
        self._stack, self._record.stack, self._record.stack_capacity = stack, stack.address, capacity
