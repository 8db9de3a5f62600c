"""Lowering the product of quantized rows and a packed int8 weight."""

from __future__ import annotations

from dataclasses import dataclass

from rushlight._backends.loops.block import Block
from rushlight._backends.loops.expressions import Access, Expr, cast, dense, load
from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.matmul.routines import CYCLES_PER_NANOSECOND, SizedRoutine, typical
from rushlight._backends.loops.orders import row_major
from rushlight._backends.loops.stages import Call, operand
from rushlight._core import dtypes
from rushlight._ir.graph import Value
from rushlight._ops.nn.quantized import GROUP

SOME_ROWS, MANY_ROWS = 48, 256
"""With fewer rows, threads share the columns, so that the weight is read only once: the second is for a large one."""
LARGE_WEIGHT = 1 << 20


@dataclass(frozen=True)
class QuantizedMultiply:
    """`int8_product`, with the result as a last operand, and the sizes m, n and k.

    The routine's rows are those of the result, or its groups of columns. Unless the machine `dots_bytes`, the
    quantized rows come as int16.
    """

    machine: Machine
    by_columns: bool


def lower_int8_product(block: Block, rows: Value, step: Value, zero: Value, packed: Value, *columns: Value) -> Expr:
    machine, (m, k), n = block.machine, rows.shape, columns[0].shape[0]
    by_columns = typical(n) > GROUP and typical(m) < (MANY_ROWS if typical(n * k) > LARGE_WEIGHT else SOME_ROWS)
    parts = n // GROUP if by_columns else m
    products_per_cycle = machine.vector_bytes * 2 if machine.dots_bytes else machine.vector_bytes * 3 // 4
    work = (m + 2) * n * (k + 32)  # reading the weight costs a few rows, and scaling a sum a few terms
    cost = typical(work) / products_per_cycle / CYCLES_PER_NANOSECOND
    routine = SizedRoutine(QuantizedMultiply(machine, by_columns), (m, n, k), parts, cost, work, 2 * m * n * k)
    result = dense(block.allocate(dtypes.float32, m * n), (m, n))
    quantized = _row_major(block, rows) if machine.dots_bytes else _as_words(block, rows)
    by_row = [(quantized, k), (_row_major(block, step), 1), (_row_major(block, zero), 1)]
    operands = [operand(*each[:2], False, parts, None if by_columns else stride) for each, stride in by_row]
    operands += [operand(*_row_major(block, each)[:2], False, parts, None) for each in (packed, *columns)]
    operands.append(operand(result.buffer, 0, True, parts, None if by_columns else n))
    block.schedule.append(Call(routine, operands))
    return load(result)


def _row_major(block: Block, value: Value) -> Access:
    """It may be part of a larger buffer, as one chunk of a weight is."""
    access = block.values[value].access
    if access and access == dense(access.buffer, value.shape, access.offset):
        return access
    return dense(block.whole(value), value.shape)


def _as_words(block: Block, rows: Value) -> Access:
    key = "as words", rows
    if key not in block.computed:
        words = cast(block.values[rows], dtypes.int16)
        block.computed[key] = block.evaluate(words, rows.shape, order=row_major(rows.shape)).buffer
    return dense(block.computed[key], rows.shape)
