"""Giving a contraction the element-wise work that follows it: a batch norm, a residual, an activation or a mask."""

from __future__ import annotations

import bisect
import collections
import dataclasses
import math
from collections.abc import Collection, Sequence

from rushlight._backends.loops.convolution.contraction import C_OPERAND, Contract, Epilogue
from rushlight._backends.loops.expressions import FROM_LIBM, Access, Buffer, dense, walk
from rushlight._backends.loops.extents import exact_quotient
from rushlight._backends.loops.matmul.routines import SizedRoutine
from rushlight._backends.loops.nests import NANOSECONDS_PER_COST, Instruction
from rushlight._backends.loops.stages import Call, Item, Operand, Stage
from rushlight._core.sizes import estimate

MOST_INSTRUCTIONS = 32
"""Each is written out for every vector in a tile's row."""


def with_epilogues(items: Sequence[Item], private: Collection[Buffer]) -> list[Item]:
    """A contraction whose result only one stage reads moves down to that stage, and replaces it."""
    calls = {
        item.writes[0]: (at, item) for at, item in enumerate(items) if isinstance(item, Call) and _takes_epilogue(item)
    }
    if not calls:
        return list(items)
    readers: dict[Buffer, set[int]] = collections.defaultdict(set)
    writers: dict[Buffer, list[int]] = collections.defaultdict(list)
    for position, item in enumerate(items):
        for buffer in item.reads:
            readers[buffer.root].add(position)
        for buffer in item.writes:
            writers[buffer.root].append(position)

    def is_written(buffer: Buffer, start: int, stop: int) -> bool:
        return bisect.bisect(writers[buffer.root], start) < bisect.bisect(writers[buffer.root], stop)

    kept = dict(enumerate(items))
    for result, (start, call) in reversed(calls.items()):
        if result not in private or len(readers[result]) != 1 or writers[result] != [start]:
            continue
        (stop,) = readers[result]
        stage = kept.get(stop)
        if not isinstance(stage, Stage) or any(is_written(each, start, stop) for each in call.reads):
            continue
        if not stage.partial and (fused := _fused(call, stage)):
            kept[stop] = fused
            del kept[start]
    return list(kept.values())


def _takes_epilogue(call: Call) -> bool:
    code = getattr(call.routine, "code", None)
    return isinstance(code, Contract) and code.columns > 1


def _fused(call: Call, stage: Stage) -> Call | None:
    routine, result = call.routine, call.operands[C_OPERAND]
    assert isinstance(routine, SizedRoutine) and isinstance(routine.code, Contract)
    shape = exact_quotient(result.buffer.size, routine.code.columns), routine.code.columns
    flat = stage.reshaped(shape) if len(stage.stores) == 1 and math.prod(stage.shape) == result.buffer.size else None
    if flat is None or flat.stores[0].combine or stage.stores[0].indirect:
        return None
    target, value = flat.stores[0][:2]
    sums = dense(result.buffer, shape)
    if target is None or target[1:] != sums[1:] or value.dtype is not result.buffer.dtype or not value.args:
        return None
    if target.buffer.size != result.buffer.size or any(each.root is target.buffer.root for each in stage.reads):
        return None
    operands = [each._replace(buffer=target.buffer) if each is result else each for each in call.operands]
    if (epilogue := _epilogue(flat, sums, operands)) is None:
        return None
    code = dataclasses.replace(routine.code, epilogue=epilogue, operands=len(operands))
    cost = routine.cost + estimate(result.buffer.size) / code.tiles[0].lanes * value.cost * NANOSECONDS_PER_COST
    return Call(routine._replace(code=code, cost=cost), operands, origins=call.origins + stage.origins)


def _epilogue(stage: Stage, sums: Access, operands: list[Operand]) -> Epilogue | None:
    """Of a stage over [pixel, column]. The other arrays that it reads are added to the operands."""
    exprs, places, body = list(walk(stage.expressions)), {sums: C_OPERAND}, []
    if len(exprs) > MOST_INSTRUCTIONS or any(expr.op in ("size", "index", *FROM_LIBM) for expr in exprs):
        return None
    for expr in exprs:
        if expr.op != "load":
            detail = repr(expr.detail) if expr.op == "constant" else None
            body.append(Instruction(expr.op, expr.dtype, tuple(map(exprs.index, expr.args)), detail, None))
            continue
        buffer, offset, strides = access = expr.detail
        is_whole = strides == sums.strides
        if expr.args or not (is_whole or strides in ((0, 1), (0, 0))) or (buffer is sums.buffer and access != sums):
            return None
        if places.setdefault(access, len(operands)) == len(operands):
            is_local = operands[C_OPERAND].local and is_whole and buffer.size == sums.buffer.size
            operands.append(Operand(buffer, offset, False, is_local))
        body.append(Instruction("load", expr.dtype, (), places[access], (1, 1) if is_whole else strides))
    return tuple(body)
