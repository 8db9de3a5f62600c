"""The code that walks a contraction's table. A routine is only a call, since all that sets it apart is in the table."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from rushlight._native.codegen.builder import Function, Variable
from rushlight._native.codegen.matmul_tiles import for_each_strip, store_tile
from rushlight._native.codegen.target import Target
from rushlight._native.codegen.values import I32, I64, PTR, Type, Value
from rushlight._native.loops.contraction import Batch, Contract, Header, JobRecord, Panel, Records
from rushlight._native.loops.matmul_routines import Tile, cover, vector_size

_Record = TypeVar("_Record", Batch, Header, JobRecord, Panel, Records)
_PAIR = 2


class _Operands(NamedTuple):
    table: Value
    a: Value
    b: Value
    c: Value
    bias: Value

    def moved(self, scalar: Type, a: Value, b: Value, c: Value) -> _Operands:
        return self._replace(a=self.a.at(scalar, a), b=self.b.at(scalar, b), c=self.c.at(scalar, c))


class _Visit(NamedTuple):
    """One panel's turn through a block's jobs: how many images' rows and terms they take, and if they all add to C."""

    start: Value
    stop: Value
    column: Value
    row_images: Value
    term_images: Value
    adds: Value


def emit_contract(function: Function, routine: Contract, target: Target) -> None:
    pointers, begin, end = function.arguments
    operands = [pointers.at(PTR, index).load(PTR) for index in range(4 + routine.bias)]
    operands += [function.constant(PTR, 0)] * (not routine.bias)
    name = ".".join(["contract", *(_name(tile, routine.columnwise) for tile in routine.tiles)])
    function.call_shared(
        name, lambda *given: _walk(routine, _Operands(*given[:-2]), *given[-2:]), *operands, begin, end
    )
    function.returns(function.constant(I32, 0))


def _vector(tile: Tile) -> Type:
    kind = "f" if tile.dtype.is_floating_point else "i"
    return Type(kind, 8 * tile.dtype.itemsize, vector_size(tile.width, tile.lanes))


def _name(tile: Tile, columnwise: bool) -> str:
    return f"{'columnwise' if columnwise else 'outer'}.{_vector(tile).suffix}.{tile.heights[0]}x{tile.width}"


def _read(record: type[_Record], table: Value, position: Any) -> _Record:
    start = table.at(I64, position)
    return record(*[start.at(I64, field).load(I64) for field in range(len(record._fields))])


@contextmanager
def _each(record: type[_Record], table: Value, start: Value, stop: Value) -> Iterator[_Record]:
    with table.function.loop(start, stop, len(record._fields)) as position:
        yield _read(record, table, position)


@contextmanager
def _pieces(start: Value, stop: Value, step: Value) -> Iterator[tuple[Value, Value]]:
    """Loop over the starts and sizes of pieces of at most `step`."""
    with start.function.loop(0, (stop - start + step - 1) / step) as index:
        first = start + index * step
        yield first, (stop - first).intrinsic("smin", step)


def _walk(routine: Contract, operands: _Operands, begin: Value, end: Value) -> None:
    function, table, scalar = begin.function, operands.table, _vector(routine.tiles[0])
    batch, header = _read(Batch, table, 0), _read(Header, table, len(Batch._fields))
    summed = batch.summed.ne(0)
    # Images that are not summed have a row each, so that it takes several rows to have them together.
    with _pieces(begin, end, summed.select(1, batch.together)) as (row, rows):
        chunk = row / header.part_count
        part = _read(Records, table, header.parts + row % header.part_count * len(Records._fields))
        first = chunk * batch.chunk
        with (
            _pieces(first, (first + rows * batch.chunk).intrinsic("smin", batch.images), batch.together) as images,
            _each(Records, table, *part) as block,
            _each(Panel, table, header.first_panel, header.panels_end) as panel,
        ):
            image, count = images
            a, b = image * batch.a_image_step + panel.a, image * batch.b_image_step + panel.b
            here = operands.moved(scalar, a, b, chunk * batch.c_chunk_step + panel.c)
            visit = _Visit(*block, panel.c, summed.select(1, count), summed.select(count, 1), image - first)
            for is_edge, tile in enumerate(routine.tiles):
                with function.when(panel.is_edge.eq(is_edge)):
                    _visit(tile, routine.columnwise, here, visit)


def _visit(tile: Tile, columnwise: bool, operands: _Operands, visit: _Visit) -> None:
    def define(*given: Value) -> None:
        _jobs(tile, columnwise, _Operands(*given[: len(operands)]), _Visit(*given[len(operands) :]))

    visit.start.function.call_shared(f"jobs.{_name(tile, columnwise)}", define, *operands, *visit)


def _jobs(tile: Tile, columnwise: bool, operands: _Operands, visit: _Visit) -> None:
    function, table, vector = visit.start.function, operands.table, _vector(tile)
    with _each(JobRecord, table, visit.start, visit.stop) as job:
        here = operands.moved(vector, job.a, job.b, job.c)
        count, runs_end = job.row_count * visit.row_images, job.runs + job.run_count * visit.term_images * _PAIR
        last, adds = count - 1, job.adds | visit.adds

        def strip(first_row: Value, height: int) -> None:
            """A row past the end repeats the last one, so it stores the same values in the same place."""
            indices = [first_row, *((first_row + row).intrinsic("smin", last) for row in range(1, height))]
            rows = [table.at(I64, job.rows + index * _PAIR) for index in indices]
            a_rows = [here.a.at(vector, row.load(I64)) for row in rows]
            sums = [
                [function.variable(function.constant(vector, 0)) for _ in cover(tile.width, tile.lanes)] for _ in rows
            ]
            with _each(Records, table, job.runs, runs_end) as (a_offset, b_offset):
                _add_run(tile, columnwise, job, sums, a_rows, a_offset, here.b.at(vector, b_offset))
            c_rows = [here.c.at(vector, row.at(I64, 1).load(I64)) for row in rows]
            store_tile(tile, sums, c_rows, adds, operands.bias, visit.column)

        for_each_strip(tile, count, strip)


def _add_run(
    tile: Tile,
    columnwise: bool,
    job: JobRecord,
    sums: list[list[Variable]],
    a_rows: list[Value],
    a_offset: Value,
    b: Value,
) -> None:
    function, vector, starts = b.function, _vector(tile), cover(tile.width, tile.lanes)
    a_term, b_row, terms = function.variable(a_offset), function.variable(b), function.variable(job.depth)
    with function.repeat() as leave_if:
        # Hidden from LLVM, which would otherwise advance a pointer for each row in place of this one index.
        term = function.emit(I64, f'call i64 asm "", "=r,0"({a_term.value}) memory(none)')
        b_values = [b_row.value.at(vector, start).load(vector) for start in starts]
        for a_row, row in zip(a_rows, sums, strict=True):
            a = a_row.at(vector, term)
            if columnwise:
                a_values = [a.at(vector, start).load(vector) for start in starts]
            else:
                a_values = [a.load(vector.scalar).splat(vector.lanes)] * len(starts)
            for total, a_value, b_value in zip(row, a_values, b_values, strict=True):
                total.value = a_value.multiply_add(b_value, total.value)
        a_term.value += job.a_step
        b_row.value = b_row.value.at(vector, job.b_step)
        terms.value -= 1
        leave_if(terms.value.eq(0))
