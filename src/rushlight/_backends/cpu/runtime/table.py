"""A program as the records that the driver reads."""

from __future__ import annotations

import ctypes
from array import array
from collections.abc import Hashable, Mapping
from typing import cast

from rushlight._backends.cpu.codegen.driver_records import WORD, WORKSPACE_GAP, Opcode, StepRecord, TableRecord
from rushlight._backends.cpu.runtime.allocation import whole_lines
from rushlight._backends.cpu.runtime.entry_points import load_driver
from rushlight._backends.loops.formulas import Computed, Number
from rushlight._backends.loops.program import HostCall, Jump, Kernel, Pop, Program, ProgramStep, Push

_HEADER_WORDS, _STEP_WORDS = ctypes.sizeof(TableRecord) // WORD, ctypes.sizeof(StepRecord) // WORD
_DISPATCH_COST = 3  # nanoseconds, which only decide how often a run pauses for Ctrl-C
_NO_SIZE = -1  # so that the first run finds that the sizes have changed
_LARGEST = 1 << 60  # more than any memory or time


class Table:
    """A program that is ready to run. It holds no address of data and never changes, so frames and threads share it.

    Its `words` are a header, the registers, the steps, and then each kernel's tasks. Where sizes vary, each frame has
    a copy in which the driver fills in the computed numbers. `addresses` gives each routine's machine code, and
    `keep_alive` is whatever owns that code.
    """

    def __init__(self, program: Program, addresses: Mapping[Hashable, int], keep_alive: object) -> None:
        self.program, self.addresses, self._keep_alive = program, addresses, keep_alive
        self.driver = load_driver()
        kernels = [step for step in program.steps if isinstance(step, Kernel)]
        self.is_parallel = any(kernel.blocks != 1 for kernel in kernels)
        self.is_always_parallel = any(isinstance(kernel.blocks, int) and kernel.blocks > 1 for kernel in kernels)
        most_operands = max((len(task.operands) for kernel in kernels for task in kernel.tasks), default=0)
        self.lead_bytes = WORKSPACE_GAP + whole_lines((1 + most_operands) * WORD)

        words: list[Number] = [0] * _HEADER_WORDS
        words += [_NO_SIZE] * (program.symbols + len(program.formulas))
        self._formulas = array("q", _encode_formulas(program, words))
        first_step = len(words)
        self._encode_steps(program.steps, words)
        header = TableRecord(first_step=first_step * WORD, lead_bytes=self.lead_bytes, symbols=program.symbols)
        words[:_HEADER_WORDS] = memoryview(header).cast("B").cast("q")
        scratch_bytes = program.scratch_bytes
        scratch_bytes = whole_lines(scratch_bytes) if isinstance(scratch_bytes, int) else scratch_bytes
        for field, size in ((TableRecord.arena_bytes, program.arena_bytes), (TableRecord.scratch_bytes, scratch_bytes)):
            words[field.offset // WORD] = min(size, _LARGEST) if isinstance(size, int) else size

        self._copies = array("q")
        for position, word in enumerate(words) if program.symbols else ():
            if type(word) is Computed:
                self._copies.extend((position, word_of(word)))
                words[position] = 0
        self.words = array("q", cast(list[int], words))
        header = TableRecord.from_buffer(self.words)
        header.formulas, header.formula_count = self._formulas.buffer_info()[0], len(program.formulas)
        header.copies, header.copy_count = self._copies.buffer_info()[0], len(self._copies) // 2

    def rollback_from(self, next_step: int) -> int | None:
        """The step that undoes a run which stopped before `next_step`, if need be. Both are offsets in bytes."""
        first, size = TableRecord.from_buffer(self.words).first_step + _STEP_WORDS * WORD, _STEP_WORDS * WORD
        position, rollbacks = (next_step - first) // size, self.program.rollbacks
        entries = [entry for savepoint, entry in rollbacks if savepoint < position < rollbacks[-1][1]]
        return first + entries[-1] * size if entries else None

    def _encode_steps(self, steps: tuple[ProgramStep, ...], words: list[Number]) -> None:
        records: list[tuple[Number, ...]] = [(Opcode.START, 0)]
        tasks: list[Number] = []
        for position, step in enumerate(steps):
            if not isinstance(step, Kernel):
                records.append(_encode(step, position))
                continue
            start = (len(steps) + 1 - position) * _STEP_WORDS + len(tasks)
            before = len(tasks)
            for routine, operands, rows, sizes in step.tasks if step.units else ():
                tasks += self.addresses[routine], rows, len(operands), len(sizes), *sizes  # a TaskRecord
                for operand in operands:
                    tasks += operand  # an OperandRecord
            end = start + len(tasks) - before
            cost = min(step.cost + _DISPATCH_COST, _LARGEST) if isinstance(step.cost, int) else step.cost
            records.append((Opcode.KERNEL, cost, 0, 0, 0, start * WORD, end * WORD, step.units, step.blocks))
        for record in (*records, (Opcode.END,)):
            words += *record, *[0] * (_STEP_WORDS - len(record))
        words += tasks


def word_of(number: Computed) -> int:
    return _HEADER_WORDS + number.register


def _encode(step: ProgramStep, position: int) -> tuple[Number, ...]:
    """The first fields of a `StepRecord`."""
    match step:
        case Jump(target, None):
            return Opcode.JUMP, _DISPATCH_COST, target - position
        case Jump(target, flag) if flag is not None:
            return Opcode.JUMP_UNLESS, _DISPATCH_COST, target - position, flag.slot, flag.offset
        case Push(address, size) | Pop(address, size):
            opcode = Opcode.PUSH if isinstance(step, Push) else Opcode.POP
            return opcode, _DISPATCH_COST, size, address.slot, address.offset
        case HostCall(index):
            return Opcode.HOST_CALL, _DISPATCH_COST, index
    raise TypeError(f"not a step: {step!r}")


def _encode_formulas(program: Program, words: list[Number]) -> list[int]:
    """As `FormulaRecord`s. Their constants join the words."""
    constants: dict[int, int] = {}
    records: list[int] = []
    for operation, *operands in program.formulas:
        records.append(operation)
        for each in operands:
            if isinstance(each, Computed):
                records.append(word_of(each))
            else:
                records.append(constants.setdefault(each, len(words) + len(constants)))
    words += constants
    return records
