"""Turning a loop into one routine: a tiny body keeps its state in registers, and independent rows need no barriers."""

from __future__ import annotations

import collections
import functools
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from rushlight._backends.loops.expressions import Buffer
from rushlight._backends.loops.extents import common_divisor, exact_quotient
from rushlight._backends.loops.formulas import Formulas
from rushlight._backends.loops.grouping import Group, Grouped, buffers_in, shares_evenly
from rushlight._backends.loops.size_slots import parameterized
from rushlight._backends.loops.stages import Call, Goto, Label, Operand
from rushlight._core.sizes import Dim, is_same

# Nanoseconds. Beside a costlier body the driver's overhead is small, and not worth the longer compile.
TINY_BODY = 200
# Between these, a body is worth sharing over many iterations, and a barrier in each would show.
LEAST_SHARED_BODY, MOST_SHARED_BODY = 1_500, 200_000
MOST_CALLS = 32
# The routine returns after about this long, so that the driver can notice Ctrl-C.
TIME_SLICE, SHARED_TIME_SLICE = 200_000, 4_000_000
LARGEST_LOCAL_BYTES = 512


class LoopBuffer(NamedTuple):
    """A buffer of a tight loop. A local one is on the call stack, and is a copy of its operand if it has one."""

    nbytes: int
    operand: int | None
    local: bool
    written: bool


class LoopCall(NamedTuple):
    routine: Hashable  # without its sizes
    places: tuple[tuple[int, int], ...]  # each operand is a variable and an offset in bytes
    rows: int  # for each of the loop's own, if it is split
    sizes: tuple[int, ...]
    is_split: bool


@dataclass(frozen=True)
class TightLoop:
    """Run `calls` until the bool in variable `goes_on` is false, at least once and at most `iterations` times."""

    variables: tuple[LoopBuffer, ...]
    calls: tuple[LoopCall, ...]
    goes_on: int
    iterations: int
    inlines: bool
    rows: int
    cost = TIME_SLICE


def tighten_loops(steps: Sequence[Grouped], threads: int, formulas: Formulas) -> list[Grouped]:
    """Replace the calls of each suitable body. The jumps around it stay, and start each time slice."""
    users = collections.Counter(buffer for step in steps for buffer in buffers_in(step))
    result: list[Grouped] = []
    for step in steps:
        if isinstance(step, Goto):
            start = len(result)
            while start and isinstance(result[start - 1], Group):
                start -= 1
            match result[max(start - 2, 0) : start]:
                case Label() as top, Goto(unless=Buffer() as goes_on) if step.label is top:
                    body = [each for each in result[start:] if isinstance(each, Group)]
                    result[start:] = _tightened(body, goes_on.root, users, threads, formulas) or body
        result.append(step)
    return result


def _tightened(
    body: Sequence[Group], goes_on: Buffer, users: Mapping[Buffer, int], threads: int, formulas: Formulas
) -> list[Group] | None:
    calls = [call for each in body for call in each.calls]
    if len(calls) > MOST_CALLS or any(call.workspace for call in calls):
        return None
    if len(body) != 1 or body[0].greatest_cost > TINY_BODY:
        return _by_rows(calls, goes_on, threads, formulas)
    small = {buffer for buffer in (goes_on, *buffers_in(body[0])) if _is_small(buffer)}
    temporary = {buffer for buffer in small if buffer.slot is None and users[buffer] == 1}
    iterations = int(TIME_SLICE / (body[0].greatest_cost + 1))
    call = _as_one_call(calls, goes_on, iterations, small, temporary, inlines=True)
    return [replace(body[0], calls=[call], cost=TIME_SLICE)]


def _by_rows(calls: Sequence[Call], goes_on: Buffer, threads: int, formulas: Formulas) -> list[Group] | None:
    """Each thread takes its own rows through many iterations, as the examples of a batch go through a recurrence.

    It counts them on its own copy of the control variables, and then a loop of only those brings the real ones along.
    """
    cost = sum(call.routine.cost for call in calls)
    control = [call for call in calls if is_same(call.routine.rows, 1) and all(map(_is_small, call.writes))]
    split = [call for call in calls if call not in control]
    counters, changed = _written(control), _written(split)
    units = functools.reduce(common_divisor, [call.routine.rows for call in split], 0)
    if not (LEAST_SHARED_BODY <= cost <= MOST_SHARED_BODY and goes_on in counters and shares_evenly(units, threads)):
        return None
    follows_rows = any(each.buffer.root in changed for call in control for each in call.operands)
    if follows_rows or sum(call.routine.cost for call in control) > cost / 8:  # every thread repeats those
        return None
    if not all(_rows_stay_apart(buffer, split) for buffer in changed):
        return None
    iterations = 1 << (int(SHARED_TIME_SLICE / cost).bit_length() - 1)
    rows = _as_one_call(calls, goes_on, iterations, counters, split=split, rows=units)
    blocks = formulas.maximum(formulas.minimum(units, threads), 1)
    return [
        Group([rows], units, blocks, SHARED_TIME_SLICE // threads),
        Group([_as_one_call(control, goes_on, iterations, counters)], units=1),
    ]


def _is_small(buffer: Buffer) -> bool:
    return type(buffer.size) is not Dim and buffer.nbytes <= LARGEST_LOCAL_BYTES


def _written(calls: Sequence[Call]) -> set[Buffer]:
    return {buffer.root for call in calls for buffer in call.writes}


def _operands_on(buffer: Buffer, calls: Collection[Call]) -> list[Operand]:
    return [each for call in calls for each in call.operands if each.buffer.root is buffer]


def _rows_stay_apart(buffer: Buffer, calls: Sequence[Call]) -> bool:
    """Whether no two rows touch one element, even in different iterations."""
    first, *_ = operands = _operands_on(buffer, calls)
    if first.slice_size is None:
        return all(each.local for each in operands)
    return all(each.slice_size is not None and is_same(each.slice_size, first.slice_size) for each in operands)


def _as_one_call(
    calls: Sequence[Call],
    goes_on: Buffer,
    iterations: int,
    local: Collection[Buffer],
    temporary: Collection[Buffer] = (),
    inlines: bool = False,
    split: Collection[Call] = (),
    rows: int = 1,
) -> Call:
    """If some calls are `split` into `rows`, what the others write is dropped at the end."""
    buffers = list(dict.fromkeys([goes_on, *(each.buffer.root for call in calls for each in call.operands)]))
    written, whole = _written(list(split) or calls), [call for call in calls if call not in split]
    variables: list[LoopBuffer] = []
    operands: list[Operand] = []
    for buffer in buffers:
        nbytes, position = buffer.nbytes if buffer in local else 0, None if buffer in temporary else len(operands)
        variables.append(LoopBuffer(nbytes, position, buffer in local, buffer in written))
        if position is not None:
            by_rows = not _operands_on(buffer, whole) and all(each.local for each in _operands_on(buffer, split))
            operands.append(Operand(buffer, 0, buffer in written, by_rows))

    def place(operand: Operand) -> tuple[int, int]:
        return buffers.index(operand.buffer.root), operand.offset * operand.buffer.dtype.itemsize

    def inner(call: Call) -> LoopCall:
        code, sizes = parameterized(call.routine)
        own = exact_quotient(call.routine.rows, rows) if call in split else call.routine.rows
        return LoopCall(code, tuple(map(place, call.operands)), own, sizes, call in split)

    routine = TightLoop(tuple(variables), tuple(map(inner, calls)), buffers.index(goes_on), iterations, inlines, rows)
    origins = tuple(node for call in calls for node in call.origins)
    return Call(routine, operands, any(call.can_fail for call in calls), origins)
