"""The driver: native code that walks a program's table of steps.

    i64 drive(ptr frame, ptr regions)

runs from the first step, or with no regions from where it left off, until the program ends or needs Python. It
returns an `Outcome`. A run that begins with the GIL held pauses before it takes long or needs another thread.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from rushlight._backends.cpu.codegen import atomics
from rushlight._backends.cpu.codegen.builder import Module
from rushlight._backends.cpu.codegen.driver_records import (
    WORD,
    WORKSPACE_GAP,
    FrameRecord,
    Opcode,
    OperandRecord,
    Outcome,
    Record,
    Region,
    RegionRecord,
    StepRecord,
    TableRecord,
    TaskRecord,
)
from rushlight._backends.cpu.codegen.driver_sizes import emit_resize
from rushlight._backends.cpu.codegen.driver_threads import emit_thread_functions
from rushlight._backends.cpu.codegen.values import I8, I32, I64, PTR, U64, Value
from rushlight._backends.loops.program import ARENA, PAUSE_INTERVAL, SCRATCH

_BYTES_COPIED_PER_NANOSECOND = 8
_LONGEST_WITH_GIL = 10_000  # nanoseconds; handing it to another thread and getting it back takes longer


def driver_module(triple: str) -> Module:
    module = Module()
    _emit_run_block(module)
    emit_thread_functions(module, triple)
    emit_resize(module)
    _emit_drive(module)
    return module


class _Block(NamedTuple):
    """A range of a kernel's units, and where the thread that runs it has its workspace."""

    first_unit: Value
    end_unit: Value
    workspace_offset: Value

    def rows(self, task: Record, kernel: Record) -> tuple[Value, Value]:
        function, units = task.pointer.function, kernel["units"]
        per_unit, spare = task["rows"] / units, task["rows"] % units
        begin, end = (function.variable(per_unit * unit) for unit in (self.first_unit, self.end_unit))
        with function.when(spare.ne(0)):
            begin.value += _fraction(spare, self.first_unit, units)
            end.value += _fraction(spare, self.end_unit, units)
        return begin.value, end.value

    def shift(self, operand: Record) -> Value:
        """The bytes by which an operand lies past where it would for the calling thread's first block."""
        return operand["slot"].eq(SCRATCH).select(self.workspace_offset, 0) - self.first_unit * operand["unit_bytes"]


def _run_tasks(frame: Record, kernel: Record, block: _Block | None, on_failure: Callable[[], None]) -> None:
    """Run each task in turn on a block's rows, or on all of its rows if there is no block."""
    function, slots = frame.pointer.function, frame["slots"]
    resolved = frame["operands"].at(I8, block.workspace_offset if block else 0)
    first, last = (kernel.pointer.at(I8, kernel[name]) for name in ("tasks", "tasks_end"))
    cursor = function.variable(first)
    with function.repeat() as leave_if:
        leave_if(cursor.value.eq(last))
        task = Record(TaskRecord, cursor.value)
        sizes, operand_count = task.after(1).pointer, task["operand_count"]
        operands = Record(OperandRecord, sizes.at(I64, task["size_count"]))
        cursor.value = operands.after(operand_count).pointer
        begin, end = block.rows(task, kernel) if block else (function.index(0), task["rows"])
        with function.when(begin < end):
            resolved.at(PTR, -1).store(sizes)
            with function.loop(0, operand_count) as position:
                operand = operands.after(position)
                pointer = _resolve(slots, operand)
                resolved.at(PTR, position).store(pointer.at(I8, block.shift(operand)) if block else pointer)
            with function.when(function.call(I32, task["routine"], resolved, begin, end).ne(0)):
                on_failure()


def _emit_run_block(module: Module) -> None:
    """run_block(frame, kernel, index, thread): run one block, and note a failure in the frame."""
    function = module.function("run_block", None, PTR, PTR, I64, I64)
    frame, kernel = Record(FrameRecord, function.arguments[0]), Record(StepRecord, function.arguments[1])
    index, thread = function.arguments[2:]
    block = _Block(
        first_unit=_fraction(kernel["units"], index, kernel["blocks"]),
        end_unit=_fraction(kernel["units"], index + 1, kernel["blocks"]),
        workspace_offset=thread * frame["workspace_bytes"],
    )

    def fail() -> None:
        atomics.store(frame.address_of("failed"), 1, "monotonic")
        function.returns()

    _run_tasks(frame, kernel, block, fail)
    function.returns()


