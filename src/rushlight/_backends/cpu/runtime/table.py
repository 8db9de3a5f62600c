"""A program as the records that the driver reads."""

from __future__ import annotations

import ctypes
from array import array
from collections.abc import Mapping

from rushlight._backends.cpu.codegen.driver_records import Opcode, StepRecord
from rushlight._backends.cpu.runtime.entry_points import load_driver
from rushlight._backends.loops.program import HostCall, Jump, Kernel, Pop, Program, ProgramStep, Push, Routine

# Estimates in nanoseconds, which only decide how often a run pauses for Ctrl-C.
_DISPATCH_COST = 3
_HAND_OFF_COST = 300
_COPY_COST_PER_BYTE = 0.1
_LARGEST_COST = 1e12


class Table:
    """A program that is ready to run. It holds no address of data and never changes, so frames and threads share it.

    `addresses` gives each routine's machine code, and `keep_alive` is whatever owns that code.
    """

    def __init__(self, program: Program, addresses: Mapping[Routine, int], keep_alive: object) -> None:
        self.program, self.addresses, self._keep_alive = program, addresses, keep_alive
        self.driver = load_driver()
        self.most_operands = 0
        self.is_parallel = False
        self._routines: dict[int, tuple[int, int, float]] = {}
        self._task_records: list[array[int]] = []
        records = [self._encode(step, position) for position, step in enumerate(program.steps)]
        self._step_records = (StepRecord * (len(records) + 1))(*records, StepRecord(Opcode.END))
        self.address = ctypes.addressof(self._step_records)

    def _encode(self, step: ProgramStep, position: int) -> StepRecord:
        match step:
            case Kernel():
                return self._encode_kernel(step)
            case Jump(target, None):
                return StepRecord(Opcode.JUMP, _DISPATCH_COST, target - position)
            case Jump(target, flag) if flag is not None:
                return StepRecord(Opcode.JUMP_UNLESS, _DISPATCH_COST, target - position, flag.slot, flag.offset)
            case Push(address, size) | Pop(address, size):
                opcode = Opcode.PUSH if isinstance(step, Push) else Opcode.POP
                cost = _DISPATCH_COST + int(size * _COPY_COST_PER_BYTE)
                return StepRecord(opcode, cost, size, address.slot, address.offset)
            case HostCall(index):
                return StepRecord(Opcode.HOST_CALL, _DISPATCH_COST, index)
        raise TypeError(f"not a step: {step!r}")

    def _encode_kernel(self, kernel: Kernel) -> StepRecord:
        tasks, units, blocks = kernel.tasks if kernel.units else (), kernel.units, kernel.blocks
        cost: float = _DISPATCH_COST * (1 + blocks * len(tasks))
        if blocks == 1 or not tasks:
            opcode, units = Opcode.SINGLE_BLOCK, 1
        else:
            opcode, self.is_parallel = Opcode.PARALLEL_BLOCKS, True
            cost += _HAND_OFF_COST

        words: list[int] = []
        for routine, operands in tasks:
            address, rows, routine_cost = self._describe(routine)
            words += address, rows // units, rows % units, len(operands)  # a TaskRecord
            for operand in operands:
                words += operand  # an OperandRecord
            cost += routine_cost
            if len(operands) > self.most_operands:
                self.most_operands = len(operands)
        self._task_records.append(records := array("q", words))

        step = StepRecord(opcode, int(min(cost, _LARGEST_COST)))
        step.tasks = start = records.buffer_info()[0]
        step.tasks_end = start + len(records) * records.itemsize
        step.units, step.blocks = units, blocks
        return step

    def _describe(self, routine: Routine) -> tuple[int, int, float]:
        """A routine's address, rows and cost, remembered by identity since hashing one may walk its whole body."""
        if id(routine) not in self._routines:
            self._routines[id(routine)] = self.addresses[routine], routine.rows, routine.cost
        return self._routines[id(routine)]
