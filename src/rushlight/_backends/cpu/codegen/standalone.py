"""A program's steps as code, in place of the table that the driver walks.

    i32 entry(ptr array, ...)

takes its memory from `malloc`, runs every block on the calling thread, and returns a `Status`. It has no mutable
global, so any number of calls can run at once.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from enum import IntEnum

from rushlight._backends.cpu.codegen.builder import Function, Module
from rushlight._backends.cpu.codegen.values import I8, I32, I64, PTR, Value
from rushlight._backends.cpu.runtime.allocation import SLACK, whole_lines
from rushlight._backends.loops.formulas import fixed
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


class Status(IntEnum):
    OK = 0
    CHECK_FAILED = 1
    OUT_OF_MEMORY = 2


class _Stack:
    """Three words that hold a loop's saved values: their address, the bytes in use and the bytes allocated."""

    def __init__(self, words: Value) -> None:
        self.memory, self.used, self.capacity = (words.at(I64, at) for at in range(3))


def standalone_source(
    program: Program, routines: Mapping[Hashable, str], constants: Mapping[int, Array], arrays: int
) -> str:
    """A module that only declares the routines."""
    module = Module()
    _emit_push(module)
    _emit_steps(module, program, routines)
    _emit_entry(module, program, list(constants), arrays)
    return "\n".join([*(_constant(slot, array) for slot, array in constants.items()), str(module)])


def _constant(slot: int, array: Array) -> str:
    data = array.tobytes() + bytes(SLACK)
    escaped = data.hex("\\")
    return f'@constant{slot} = constant [{len(data)} x i8] c"\\{escaped}", align {ALIGNMENT}'


def _emit_entry(module: Module, program: Program, constants: list[int], arrays: int) -> None:
    function = module.function(ENTRY, I32, *[PTR] * arrays)
    scratch_bytes = whole_lines(fixed(program.scratch_bytes) + SLACK)
    memory = function.call(
        PTR, "malloc", function.index(ALIGNMENT + scratch_bytes + fixed(program.arena_bytes) + SLACK)
    )
    with function.when(memory.eq(0)):
        _returns(function, Status.OUT_OF_MEMORY)
    aligned = memory.at(I8, -function.emit(I64, f"ptrtoint {memory} to i64") & (ALIGNMENT - 1))

    slots, words = function.allocate(PTR, program.slots), function.allocate(I64, 3)
    addresses = {SCRATCH: aligned, ARENA: aligned.at(I8, scratch_bytes)}
    addresses.update(enumerate(function.arguments, FIRST_EXTERNAL))
    addresses.update({slot: Value(function, PTR, f"@constant{slot}") for slot in constants})
    for slot, address in addresses.items():
        slots.at(PTR, slot).store(address)
    stack = _Stack(words)
    stack.memory.store(function.constant(PTR, 0))
    for count in (stack.used, stack.capacity):
        count.store(function.index(0))

    status = function.call(I32, "steps", slots, words)
    function.call_void("free", stack.memory.load(PTR))
    function.call_void("free", memory)
    function.returns(status)


def _emit_steps(module: Module, program: Program, routines: Mapping[Hashable, str]) -> None:
    """steps(slots, stack). It has no variables, so its jumps need no phi nodes."""
    function = module.function("steps", I32, PTR, PTR)
    slots, words = function.arguments
    function.statement("br label %step0")
    for position, step in enumerate(program.steps):
        function.statement(f"step{position}:")
        onward = f"label %step{position + 1}"
        match step:
            case Kernel():
                _emit_kernel(module.function(f"kernel{position}", I32, PTR), step, routines)
                _stop_unless_zero(function.call(I32, f"kernel{position}", slots), Status.CHECK_FAILED)
            case Jump(target, None):
                onward = f"label %step{target}"
            case Jump(target, flag) if flag is not None:
                onward = f"{_resolve(slots, flag).load(I8).eq(0)}, label %step{target}, {onward}"
            case Push(source, size):
                failed = function.call(I32, "push", words, _resolve(slots, source), function.index(fixed(size)))
                _stop_unless_zero(failed, Status.OUT_OF_MEMORY)
            case Pop(destination, size):
                stack = _Stack(words)
                stack.used.store(remaining := stack.used.load(I64) - fixed(size))
                top = stack.memory.load(PTR).at(I8, remaining)
                function.call(PTR, "memcpy", _resolve(slots, destination), top, function.index(fixed(size)))
            case _:
                raise TypeError(f"this step needs Python: {step!r}")
        function.statement(f"br {onward}")
    function.statement(f"step{len(program.steps)}:")
    _returns(function, Status.OK)


def _emit_kernel(function: Function, kernel: Kernel, routines: Mapping[Hashable, str]) -> None:
    (slots,), units, blocks = function.arguments, fixed(kernel.units), fixed(kernel.blocks)
    with function.loop(0, blocks) as block:
        first_unit, end_unit = (index * units / blocks for index in (block, block + 1))
        for routine, addresses, rows, sizes in kernel.tasks if units else ():
            begin, end = (unit * fixed(rows) / units for unit in (first_unit, end_unit))
            with function.when(begin < end):
                pointers = [_resolve(slots, each, first_unit) for each in addresses]
                operands = function.routine_arguments(pointers, list(map(fixed, sizes)))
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


def _resolve(slots: Value, address: Address, first_unit: Value | None = None) -> Value:
    pointer = slots.at(PTR, address.slot).load(PTR).at(I8, fixed(address.offset))
    if first_unit is None or not address.unit_bytes:
        return pointer
    return pointer.at(I8, first_unit * -fixed(address.unit_bytes))


def _stop_unless_zero(result: Value, status: Status) -> None:
    with result.function.when(result.ne(0)):
        _returns(result.function, status)


def _returns(function: Function, status: Status) -> None:
    function.returns(function.constant(I32, status.value))
