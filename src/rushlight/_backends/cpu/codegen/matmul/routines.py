"""The routines of a matrix product. They only walk batches and cache blocks; shared functions do the work."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from rushlight._backends.cpu.codegen.builder import Function
from rushlight._backends.cpu.codegen.matmul.microkernels import TileBlock, multiply_block
from rushlight._backends.cpu.codegen.matmul.packing import Copy, copy_panels, copy_rows
from rushlight._backends.cpu.codegen.matmul.widening import stored_as
from rushlight._backends.cpu.codegen.values import I32, I64, PTR, U64, Type, Value, ValueLike
from rushlight._backends.loops.matmul.routines import (
    STAGED_DEPTH,
    STAGED_ROWS,
    Multiply,
    MultiplySizes,
    Pack,
    PackSizes,
)


class _Matrix(NamedTuple):
    """A matrix in each operand, its position along the batch's last axis, and the range of its parts to do."""

    pointers: Sequence[Value]
    position: Value
    first_part: Value
    end_part: Value


def emit_multiply(function: Function, routine: Multiply) -> None:
    tile, width = routine.tile or routine.edges[0], routine.panel_width
    vector, null = Type("f", 8 * tile.dtype.itemsize, routine.lanes), function.constant(PTR, 0)
    operands, stored = function.operands(3 + routine.bias + routine.packs), stored_as(vector, routine.b_halves)
    sizes, batch = _sizes(function, MultiplySizes, routine.batch_rank, arrays=3)
    with matrices(batch, operands[:3], [vector, stored, vector]) as matrix:
        a, b, c = matrix.pointers
        if routine.by_panels:
            rows, left = sizes.m, matrix.first_part * width
            right = (matrix.end_part * width).intrinsic("smin", sizes.n)
        else:
            rows, left, right = matrix.end_part - matrix.first_part, function.index(0), sizes.n
            a, c = a.at(vector, matrix.first_part * sizes.a_row_stride), c.at(vector, matrix.first_part * sizes.n)
        terms = (sizes.all_terms - matrix.position * sizes.terms_step).intrinsic("smin", sizes.k)
        bias = operands[3] if routine.bias else null
        with function.when(terms <= 0):
            define = functools.partial(_no_terms, vector.scalar)
            function.call_shared(f"no_terms.{vector.scalar.suffix}", define, c, bias, sizes.n, rows, left, right)
        with (
            function.pieces(left, right, sizes.block_width) as (column, columns),
            function.pieces(0, terms, sizes.block_depth) as (term, depth),
        ):
            block = TileBlock(
                a=a.at(vector, term * sizes.a_column_stride),
                b=b.at(stored, term * sizes.b_row_stride + quotient(column, width) * sizes.b_panel_stride),
                c=c.at(vector, column),
                bias=(term + depth).eq(terms).select(bias.at(vector, column), null) if routine.bias else null,
                rows=rows,
                panels=quotient(columns, width),
                width=function.index(width),
                depth=depth,
                a_row_stride=sizes.a_row_stride,
                a_column_stride=sizes.a_column_stride,
                b_stride=sizes.b_column_stride if tile.dot else sizes.b_row_stride,
                b_panel_stride=sizes.b_panel_stride,
                c_row_stride=sizes.n,
                accumulate=term,
            )
            if routine.packs:
                copy = Copy(block.b, operands[-1], block.b_stride, sizes.b_column_stride, block.width, depth, columns)
                block = block._replace(b=copy.target, b_stride=block.width, b_panel_stride=depth * width)
                copy_panels(vector, copy, block.width, block.b_panel_stride, function.index(1), routine.b_halves)
            with _staged(vector, block, routine.stages) as block:
                _multiply_panels(vector, routine, block, columns - block.panels * width)
    function.returns(function.constant(I32, 0))


def _no_terms(scalar: Type, c: Value, bias: Value, row_stride: Value, rows: Value, left: Value, right: Value) -> None:
    function = c.function
    with function.loop(0, rows) as row, function.loop(left, right) as column:
        total = function.variable(function.constant(scalar, 0))
        with function.when(bias.ne(0)):
            total.value += bias.at(scalar, column).load(scalar)
        c.at(scalar, row * row_stride + column).store(total.value)


@contextmanager
def _staged(vector: Type, block: TileBlock, stages: bool) -> Iterator[TileBlock]:
    """The block itself or, if `stages`, a loop over its pieces with their rows of A on the stack."""
    if not stages:
        yield block
        return
    function = block.a.function
    stage, stride = function.allocate(vector.scalar, STAGED_DEPTH * STAGED_ROWS), function.index(STAGED_ROWS)
    with function.pieces(0, block.rows, STAGED_ROWS) as (row, rows):
        source = block.a.at(vector, row)
        copy_rows(vector, Copy(source, stage, block.a_column_stride, block.a_row_stride, stride, block.depth, rows))
        yield block._replace(a=stage, c=block.c.at(vector, row * block.c_row_stride), rows=rows, a_column_stride=stride)


