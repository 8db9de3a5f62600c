"""The product of quantized rows and a packed int8 weight, summed exactly in int32 and scaled while in registers.

With VNNI, one instruction adds four products of bytes to each lane. AVX2's own product of bytes saturates, so without
VNNI both sides are 16 bits wide, and a column has two lanes that each get two products. Sums wrap, so their order
changes nothing.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

from rushlight._backends.cpu.codegen.builder import Function
from rushlight._backends.cpu.codegen.values import F32, I8, I16, I32, I64, Value
from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.matmul.routines import BLOCK_BYTES
from rushlight._backends.loops.quantized import QuantizedMultiply
from rushlight._ops.nn.quantized import GROUP, PANEL, QUAD

_HEIGHT = 6


class _Strip(NamedTuple):
    """A few rows times one group of columns. `ahead` is a panel to prefetch meanwhile."""

    rows: Value
    step: Value
    zero: Value
    packed: Value
    scale: Value
    sums: Value
    bias: Value
    result: Value
    n: Value
    k: Value
    ahead: Value


def emit_quantized_multiply(function: Function, routine: QuantizedMultiply) -> None:
    machine, (_, begin, end), (m, n, k) = routine.machine, function.arguments, function.sizes(3)
    rows, step, zero, packed, *by_column, result = function.operands(8)
    element = I8 if machine.dots_bytes else I16
    top, bottom, left, right = (0, m, begin * GROUP, end * GROUP) if routine.by_columns else (begin, end, 0, n)
    block_rows = (function.index(BLOCK_BYTES // _HEIGHT) / (k * (element.bits // 8) + 1) + 1) * _HEIGHT
    with (
        function.pieces(top, bottom, block_rows) as (first, count),
        function.loop(left, right, GROUP) as column,
        function.pieces(0, count, _HEIGHT) as (down, height),
    ):
        row, group = first + down, packed.at(I8, column * k)
        # Each of the first strips fetches one panel of the next group.
        ahead = group.at(I8, ((down / _HEIGHT).intrinsic("smin", GROUP // PANEL - 1) * PANEL + GROUP) * k)
        by_row = rows.at(element, row * k), step.at(F32, row), zero.at(I32, row)
        columns = [each.at(F32, column) for each in by_column]
        for each in range(1, _HEIGHT + 1):
            name = f"int8.{machine.vector_bytes}.{machine.registers}.{machine.dots_bytes:d}.{each}"
            with function.when(height.eq(each)):
                define = functools.partial(_emit_strip, machine, each)
                function.call_shared(
                    name, define, *by_row, group, *columns, result.at(F32, row * n + column), n, k, ahead
                )
    function.returns(function.constant(I32, 0))


def _emit_strip(machine: Machine, height: int, *arguments: Value) -> None:
    """In tiles as wide as the registers allow, after those for the weights, one row and one product."""
    strip, function = _Strip(*arguments), arguments[0].function
    columns = machine.vector_bytes // (4 if machine.dots_bytes else 8)
    vectors = min(1 << ((machine.registers - 2) // (height + 1)).bit_length() - 1, GROUP // columns)
    with function.loop(0, GROUP, vectors * columns) as left:
        totals = _sum_tile(machine, strip, height, left, range(0, vectors * columns, columns))
        if not machine.dots_bytes:
            totals = [list(map(_pair_sums, row[::2], row[1::2])) for row in totals]
        _store_tile(strip, left, totals)


def _sum_tile(machine: Machine, strip: _Strip, height: int, left: Value, starts: range) -> list[list[Value]]:
    function, vector = left.function, I32.vector(machine.vector_bytes // 4)
    element, quad = (I8, I32) if machine.dots_bytes else (I16, I64)
    corner = strip.packed.at(I8, (left & -PANEL) * strip.k + (left & (PANEL - 1)) * QUAD)
    panels = [corner.at(I8, strip.k * (start - start % PANEL) + start % PANEL * QUAD) for start in starts]
    rows = [strip.rows.at(element, strip.k * row) for row in range(height)]
    totals = [[function.variable(function.constant(vector, 0)) for _ in starts] for _ in rows]
    with function.loop(0, strip.k, QUAD) as term:
        strip.ahead.at(I8, term * PANEL).prefetch()
        weights = [each.at(I8, term * PANEL).load(I8.vector(starts.step * QUAD)).to(element) for each in panels]
        for row, sums in zip(rows, totals, strict=True):
            terms = row.at(element, term).load(element.vector(QUAD)).bitcast(quad).splat(starts.step).bitcast(element)
            for total, weight in zip(sums, weights, strict=True):
                total.value = _add_products(total.value, terms, weight)
    return [[function.retire(total) for total in sums] for sums in totals]


def _add_products(total: Value, terms: Value, weights: Value) -> Value:
    if terms.type.bits == 8:
        name = f"llvm.x86.avx512.vpdpbusd.{32 * total.type.lanes}"  # which also stands for AVX-VNNI's
        return total.function.call(total.type, name, total, terms, weights)
    return total + _pair_sums(terms.to(I32) * weights.to(I32))  # LLVM knows this as x86's pmaddwd


def _pair_sums(first: Value, second: Value | None = None) -> Value:
    """The sums of neighbouring lanes."""
    lanes = first.type.lanes * (1 if second is None else 2)
    return first.shuffle(range(0, lanes, 2), second) + first.shuffle(range(1, lanes, 2), second)


def _store_tile(strip: _Strip, left: Value, totals: list[list[Value]]) -> None:
    integers = totals[0][0].type
    floats = F32.vector(integers.lanes)
    columns = [left + index * integers.lanes for index in range(len(totals[0]))]
    for row, sums in enumerate(totals):
        step, zero = strip.step.at(F32, row).load(F32), strip.zero.at(I32, row).load(I32)
        target = strip.result.at(F32, strip.n * row)
        for column, total in zip(columns, sums, strict=True):
            total -= strip.sums.at(I32, column).load(integers) * zero
            scale, bias = (each.at(F32, column).load(floats) for each in (strip.scale, strip.bias))
            target.at(F32, column).store(total.to(F32) * scale * step + bias)
