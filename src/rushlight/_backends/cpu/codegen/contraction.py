"""The code that walks a contraction's table. A routine is only a call, since all that sets it apart is in the table."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from rushlight._backends.cpu.codegen.builder import Function, Local
from rushlight._backends.cpu.codegen.matmul.microkernels import for_each_strip, rows_in_strip, store_tile, summed_across
from rushlight._backends.cpu.codegen.values import I32, I64, PTR, Type, Value
from rushlight._backends.loops.convolution.contraction import (
    Contract,
    ImageBatch,
    JobRecord,
    Panel,
    PartRecord,
    Records,
)
from rushlight._backends.loops.matmul.routines import Tile, cover, vector_size

_Record = TypeVar("_Record", ImageBatch, JobRecord, Panel, PartRecord, Records)
_PAIR = 2


class _Operands(NamedTuple):
    table: Value
    a: Value
    b: Value
    c: Value
    bias: Value

    def moved(self, scalar: Type, a: Value, b: Value, c: Value) -> _Operands:
        return self._replace(a=self.a.at(scalar, a), b=self.b.at(scalar, b), c=self.c.at(scalar, c))


class _Form(NamedTuple):
    """All that the code of a tile depends on."""

    tile: Tile
    columnwise: bool
    column_stride: int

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
        return f"{kind}.{self.vector.suffix}.{self.tile.heights[0]}x{self.tile.width}"

    def vectors_at(self, address: Value) -> list[Value]:
        return [address.at(self.vector, start).load(self.vector) for start in self.starts]

    def factors_at(self, a: Value) -> list[Value]:
        """What one row of A multiplies each vector of B by."""
        if self.columnwise:
            return self.vectors_at(a)
        factor = a.load(self.vector) if self.tile.dot else a.load(self.vector.scalar).splat(self.vector.lanes)
        return [factor] * len(self.starts)


class _Visit(NamedTuple):
    """One panel's pass through a block's jobs: how many images' rows and terms they take, and if they all add to C."""

    start: Value
    stop: Value
    column: Value
    row_images: Value
    term_images: Value
    adds: Value


def emit_contract(function: Function, routine: Contract) -> None:
    _, begin, end = function.arguments
    operands = function.operands(4 + routine.bias) + [function.constant(PTR, 0)] * (not routine.bias)
    forms = [_Form(tile, routine.columnwise, routine.column_stride) for tile in routine.tiles]
    name = ".".join(["contract", *(form.name for form in forms)])
    function.call_shared(name, functools.partial(_walk, forms), begin, end, *operands)
    function.returns(function.constant(I32, 0))


def _read(record: type[_Record], table: Value, position: Any) -> _Record:
    start = table.at(I64, position)
    return record(*[start.at(I64, field).load(I64) for field in range(len(record._fields))])


@contextmanager
def _each(record: type[_Record], table: Value, start: Value, stop: Value) -> Iterator[_Record]:
    with table.function.loop(start, stop, len(record._fields)) as position:
        yield _read(record, table, position)


def _walk(forms: list[_Form], begin: Value, end: Value, *pointers: Value) -> None:
    operands = _Operands(*pointers)
    function, table, scalar = begin.function, operands.table, forms[0].vector
    batch = _read(ImageBatch, table, 0)
    summed = batch.summed.ne(0)
    # Images that are not summed have a row each, so that it takes several rows to have them together.
    with function.pieces(begin, end, summed.select(1, batch.together)) as (row, rows):
        chunk = row / batch.part_count
        part = _read(PartRecord, table, batch.parts + row % batch.part_count * len(PartRecord._fields))
        first = chunk * batch.chunk
        stop = (first + rows * batch.chunk).intrinsic("smin", batch.images)
        with (
            function.pieces(first, stop, batch.together) as (image, count),
            _each(Records, table, part.first_block, part.blocks_end) as block,
            _each(Panel, table, part.first_panel, part.panels_end) as panel,
        ):
            a, b = image * batch.a_image_step + panel.a, image * batch.b_image_step + panel.b
            here = operands.moved(scalar, a, b, chunk * batch.c_chunk_step + panel.c)
            visit = _Visit(*block, panel.c, summed.select(1, count), summed.select(count, 1), image - first)
            for is_edge, form in enumerate(forms):
                with function.when(panel.is_edge.eq(is_edge)):
                    function.call_shared(f"jobs.{form.name}", functools.partial(_jobs, form), *here, *visit)


def _jobs(form: _Form, *arguments: Value) -> None:
    operands, visit = _Operands(*arguments[: len(_Operands._fields)]), _Visit(*arguments[len(_Operands._fields) :])
    function, table, tile, vector = visit.start.function, operands.table, form.tile, form.vector
    with _each(JobRecord, table, visit.start, visit.stop) as job:
        here = operands.moved(vector, job.a, job.b, job.c)
        count, runs_end = job.row_count * visit.row_images, job.runs + job.run_count * visit.term_images * _PAIR
        adds = job.adds | visit.adds

        def strip(first_row: Value, height: int) -> None:
            top = table.at(I64, job.rows + first_row * _PAIR)
            rows = [top.at(I64, row * _PAIR) for row in rows_in_strip(tile, count, first_row, height)]
            a_rows = [here.a.at(vector, row.load(I64)) for row in rows]
            sums = [[function.variable(function.constant(vector, 0)) for _ in form.starts] for _ in rows]
            with function.loop(job.runs, runs_end, _PAIR) as position:
                run = table.at(I64, position)
                _add_run(form, job, sums, a_rows, run.load(I64), here.b.at(vector, run.at(I64, 1).load(I64)))
            c_rows = [here.c.at(vector, row.at(I64, 1).load(I64)) for row in rows]
            store_tile(tile, summed_across(tile, sums) if tile.dot else sums, c_rows, adds, operands.bias, visit.column)

        for_each_strip(tile, count, strip)


def _add_run(
    form: _Form, job: JobRecord, sums: list[list[Local]], a_rows: list[Value], a_offset: Value, b: Value
) -> None:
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
