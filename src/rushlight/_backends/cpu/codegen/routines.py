"""LLVM IR for the routines of a program."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from rushlight._backends.cpu.codegen.attention.routines import emit_attend
from rushlight._backends.cpu.codegen.builder import Function, Module
from rushlight._backends.cpu.codegen.convolution.contraction import emit_contract
from rushlight._backends.cpu.codegen.definitions import (
    Definition,
    module_text,
    shared_functions,
    with_inlined,
    with_shared,
)
from rushlight._backends.cpu.codegen.matmul.interleaved import emit_interleave, emit_multiply_interleaved
from rushlight._backends.cpu.codegen.matmul.routines import emit_multiply, emit_pack
from rushlight._backends.cpu.codegen.mersenne_twister import emit_twister
from rushlight._backends.cpu.codegen.nests import emit_nest
from rushlight._backends.cpu.codegen.quantized import emit_quantized_multiply
from rushlight._backends.cpu.codegen.scans import emit_scan
from rushlight._backends.cpu.codegen.shuffle import emit_shuffle
from rushlight._backends.cpu.codegen.sorting import emit_rank
from rushlight._backends.cpu.codegen.values import BOOL, I8, I32, PTR, Value
from rushlight._backends.loops.attention.routines import Attend
from rushlight._backends.loops.convolution.contraction import Contract
from rushlight._backends.loops.matmul.interleaved import Interleave, MultiplyInterleaved
from rushlight._backends.loops.matmul.routines import Multiply, Pack
from rushlight._backends.loops.mersenne_twister import Twister
from rushlight._backends.loops.nests import Loops
from rushlight._backends.loops.permutations import Ranking, Shuffling
from rushlight._backends.loops.quantized import QuantizedMultiply
from rushlight._backends.loops.scans import Scan
from rushlight._backends.loops.tight_loops import TightLoop

EMITTERS: dict[type, Callable[[Function, Any], None]] = {
    Loops: emit_nest,
    Contract: emit_contract,
    Attend: emit_attend,
    Scan: emit_scan,
    Ranking: emit_rank,
    Shuffling: emit_shuffle,
    Twister: emit_twister,
    Multiply: emit_multiply,
    Pack: emit_pack,
    QuantizedMultiply: emit_quantized_multiply,
    Interleave: emit_interleave,
    MultiplyInterleaved: emit_multiply_interleaved,
}

_UNNAMED = "routine"


@functools.lru_cache(maxsize=1024, typed=True)
def emit_routine(routine: Hashable) -> Definition:
    """It is named after a digest of its text, so routines that differ only in what the code does not show are one."""
    function = Module().routine(_UNNAMED)
    if isinstance(routine, TightLoop):
        callees = {callee: emit_routine(callee) for callee, *_ in routine.calls}
        if not routine.inlines:  # under other names, since a plan may also call them directly
            callees = {callee: _renamed(each, f"inner.{each.name}") for callee, each in callees.items()}
        _emit_tight_loop(function, routine, {callee: each.name for callee, each in callees.items()})
        join = with_inlined if routine.inlines else with_shared
        unnamed = join(function.module.definition(_UNNAMED), list(callees.values()))
    else:
        EMITTERS[type(routine)](function, routine)
        unnamed = function.module.definition(_UNNAMED)
    return _renamed(unnamed, f"{_UNNAMED}.{hashlib.sha256(unnamed.text.encode()).hexdigest()[:32]}")


def _renamed(definition: Definition, name: str) -> Definition:
    return definition._replace(name=name, text=definition.text.replace(f"@{definition.name}(", f"@{name}("))


class Source(NamedTuple):
    """A module's text, and whether it counts on LLVM's optimiser."""

    source: str
    optimize: bool


def emit_routines(routines: Iterable[Hashable]) -> list[Source]:
    """Modules that hold all that the routines need, for code that stands alone."""
    definitions = {each.name: each for each in map(emit_routine, routines)}.values()
    plain = [each for each in definitions if not each.optimize]
    optimized = [Source(module_text([each]), optimize=True) for each in definitions if each.optimize]
    return [Source(module_text([*shared_functions(plain), *plain]), optimize=False), *optimized]


def _emit_tight_loop(function: Function, loop: TightLoop, callees: Mapping[Hashable, str]) -> None:
    """Plain calls on local copies, which LLVM keeps in registers if it inlines the calls."""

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
        for routine, places, rows, sizes, is_split in loop.calls:
            operands = [pointers[index].at(I8, function.size(offset)) for index, offset in places]
            arguments = function.routine_arguments(operands, sizes)
            begin, end = function.index(0), function.index(rows)
            if is_split:
                begin, end = function.arguments[1] * end, function.arguments[2] * end
            with function.when(begin < end):
                status = function.call(I32, callees[routine], arguments, begin, end)
                with function.when(status.ne(0)):
                    function.returns(status)
        iterations.value += 1
        leave_if(pointers[loop.goes_on].load(I8).eq(0))
        leave_if(iterations.value >= loop.iterations)
    for each in copied_back:
        copy(*each)
    function.returns(function.constant(I32, 0))
