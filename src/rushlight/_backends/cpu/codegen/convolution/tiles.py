"""The inner loops of a contraction, which take one panel through the listed jobs, a tile at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rushlight._backends.cpu.codegen.builder import Function, Local
from rushlight._backends.cpu.codegen.convolution.jobs import Job, read_record
from rushlight._backends.cpu.codegen.convolution.streaming import PACED_TERMS, prefetch_some
from rushlight._backends.cpu.codegen.matmul.microkernels import (
    for_each_strip,
    row_vectors,
    rows_in_strip,
    store_tile,
    summed_across,
)
from rushlight._backends.cpu.codegen.values import I64, PTR, Type, Value
from rushlight._backends.loops.convolution.contraction import JOB_WORDS, ROW_WORDS
from rushlight._backends.loops.matmul.routines import Tile, cover, vector_size
from rushlight._backends.loops.matmul.tiling import TILE_HEIGHTS

CORNER_HEIGHT = 2


class Panel(NamedTuple):
    """A, B and C are at the panel's corner, which is `offset` elements into C and in its column `column`.

    With `adds`, the sums are added to what C holds. Then the bias is added, and the epilogue is called with the
    routine's `operands`, each unless it is null. A tile that streams prefetches what `upcoming` describes.
    """

    a: Value
    b: Value
    c: Value
    bias: Value
    workspace: Value
    epilogue: Value
    operands: Value
    upcoming: Value
    offset: Value
    column: Value
    adds: Value


class Form(NamedTuple):
    """All that the code of a tile depends on."""

    tile: Tile
    columnwise: bool
    column_stride: int
    streams: bool

    @property
    def vector(self) -> Type:
        dtype, lanes = self.tile.dtype, self.tile.lanes
        size = lanes if self.tile.dot else vector_size(self.tile.width, lanes)
        return Type("f" if dtype.is_floating_point else "i", 8 * dtype.itemsize, size)

    @property
    def starts(self) -> list[int]:
        """Where the vectors of one term of B are."""
        columns = range(self.tile.width) if self.tile.dot else cover(self.tile.width, self.tile.lanes)
        return [column * self.column_stride for column in columns]

    @property
    def name(self) -> str:
        kind = f"dot{self.column_stride}" if self.tile.dot else "columnwise" if self.columnwise else "outer"
        shape = f"{'.'.join(map(str, self.tile.heights))}x{self.tile.width}"
        return f"{kind}.{self.vector.suffix}.{shape}.{self.streams:d}"

    def vectors_at(self, address: Value) -> list[Value]:
        return [address.at(self.vector, start).load(self.vector) for start in self.starts]

    def factors_at(self, a: Value) -> list[Value]:
        """What one row of A multiplies each vector of B by."""
        if self.columnwise:
            return self.vectors_at(a)
        factor = a.load(self.vector) if self.tile.dot else a.load(self.vector.scalar).splat(self.vector.lanes)
        return [factor] * len(self.starts)


def jobs_pointer(function: Function, form: Form) -> Value:
    """The function that takes the fields of a `Panel`."""
    return function.shared_pointer(f"jobs.{form.name}", functools.partial(_jobs, form), (*[PTR] * 8, *[I64] * 3))


def _jobs(form: Form, *arguments: Value) -> None:
    panel, function, tile, vector = Panel(*arguments), arguments[0].function, form.tile, form.vector
    workspace = panel.workspace
    with function.loop(1, workspace.load(I64), JOB_WORDS) as position:
        job = read_record(Job, workspace.at(I64, position))

        def strip(first_row: Value, height: int) -> None:
            top = workspace.at(I64, job.rows + first_row * ROW_WORDS)
            may_overhang = tile if height == tile.heights[0] else tile._replace(heights=(height,))
            below = rows_in_strip(may_overhang, job.row_count, first_row, height)
            rows = [top.at(I64, row * ROW_WORDS) for row in below]
            a_rows = [panel.a.at(vector, row.load(I64)) for row in rows]
            sums = [[function.variable(function.constant(vector, 0)) for _ in form.starts] for _ in rows]
            with _runs(job) as (a_offset, b_offset), _paced(form, job, panel.upcoming) as (term, depth):
                b = panel.b.at(vector, b_offset + term * job.b_step)
                _add_run(form, job._replace(depth=depth), sums, a_rows, a_offset + term * job.a_step, b)
            c_rows = [panel.c.at(vector, row.at(I64, 1).load(I64)) for row in rows]
            totals = summed_across(tile, sums) if tile.dot else sums
            store_tile(totals, c_rows, row_vectors(tile), panel.adds, panel.bias, panel.column)
            with function.when(panel.epilogue.ne(0)):
                count = (job.row_count - first_row).intrinsic("smin", height)
                function.call_void(panel.epilogue, panel.operands, top, count, panel.offset, panel.column)

        if form.streams and tile.heights == TILE_HEIGHTS:
            _fitted_strips(job.row_count, strip)
        else:
            for_each_strip(tile, job.row_count, strip)


def _fitted_strips(rows: Value, emit: Callable[[Value, int], None]) -> None:
    """`for_each_strip` for one small image, whose corners and edges would leave much of the usual tiles empty."""
    function, tall = rows.function, max(TILE_HEIGHTS)
    strips, whole = (rows + tall - 1) / tall, rows / tall * tall
    missing = strips * tall - rows
    is_exact = missing <= strips
    tall_end = is_exact.select((strips - missing) * tall, whole)
    short_end = (is_exact | (rows - whole > CORNER_HEIGHT)).select(rows, whole)
    ends = function.index(0), tall_end, short_end, rows
    for start, stop, height in zip(ends, ends[1:], (tall, tall - 1, CORNER_HEIGHT), strict=False):
        with function.loop(start, stop, height) as row:
            emit(row, height)


@contextmanager
def _runs(job: Job) -> Iterator[tuple[Value, Value]]:
    """Loop over where each run of terms starts in A and in B."""
    function = job.b.function
    a, b, in_line = map(function.variable, (function.index(0), job.b, job.runs_in_line))
    with function.loop(0, job.runs):
        yield a.value, b.value
        in_line.value -= 1
        ends_line = in_line.value.eq(0)
        a.value += ends_line.select(job.a_line_step, job.a_run_step)
        b.value += ends_line.select(job.b_line_step, job.b_run_step)
        in_line.value = ends_line.select(job.runs_in_line, in_line.value)
    for variable in (a, b, in_line):
        function.retire(variable)


@contextmanager
def _paced(form: Form, job: Job, upcoming: Value) -> Iterator[tuple[Value, Value]]:
    """A whole run or, if the tile streams, a loop over its pieces with a little prefetching before each."""
    function = upcoming.function
    if not form.streams:
        yield function.index(0), job.depth
        return
    with function.pieces(0, job.depth, PACED_TERMS) as piece:
        prefetch_some(upcoming)
        yield piece


def _add_run(form: Form, job: Job, sums: list[list[Local]], a_rows: list[Value], a_offset: Value, b: Value) -> None:
    function = b.function
    a_term, b_row, terms = function.variable(a_offset), function.variable(b), function.variable(job.depth)
    with function.repeat() as leave_if:
        # Hidden from LLVM, which would otherwise advance a pointer for each row in place of this one index.
        term = function.emit(I64, f'call i64 asm "", "=r,0"({a_term.value}) memory(none)')
        b_values = form.vectors_at(b_row.value)
        for a_row, row in zip(a_rows, sums, strict=True):
            a_values = form.factors_at(a_row.at(form.vector, term))
            for total, a_value, b_value in zip(row, a_values, b_values, strict=True):
                total.value = a_value.multiply_add(b_value, total.value)
        a_term.value += job.a_step
        b_row.value = b_row.value.at(form.vector, job.b_step)
        terms.value -= 1
        leave_if(terms.value.eq(0))
