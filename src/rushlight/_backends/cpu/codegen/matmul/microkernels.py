"""The inner loops of a matrix product, which sum one tile of C at a time in registers.

Sizes and strides are arguments, so all the products that have the same `Tile` share one function.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rushlight._backends.cpu.codegen.builder import Function, Local
from rushlight._backends.cpu.codegen.matmul.widening import load_widened, stored_as, suffix_of
from rushlight._backends.cpu.codegen.transpose import sum_each
from rushlight._backends.cpu.codegen.values import I8, Type, Value, ValueLike
from rushlight._backends.loops.matmul.routines import LINE_BYTES, Tile, cover, vector_size

TERMS_AHEAD = 256
"""Requested by dot products that round B, which leaves the processor too busy to read far ahead by itself."""


class TileBlock(NamedTuple):
    """C = A @ B over `rows` rows, `panels` panels and `depth` terms, each at least one. Strides count elements.

    `b_stride` is the stride along the axis that vectors do not lie on. The product is added to C if `accumulate`,
    and then the bias is added unless it is null. Only a ragged tile reads `width`, the columns in a panel.
    """

    a: Value
    b: Value
    c: Value
    bias: Value
    rows: Value
    panels: Value
    width: Value
    depth: Value
    a_row_stride: Value
    a_column_stride: Value
    b_stride: Value
    b_panel_stride: Value
    c_row_stride: Value
    accumulate: Value


class RowVector(NamedTuple):
    """A vector in a row of a tile: its first column, and the lanes that it uses unless it uses all."""

    start: ValueLike
    mask: Value | None = None


def multiply_block(function: Function, tile: Tile, block: TileBlock) -> None:
    form = "dot" if tile.dot else "streaming" if tile.streams else "prefetching" if tile.prefetch else "outer"
    suffix = suffix_of(_vector(tile), tile.b_halves)
    name = f"tile.{form}.{suffix}.{'.'.join(map(str, tile.heights))}x{tile.width}.{tile.ragged:d}"

    def define(*arguments: Value) -> None:
        given = TileBlock(*arguments)
        stream = _Stream(tile, given) if tile.streams else None
        for_each_strip(tile, given.rows, lambda row, height: _strip(tile, given, row, height, stream))

    function.call_shared(name, define, *block)


def _vector(tile: Tile) -> Type:
    return Type("f", 8 * tile.dtype.itemsize, tile.lanes)


def for_each_strip(tile: Tile, rows: Value, emit: Callable[[Value, int], None]) -> None:
    """Call `emit(first row, height)` in a loop for each of the tile's heights."""
    start = rows.function.index(0)
    for height in tile.heights:
        stop = rows if height == tile.heights[-1] else _tall_rows(rows, *tile.heights)
        with rows.function.loop(start, stop, height) as row:
            emit(row, height)
        start = stop


def rows_in_strip(tile: Tile, rows: Value, first_row: Value, height: int) -> list[ValueLike]:
    """How far each row is from the first. One past the end repeats the last, and so stores the same again."""
    if height != tile.heights[-1]:
        return list(range(height))
    remaining = rows - first_row - 1
    return [0, *(remaining.intrinsic("smin", row) for row in range(1, height))]


def _tall_rows(rows: Value, tall: int, short: int) -> Value:
    """The rows to give to whole tall tiles so that, with short tiles for the rest, the fewest rows are wasted."""
    whole = rows / tall * tall
    left = rows - whole
    two_short = (left > 0) & (left <= 2 * short - tall) & (whole > 0)
    return two_short.select(whole - tall, whole)


class _Stream:
    """Requests the rows of B that follow a block's, in the order of memory, and evenly over all the block's terms."""

    def __init__(self, tile: Tile, block: TileBlock) -> None:
        function, itemsize = block.b.function, stored_as(_vector(tile), tile.b_halves).bits // 8
        strips = (block.rows + (tile.heights[0] - 1)) / tile.heights[0]
        self._panel_bytes, self._stride = tile.width * itemsize, block.b_stride * itemsize
        self._step, self._length = (strips + (self._panel_bytes - 1)) / strips, block.panels * self._panel_bytes
        self._row = function.variable(block.b.at(I8, block.depth * self._stride))
        self._offset = function.variable(function.index(0))

    def advance(self) -> None:
        place = self._row.value.at(I8, self._offset.value)
        for line in range(0, self._panel_bytes, LINE_BYTES):
            place.at(I8, line).prefetch()
        offset = self._offset.value + self._step
        ends = offset >= self._length
        self._row.value = ends.select(self._row.value.at(I8, self._stride), self._row.value)
        self._offset.value = ends.select(0, offset)


def _strip(tile: Tile, block: TileBlock, first_row: Value, height: int, stream: _Stream | None) -> None:
    """One row of tiles."""
    function, scalar = first_row.function, _vector(tile).scalar
    rows = rows_in_strip(tile, block.rows, first_row, height)[1:]
    a_offsets: list[ValueLike] = [0, *(row * block.a_row_stride for row in rows)]
    c_offsets: list[ValueLike] = [0, *(row * block.c_row_stride for row in rows)]
    a = block.a.at(scalar, first_row * block.a_row_stride)
    c = block.c.at(scalar, first_row * block.c_row_stride)
    vectors = row_vectors(tile, block.width)
    with function.loop(0, block.panels) as panel:
        b = block.b.at(stored_as(scalar, tile.b_halves), panel * block.b_panel_stride)
        column = panel * tile.width
        corner = c.at(scalar, column)
        c_rows = [corner.at(scalar, offset) for offset in c_offsets]
        ahead = None
        if tile.prefetch:
            for c_row in c_rows:
                c_row.at(scalar, tile.width - 1).prefetch()
            # Each of the first panels fetches one row of the next strip.
            ahead = (panel.intrinsic("smin", height - 1) + height) * block.a_row_stride
        if tile.dot:
            sums = _dot_products(tile, block, a, a_offsets, b)
        else:
            sums = _outer_products(tile, block, a, a_offsets, b, ahead, vectors, stream)
        store_tile(sums, c_rows, vectors, block.accumulate, block.bias, column)


