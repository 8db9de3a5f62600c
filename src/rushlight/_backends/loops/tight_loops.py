"""Turning a loop with a tiny body into one routine, so that its state can stay in registers."""

from __future__ import annotations

import collections
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rushlight._backends.loops.expressions import Buffer
from rushlight._backends.loops.grouping import Group, Grouped, buffers_in
from rushlight._backends.loops.size_slots import parameterized
from rushlight._backends.loops.stages import Call, Goto, Label, Operand
from rushlight._core.sizes import Dim

# Nanoseconds. Beside a costlier body the driver's overhead is small, and not worth the longer compile.
TINY_BODY = 200
MOST_CALLS = 32
# The routine returns after about this long, so that the driver can notice Ctrl-C.
TIME_SLICE = 200_000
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
    rows: int
    sizes: tuple[int, ...]


@dataclass(frozen=True)
class TightLoop:
    """Run `calls` until the bool in variable `goes_on` is false, at least once and at most `iterations` times."""

    variables: tuple[LoopBuffer, ...]
    calls: tuple[LoopCall, ...]
    goes_on: int
    iterations: int
    rows = 1
    cost = TIME_SLICE


def tighten_loops(steps: Sequence[Grouped]) -> None:
    """Replace the calls of each tiny body by one. The jumps around it stay, and start each time slice."""
    users = collections.Counter(buffer for step in steps for buffer in buffers_in(step))
    for window in zip(steps, steps[1:], steps[2:], steps[3:], strict=False):
        match window:
            case Label() as top, Goto(unless=Buffer() as goes_on), Group() as body, Goto() as back if back.label is top:
                is_tiny = body.greatest_cost <= TINY_BODY and len(body.calls) <= MOST_CALLS
                if is_tiny and not any(call.workspace for call in body.calls):
                    body.calls = [_as_one_call(body, goes_on.root, users)]


def _as_one_call(body: Group, goes_on: Buffer, users: Mapping[Buffer, int]) -> Call:
    buffers = list(dict.fromkeys([goes_on, *(each.buffer.root for call in body.calls for each in call.operands)]))
    written = {buffer.root for call in body.calls for buffer in call.writes}
    variables: list[LoopBuffer] = []
    operands: list[Operand] = []
    for buffer in buffers:
        local = type(buffer.size) is not Dim and buffer.nbytes <= LARGEST_LOCAL_BYTES
        temporary = local and buffer.slot is None and users[buffer] == 1
        nbytes = buffer.nbytes if local else 0
        variables.append(LoopBuffer(nbytes, None if temporary else len(operands), local, buffer in written))
        if not temporary:
            operands.append(Operand(buffer, 0, buffer in written, local=False))

    def place(operand: Operand) -> tuple[int, int]:
        return buffers.index(operand.buffer.root), operand.offset * operand.buffer.dtype.itemsize

    def inner(call: Call) -> LoopCall:
        code, sizes = parameterized(call.routine)
        return LoopCall(code, tuple(map(place, call.operands)), call.routine.rows, sizes)

    iterations = int(TIME_SLICE / (body.greatest_cost + 1))
    routine = TightLoop(tuple(variables), tuple(map(inner, body.calls)), buffers.index(goes_on), iterations)
    origins = tuple(node for call in body.calls for node in call.origins)
    return Call(routine, operands, any(call.can_fail for call in body.calls), origins)
