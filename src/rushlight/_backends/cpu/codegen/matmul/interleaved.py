"""The routines of a product that reads a column-major B where it lies. `loops/matmul/interleaved.py` has the method."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from rushlight._backends.cpu.codegen import halves
from rushlight._backends.cpu.codegen.builder import Function
from rushlight._backends.cpu.codegen.elements import register_type
from rushlight._backends.cpu.codegen.matmul.microkernels import RowVector, store_tile
from rushlight._backends.cpu.codegen.matmul.packing import Copy
from rushlight._backends.cpu.codegen.matmul.widening import stored_as, widened
from rushlight._backends.cpu.codegen.transpose import concatenate, group_lanes, sum_groups
from rushlight._backends.cpu.codegen.values import F32, I8, I32, PTR, U16, U32, Type, Value, ValueLike
from rushlight._backends.loops.matmul.interleaved import (
    Interleave,
    InterleavedSizes,
    InterleavedTile,
    MultiplyInterleaved,
)
from rushlight._backends.loops.matmul.routines import LINE_BYTES, Halves
from rushlight._core import dtypes

FEW_STRIPS = 2
"""These are over too soon to request a whole panel, so a conversion before them does that too."""


class _Terms(NamedTuple):
    """What one tile sums. A column beyond the `columns` repeats the last.

    Meanwhile it requests the runs of memory that start from `ahead` up to `ahead_end`, `ahead_step` bytes apart.
    """

    sums: Value
    a: Value
    b: Value
    b_stride: Value
    columns: Value
    depth: Value
    ahead: Value
    ahead_end: Value
    ahead_step: Value


def _vector(tile: InterleavedTile) -> Type:
    """Of the operands."""
    return register_type(tile.dtype).vector(tile.lanes)


def _sums(tile: InterleavedTile) -> Type:
    return F32.vector(tile.lanes // 2) if tile.dtype is dtypes.bfloat16 else _vector(tile)


def _rounded_up(size: Value, power_of_two: int) -> Value:
    return (size + (power_of_two - 1)) & -power_of_two


def emit_interleave(function: Function, routine: Interleave) -> None:
    """The last row is repeated to fill its vector, and zeros fill the last group."""
    tile, (_, begin, end) = routine.tile, function.arguments
    (source, target), (m, k, row_stride) = function.operands(2), function.sizes(3)
    group, line = _vector(tile).vector(tile.group), LINE_BYTES // tile.dtype.itemsize
    given = _sums(tile).vector(tile.group)
    end = end.eq(m).select(_rounded_up(m, tile.rows_in_vector), end)
    with function.pieces(begin / tile.height * tile.height, end, tile.height) as (first, rows):
        strip = target.at(group, first * _rounded_up(k, tile.group))

        def copy(term: Value, groups: int, mask: Value | None = None) -> None:
            with function.loop((begin - first).intrinsic("smax", 0), rows) as row:
                terms = source.at(given, (first + row).intrinsic("smin", m - 1) * row_stride + term)
                place = strip.at(group, term * tile.height + row * tile.group)
                for step in range(0, groups * tile.group, tile.group):
                    value = terms.at(given, step).load(given, mask)
                    value = value if given == group else (value.bitcast(U32) >> 16).to(U16)  # which loses nothing
                    place.at(group, step * tile.height).store(value)

        with function.loop(0, k & -line, line) as term:
            copy(term, line // tile.group)
        with function.loop(k & -line, k, tile.group) as term:
            copy(term, 1, function.first_lanes(tile.group, k - term))
    function.returns(function.constant(I32, 0))


def emit_multiply_interleaved(function: Function, routine: MultiplyInterleaved) -> None:
    tile, vector, null = routine.tile, _vector(routine.tile), function.constant(PTR, 0)
    a, b, c, *others = function.operands(3 + routine.bias + bool(routine.b_halves))
    sizes: Any = InterleavedSizes._make(function.sizes(len(InterleavedSizes._fields)))
    result = _sums(tile).vector(tile.width)
    stored = stored_as(result, routine.b_halves) if routine.b_halves else vector
    left, right = (part * tile.width for part in function.arguments[1:])
    sums = function.allocate(result.scalar, tile.height * tile.width)
    onward = sizes.b_stride.intrinsic("smax", 0)  # the loop that requests columns would never end on a reversed B
    with (
        function.pieces(0, sizes.m, sizes.block_height) as (top, height),
        function.pieces(0, sizes.k.intrinsic("smax", 1), sizes.block_depth) as (term, most),  # no terms sum to zero
        function.pieces(left, right.intrinsic("smin", sizes.n), tile.width) as (column, columns),
    ):
        depth, strips = most.intrinsic("smin", sizes.k), (height + (tile.height - 1)) / tile.height
        bias = (term + depth).eq(sizes.k).select(others[0], null) if routine.bias else null
        panel, stride = b.at(stored, column * sizes.b_stride + term), sizes.b_stride
        ahead, ahead_end = (panel.at(stored, onward * (panels * tile.width)) for panels in (1, 2))
        if routine.b_halves:
            copy = Copy(panel, others[-1], stride, function.index(1), sizes.block_depth, columns, depth)
            _convert(tile, routine.b_halves, copy, (strips <= FEW_STRIPS).select(stride * tile.width, 0))
            panel, stride = copy.target, copy.target_row_stride
        with function.loop(0, strips) as strip:
            row = top + strip * tile.height
            rows = (sizes.m - row).intrinsic("smin", tile.height)
            a_strip = a.at(vector, row * _rounded_up(sizes.k, tile.group) + term * tile.height)
            # The strips take turns to request the next panel's columns, so that memory is always busy.
            wanted = ahead.at(stored, strip * onward), ahead_end, strips * onward * (stored.bits // 8)
            _sum_rows(tile, rows, _Terms(sums, a_strip, panel, stride, columns, depth, *wanted), stored)
            corner = c.at(result, row * sizes.n + column)
            edge = function.first_lanes(tile.width, columns)
            for applies, mask in (columns.eq(tile.width), None), (columns < tile.width, edge):
                with function.when(applies), function.loop(0, rows) as each:
                    total = function.variable(sums.at(result, each * tile.width).load(result))
                    store_tile([[total]], [corner.at(result, each * sizes.n)], [RowVector(0, mask)], term, bias, column)
    function.returns(function.constant(I32, 0))


def _convert(tile: InterleavedTile, source: Halves, copy: Copy, ahead: Value) -> None:
    """Copy rows as the tile's dtype, to room for whole vectors, and request what lies `ahead` elements further on."""
    function, vector = ahead.function, _sums(tile)
    stored, whole = stored_as(vector, source), copy.width & -vector.lanes
    with function.loop(0, copy.height) as row:
        start, target = copy.source.at(stored, row * copy.row_stride), row * copy.target_row_stride

        def convert(column: Value, mask: Value | None) -> None:
            place = start.at(stored, column)
            place.at(stored, ahead).prefetch()
            value = place.load(stored, mask)
            value = halves.to_bfloat16_for_dots(value) if tile.dtype is dtypes.bfloat16 else widened(value, source)
            copy.target.at(value.type, target + column).store(value)

        with function.loop(0, whole, vector.lanes) as column:
            convert(column, None)
        with function.when(whole < copy.width):
            convert(whole, function.first_lanes(vector.lanes, copy.width - whole))


