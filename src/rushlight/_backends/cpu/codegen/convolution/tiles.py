"""The inner loops of a contraction, which take one panel through the listed jobs, a tile at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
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
)
from rushlight._backends.cpu.codegen.transpose import concatenate
from rushlight._backends.cpu.codegen.values import F64, I64, PTR, Type, Value
from rushlight._backends.loops.convolution.contraction import FIRST_JOB, JOB_WORDS, ROW_WORDS
from rushlight._backends.loops.matmul.routines import LINE_BYTES, Tile, cover, vector_size
from rushlight._backends.loops.matmul.tiling import TILE_HEIGHTS

CORNER_HEIGHT = 2


class Panel(NamedTuple):
    """A, B and C are at the panel's corner, which is in this `column` of C.

    With `adds`, the sums are added to what C holds, and then the bias is added unless it is null. A tile that streams
    prefetches what `upcoming` describes. Paired rows are `pair_step` apart in C.
    """

    a: Value
    b: Value
    c: Value
    bias: Value
    workspace: Value
    upcoming: Value
    column: Value
    pair_step: Value
    adds: Value


class Form(NamedTuple):
    """All that the code of a tile depends on."""

    tile: Tile
    columnwise: bool
    interleaved: int
    paired: bool
    streams: bool

    @property
    def vector(self) -> Type:
        dtype, size = self.tile.dtype, vector_size(self.tile.width * self.interleaved, self.tile.lanes)
        return Type("f" if dtype.is_floating_point else "i", 8 * dtype.itemsize, size)

    @property
    def starts(self) -> list[int]:
        """Where the vectors of one step through B are."""
        return cover(self.tile.width * self.interleaved, self.tile.lanes)

    @property
    def name(self) -> str:
        shape = f"{'.'.join(map(str, self.tile.heights))}x{self.tile.width}"
        return f"{self.vector.suffix}.{shape}.{'.'.join(f'{each:d}' for each in self[1:])}"

    def vectors_at(self, address: Value) -> list[Value]:
        """What the sums of a row take from B. Paired rows alternate along the lanes, so each needs it swapped too."""
        vectors = [address.at(self.vector, start).load(self.vector) for start in self.starts]
        return [*vectors, vectors[0].shuffle([at ^ 1 for at in range(self.vector.lanes)])] if self.paired else vectors

    def factors_at(self, a: Value) -> list[Value]:
        """What one row of A multiplies each of those by."""
        if self.columnwise:
            return self.vectors_at(a)
        vector, count = self.vector, 2 if self.paired else self.interleaved
        if count * vector.bits <= F64.bits:
            factor = a.load(vector.scalar._replace(bits=count * vector.bits)).splat(vector.lanes // count)
            factor = factor if count == 1 else factor.bitcast(vector.scalar)
        else:
            factor = a.load(vector.vector(count)).shuffle([lane % count for lane in range(vector.lanes)])
        return [factor] * (len(self.starts) + self.paired)

    def rows_of(self, sums: Sequence[Value]) -> list[list[Value]]:
        """The vectors in each row of C that one row's sums make."""
        lanes, size = self.vector.lanes, vector_size(self.tile.width, self.tile.lanes)
        if self.paired:
            picks = ([at if at % 2 == row else lanes + (at ^ 1) for at in range(lanes)] for row in (0, 1))
            return [[sums[0].shuffle(each, sums[1])] for each in picks]
        if self.interleaved == 1:
            return [list(sums)]
        whole = concatenate([*sums, sums[-1]] if len(sums) == 3 else sums)
        for _ in range(self.interleaved.bit_length() - 1):
            whole = whole.shuffle(range(0, whole.type.lanes, 2)) + whole.shuffle(range(1, whole.type.lanes, 2))
        return [[whole.shuffle(range(start, start + size)) for start in cover(self.tile.width, self.tile.lanes)]]


def jobs_pointer(function: Function, form: Form) -> Value:
    """The function that takes the fields of a `Panel`."""
    return function.shared_pointer(f"jobs.{form.name}", functools.partial(_jobs, form), (*[PTR] * 6, *[I64] * 3))


def _jobs(form: Form, *arguments: Value) -> None:
    panel, function, tile, vector = Panel(*arguments), arguments[0].function, form.tile, form.vector
    workspace = panel.workspace
    with function.loop(FIRST_JOB, workspace.load(I64), JOB_WORDS) as position:
        job = read_record(Job, workspace.at(I64, position))

        def strip(first_row: Value, height: int) -> None:
            top = workspace.at(I64, job.rows + first_row * ROW_WORDS)
            may_overhang = tile if height == tile.heights[0] else tile._replace(heights=(height,))
            below = rows_in_strip(may_overhang, job.row_count, first_row, height)
            rows = [top.at(I64, row * ROW_WORDS) for row in below]
            a_rows = [panel.a.at(vector, row.load(I64)) for row in rows]
            a_ahead = _next_rows(form, panel, job.rows + (first_row + height) * ROW_WORDS)
            zero, count = function.constant(vector, 0), len(form.starts) + form.paired
            sums = [[function.variable(zero) for _ in range(count)] for _ in rows]
            with _runs(job) as (a_offset, b_offset), _paced(form, job, panel.upcoming) as (term, depth):
                a_term, b = a_offset + term * job.a_step, panel.b.at(vector, b_offset + term * job.b_step)
                for row in a_ahead:
                    for start in range(0, PACED_TERMS, 8 * LINE_BYTES // vector.bits):
                        row.at(vector, a_term + start).prefetch()
                _add_run(form, job._replace(depth=depth), sums, a_rows, a_term, b)
            c_rows = [panel.c.at(vector, row.at(I64, 1).load(I64)) for row in rows]
            if form.paired:
                c_rows = [each for row in c_rows for each in (row, row.at(vector, panel.pair_step))]
            finished = [each for row in sums for each in form.rows_of(list(map(function.retire, row)))]
            totals = [list(map(function.variable, row)) for row in finished]
            store_tile(totals, c_rows, row_vectors(tile), panel.adds, panel.bias, panel.column)

        if form.streams and tile.heights == TILE_HEIGHTS:
            _fitted_strips(job.row_count, strip)
        else:
            for_each_strip(tile, job.row_count, strip)


def _next_rows(form: Form, panel: Panel, first: Value) -> list[Value]:
    """The rows of A that a streaming tile prefetches for the next, which are listed from the word `first`.

    It reads only a block of each pixel's channels, so the hardware sees no run, and another core may have written them.
    """
    if not form.streams:
        return []
    last = panel.workspace.at(I64, 1).load(I64) - ROW_WORDS
    words = [(first + row * ROW_WORDS).intrinsic("smin", last) for row in range(max(form.tile.heights))]
    return [panel.a.at(form.vector, panel.workspace.at(I64, word).load(I64)) for word in words]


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
