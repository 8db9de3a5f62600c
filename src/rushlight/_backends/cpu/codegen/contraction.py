"""The code of a contraction. A routine is only a call, since all that sets it apart is in its sizes."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rushlight._backends.cpu.codegen.builder import Function, Local
from rushlight._backends.cpu.codegen.contraction_jobs import Area, Job, list_jobs, read_contraction, read_record
from rushlight._backends.cpu.codegen.matmul.microkernels import (
    for_each_strip,
    row_vectors,
    rows_in_strip,
    store_tile,
    summed_across,
)
from rushlight._backends.cpu.codegen.matmul.routines import quotient
from rushlight._backends.cpu.codegen.values import I32, I64, PTR, Type, Value
from rushlight._backends.loops.convolution.contraction import JOB_WORDS, ROW_WORDS, Columns, Contract, Contraction
from rushlight._backends.loops.matmul.routines import Tile, cover, vector_size


class _Operands(NamedTuple):
    a: Value
    b: Value
    c: Value
    bias: Value
    workspace: Value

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
        return f"{kind}.{self.vector.suffix}.{'.'.join(map(str, self.tile.heights))}x{self.tile.width}"

    def vectors_at(self, address: Value) -> list[Value]:
        return [address.at(self.vector, start).load(self.vector) for start in self.starts]

    def factors_at(self, a: Value) -> list[Value]:
        """What one row of A multiplies each vector of B by."""
        if self.columnwise:
            return self.vectors_at(a)
        factor = a.load(self.vector) if self.tile.dot else a.load(self.vector.scalar).splat(self.vector.lanes)
        return [factor] * len(self.starts)


def emit_contract(function: Function, routine: Contract) -> None:
    a, b, c, *bias, workspace = function.operands(4 + routine.bias)
    operands = _Operands(a, b, c, bias[0] if bias else function.constant(PTR, 0), workspace)
    forms = [_Form(tile, routine.columnwise, routine.column_stride) for tile in routine.tiles]
    parameters = (*[PTR] * len(operands), I64, I64)
    jobs = [function.shared_pointer(f"jobs.{each.name}", functools.partial(_jobs, each), parameters) for each in forms]
    scalar, width = forms[0].vector.scalar, function.index(routine.tiles[0].width)
    arguments = function.sizes_address(), *function.arguments[1:], jobs[0], jobs[-1], width
    function.call_shared(f"contract.{scalar.suffix}", functools.partial(_walk, scalar), *arguments, *operands)
    function.returns(function.constant(I32, 0))


def _walk(
    scalar: Type, words: Value, begin: Value, end: Value, whole: Value, edge: Value, width: Value, *pointers: Value
) -> None:
    """`whole` and `edge` are the functions that take a panel through the jobs, and `width` is that of the first."""
    operands, function, sizes = _Operands(*pointers), begin.function, read_contraction(words)
    shares, images, channels, columns = sizes.shares, sizes.images, sizes.channels, sizes.columns
    summed = sizes.summed.ne(0)
    # Rows that are whole images are taken all at once, so that several can go through a job together.
    are_images = ~summed & (shares.panels * shares.areas).eq(1)
    with function.pieces(begin, end, are_images.select(end, 1)) as (row, rows):
        row, (first_channel, end_channel), _ = _share(row, shares.channels, channels.size)
        row, (first_area, end_area), area_share = _share(row, shares.areas, sizes.down.cuts * sizes.across.cuts)
        row, panels, _ = _share(row, shares.panels, columns.groups * columns.panels)
        first_image, end_image = (quotient(images.size * each, shares.images) for each in (row, row + rows))
        partial = (row * shares.areas + area_share) * sizes.partial_step
        corner = operands.moved(
            scalar, first_channel * channels.a_step, function.index(0), first_channel * channels.c_step + partial
        )
        with function.loop(first_area, end_area) as area:
            ranges, listed = _ranges(sizes, area), function.variable(function.index(0))
            with function.pieces(first_image, end_image, sizes.together) as (image, count):
                with function.when(count.ne(listed.value)):
                    list_jobs(words, operands.workspace, Area(*ranges, count, end_channel - first_channel))
                    listed.value = count
                here = corner.moved(scalar, *(image * step for step in images[1:]))
                adds = (summed & ((area > first_area) | (image > first_image))).to(I64)
                with _panels(columns, width, *panels) as (offsets, is_edge):
                    function.call_void(is_edge.select(edge, whole), *here.moved(scalar, *offsets), offsets[2], adds)


def _share(number: Value, shares: Value, size: Value) -> tuple[Value, tuple[Value, Value], Value]:
    """Take a number's last digit for a share of `size`. Give the other digits, the share's range and the digit."""
    rest = quotient(number, shares)
    digit = number - rest * shares
    return rest, (quotient(size * digit, shares), quotient(size * (digit + 1), shares)), digit


def _ranges(sizes: Contraction, area: Value) -> tuple[Value, Value, Value, Value]:
    area, across, _ = _share(area, sizes.across.cuts, sizes.across.extent)
    return *_share(area, sizes.down.cuts, sizes.down.extent)[1], *across


@contextmanager
def _panels(columns: Columns, width: Value, start: Value, stop: Value) -> Iterator[tuple[list[Value], Value]]:
    """Loop over how far each panel moves A, B and C, and whether it is the narrow one at a group's edge."""
    with width.function.loop(start, stop) as number:
        group = quotient(number, columns.panels)
        panel = number - group * columns.panels
        a = group * columns.a_group_step + panel * columns.a_panel_step
        b = group * columns.b_group_step + panel * columns.b_panel_step
        yield [a, b, group * columns.size + panel * width], (panel + 1) * width > columns.size


def _jobs(form: _Form, *arguments: Value) -> None:
    """One panel's pass through the listed jobs. With `adds`, the results are added to what C holds."""
    *pointers, column, adds = arguments
    operands, function, tile, vector = _Operands(*pointers), column.function, form.tile, form.vector
    workspace = operands.workspace
    with function.loop(1, workspace.load(I64), JOB_WORDS) as position:
        job = read_record(Job, workspace.at(I64, position))

        def strip(first_row: Value, height: int) -> None:
            top = workspace.at(I64, job.rows + first_row * ROW_WORDS)
            rows = [top.at(I64, row * ROW_WORDS) for row in rows_in_strip(tile, job.row_count, first_row, height)]
            a_rows = [operands.a.at(vector, row.load(I64)) for row in rows]
            sums = [[function.variable(function.constant(vector, 0)) for _ in form.starts] for _ in rows]
            with _runs(job) as (a_offset, b_offset):
                _add_run(form, job, sums, a_rows, a_offset, operands.b.at(vector, b_offset))
            c_rows = [operands.c.at(vector, row.at(I64, 1).load(I64)) for row in rows]
            totals = summed_across(tile, sums) if tile.dot else sums
            store_tile(totals, c_rows, row_vectors(tile), adds, operands.bias, column)

        for_each_strip(tile, job.row_count, strip)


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


def _add_run(form: _Form, job: Job, sums: list[list[Local]], a_rows: list[Value], a_offset: Value, b: Value) -> None:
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
