"""What Python and the driver share: records in memory, and codes."""

from __future__ import annotations

import ctypes
from ctypes import Structure, c_int64, c_void_p
from enum import IntEnum

from rushlight._backends.cpu.codegen.values import I8, I64, PTR, Value, ValueLike

WORD = 8
CACHE_LINE = 128
"""Words this far apart never share a line, nor a pair of lines that x86 fetches together."""
WORKSPACE_GAP = 64 << 10
"""Between threads' scratch memories. Closer ones slow each other, probably as one core prefetches the other's lines."""
YIELD_PROCESSOR = "rushlight_yield_processor"
"""The name under which the loader binds the function that each system has for this."""


class Opcode(IntEnum):
    """The kind of a step. Those that every loop runs come first, so that one comparison skips all the others."""

    KERNEL = 0
    JUMP = 1
    JUMP_UNLESS = 2
    START = 3  # the first of every table, which takes in the sizes and the arena
    PUSH = 4
    POP = 5
    HOST_CALL = 6
    END = 7


class Outcome(IntEnum):
    """Why the driver returned."""

    FINISHED = 0
    FAILED = 1
    HOST_CALL = 2
    REGION_FULL = 3
    STACK_EMPTY = 4
    PAUSED = 5


class Region(IntEnum):
    """The parts of an arena."""

    VALUES = 0
    WORKSPACES = 1
    STACK = 2


class RegionRecord(Structure):
    _fields_ = (("address", c_void_p), ("capacity", c_int64))


class TableRecord(Structure):
    """The start of a table. The registers follow it."""

    _fields_ = (
        ("first_step", c_int64),  # in bytes from here
        ("arena_bytes", c_int64),
        ("scratch_bytes", c_int64),
        ("lead_bytes", c_int64),  # the part of a workspace before its scratch memory
        ("symbols", c_int64),
        ("formulas", c_void_p),
        ("formula_count", c_int64),
        ("copies", c_void_p),
        ("copy_count", c_int64),
    )


class FormulaRecord(Structure):
    """Its operands are the numbers of words in the table, and its result goes in the next register."""

    _fields_ = (("operation", c_int64), ("left", c_int64), ("right", c_int64))


class CopyRecord(Structure):
    _fields_ = (("target", c_int64), ("source", c_int64))


class StepRecord(Structure):
    _fields_ = (
        ("opcode", c_int64),
        ("cost", c_int64),  # nanoseconds, roughly
        ("argument", c_int64),  # a jump's distance in steps, the bytes to push or pop, or a host call's index
        ("slot", c_int64),
        ("offset", c_int64),
        ("tasks", c_int64),  # in bytes from here
        ("tasks_end", c_int64),
        ("units", c_int64),
        ("blocks", c_int64),
    )


class TaskRecord(Structure):
    """Its sizes follow it, then its operands, and then the kernel's next task."""

    _fields_ = (("routine", c_void_p), ("rows", c_int64), ("operand_count", c_int64), ("size_count", c_int64))


class OperandRecord(Structure):
    _fields_ = (("slot", c_int64), ("offset", c_int64), ("unit_bytes", c_int64))


class FrameRecord(Structure):
    """The state of one run.

    Each thread has a workspace: a gap, room for one task's operands, and then scratch memory. The scratch slot points
    at the calling thread's, and the others follow it.
    """

    _fields_ = (
        ("table", c_void_p),
        ("slots", c_void_p),
        ("sizes", c_void_p),
        ("pool", c_void_p),
        ("threads", c_int64),
        ("begins_with_gil", c_int64),
        ("regions", c_void_p),
        ("workspace_bytes", c_int64),
        ("operands", c_void_p),  # in the calling thread's workspace
        ("failed", c_int64),
        ("stack_used", c_int64),
        ("next_step", c_void_p),
        ("request", c_int64),  # the host call to make, or the capacity that a region needs
        ("region", c_int64),
    )


class SeatRecord(Structure):
    """One thread's place in the pool. A hand-off touches only this, so that it moves one cache line."""

    _fields_ = (
        ("share", c_int64),  # the unclaimed blocks: the first in the low half, and the end in the high half
        ("kernel", c_void_p),
        ("frame", c_void_p),
        ("asleep", c_int64),
        ("lock", c_void_p),  # always held, except between a wake-up and the sleeper's return
        ("dismissed", c_int64),
        ("padding", ctypes.c_byte * (CACHE_LINE - 48)),
    )


class PoolRecord(Structure):
    """Constants, then the words that change, each on its own cache line."""

    _fields_ = (
        ("seats", c_void_p),
        ("threads", c_int64),
        ("spins_per_burst", c_int64),
        ("padding_before_busy", ctypes.c_byte * (CACHE_LINE - 24)),
        ("busy", c_int64),
        ("padding_before_unfinished", ctypes.c_byte * (CACHE_LINE - 8)),
        ("unfinished", c_int64),
    )


class Record:
    """Generated code's view of a ctypes structure: `record["name"]` loads a field, and assigning to it stores one."""

    def __init__(self, layout: type[Structure], pointer: Value) -> None:
        self.layout = layout
        self.pointer = pointer

    def __getitem__(self, name: str) -> Value:
        is_pointer = (name, c_void_p) in self.layout._fields_
        return self.address_of(name).load(PTR if is_pointer else I64)

    def __setitem__(self, name: str, value: ValueLike) -> None:
        self.address_of(name).store(self.pointer.function.index(value))

    def address_of(self, name: str) -> Value:
        return self.pointer.at(I8, getattr(self.layout, name).offset)

    def after(self, count: ValueLike) -> Record:
        """The record `count` places further on in an array."""
        return Record(self.layout, self.pointer.at(I8, count * ctypes.sizeof(self.layout)))
