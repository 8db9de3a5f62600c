"""A program's steps as code, in place of the table that the driver walks.

    i64 standalone_workspace_size(i64 size, ...)
    i32 standalone_with_workspace(i64 size, ..., ptr array, ..., ptr workspace, i64 bytes)
    i32 standalone(i64 size, ..., ptr array, ...)

The last takes its workspace from `malloc`. A run does every block on the calling thread, and returns a `Status`. There
is no mutable global, so any number of calls can run at once.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from enum import IntEnum
from typing import NamedTuple

from rushlight._backends.cpu.codegen.builder import Function, Module
from rushlight._backends.cpu.codegen.standalone_sizes import Limits, emit_resize, scratch_bytes
from rushlight._backends.cpu.codegen.values import I8, I32, I64, PTR, Value
from rushlight._backends.cpu.runtime.allocation import SLACK
from rushlight._backends.loops.formulas import Computed, Number
from rushlight._backends.loops.program import (
    ALIGNMENT,
    ARENA,
    FIRST_EXTERNAL,
    SCRATCH,
    Address,
    Jump,
    Kernel,
    Pop,
    Program,
    Push,
)
from rushlight._core.storage import Array

ENTRY = "standalone"
WORKSPACE_SIZE, WITH_WORKSPACE = "_workspace_size", "_with_workspace"
"""What follows the entry's name in those of the other two functions."""


class Status(IntEnum):
    OK = 0
    CHECK_FAILED = 1
    OUT_OF_MEMORY = 2
    BAD_SIZE = 3


class _Stack:
    """Three words that hold a loop's saved values: their address, the bytes in use and the bytes allocated."""

    def __init__(self, words: Value) -> None:
        self.memory, self.used, self.capacity = (words.at(I64, at) for at in range(3))


class _Frame(NamedTuple):
    """Where a run has the address of each slot, and the numbers that depend on its sizes."""

    slots: Value
    registers: Value

    def number(self, number: Number) -> Value:
        if isinstance(number, Computed):
            return self.registers.at(I64, number.register).load(I64)
        return self.slots.function.index(number)

    def resolve(self, address: Address, first_unit: Value | None = None) -> Value:
        pointer = self.slots.at(PTR, address.slot).load(PTR).at(I8, self.number(address.offset))
        if first_unit is None or not address.unit_bytes:
            return pointer
        return pointer.at(I8, -first_unit * self.number(address.unit_bytes))


def standalone_source(
    program: Program, routines: Mapping[Hashable, str], constants: Mapping[int, Array], arrays: int, limits: Limits
) -> str:
    """A module that only declares the routines."""
    module = Module()
    _emit_push(module)
    _emit_steps(module, program, routines)
    emit_resize(module, program, limits)
    _emit_workspace_size(module, program)
    _emit_with_workspace(module, program, list(constants), arrays)
    _emit_entry(module, program.symbols, arrays)
    return "\n".join([*(_constant(slot, array) for slot, array in constants.items()), str(module)])


def _constant(slot: int, array: Array) -> str:
    data = array.tobytes() + bytes(SLACK)
    escaped = data.hex("\\")
    return f'@constant{slot} = constant [{len(data)} x i8] c"\\{escaped}", align {ALIGNMENT}'


def _emit_entry(module: Module, symbols: int, arrays: int) -> None:
    function = module.function(ENTRY, I32, *[I64] * symbols, *[PTR] * arrays)
    needed = function.call(I64, ENTRY + WORKSPACE_SIZE, *function.arguments[:symbols])
    with function.when(needed < 0):
        _returns(function, Status.BAD_SIZE)
    memory = function.call(PTR, "malloc", needed)
    status = function.call(I32, ENTRY + WITH_WORKSPACE, *function.arguments, memory, needed)
    function.call_void("free", memory)
    function.returns(status)


def _resized(function: Function, program: Program) -> tuple[Value, Value]:
    """The registers at the sizes that are the function's first arguments, and what `resize` gives."""
    registers = function.allocate(I64, program.symbols + len(program.formulas))
    return registers, function.call(I64, "resize", registers, *function.arguments[: program.symbols])


def _emit_workspace_size(module: Module, program: Program) -> None:
    function = module.function(ENTRY + WORKSPACE_SIZE, I64, *[I64] * program.symbols)
    function.returns(_resized(function, program)[1])