def _multiply_panels(vector: Type, routine: Multiply, block: TileBlock, spare: Value) -> None:
    """The block's whole panels, and then its `spare` columns."""
    function, done = spare.function, block.panels * routine.panel_width
    if routine.tile:
        with function.when(block.panels > 0):
            multiply_block(function, routine.tile, block)
    if not routine.edges:
        return
    edge = block._replace(
        b=block.b.at(stored_as(vector, routine.edges[0].b_halves), block.panels * block.b_panel_stride),
        c=block.c.at(vector, done),
        bias=block.bias.ne(0).select(block.bias.at(vector, done), block.bias),
        panels=function.index(1),
        width=spare,
    )
    if routine.edges[0].dot and routine.edges[0].width == 1:  # which takes any number of columns, one by one
        with function.when(spare > 0):
            multiply_block(function, routine.edges[0], edge._replace(panels=spare, b_panel_stride=block.b_stride))
        return
    narrower = 0
    for tile in routine.edges:
        with function.when((spare > narrower) & (spare <= tile.width)):
            multiply_block(function, tile, edge)
        narrower = tile.width


def emit_pack(function: Function, routine: Pack) -> None:
    vector = Type("f", 8 * routine.dtype.itemsize, routine.lanes)
    sizes, batch = _sizes(function, PackSizes, routine.batch_rank, arrays=2)
    stored = stored_as(vector, routine.halves)
    with matrices(batch, function.operands(2), [stored, vector]) as matrix:
        source, target = matrix.pointers
        left, right = (part * sizes.panel_width for part in (matrix.first_part, matrix.end_part))
        copy = Copy(
            source=source.at(stored, left * sizes.column_stride),
            target=target.at(vector, matrix.first_part * sizes.panel_stride),
            row_stride=sizes.row_stride,
            column_stride=sizes.column_stride,
            target_row_stride=sizes.target_row_stride,
            height=sizes.height,
            width=right.intrinsic("smin", sizes.width) - left,
        )
        copy_panels(vector, copy, sizes.panel_width, sizes.panel_stride, sizes.padded, routine.halves)
    function.returns(function.constant(I32, 0))


def _sizes(function: Function, record: Any, batch_rank: int, arrays: int) -> tuple[Any, list[Value]]:
    """The routine's own sizes as a record, and those of its batch, as `BatchSplit` lists them."""
    own = len(record._fields)
    values = function.sizes(own + 2 + batch_rank * (1 + arrays))
    return record(*values[:own]), values[own:]


def quotient(size: Value, divisor: ValueLike) -> Value:
    """Of numbers that are not negative."""
    return (size.to(U64) / divisor).to(I64)


@contextmanager
def matrices(batch: Sequence[Value], operands: Sequence[Value], types: Sequence[Type]) -> Iterator[_Matrix]:
    """Loop over the matrices in the routine's range of rows. `types` are those of the operands' elements."""
    parts, parts_per_row, *rest = batch
    function, per_axis = parts.function, 1 + len(operands)
    begin, end = (row * parts_per_row for row in function.arguments[1:])
    axes = [rest[start : start + per_axis] for start in range(0, len(rest), per_axis)]
    if not axes:
        yield _Matrix(operands, function.index(0), begin, end)
        return
    # Matrices can be tiny, so only the first of each run along the last axis is found by dividing.
    (length, *steps), part = axes[-1], function.variable(begin)
    with function.repeat() as leave_if:
        leave_if(part.value >= end)
        matrix = quotient(part.value, parts)
        first, pointers = _located(matrix, axes, types, operands)
        origin, position, *moving = map(function.variable, (matrix * parts, first, *pointers))
        with function.repeat() as end_run_if:
            stop = (origin.value + parts).intrinsic("smin", end)
            here = [each.value for each in moving]
            yield _Matrix(here, position.value, part.value - origin.value, stop - origin.value)
            part.value = origin.value = stop
            for pointer, element, step in zip(moving, types, steps, strict=True):
                pointer.value = pointer.value.at(element, step)
            position.value += 1
            end_run_if(stop.eq(end) | position.value.eq(length))


def _located(
    matrix: Value, axes: Sequence[Sequence[Value]], types: Sequence[Type], operands: Sequence[Value]
) -> tuple[Value, Sequence[Value]]:
    """The position along the last axis and the addresses, given the position in the flattened batch."""
    positions = [matrix]
    for size, *_ in reversed(axes[1:]):
        outer = quotient(positions[0], size)
        positions[:1] = outer, positions[0] - outer * size
    for position, (_, *strides) in zip(positions, axes, strict=True):
        moves = zip(operands, types, strides, strict=True)
        operands = [pointer.at(element, position * stride) for pointer, element, stride in moves]
    return positions[-1], operands