def _outer_products(
    tile: Tile,
    block: TileBlock,
    a: Value,
    a_offsets: list[ValueLike],
    b: Value,
    ahead: Value | None,
    pieces: Sequence[RowVector],
    stream: _Stream | None,
) -> list[list[Local]]:
    function = a.function
    vector = _vector(tile).vector(vector_size(tile.width, tile.lanes))
    sums = [[function.variable(function.constant(vector, 0)) for _ in pieces] for _ in a_offsets]
    stored = stored_as(vector, tile.b_halves)
    a_column, b_row, terms = function.variable(a), function.variable(b), function.variable(block.depth)
    with function.repeat() as leave_if:
        if ahead is not None:
            a_column.value.at(vector, ahead).prefetch()
        if stream is not None:
            stream.advance()
        b_values = [load_widened(b_row.value.at(stored, start), vector, tile.b_halves, mask) for start, mask in pieces]
        for offset, row in zip(a_offsets, sums, strict=True):
            a_value = a_column.value.at(vector, offset).load(vector.scalar).splat(vector.lanes)
            for total, b_value in zip(row, b_values, strict=True):
                total.value = a_value.multiply_add(b_value, total.value)
        a_column.value = a_column.value.at(vector, block.a_column_stride)
        b_row.value = b_row.value.at(stored, block.b_stride)
        terms.value -= 1
        leave_if(terms.value.eq(0))
    return sums


def row_vectors(tile: Tile, width: Value | None = None) -> list[RowVector]:
    """The last vector of a ragged tile overlaps the one before it. Only where there is none does it need a mask."""
    vectors = [RowVector(start) for start in cover(tile.width, tile.lanes)]
    if width is None or not tile.ragged:
        return vectors
    if len(vectors) == 1:
        return [RowVector(0, width.function.first_lanes(tile.lanes, width))]
    return [*vectors[:-1], RowVector(width - tile.lanes)]


def _dot_products(tile: Tile, block: TileBlock, a: Value, a_offsets: list[ValueLike], b: Value) -> list[list[Local]]:
    function, vector, stored = a.function, _vector(tile), stored_as(_vector(tile), tile.b_halves)
    a_rows = [a.at(vector, offset) for offset in a_offsets]
    b_columns = [b, *(b.at(stored, block.b_stride * column) for column in range(1, tile.width))]
    partials = [[function.variable(function.constant(vector, 0)) for _ in b_columns] for _ in a_rows]

    def add_terms(first: Value, mask: Value | None) -> None:
        b_values = [load_widened(column.at(stored, first), vector, tile.b_halves, mask) for column in b_columns]
        for a_row, row in zip(a_rows, partials, strict=True):
            a_value = a_row.at(vector, first).load(vector, mask)
            for total, b_value in zip(row, b_values, strict=True):
                total.value = a_value.multiply_add(b_value, total.value)

    whole = block.depth & -tile.lanes
    with function.loop(0, whole, tile.lanes) as first:
        if tile.b_halves and tile.b_halves.is_cast:
            ahead = first + TERMS_AHEAD
            ahead += (ahead >= block.depth).select(block.b_panel_stride - block.depth, 0)
            for column in b_columns:
                column.at(stored, ahead).prefetch(level=1)
        add_terms(first, None)
    with function.when(whole < block.depth):
        add_terms(whole, function.first_lanes(tile.lanes, block.depth - whole))
    return _summed_across(tile, partials)


def _summed_across(tile: Tile, partials: list[list[Local]]) -> list[list[Local]]:
    """The vectors of each row of a tile of dot products, from a vector of partial sums for each element."""
    function = partials[0][0].value.function
    size, starts = vector_size(tile.width, tile.lanes), cover(tile.width, tile.lanes)
    values = [[total.value for total in row] for row in partials]
    return [[function.variable(sum_each(row[start : start + size])) for start in starts] for row in values]


def store_tile(
    sums: list[list[Local]],
    c_rows: list[Value],
    vectors: Sequence[RowVector],
    accumulate: Value,
    bias: Value,
    column: Value,
) -> None:
    """Vectors and rows may overlap, so all of the old tile is read before any of the new one is written."""
    function, vector = column.function, sums[0][0].value.type
    totals = [total for row in sums for total in row]
    targets = [(row.at(vector, start), mask) for row in c_rows for start, mask in vectors]
    with function.when(accumulate.ne(0)):
        for total, (target, mask) in zip(totals, targets, strict=True):
            total.value += target.load(vector, mask)
    with function.when(bias.ne(0)):
        bias = bias.at(vector, column)
        for index, (start, mask) in enumerate(vectors):
            addend = bias.at(vector, start).load(vector, mask)
            for row in sums:
                row[index].value += addend
    for total, (target, mask) in zip(totals, targets, strict=True):
        target.store(total.value, mask)
