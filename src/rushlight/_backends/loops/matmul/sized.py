"""A matrix product whose sizes and strides are arguments, and the choice of them.

A job is one block of one matrix of C. It packs what it reads into its thread's scratch memory, so jobs never wait for
each other. The order in which an element's terms are added depends on the shapes and strides alone, so the blocks can
suit the number of threads and no bit changes.
"""

from __future__ import annotations

import enum
import math
from ctypes import Structure, c_int64
from dataclasses import dataclass
from typing import NamedTuple

from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.matmul.routines import STAGED_DEPTH, STAGED_ROWS, Tile, divide_up
from rushlight._backends.loops.matmul.tiling import (
    BLOCK_BYTES,
    BLOCK_DEPTH,
    DOT_BLOCK_BYTES,
    FEW_ROWS,
    FIRST_LEVEL_BYTES,
    MANY_ROWS,
    NEAR_ROW_BYTES,
    STREAMED_DEPTH,
    TILE_HEIGHTS,
    Product,
    dominated_by_b,
    even_step,
    repays_packing,
    repays_staging,
    simplified,
    tile_vectors,
)

MOST_AXES = 64  # as in NumPy

_JOB_WORK = 1 << 17
"""Multiplications that repay handing a job to another thread."""
_LONG_JOB_WORK = 1 << 23
"""Multiplications that repay a job more than one for each thread, so that a thread that is delayed holds up less."""
_JOBS_PER_THREAD = 4
_MOST_ROWS = 1536
"""Of a job, whose block of C is read again for each block of terms and should stay in a cache."""
_FEW_RESULTS = 128 * 128
"""A product with no more has too few blocks for many threads, so its sums are cut into parts too."""
_PART_DEPTH = 4096


class AxisRecord(Structure):
    _fields_ = tuple((name, c_int64) for name in ("size", "a_stride", "b_stride"))


class ProductRecord(Structure):
    """Strides count elements. C is [parts, matrices, m, n], and the batch's axes are listed from the innermost."""

    _fields_ = (
        *((name, c_int64) for name in ("m", "n", "k", "matrices", "parts", "part_depth")),
        *((name, c_int64) for name in ("a_row_stride", "a_column_stride", "b_row_stride", "b_column_stride")),
        *((name, c_int64) for name in ("block_rows", "block_width", "block_depth", "packs_b", "stages_a", "rank")),
        ("axes", AxisRecord * MOST_AXES),
    )


@dataclass(frozen=True)
class SizedMultiply:
    """C = A @ B, with operands in the order record, A, B, C, scratch.

    The scratch memory has a piece of a column-major A, as in `Multiply`, and then a packed block of B.
    """

    tile: Tile
    arrays = 3

    @property
    def stage_bytes(self) -> int:
        return STAGED_ROWS * STAGED_DEPTH * self.tile.dtype.itemsize

    @property
    def scratch_bytes(self) -> int:
        return 0 if self.tile.dot else self.stage_bytes + BLOCK_BYTES


class SizedPlan(NamedTuple):
    routine: SizedMultiply
    record: ProductRecord
    jobs: int


class Preparation(enum.Enum):
    """What to do to a product before it is planned."""

    TRANSPOSE = enum.auto()
    ROWS_OF_A = enum.auto()  # make them contiguous
    COLUMNS_OF_B = enum.auto()


def preparation_for(product: Product, machine: Machine) -> Preparation | None:
    """With few rows or columns, the large operand is read once, and the small one is arranged to suit it."""
    m, n, k, lanes = product.m, product.n, product.k, machine.lanes(product.dtype)
    product = simplified(product)
    (a_row_stride, a_column_stride), (b_row_stride, b_column_stride) = product.a_strides[-2:], product.b_strides[-2:]
    is_column_major = a_row_stride == 1 != a_column_stride
    if n < lanes <= m and (is_column_major or (n == 1 and k >= 2 * lanes)):
        return Preparation.TRANSPOSE
    if k >= 2 * lanes:
        if n < lanes and n <= m and a_column_stride == 1 and b_row_stride != 1:
            return Preparation.COLUMNS_OF_B
        if product.m < min(n, FEW_ROWS) and b_row_stride == 1 and b_column_stride != 1 and a_column_stride != 1:
            return Preparation.ROWS_OF_A
    return None


