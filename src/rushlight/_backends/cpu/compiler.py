"""From a graph of primitives to machine code: the work that a cached plan skips, imports included."""

from __future__ import annotations

from collections.abc import Mapping

from rushlight._backends.cpu.codegen.routines import emit_routines
from rushlight._backends.cpu.codegen.target import Target
from rushlight._backends.cpu.runtime.image import Image, Symbol
from rushlight._backends.loops.planner import Planned, plan_program
from rushlight._backends.loops.program import Routine
from rushlight._ir.graph import Graph

LINES_PER_MODULE = 20_000
"""LLVM cannot be interrupted, and takes about a second for these."""


def compile_graph(graph: Graph, updates: Mapping[int, int], target: Target, threads: int) -> Image:
    return generate_code(plan_program(graph, updates, target.machine, threads), target)


def generate_code(planned: Planned, target: Target) -> Image:
    symbols: dict[Routine, Symbol] = {}
    objects: list[bytes] = []
    for unit in emit_routines([task.routine for task in planned.program.tasks], LINES_PER_MODULE):
        symbols |= {each: Symbol(len(objects), name, each.rows, each.cost) for each, name in unit.names.items()}
        objects.append(target.emit_object(unit.source, unit.optimize))
    return Image(planned.program, symbols, objects, planned.constants, planned.host_nodes)
