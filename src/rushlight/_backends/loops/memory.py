"""Giving every buffer an address. Buffers that are never alive together share memory.

Where sizes vary, buffers are packed at the estimates. That only decides which lies below which: each run computes the
offsets from its own sizes, so it takes as little memory under a high bound as under a low one.
"""

from __future__ import annotations

import bisect
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rushlight._backends.loops.expressions import Buffer
from rushlight._backends.loops.extents import constant_factor, divides, exact_quotient
from rushlight._backends.loops.formulas import Computed, Formulas, Number, estimated
from rushlight._backends.loops.grouping import Group, Grouped, buffers_in
from rushlight._backends.loops.program import ALIGNMENT, ARENA, SCRATCH, Address
from rushlight._backends.loops.stages import Goto, Label


class MemoryPlan(NamedTuple):
    addresses: dict[Buffer, Address]
    arena_bytes: Number
    scratch_bytes: Number


class _Life(NamedTuple):
    first: int
    last: int


_Event = tuple[Buffer, int, int]
"""A buffer, whether its life ends or else begins, and when."""


def plan_memory(steps: Sequence[Grouped], formulas: Formulas) -> MemoryPlan:
    """Place the buffers that have no slot. One that a single group uses, and only locally, goes in scratch memory."""

    @functools.cache
    def padded(nbytes: int, times: Number = 1) -> Number:
        total = formulas.multiply(nbytes, times)
        if constant_factor(nbytes) % ALIGNMENT == 0:
            return total
        return formulas.multiply(formulas.divide_up(total, ALIGNMENT), ALIGNMENT)

    lives = _lives(steps)
    addresses: dict[Buffer, Address] = {}
    scratch_bytes: Number = 0
    for position, step in enumerate(steps):
        if isinstance(step, Group) and (inside := _scratch_lives(step, position, lives)):
            unit_bytes = {buffer: exact_quotient(buffer.nbytes, step.units) for buffer in inside}
            block_units = formulas.divide_up(step.units, step.blocks)
            offsets, size = _place(inside, {each: padded(unit_bytes[each], block_units) for each in inside}, formulas)
            scratch_bytes = formulas.maximum(scratch_bytes, size)
            for buffer, offset in offsets.items():
                addresses[buffer] = Address(SCRATCH, offset, formulas.of(unit_bytes[buffer]) if step.blocks != 1 else 0)
                del lives[buffer]
    offsets, arena_bytes = _place(lives, {buffer: padded(buffer.nbytes) for buffer in lives}, formulas)
    addresses.update((buffer, Address(ARENA, offset)) for buffer, offset in offsets.items())
    return MemoryPlan(addresses, arena_bytes, scratch_bytes)


def _lives(steps: Sequence[Grouped]) -> dict[Buffer, _Life]:
    """In steps. The calls of a group overlap in time, so it counts as one."""
    first: dict[Buffer, int] = {}
    last: dict[Buffer, int] = {}
    labels: dict[Label, int] = {}
    used: list[list[Buffer]] = []
    for position, step in enumerate(steps):
        used.append([root for root in buffers_in(step) if root.slot is None])
        for buffer in used[-1]:
            first.setdefault(buffer, position)
            last[buffer] = position
        if isinstance(step, Label):
            labels[step] = position
        elif isinstance(step, Goto) and (top := labels.get(step.label)) is not None:
            # What enters a loop is needed again by its next iteration.
            last.update((buffer, position) for buffers in used[top:] for buffer in buffers if first[buffer] < top)
    return {buffer: _Life(position, last[buffer]) for buffer, position in first.items()}


def _scratch_lives(group: Group, position: int, lives: Mapping[Buffer, _Life]) -> dict[Buffer, _Life]:
    """In calls, for the buffers of which a thread needs only its current block's part."""
    inside: dict[Buffer, _Life] = {}
    shared: set[Buffer] = set()
    for index, call in enumerate(group.calls):
        for operand in call.operands:
            buffer = operand.buffer.root
            if buffer not in lives or lives[buffer] != (position, position):
                continue
            if group.blocks != 1 and not (operand.local and divides(group.units, call.routine.rows)):
                shared.add(buffer)
            first = inside[buffer].first if buffer in inside else index
            inside[buffer] = _Life(first, index)
    return {buffer: life for buffer, life in inside.items() if buffer not in shared}


def _place(
    lives: Mapping[Buffer, _Life], sizes: Mapping[Buffer, Number], formulas: Formulas
) -> tuple[Mapping[Buffer, Number], Number]:
    """An offset for each buffer, and the bytes that they take in all."""
    events = [(buffer, ends, time) for buffer, life in lives.items() for ends, time in enumerate(life)]
    events.sort(key=lambda event: (event[2], event[1]))
    if not any(isinstance(size, Computed) for size in sizes.values()):
        return _pack(events, {buffer: estimated(size) for buffer, size in sizes.items()})
    typical, _ = _pack(events, {buffer: max(estimated(size), 1) for buffer, size in sizes.items()})
    below = _neighbours_below(events, typical)
    offsets: dict[Buffer, Number] = {}
    ends: dict[Buffer, Number] = {}
    for buffer in sorted(lives, key=typical.__getitem__):
        offsets[buffer] = _highest([ends[each] for each in below[buffer]], formulas)
        ends[buffer] = formulas.add(offsets[buffer], sizes[buffer])
    covered = {each for neighbours in below.values() for each in neighbours}
    return offsets, _highest([end for buffer, end in ends.items() if buffer not in covered], formulas)


def _highest(numbers: Sequence[Number], formulas: Formulas) -> Number:
    return functools.reduce(formulas.maximum, dict.fromkeys(numbers)) if numbers else 0


def _neighbours_below(events: Sequence[_Event], offsets: Mapping[Buffer, int]) -> dict[Buffer, list[Buffer]]:
    """Buffers that stay above these also stay above all the others that they must."""
    below: dict[Buffer, list[Buffer]] = {}
    alive: list[Buffer] = []
    for buffer, ends, _ in events:
        at = bisect.bisect_left(alive, offsets[buffer], key=offsets.__getitem__)
        if ends:
            del alive[at]
            continue
        below[buffer] = alive[at - 1 : at] if at else []
        if at < len(alive):
            below[alive[at]].append(buffer)
        alive.insert(at, buffer)
    return below


def _pack(events: Sequence[_Event], sizes: Mapping[Buffer, int]) -> tuple[dict[Buffer, int], int]:
    """Each buffer gets the smallest gap that it fits."""
    offsets: dict[Buffer, int] = {}
    gaps: list[tuple[int, int]] = []  # (start, end), in order, never touching
    top = 0
    for buffer, ends, _ in events:
        size = sizes[buffer]
        if not size:
            offsets[buffer] = 0
        elif ends:
            _release(gaps, offsets[buffer], offsets[buffer] + size)
        else:
            fitting = [gap for gap in gaps if gap[1] - gap[0] >= size or gap[1] == top]
            start, end = min(fitting, key=lambda gap: (gap[1] == top, gap[1] - gap[0]), default=(top, top))
            if end > start:
                gaps.remove((start, end))
            if end > start + size:
                bisect.insort(gaps, (start + size, end))
            offsets[buffer], top = start, max(top, start + size)
    return offsets, top


def _release(gaps: list[tuple[int, int]], start: int, end: int) -> None:
    at = bisect.bisect(gaps, (start, end))
    if at < len(gaps) and gaps[at][0] == end:
        end = gaps.pop(at)[1]
    if at and gaps[at - 1][1] == start:
        at -= 1
        start = gaps.pop(at)[0]
    gaps.insert(at, (start, end))