def _emit_with_workspace(module: Module, program: Program, constants: list[int], arrays: int) -> None:
    function = module.function(ENTRY + WITH_WORKSPACE, I32, *[I64] * program.symbols, *[PTR] * arrays, PTR, I64)
    *given, memory, capacity = function.arguments[program.symbols :]
    registers, needed = _resized(function, program)
    with function.when(needed < 0):
        _returns(function, Status.BAD_SIZE)
    with function.when(memory.eq(0) | (capacity < needed)):
        _returns(function, Status.OUT_OF_MEMORY)
    aligned = memory.at(I8, -function.emit(I64, f"ptrtoint {memory} to i64") & (ALIGNMENT - 1))

    frame, words = _Frame(function.allocate(PTR, program.slots), registers), function.allocate(I64, 3)
    addresses = {SCRATCH: aligned, ARENA: aligned.at(I8, scratch_bytes(frame.number, program))}
    addresses.update(enumerate(given, FIRST_EXTERNAL))
    addresses.update({slot: Value(function, PTR, f"@constant{slot}") for slot in constants})
    for slot, address in addresses.items():
        frame.slots.at(PTR, slot).store(address)
    stack = _Stack(words)
    stack.memory.store(function.constant(PTR, 0))
    for count in (stack.used, stack.capacity):
        count.store(function.index(0))

    status = function.call(I32, "steps", *frame, words)
    if any(isinstance(step, Push) for step in program.steps):
        function.call_void("free", stack.memory.load(PTR))
    function.returns(status)


def _emit_steps(module: Module, program: Program, routines: Mapping[Hashable, str]) -> None:
    """steps(slots, registers, stack). It has no variables, so its jumps need no phi nodes."""
    function = module.function("steps", I32, PTR, PTR, PTR)
    frame, words = _Frame(*function.arguments[:2]), function.arguments[2]
    function.statement("br label %step0")
    for position, step in enumerate(program.steps):
        function.statement(f"step{position}:")
        onward = f"label %step{position + 1}"
        match step:
            case Kernel():
                _emit_kernel(module.function(f"kernel{position}", I32, PTR, PTR), step, routines)
                _stop_unless_zero(function.call(I32, f"kernel{position}", *frame), Status.CHECK_FAILED)
            case Jump(target, None):
                onward = f"label %step{target}"
            case Jump(target, flag) if flag is not None:
                onward = f"{frame.resolve(flag).load(I8).eq(0)}, label %step{target}, {onward}"
            case Push(source, size):
                failed = function.call(I32, "push", words, frame.resolve(source), frame.number(size))
                _stop_unless_zero(failed, Status.OUT_OF_MEMORY)
            case Pop(destination, size):
                stack = _Stack(words)
                stack.used.store(remaining := stack.used.load(I64) - frame.number(size))
                top = stack.memory.load(PTR).at(I8, remaining)
                function.call(PTR, "memcpy", frame.resolve(destination), top, frame.number(size))
            case _:
                raise TypeError(f"this step needs Python: {step!r}")
        function.statement(f"br {onward}")
    function.statement(f"step{len(program.steps)}:")
    _returns(function, Status.OK)


def _emit_kernel(function: Function, kernel: Kernel, routines: Mapping[Hashable, str]) -> None:
    frame = _Frame(*function.arguments)
    # The units may be the rows of just one task, and the others may have rows where that has none.
    units, blocks = frame.number(kernel.units).intrinsic("smax", 1), frame.number(kernel.blocks)
    with function.loop(0, blocks) as block:
        first_unit, end_unit = (_share(units, index, blocks) for index in (block, block + 1))
        for routine, addresses, rows, sizes in kernel.tasks:
            begin, end = (_share(frame.number(rows), unit, units) for unit in (first_unit, end_unit))
            with function.when(begin < end):
                pointers = [frame.resolve(each, first_unit) for each in addresses]
                operands = function.routine_arguments(pointers, list(map(frame.number, sizes)))
                _stop_unless_zero(function.call(I32, routines[routine], operands, begin, end), Status.CHECK_FAILED)
    _returns(function, Status.OK)


def _emit_push(module: Module) -> None:
    """push(stack, source, size)."""
    function = module.function("push", I32, PTR, PTR, I64)
    stack, (source, size) = _Stack(function.arguments[0]), function.arguments[1:]
    used = stack.used.load(I64)
    with function.when(used + size > stack.capacity.load(I64)):
        capacity = (used + size) * 2
        grown = function.call(PTR, "realloc", stack.memory.load(PTR), capacity)
        with function.when(grown.eq(0)):
            _returns(function, Status.OUT_OF_MEMORY)
        stack.memory.store(grown)
        stack.capacity.store(capacity)
    function.call(PTR, "memcpy", stack.memory.load(PTR).at(I8, used), source, size)
    stack.used.store(used + size)
    _returns(function, Status.OK)


def _share(total: Value, part: Value, parts: Value) -> Value:
    """`total * part // parts`, without a product that could overflow."""
    return total / parts * part + total % parts * part / parts


def _stop_unless_zero(result: Value, status: Status) -> None:
    with result.function.when(result.ne(0)):
        _returns(result.function, status)


def _returns(function: Function, status: Status) -> None:
    function.returns(function.constant(I32, status.value))