def plan_sized_product(product: Product, machine: Machine, threads: int) -> SizedPlan:
    product = simplified(product)
    m, n, k, matrices = product.m, product.n, product.k, math.prod(product.batch)
    tile, itemsize = _tile(product, machine), product.dtype.itemsize
    b_row_stride, b_column_stride = product.b_strides[-2:]
    packs = not tile.dot and (b_column_stride != 1 or repays_packing(product))
    stages = not tile.dot and repays_staging(product, tile)

    results = matrices * m * n
    parts = divide_up(k, max(_PART_DEPTH, _JOB_WORK // results)) if results <= min(_FEW_RESULTS, k) else 1
    part_depth = even_step(k, divide_up(k, parts), tile.lanes)
    parts = divide_up(k, part_depth)
    if tile.dot:
        depth = even_step(part_depth, (FIRST_LEVEL_BYTES // 2 if m == 1 else DOT_BLOCK_BYTES) // itemsize, tile.lanes)
    elif not packs and abs(b_row_stride) * itemsize > NEAR_ROW_BYTES and dominated_by_b(product, BLOCK_BYTES):
        depth = STREAMED_DEPTH * (2 if m == 1 else 1)
    else:
        depth = even_step(part_depth, STAGED_DEPTH if stages else BLOCK_DEPTH, 1)

    widest = max(BLOCK_BYTES // (depth * itemsize * tile.width), 1) * tile.width
    blocks = divide_up(_jobs_wanted(matrices * m * n * k, threads), matrices * parts)
    rows, width = _block_of_c(m, n, widest, blocks, tile)
    record = ProductRecord(
        *(m, n, k, matrices, parts, part_depth),
        *(*product.a_strides[-2:], b_row_stride, b_column_stride),
        *(rows, width, depth, packs, stages, len(product.batch)),
        tuple(zip(product.batch, product.a_strides, product.b_strides, strict=False))[::-1],
    )
    return SizedPlan(SizedMultiply(tile), record, parts * matrices * divide_up(m, rows) * divide_up(n, width))


def _tile(product: Product, machine: Machine) -> Tile:
    m, dtype, lanes = product.m, product.dtype, machine.lanes(product.dtype)
    heights, vectors = ((1,), tile_vectors(1, machine)) if m == 1 else (TILE_HEIGHTS, tile_vectors(MANY_ROWS, machine))
    is_thin = product.n < lanes or m < FEW_ROWS
    if is_thin and product.a_strides[-1] == product.b_strides[-2] == 1 and product.k >= 2 * lanes:
        return Tile(dtype, lanes, heights, vectors, dot=True)
    return Tile(dtype, lanes, heights, vectors * lanes, prefetch=m > 1, ragged=True)


def _jobs_wanted(work: int, threads: int) -> int:
    if threads == 1:
        return 1
    return min(max(work // _JOB_WORK, 1), threads * min(max(work // (threads * _LONG_JOB_WORK), 1), _JOBS_PER_THREAD))


def _block_of_c(m: int, n: int, widest: int, blocks: int, tile: Tile) -> tuple[int, int]:
    """The rows and the width that give at least so many blocks, if the tiles allow.

    Each block reads all of its rows of A and its columns of B, which is least if it is square.
    """
    down, across = divide_up(m, _MOST_ROWS), divide_up(n, widest)
    strips, panels = divide_up(m, tile.heights[0]), divide_up(n, tile.width)
    while down * across < blocks and (down < strips or across < panels):
        if across < panels and (down >= strips or n * down >= m * across):
            across += 1
        else:
            down += 1
    return divide_up(strips, down) * tile.heights[0], divide_up(panels, across) * tile.width
