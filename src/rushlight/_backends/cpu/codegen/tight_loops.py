"""A tight loop: plain calls on local copies, which LLVM then inlines and keeps in registers."""

from __future__ import annotations

from collections.abc import Mapping

from rushlight._backends.cpu.codegen.builder import Function
from rushlight._backends.cpu.codegen.values import BOOL, I8, I32, PTR, Value
from rushlight._backends.loops.program import Routine
from rushlight._backends.loops.tight_loops import TightLoop


def emit_tight_loop(function: Function, loop: TightLoop, callees: Mapping[Routine, str]) -> None:
    def copy(target: Value, source: Value, nbytes: int) -> None:
        function.call_void("llvm.memcpy.p0.p0.i64", target, source, function.index(nbytes), function.constant(BOOL, 0))

    pointers, copied_back = [], []
    for variable in loop.variables:
        if variable.operand is None:
            pointers.append(function.allocate(I8, variable.nbytes))
            continue
        outer = function.arguments[0].at(PTR, variable.operand).load(PTR)
        pointers.append(function.allocate(I8, variable.nbytes) if variable.local else outer)
        if variable.local:
            copy(pointers[-1], outer, variable.nbytes)
        if variable.local and variable.written:
            copied_back.append((outer, pointers[-1], variable.nbytes))

    iterations = function.variable(function.index(0))
    with function.repeat() as leave_if:
        for routine, places in loop.calls:
            operands = function.allocate(PTR, len(places))
            for position, (index, offset) in enumerate(places):
                operands.at(PTR, position).store(pointers[index].at(I8, offset))
            status = function.call(I32, callees[routine], operands, function.index(0), function.index(routine.rows))
            with function.when(status.ne(0)):
                function.returns(status)
        iterations.value += 1
        leave_if(pointers[loop.goes_on].load(I8).eq(0))
        leave_if(iterations.value >= loop.iterations)
    for arguments in copied_back:
        copy(*arguments)
    function.returns(function.constant(I32, 0))
