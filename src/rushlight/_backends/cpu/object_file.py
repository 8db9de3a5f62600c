"""A program as an object file that needs no runtime: its routines, its constants and a few global functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import llvmlite.binding as llvm

from rushlight._backends.compiling import compiling
from rushlight._backends.cpu.codegen.routines import emit_routine, emit_routines
from rushlight._backends.cpu.codegen.standalone import ENTRY, WITH_WORKSPACE, WORKSPACE_SIZE, Status, standalone_source
from rushlight._backends.cpu.codegen.standalone_sizes import Limits
from rushlight._backends.cpu.codegen.target import Target, host
from rushlight._backends.cpu.plan import after_passes
from rushlight._backends.cpu.precomputing import precomputed
from rushlight._backends.loops.lowering import supports
from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.planner import plan_program
from rushlight._core.errors import ValueRangeError
from rushlight._ir.graph import Graph

__all__ = ["Status", "after_passes", "function_names", "object_code", "supports", "target_named"]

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


def function_names(name: str, has_sizes: bool) -> list[str]:
    """The global symbols of an object file."""
    return [name, name + WORKSPACE_SIZE, name + WITH_WORKSPACE] if has_sizes else [name]


@compiling()
def object_code(graph: Graph, name: str, target: Target, conditions: Callable[[], Sequence[int]] = list) -> bytes:
    """The graph is `after_passes`, in ops that it `supports`. The function takes sizes, inputs, and then outputs.

    It refuses sizes at which one of the `conditions` is negative. They are asked for once planning has left its guards.
    """
    # A plan for two threads works through chains block by block, which suits the cache of one as well.
    planned = plan_program(graph, {}, target.machine, threads=2, prepare=precomputed)
    nbytes = [value.type.numel * value.dtype.itemsize for value in (*graph.parameters, *graph.outputs)]
    limits = Limits(graph.sizes, [*conditions(), *nbytes])
    routines = {task.routine: emit_routine(task.routine).name for task in planned.program.tasks}
    source = standalone_source(planned.program, routines, planned.constants, len(nbytes), limits)
    public = dict(zip(*[function_names(each, bool(graph.sizes)) for each in (ENTRY, name)], strict=True))
    with llvm.create_context() as context, target.parsed(source, False, context) as module:
        for unit in emit_routines(routines):
            with target.parsed(unit.source, unit.optimize, context) as part:
                module.link_in(part)
        _rename(module, name, public)
        machine = llvm.Target.from_triple(target.triple).create_target_machine(
            target.cpu, target.features, opt=2, reloc="pic", codemodel="small"
        )
        return bytes(machine.emit_object(module))


def _rename(module: llvm.ModuleRef, name: str, public: dict[str, str]) -> None:
    """Give the `public` functions their names, and hide the rest."""
    entries = [(module.get_function(own), wanted) for own, wanted in public.items()]
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration:
            symbol.linkage = "external" if symbol.name in public else "internal"
            symbol.name = f"{name}.{symbol.name}"
    for entry, wanted in entries:
        entry.name = wanted
        if entry.name != wanted:  # LLVM has kept it apart from a function that the code calls
            raise ValueRangeError(
                f"{wanted!r} cannot be the name of a C function: it would replace the C library's own"
            )
    module.verify()
