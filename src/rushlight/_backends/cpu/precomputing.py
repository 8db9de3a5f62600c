"""Running once, at export, the routines that read only constants, such as those that pack a weight."""

from __future__ import annotations

import collections
import dataclasses
import itertools
from collections.abc import Sequence

from rushlight._backends.cpu.codegen.target import host
from rushlight._backends.cpu.compiler import generate_code
from rushlight._backends.cpu.runtime.allocation import allocate
from rushlight._backends.cpu.runtime.frame import LoadedProgram
from rushlight._backends.loops.expressions import Buffer
from rushlight._backends.loops.grouping import flattened
from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.planner import plan_items
from rushlight._backends.loops.program import FIRST_EXTERNAL
from rushlight._backends.loops.stages import Call, Item, Stage

_MOST_GROWTH = 2  # of a result over what it is made from, since the file has to hold it


def precomputed(items: Sequence[Item], machine: Machine) -> list[Item]:
    """The items that are left for each call. The buffers that they need of the others now have contents."""
    flat = list(flattened(items))
    writers = collections.Counter(buffer for item in flat for buffer in _roots(item.writes))
    known: set[Buffer] = set()
    once: list[Item] = []
    rest: list[Item] = []
    for item in flat:
        reads, writes = _roots(item.reads), _roots(item.writes)
        is_known = all(buffer.contents is not None or buffer in known for buffer in reads)
        is_final = all(writers[buffer] == 1 and buffer.slot is None for buffer in writes)
        is_small = sum(each.nbytes for each in writes) <= _MOST_GROWTH * sum(each.nbytes for each in reads)
        if isinstance(item, Stage | Call) and not item.can_fail and is_known and is_final and is_small:
            once.append(item)
            known |= writes
        else:
            rest.append(item)
    if once:
        _fill([buffer for buffer in writers if buffer in known], once, machine)
    return rest


def _roots(buffers: Sequence[Buffer]) -> set[Buffer]:
    return {buffer.root for buffer in buffers}


def _fill(results: Sequence[Buffer], items: Sequence[Item], machine: Machine) -> None:
    """This processor runs the other's routines, with that one's vector shape, so the layouts are that one's."""
    slots, memory = itertools.count(FIRST_EXTERNAL), {}
    for buffer in results:
        buffer.slot = next(slots)
        memory[buffer.slot] = allocate(buffer.nbytes, "a packed weight").array
    planned = plan_items(items, slots, machine, 1, set())
    target = dataclasses.replace(host(), machine=machine)
    loaded = LoadedProgram(planned.program, *generate_code(planned, target).load(target))
    loaded.frame(memory | planned.constants).run(lambda index: None)
    for buffer, array in zip(results, memory.values(), strict=True):
        buffer.contents = array[: buffer.nbytes].view(buffer.dtype._numpy)
    for buffer in (*results, *(each for item in items for each in _roots(item.reads))):
        buffer.slot = None
