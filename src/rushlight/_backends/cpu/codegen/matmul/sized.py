"""The routine of a matrix product whose sizes are arguments. It walks jobs and blocks; shared functions do the work."""

from __future__ import annotations

from rushlight._backends.cpu.codegen.builder import Function
from rushlight._backends.cpu.codegen.driver_records import Record
from rushlight._backends.cpu.codegen.matmul.microkernels import TileBlock, multiply_block
from rushlight._backends.cpu.codegen.matmul.packing import Copy, copy_panels, copy_rows
from rushlight._backends.cpu.codegen.values import I8, I32, PTR, Type, Value
from rushlight._backends.loops.matmul.routines import STAGED_ROWS, Tile
from rushlight._backends.loops.matmul.sized import AxisRecord, ProductRecord, SizedMultiply


def emit_sized_multiply(function: Function, routine: SizedMultiply) -> None:
    tile, (_, begin, end) = routine.tile, function.arguments
    vector = Type("f", 8 * tile.dtype.itemsize, tile.lanes)
    record, a, b, c, stage = function.operands(5)
    sizes, packed = Record(ProductRecord, record), stage.at(I8, routine.stage_bytes)
    a_strides = sizes["a_row_stride"], sizes["a_column_stride"]
    b_strides = sizes["b_row_stride"], sizes["b_column_stride"]
    packs, stages = sizes["packs_b"].ne(0), sizes["stages_a"].ne(0)
    with function.loop(begin, end) as job:
        job, column, width = _piece(job, sizes["n"], sizes["block_width"])
        job, row, height = _piece(job, sizes["m"], sizes["block_rows"])
        c = c.at(vector, (job * sizes["m"] + row) * sizes["n"] + column)
        _, first_term, terms = _piece(job / sizes["matrices"], sizes["k"], sizes["part_depth"])
        a_offset, b_offset = _matrix_offsets(sizes, job % sizes["matrices"])
        a = a.at(vector, a_offset + row * a_strides[0] + first_term * a_strides[1])
        b = b.at(vector, b_offset + first_term * b_strides[0] + column * b_strides[1])

        with function.pieces(0, terms, sizes["block_depth"]) as (term, depth):
            a, b = a.at(vector, term * a_strides[1]), b.at(vector, term * b_strides[0])
            if not tile.dot:
                with function.when(packs):
                    row = function.index(tile.width)
                    copy_panels(vector, Copy(b, packed, *b_strides, row, depth, width), row, depth * row, row)
            with function.pieces(0, height, stages.select(STAGED_ROWS, height)) as (row, rows):
                a = a.at(vector, row * a_strides[0])
                if not tile.dot:
                    with function.when(stages):
                        copy_rows(vector, Copy(a, stage, *a_strides[::-1], function.index(STAGED_ROWS), depth, rows))
                block = TileBlock(
                    a=stages.select(stage, a),
                    b=packs.select(packed, b),
                    c=c.at(vector, row * sizes["n"]),
                    bias=function.constant(PTR, 0),
                    rows=rows,
                    panels=width / tile.width,
                    depth=depth,
                    a_row_stride=a_strides[0],
                    a_column_stride=stages.select(STAGED_ROWS, a_strides[1]),
                    b_stride=b_strides[1] if tile.dot else packs.select(tile.width, b_strides[0]),
                    b_panel_stride=packs.select(depth, b_strides[1]) * tile.width,
                    c_row_stride=sizes["n"],
                    accumulate=term,
                    width=function.index(tile.width),
                )
                _multiply(vector, tile, block, width % tile.width)
    function.returns(function.constant(I32, 0))


def _multiply(vector: Type, tile: Tile, block: TileBlock, spare: Value) -> None:
    """The block's whole panels, and then its `spare` columns."""
    function = spare.function
    with function.when(block.panels > 0):
        multiply_block(function, tile, block)
    b, c = block.b.at(vector, block.panels * block.b_panel_stride), block.c.at(vector, block.panels * tile.width)
    if tile.dot:
        with function.when(spare > 0):
            edge = block._replace(b=b, c=c, panels=spare, b_panel_stride=block.b_stride)
            multiply_block(function, tile.narrowed(1), edge)
        return
    for width in range(tile.lanes, tile.width + 1, tile.lanes):
        last_lanes = spare - (width - tile.lanes)
        with function.when((last_lanes > 0) & (last_lanes <= tile.lanes)):
            edge = block._replace(b=b, c=c, panels=function.index(1), width=spare)
            multiply_block(function, tile.narrowed(width), edge)


def _matrix_offsets(sizes: Record, matrix: Value) -> tuple[Value, Value]:
    """Of a matrix of A and one of B, given their position in the flattened batch."""
    function = matrix.function
    rest, a, b = map(function.variable, (matrix, function.index(0), function.index(0)))
    with function.loop(0, sizes["rank"]) as number:
        axis = Record(AxisRecord, sizes.address_of("axes")).after(number)
        position = rest.value % axis["size"]
        rest.value /= axis["size"]
        a.value += position * axis["a_stride"]
        b.value += position * axis["b_stride"]
    function.retire(rest)
    return function.retire(a), function.retire(b)


def _piece(number: Value, size: Value, step: Value) -> tuple[Value, Value, Value]:
    """Take a number's last digit for a piece of `size`. Give the other digits, and the piece's start and length."""
    count = (size + step - 1) / step
    start = number % count * step
    return number / count, start, (size - start).intrinsic("smin", step)
