"""Small routines written by hand, and a way to run programs made of them."""

import ctypes
import functools
from dataclasses import dataclass

import numpy as np

from rushlight._backends.cpu.codegen.builder import Module
from rushlight._backends.cpu.codegen.target import host
from rushlight._backends.cpu.codegen.values import I8, I32, I64, PTR
from rushlight._backends.cpu.runtime.frame import Frame
from rushlight._backends.cpu.runtime.loader import Library
from rushlight._backends.cpu.runtime.table import Table
from rushlight._backends.loops.program import FIRST_EXTERNAL, Address, Kernel, Program, Task

FIRST, SECOND, THIRD = (Address(FIRST_EXTERNAL + index) for index in range(3))
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.POINTER(ctypes.c_uint64), ctypes.c_int64, ctypes.c_int64)


@dataclass(frozen=True)
class Handwritten:
    """`body` names a native routine, or is a Python function of (operands, begin, end) that stands in for one."""

    body: object
    cost: float


def task(body, *operands, rows=1, cost=1.0):
    return Task(Handwritten(body, cost), operands, rows)


def serial(*tasks):
    return parallel(*tasks, blocks=1)


def parallel(*tasks, blocks):
    return Kernel(tasks, units=blocks, blocks=blocks, cost=int(sum(each.routine.cost for each in tasks)))


def _operands(function, count):
    return [function.arguments[0].at(PTR, position).load(PTR) for position in range(count)]


@functools.cache
def _library():
    module = Module()

    function = module.routine("increment")  # target[row] = source[row] + 1
    target, source = _operands(function, 2)
    with function.loop(*function.arguments[1:]) as row:
        target.at(I64, row).store(source.at(I64, row).load(I64) + 1)
    function.returns(function.constant(I32, 0))

    function = module.routine("count_down")  # counter -= 1; flag = counter > 0
    counter, flag = _operands(function, 2)
    remaining = counter.load(I64) - 1
    counter.store(remaining)
    flag.store((remaining > 0).to(I8))
    function.returns(function.constant(I32, 0))

    function = module.routine("check")  # fails if any values[row] < 0
    (values,) = _operands(function, 1)
    with function.loop(*function.arguments[1:]) as row, function.when(values.at(I64, row).load(I64) < 0):
        function.returns(function.constant(I32, 7))
    function.returns(function.constant(I32, 0))

    return Library(str(module), host())


class _Executable(Table):
    def frame(self):
        return Frame(self)


def executable_of(*steps, externals=3, arena_bytes=64, scratch_bytes=0):
    routines = {task.routine for step in steps if isinstance(step, Kernel) for task in step.tasks}
    callbacks, addresses = [], {}
    for routine in routines:
        if isinstance(routine.body, str):
            addresses[routine] = _library().address(routine.body)
        else:
            callbacks.append(_SIGNATURE(lambda *arguments, body=routine.body: body(*arguments) or 0))
            addresses[routine] = ctypes.cast(callbacks[-1], ctypes.c_void_p).value
    return _Executable(Program(steps, FIRST_EXTERNAL + externals, arena_bytes, scratch_bytes), addresses, callbacks)


def bind(frame, *arrays):
    frame.slots[FIRST_EXTERNAL : FIRST_EXTERNAL + len(arrays)] = [array.ctypes.data for array in arrays]
    return frame


def integers(*values):
    return np.array(values, np.int64)


def no_host_call(index):
    raise AssertionError(f"unexpected host call {index}")
