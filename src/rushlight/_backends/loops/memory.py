"""Giving every buffer an address. Buffers that are never alive together share memory."""

from __future__ import annotations

import bisect
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rushlight._backends.loops.expressions import Buffer
from rushlight._backends.loops.grouping import Group, Grouped
from rushlight._backends.loops.matmul.routines import divide_up
from rushlight._backends.loops.program import ALIGNMENT, ARENA, SCRATCH, Address
from rushlight._backends.loops.stages import Goto, Label


class MemoryPlan(NamedTuple):
    addresses: dict[Buffer, Address]
    arena_bytes: int
    scratch_bytes: int


class _Life(NamedTuple):
    first: int
    last: int
    nbytes: int


def plan_memory(steps: Sequence[Grouped]) -> MemoryPlan:
    """Place the buffers that have no slot. One that a single group uses, and only locally, goes in scratch memory."""
    lives = _lives(steps)
    addresses: dict[Buffer, Address] = {}
    scratch_bytes = 0
    for position, step in enumerate(steps):
        if isinstance(step, Group):
            inside = _scratch_lives(step, position, lives)
            offsets, size = _pack(inside)
            scratch_bytes = max(scratch_bytes, size)
            for buffer, offset in offsets.items():
                addresses[buffer] = Address(SCRATCH, offset, buffer.nbytes // step.units if step.blocks > 1 else 0)
                del lives[buffer]
    offsets, arena_bytes = _pack(lives)
    addresses.update((buffer, Address(ARENA, offset)) for buffer, offset in offsets.items())
    return MemoryPlan(addresses, arena_bytes, scratch_bytes)


def _lives(steps: Sequence[Grouped]) -> dict[Buffer, _Life]:
    """In steps. The calls of a group overlap in time, so it counts as one."""
    lives: dict[Buffer, _Life] = {}
    labels: dict[Label, int] = {}
    for position, step in enumerate(steps):
        for item in step.calls if isinstance(step, Group) else (step,):
            for buffer in (each.root for each in (*item.reads, *item.writes)):
                if buffer.slot is None:
                    lives[buffer] = _Life(lives[buffer].first if buffer in lives else position, position, buffer.nbytes)
        if isinstance(step, Label):
            labels[step] = position
        elif isinstance(step, Goto) and step.label in labels:
            # What enters a loop is needed again by its next iteration.
            for buffer, life in lives.items():
                if life.first < labels[step.label] <= life.last:
                    lives[buffer] = life._replace(last=position)
    return lives


def _scratch_lives(group: Group, position: int, lives: Mapping[Buffer, _Life]) -> dict[Buffer, _Life]:
    """In calls, for the buffers of which a thread needs only its current block's part."""
    inside: dict[Buffer, _Life] = {}
    shared: set[Buffer] = set()
    block_units = divide_up(group.units, group.blocks)
    for index, call in enumerate(group.calls):
        for operand in call.operands:
            buffer = operand.buffer.root
            if buffer not in lives or lives[buffer][:2] != (position, position):
                continue
            if group.blocks > 1 and not (operand.local and call.routine.rows % group.units == 0):
                shared.add(buffer)
            first = inside[buffer].first if buffer in inside else index
            inside[buffer] = _Life(first, index, buffer.nbytes * block_units // group.units)
    return {buffer: life for buffer, life in inside.items() if buffer not in shared}


def _pack(lives: Mapping[Buffer, _Life]) -> tuple[dict[Buffer, int], int]:
    """An offset for each buffer, and the bytes that they take in all. Each gets the smallest gap that it fits."""
    events = sorted(
        (
            (time, ends, index, buffer)
            for index, (buffer, life) in enumerate(lives.items())
            for ends, time in enumerate(life[:2])
        ),
        key=lambda event: event[:3],
    )
    offsets: dict[Buffer, int] = {}
    gaps: list[tuple[int, int]] = []  # (start, end), in order, never touching
    top = 0
    for _, ends, _, buffer in events:
        size = divide_up(lives[buffer].nbytes, ALIGNMENT) * ALIGNMENT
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
