"""The routines of a matrix product. They only walk batches and cache blocks; shared functions do the work."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from rushlight._backends.cpu.codegen.builder import Function
from rushlight._backends.cpu.codegen.matmul.microkernels import TileBlock, multiply_block
from rushlight._backends.cpu.codegen.matmul.packing import copy_matrix
from rushlight._backends.cpu.codegen.values import I32, PTR, U64, Type, Value, ValueLike
from rushlight._backends.loops.matmul.routines import BatchSplit, Multiply, Pack, divide_up, vector_size

PACKED_ROWS = 32
"""A row-major matrix is packed this many rows at a time, so that both it and its copy are walked in long runs."""


class Interval(NamedTuple):
    """A range that is not empty, and whose size is known to be at most `limit`."""

    start: Value
    stop: Value
    limit: int

    @property
    def size(self) -> Value:
        return self.stop - self.start


def emit_multiply(function: Function, routine: Multiply) -> None:
    tile, layout = routine.tile, routine.b
    scalar = Type("f", 8 * tile.dtype.itemsize)
    a, b, c, *bias = function.operands(4 if routine.bias else 3)
    rows, panels = _whole(function, routine.m), _whole(function, divide_up(routine.n, tile.width))
    with _matrices(function, routine.split) as (matrix, parts):
        if parts:
            rows, panels = (rows, parts) if routine.by_panels else (parts, panels)
        a = _matrix_at(a, scalar, matrix, routine.split.batch, routine.a_strides[:-2])
        b = _matrix_at(b, scalar, matrix, routine.split.batch, layout.batch_strides)
        c = c.at(scalar, matrix * (routine.m * routine.n))
        with (
            _pieces(panels, routine.block_width // tile.width) as panels,
            _pieces(_whole(function, routine.k), routine.block_depth) as terms,
            _pieces(rows, routine.staged_rows or routine.m) as rows,
        ):
            a, a_column_stride = _rows_of_a(routine, a, rows, terms)
            b = b.at(scalar, terms.start * layout.row_stride)
            c = c.at(scalar, rows.start * routine.n)

            def multiply(first_panel: Value, count: Value, width: int) -> None:
                column, null = first_panel * tile.width, function.constant(PTR, 0)
                block = TileBlock(
                    a=a,
                    b=b.at(scalar, first_panel * layout.panel_stride),
                    c=c.at(scalar, column),
                    bias=terms.stop.eq(routine.k).select(bias[0].at(scalar, column), null) if bias else null,
                    rows=rows.size,
                    panels=count,
                    depth=terms.size,
                    a_row_stride=function.index(routine.a_strides[-2]),
                    a_column_stride=function.index(a_column_stride),
                    b_stride=function.index(layout.column_stride if tile.dot else layout.row_stride),
                    b_panel_stride=function.index(layout.panel_stride),
                    c_row_stride=function.index(routine.n),
                    accumulate=terms.start,
                )
                multiply_block(function, tile.narrowed(width), block)

            _for_each_width(panels, routine.n, tile.width, multiply)
    function.returns(function.constant(I32, 0))


def _rows_of_a(routine: Multiply, a: Value, rows: Interval, terms: Interval) -> tuple[Value, int]:
    """Where a block of A is to be read from, and its column stride there."""
    vector = Type("f", 8 * routine.tile.dtype.itemsize, routine.tile.lanes)
    row_stride, column_stride = routine.a_strides[-2:]
    a = a.at(vector, terms.start * column_stride)
    if not routine.staged_rows:
        return a.at(vector, rows.start * row_stride), column_stride
    # Too few rows to fill a vector are copied along with their neighbours.
    count = rows.size.intrinsic("smax", vector.lanes)
    first = rows.start.intrinsic("smin", routine.m - count)
    stage = a.function.allocate(vector.scalar, routine.block_depth * routine.staged_rows)
    copy_matrix(vector, a.at(vector, first), (column_stride, 1), stage, routine.staged_rows, terms.size, count)
    return stage.at(vector, rows.start - first), routine.staged_rows


def emit_pack(function: Function, routine: Pack) -> None:
    layout, scalar = routine.target, Type("f", 8 * routine.dtype.itemsize)
    *batch_strides, row_stride, column_stride = routine.source_strides
    source, packed = function.operands(2)
    all_panels = _whole(function, divide_up(routine.width, layout.width))
    step = PACKED_ROWS if column_stride == 1 else routine.height
    with _matrices(function, routine.split) as (matrix, parts):
        source = _matrix_at(source, scalar, matrix, routine.split.batch, batch_strides)
        packed = _matrix_at(packed, scalar, matrix, routine.split.batch, layout.batch_strides)
        with _pieces(_whole(function, routine.height), step) as rows:
            height: ValueLike = rows.size if step < routine.height else routine.height

            def copy(first_panel: Value, count: Value, width: int) -> None:
                with function.loop(first_panel, first_panel + count) as panel:
                    copy_matrix(
                        scalar.vector(vector_size(width, routine.lanes)),
                        source.at(scalar, rows.start * row_stride + panel * (layout.width * column_stride)),
                        (row_stride, column_stride),
                        packed.at(scalar, rows.start * layout.row_stride + panel * layout.panel_stride),
                        layout.row_stride,
                        height,
                        width,
                    )

            _for_each_width(parts or all_panels, routine.width, layout.width, copy)
    function.returns(function.constant(I32, 0))


def _whole(function: Function, size: int) -> Interval:
    return Interval(function.index(0), function.index(size), size)


@contextmanager
def _pieces(span: Interval, step: int) -> Iterator[Interval]:
    """Loop over a span in pieces of at most `step`."""
    if span.limit <= step:
        yield span
        return
    with span.start.function.loop(span.start, span.stop, step) as start:
        yield Interval(start, (start + step).intrinsic("smin", span.stop), step)


@contextmanager
def _matrices(function: Function, split: BatchSplit) -> Iterator[tuple[Value, Interval | None]]:
    """Loop over the matrices in the routine's range of rows, with the parts of each if they are split."""
    _, begin, end = function.arguments
    if split.parts == 1:
        per_row = math.prod(split.batch[split.axes :])
        with function.loop(begin * per_row, end * per_row) as matrix:
            yield matrix, None
        return
    with function.when(begin < end):
        if not split.batch:
            yield function.index(0), Interval(begin, end, split.parts)
            return
        with function.loop(begin / split.parts, (end + (split.parts - 1)) / split.parts) as matrix:
            first = matrix * split.parts
            start, stop = (begin - first).intrinsic("smax", 0), (end - first).intrinsic("smin", split.parts)
            yield matrix, Interval(start, stop, split.parts)


def _matrix_at(base: Value, scalar: Type, matrix: Value, batch: Sequence[int], strides: Sequence[int]) -> Value:
    """The address of a matrix, given its position in the flattened batch."""
    for axis, stride in enumerate(strides):
        if stride:
            position = matrix.to(U64) / math.prod(batch[axis + 1 :])
            base = base.at(scalar, (position % batch[axis] if axis else position) * stride)
    return base


def _for_each_width(panels: Interval, columns: int, width: int, emit: Callable[[Value, Value, int], None]) -> None:
    """Call `emit(first panel, count, width)` for the whole panels in the span, and for a narrower last one."""
    function = panels.start.function
    whole, edge = divmod(columns, width)
    if not (whole and edge):
        emit(panels.start, panels.size, edge or width)
        return
    with function.when(panels.start < whole):
        emit(panels.start, panels.stop.intrinsic("smin", whole) - panels.start, width)
    with function.when(panels.stop > whole):
        emit(function.index(whole), function.index(1), edge)
