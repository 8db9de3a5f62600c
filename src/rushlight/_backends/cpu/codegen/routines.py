"""Modules of LLVM IR for the routines of a program."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from rushlight._backends.cpu.codegen.builder import Function, Module
from rushlight._backends.cpu.codegen.contraction import emit_contract
from rushlight._backends.cpu.codegen.matmul.routines import emit_multiply, emit_pack
from rushlight._backends.cpu.codegen.mersenne_twister import emit_twister
from rushlight._backends.cpu.codegen.nests import emit_nest
from rushlight._backends.cpu.codegen.scans import emit_scan
from rushlight._backends.cpu.codegen.values import BOOL, I8, I32, PTR, Value
from rushlight._backends.loops.convolution.contraction import Contract
from rushlight._backends.loops.matmul.routines import Multiply, Pack
from rushlight._backends.loops.mersenne_twister import Twister
from rushlight._backends.loops.nests import Nest
from rushlight._backends.loops.program import Routine
from rushlight._backends.loops.scans import Scan
from rushlight._backends.loops.tight_loops import TightLoop

EMITTERS: dict[type, Callable[[Function, Any], None]] = {
    Nest: emit_nest,
    Contract: emit_contract,
    Scan: emit_scan,
    Twister: emit_twister,
    Multiply: emit_multiply,
    Pack: emit_pack,
}


class Unit(NamedTuple):
    """A module's text, the function for each routine in it, and whether it counts on LLVM's optimiser."""

    source: str
    names: dict[Routine, str]
    optimize: bool


def emit_routines(routines: Iterable[Routine], most_lines: float = math.inf) -> list[Unit]:
    """Each distinct routine once. Tight loops go in a module of their own, since only they need the optimiser.

    A new module is begun after `most_lines`, with its own copy of the functions that routines share.
    """
    distinct = dict.fromkeys(routines)
    units, module = [], Module()
    names: dict[Routine, str] = {}
    for routine in (each for each in distinct if not isinstance(each, TightLoop)):
        if module.lines > most_lines:
            units.append(Unit(str(module), names, optimize=False))
            module, names = Module(), {}
        names[routine] = _emit_into(module, routine, len(names))
    units.append(Unit(str(module), names, optimize=False))
    if loops := [routine for routine in distinct if isinstance(routine, TightLoop)]:
        module = Module()
        called = dict.fromkeys(routine for loop in loops for routine, _ in loop.calls)
        callees = {routine: _emit_into(module, routine, number) for number, routine in enumerate(called)}
        module.inline_all()
        names = {loop: f"loop{number}" for number, loop in enumerate(loops)}
        for loop in loops:
            _emit_tight_loop(module.routine(names[loop]), loop, callees)
        units.append(Unit(str(module), names, optimize=True))
    return units


def _emit_into(module: Module, routine: Routine, number: int) -> str:
    name = f"routine{number}"
    EMITTERS[type(routine)](module.routine(name), routine)
    return name


def _emit_tight_loop(function: Function, loop: TightLoop, callees: Mapping[Routine, str]) -> None:
    """Plain calls on local copies, which LLVM then inlines and keeps in registers."""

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
