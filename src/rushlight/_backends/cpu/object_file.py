"""A program as an object file that needs no runtime: its routines, its constants and one global function."""

from __future__ import annotations

import llvmlite.binding as llvm

from rushlight._backends.compiling import compiling
from rushlight._backends.cpu.codegen.routines import emit_routine, emit_routines
from rushlight._backends.cpu.codegen.standalone import ENTRY, Status, standalone_source
from rushlight._backends.cpu.codegen.target import Target, host
from rushlight._backends.cpu.plan import after_passes
from rushlight._backends.cpu.precomputing import precomputed
from rushlight._backends.loops.lowering import supports
from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.planner import plan_program
from rushlight._core.errors import ValueRangeError
from rushlight._ir.graph import Graph

__all__ = ["Status", "after_passes", "object_code", "supports", "target_named"]

_X86, _ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
_TARGETS = {
    "x86-64": Target(_X86, "x86-64", "", Machine(vector_bytes=16, registers=16)),
    "x86-64-v3": Target(_X86, "x86-64-v3", "", Machine(vector_bytes=32, registers=16)),
    "x86-64-v4": Target(_X86, "x86-64-v4", "", Machine(vector_bytes=64, registers=32)),
    "aarch64": Target(_ARM, "generic", "+neon", Machine(vector_bytes=16, registers=32)),
}
_OTHER_NAMES = {"amd64": "x86-64", "arm64": "aarch64"}


@compiling()
def target_named(name: str | None) -> Target:
    """A processor by its name or by its triple for Linux, or this machine's own."""
    if name is None:
        return host()
    key = str(name).lower().replace("_", "-").removesuffix("-linux-gnu").removesuffix("-unknown").removesuffix("-pc")
    if (target := _TARGETS.get(_OTHER_NAMES.get(key, key))) is None:
        raise ValueRangeError(f"target must be None or one of {', '.join(map(repr, _TARGETS))}, got {name!r}")
    return target


@compiling()
def object_code(graph: Graph, name: str, target: Target) -> bytes:
    """The graph is `after_passes`, in ops that it `supports`. The function takes inputs, then outputs."""
    # A plan for two threads works through chains block by block, which suits the cache of one as well.
    planned = plan_program(graph, {}, target.machine, threads=2, prepare=precomputed)
    arrays = len(graph.parameters) + len(graph.outputs)
    routines = {task.routine: emit_routine(task.routine).name for task in planned.program.tasks}
    context = llvm.create_context()
    module = target.parse(standalone_source(planned.program, routines, planned.constants, arrays), False, context)
    for unit in emit_routines(routines):
        module.link_in(target.parse(unit.source, unit.optimize, context))
    entry = module.get_function(ENTRY)
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != ENTRY:
            symbol.linkage, symbol.name = "internal", f"{name}.{symbol.name}"
    entry.name = name
    if entry.name != name:  # LLVM has kept it apart from a function that the code calls
        raise ValueRangeError(f"{name!r} cannot be the name of a C function: it would replace the C library's own")
    module.verify()
    machine = llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=2, reloc="pic", codemodel="small"
    )
    return bytes(machine.emit_object(module))
