"""Running once, at export, the routines that read only constants, such as those that pack a weight."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from rushlight._backends.cpu.codegen.target import host
from rushlight._backends.cpu.compiler import generate_code
from rushlight._backends.cpu.runtime.allocation import allocate
from rushlight._backends.cpu.runtime.frame import Frame
from rushlight._backends.loops.control import split_invariant
from rushlight._backends.loops.expressions import Buffer, roots_of, walk
from rushlight._backends.loops.grouping import flattened
from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.planner import plan_items
from rushlight._backends.loops.program import FIRST_EXTERNAL
from rushlight._backends.loops.size_slots import with_slots
from rushlight._backends.loops.stages import Call, Item, Stage

_MOST_GROWTH = 2  # of a result over what it is made from, since the file has to hold it


def precomputed(items: Sequence[Item], machine: Machine) -> list[Item]:
    """The items that are left for each call. The buffers that they need of the others now have contents."""
    flat = list(flattened(items))
    external = [each for item in flat for each in roots_of([*item.reads, *item.writes]) if each.slot is not None]
    once, rest = split_invariant(flat, external, lambda item: _is_fixed(item) and _is_small(item))
    if once:
        _fill([buffer.root for item in once for buffer in item.writes], once, machine)
    return rest


def _is_fixed(item: Item) -> bool:
    """Whether it does the same at every size."""
    parts: list[object] = [each.size for each in roots_of([*item.reads, *item.writes])]
    if isinstance(item, Stage):
        parts += [item.shape, item.last_chunk, *item.stores, *[each.detail for each in walk(item.expressions)]]
    elif isinstance(item, Call):
        parts += [item.routine, *item.operands]
    return not with_slots(tuple(parts))[1]


def _is_small(item: Item) -> bool:
    read, written = (sum(each.nbytes for each in roots_of(buffers)) for buffers in (item.reads, item.writes))
    return written <= _MOST_GROWTH * read


def _fill(results: Sequence[Buffer], items: Sequence[Item], machine: Machine) -> None:
    """This processor runs the other's routines, with that one's vector shape, so the layouts are that one's."""
    slots, memory = itertools.count(FIRST_EXTERNAL), {}
    for buffer in results:
        buffer.slot = next(slots)
        memory[buffer.slot] = allocate(buffer.nbytes, "a packed weight").array
    planned = plan_items(items, slots, machine, 1, set())
    Frame(generate_code(planned, host()).table(), memory | planned.constants).run()
    for buffer, array in zip(results, memory.values(), strict=True):
        buffer.contents = array[: buffer.nbytes].view(buffer.dtype._numpy)
    for buffer in (*results, *(each for item in items for each in roots_of(item.reads))):
        buffer.slot = None