def _emit_drive(module: Module) -> None:
    function = module.function("drive", I64, PTR, PTR)
    frame, regions = Record(FrameRecord, function.arguments[0]), function.arguments[1]
    slots, table = frame["slots"], Record(TableRecord, frame["table"])
    has_gil = regions.ne(0) & frame["begins_with_gil"].ne(0)
    with function.when(regions.ne(0)):
        frame["regions"] = regions
        frame["next_step"] = table.pointer.at(I8, table["first_step"])
        frame["stack_used"] = 0
        frame["failed"] = 0
    cursor = function.variable(frame["next_step"])
    elapsed = function.variable(function.index(0))

    def leave(outcome: Outcome, resume_at: Value) -> None:
        frame["next_step"] = resume_at
        function.returns(function.index(outcome.value))

    def fail() -> None:
        leave(Outcome.FAILED, cursor.value)

    def jump(step: Record) -> None:
        cursor.value = step.after(step["argument"]).pointer
        with function.when(elapsed.value > PAUSE_INTERVAL):
            leave(Outcome.PAUSED, cursor.value)

    def memory(region: Region, needed: Value | None, step: Record) -> Value:
        """Where a region is. If it is too small, Python enlarges it and the step begins again."""
        record = Record(RegionRecord, frame["regions"]).after(region.value)
        if needed is not None:
            with function.when(needed > record["capacity"]):
                frame["request"], frame["region"] = needed, region.value
                leave(Outcome.REGION_FULL, step.pointer)
        return record["address"]

    def start(step: Record) -> None:
        with function.when(table["symbols"].ne(0)):
            function.call_void("resize", table.pointer, frame["sizes"])
        frame["workspace_bytes"] = workspace_bytes = table["lead_bytes"] + table["scratch_bytes"]
        workspace = memory(Region.WORKSPACES, workspace_bytes * frame["threads"], step)
        frame["operands"] = workspace.at(I8, WORKSPACE_GAP + WORD)
        slots.at(PTR, SCRATCH).store(workspace.at(I8, table["lead_bytes"]))
        slots.at(PTR, ARENA).store(memory(Region.VALUES, table["arena_bytes"], step))

    def kernel(step: Record) -> None:
        is_shared = step["blocks"] > 1
        with function.when(has_gil & (is_shared | (elapsed.value > _LONGEST_WITH_GIL))):
            leave(Outcome.PAUSED, step.pointer)
        with function.when(~is_shared):
            _run_tasks(frame, step, None, fail)
        with function.when(is_shared):
            function.call_void("run_together", frame.pointer, step.pointer)
            with function.when(frame["failed"].ne(0)):
                fail()

    def push(step: Record) -> None:
        used, size = frame["stack_used"], step["argument"]
        top = memory(Region.STACK, used + size, step).at(I8, used)
        frame["stack_used"] = used + size
        elapsed.value += size / _BYTES_COPIED_PER_NANOSECOND
        function.call(PTR, "memmove", top, _resolve(slots, step), size)

    def pop(step: Record) -> None:
        remaining = frame["stack_used"] - step["argument"]
        with function.when(remaining < 0):
            leave(Outcome.STACK_EMPTY, step.pointer)
        frame["stack_used"] = remaining
        elapsed.value += step["argument"] / _BYTES_COPIED_PER_NANOSECOND
        top = memory(Region.STACK, None, step).at(I8, remaining)
        function.call(PTR, "memmove", _resolve(slots, step), top, step["argument"])

    with function.repeat():
        step = Record(StepRecord, cursor.value)
        opcode = step["opcode"]
        cursor.value = step.after(1).pointer
        elapsed.value += step["cost"]
        with function.when(opcode.eq(Opcode.KERNEL)):
            kernel(step)
        with function.when(opcode.eq(Opcode.JUMP)):
            jump(step)
        with function.when(opcode.eq(Opcode.JUMP_UNLESS)), function.when(_resolve(slots, step).load(I8).eq(0)):
            jump(step)
        with function.when(opcode > Opcode.JUMP_UNLESS):
            with function.when(opcode.eq(Opcode.START)):
                start(step)
            with function.when(opcode.eq(Opcode.PUSH)):
                push(step)
            with function.when(opcode.eq(Opcode.POP)):
                pop(step)
            with function.when(opcode.eq(Opcode.HOST_CALL)):
                frame["request"] = step["argument"]
                leave(Outcome.HOST_CALL, cursor.value)
            with function.when(opcode.eq(Opcode.END)):
                leave(Outcome.FINISHED, step.pointer)


def _resolve(slots: Value, address: Record) -> Value:
    """The pointer that a record's slot and offset stand for."""
    return slots.at(PTR, address["slot"]).load(PTR).at(I8, address["offset"])


def _fraction(total: Value, numerator: Value, denominator: Value) -> Value:
    return ((total * numerator).to(U64) / denominator).to(I64)