def _sum_rows(tile: InterleavedTile, rows: Value, terms: _Terms, stored: Type) -> None:
    """With as few vectors as hold the rows."""
    function = rows.function
    for count in range(1, tile.height // tile.rows_in_vector + 1):
        with function.when((rows > (count - 1) * tile.rows_in_vector) & (rows <= count * tile.rows_in_vector)):
            name = f"tile.interleaved.{_vector(tile).suffix}.{count}.{tile.height}x{tile.width}.{stored.bits}"
            function.call_shared(name, functools.partial(_sum_tile, tile, count, stored), *terms)


def _sum_tile(tile: InterleavedTile, count: int, stored: Type, *arguments: Value) -> None:
    terms, vector = _Terms(*arguments), _vector(tile)
    function, group, line = terms.a.function, vector.vector(tile.group), LINE_BYTES // tile.dtype.itemsize
    last = terms.columns - 1
    offsets: list[ValueLike] = [
        0,
        *(last.intrinsic("smin", column) * terms.b_stride for column in range(1, tile.width)),
    ]
    totals = [[function.variable(function.constant(_sums(tile), 0)) for _ in range(count)] for _ in offsets]
    multiply_add = halves.dot_bfloat16 if tile.dtype is dtypes.bfloat16 else Value.multiply_add
    a, b = function.variable(terms.a), function.variable(terms.b)

    def add(groups: int, mask: Value | None = None) -> None:
        for step in range(0, groups * tile.group, tile.group):
            a_values = [a.value.at(vector, step * tile.height + at * tile.lanes).load(vector) for at in range(count)]
            for offset, column in zip(offsets, totals, strict=True):
                b_group = b.value.at(vector, offset).at(vector, step).load(group, mask)
                b_value = b_group.shuffle([lane % tile.group for lane in range(tile.lanes)])
                for total, a_value in zip(column, a_values, strict=True):
                    total.value = multiply_add(a_value, b_value, total.value)
        a.value = a.value.at(vector, groups * tile.group * tile.height)
        b.value = b.value.at(vector, groups * tile.group)

    with function.loop(0, terms.depth & -line, line) as term:
        with function.when(terms.ahead < terms.ahead_end):
            run = function.variable(terms.ahead)
            with function.repeat() as leave_if:
                for start in range(0, line, LINE_BYTES * 8 // stored.bits):
                    run.value.at(stored, term + start).prefetch()
                run.value = run.value.at(I8, terms.ahead_step)
                leave_if(run.value >= terms.ahead_end)
        add(line // tile.group)
    with function.loop(terms.depth & -line, terms.depth, tile.group) as term:
        add(1, function.first_lanes(tile.group, terms.depth - term))
    for at in range(count):
        rows = _as_rows([column[at].value for column in totals])
        terms.sums.at(rows.type, at * rows.type.lanes).store(rows)


def _as_rows(columns: Sequence[Value]) -> Value:
    """The sums of the groups in these vectors, as a row-major matrix with a column for each vector."""
    lanes, group = columns[0].type.lanes, group_lanes(columns[0].type)
    pieces = concatenate([sum_groups(columns[first : first + group]) for first in range(0, len(columns), group)])
    places = [(row, *divmod(column, group)) for row in range(lanes // group) for column in range(len(columns))]
    return pieces.shuffle([piece * lanes + row * group + lane for row, piece, lane in places])
