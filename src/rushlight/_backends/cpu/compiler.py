"""From a graph of primitives to machine code: the work that a cached plan skips, imports included."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence

from rushlight._backends.compiling import compiling
from rushlight._backends.cpu.codegen.definitions import Definition, module_text, shared_functions
from rushlight._backends.cpu.codegen.routines import emit_routine
from rushlight._backends.cpu.codegen.target import Target
from rushlight._backends.cpu.runtime.image import Image
from rushlight._backends.cpu.runtime.linker import Linker, Unit
from rushlight._backends.cpu.runtime.loader import Library
from rushlight._backends.loops.pieces import pieces_of
from rushlight._backends.loops.planner import Planned, plan_program
from rushlight._ir.graph import Graph

LINES_PER_MODULE = 2_000
"""LLVM takes about 0.1 s for these. It can be neither interrupted nor shared with another thread meanwhile."""

_reserved: dict[object, tuple[int, set[str]]] = {}  # for each compile, its thread and its functions
_progress = threading.Condition()


def compile_graph(graph: Graph, updates: Mapping[int, int], target: Target, threads: int) -> Image:
    planned = plan_program(graph, updates, target.machine, threads)
    image, names = generate_code(planned, target), tuple(piece.name for piece in pieces_of(planned))
    return image._replace(program=dataclasses.replace(image.program, names=names))


def generate_code(planned: Planned, target: Target) -> Image:
    with compiling():
        definitions = {each: emit_routine(each) for each in {task.routine: None for task in planned.program.tasks}}
        libraries = _found_or_compiled(list(definitions.values()), target)
    names = {routine: each.name for routine, each in definitions.items()}
    return Image(planned.program, names, libraries, planned.constants, planned.host_nodes)


def _found_or_compiled(routines: Sequence[Definition], target: Target) -> dict[str, Library]:
    linker, by_name = Linker(target), {each.name: each for each in routines}
    if all(map(linker.finds, by_name)):
        return linker.load(by_name)
    with _reserving(list(by_name.values()), linker) as batches:
        for batch in batches:
            names = tuple(each.name for each in batch)
            calls = tuple({name: None for each in batch for name in each.calls if name not in names})
            linker.add(Unit(target.emit_object(module_text(batch), batch[0].optimize), names, calls))
        return linker.load(by_name)


@contextlib.contextmanager
def _reserving(routines: Sequence[Definition], linker: Linker) -> Iterator[list[list[Definition]]]:
    """What is missing, in batches. It waits only for a thread that is compiling some of the same functions."""
    thread, token = threading.get_ident(), object()
    try:
        with _progress:
            while True:
                missing = [each for each in routines if not linker.finds(each.name)]
                shared = shared_functions(missing, linker.finds)
                names = {each.name for each in (*shared, *missing)}
                if all(other == thread or names.isdisjoint(taken) for other, taken in _reserved.values()):
                    break
                _progress.wait()
            _reserved[token] = thread, names
        # Shared functions have units of their own, so that one graph's routines never bring in another's.
        yield [*_batches(shared), *_batches(missing)]
    finally:
        with _progress:
            _reserved.pop(token, None)
            _progress.notify_all()


def _batches(definitions: Iterable[Definition]) -> Iterator[list[Definition]]:
    batch: list[Definition] = []
    lines = 0
    for each in definitions:
        if each.optimize:
            yield [each]
            continue
        batch.append(each)
        if (lines := lines + each.text.count("\n")) > LINES_PER_MODULE:
            yield batch
            batch, lines = [], 0
    if batch:
        yield batch
