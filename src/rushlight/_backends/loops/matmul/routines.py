"""The two routines that matrix products are made of: one multiplies, the other rearranges an operand for it.

Their sizes and strides are arguments, so a few of them serve all graphs.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rushlight._core.dtypes import DType
from rushlight._core.sizes import estimate, upper_bound

CYCLES_PER_NANOSECOND = 3.0
CALL_CYCLES = 50
LINE_BYTES = 64
BLOCK_BYTES = 192 << 10
"""A block of an operand, which fits the second-level cache of any current desktop or server core."""
NARROW_HEIGHTS = (8,)
"""A tile of one vector needs this many rows to keep the multipliers busy."""
MASKED_BYTES = 64
"""Vectors this wide come with masks that cost nothing."""
STAGED_ROWS, STAGED_DEPTH = 48, 96
"""The piece of a column-major A that is copied to the stack, which fits the first-level cache."""


def divide_up(size: int, step: int) -> int:
    return (size + step - 1) // step


def typical(size: int) -> int:
    """The estimate of a size that is never zero."""
    return max(estimate(size), 1)


def even_step(size: int, limit: int, multiple: int) -> int:
    """The length of the pieces that a size is cut into, which exceeds the limit only to be a multiple."""
    most = max(upper_bound(size), 1)
    step = divide_up(most, divide_up(most, limit)) if type(size) is int else min(most, limit)
    return divide_up(step, multiple) * multiple


def vector_size(width: int, lanes: int) -> int:
    """The lanes of the widest vector that fits within `width` elements."""
    return min(lanes, 1 << (width.bit_length() - 1))


def cover(width: int, lanes: int) -> list[int]:
    """Where the vectors of `vector_size` start that cover `width` elements.

    The last overlaps its neighbour instead of crossing the end, so an edge needs neither masks nor padding.
    """
    size = vector_size(width, lanes)
    return [min(start, width - size) for start in range(0, width, size)]


class Halves(NamedTuple):
    """An operand of 16-bit floats, which is widened as it is read.

    If `is_cast`, memory holds float32, which is rounded as it is read. `has_instructions` is the machine's for float16.
    """

    dtype: DType
    is_cast: bool
    has_instructions: bool


class Tile(NamedTuple):
    """The piece of a product that is summed in registers. Strides are not part of it, so products share its code.

    A vector holds neighbouring columns of B and C or, if `dot`, neighbouring terms of one sum. Rows are taken by the
    first of `heights`, and the rest by the second. With `prefetch`, C and the next rows of A are requested ahead of
    their use, and if it `streams`, the rows of B that follow the block. If `ragged`, each call says how much of the
    last vector it needs.
    """

    dtype: DType
    lanes: int
    heights: tuple[int, ...]
    width: int
    dot: bool = False
    prefetch: bool = False
    ragged: bool = False
    b_halves: Halves | None = None
    streams: bool = False

    def narrowed(self, width: int) -> Tile:
        """The tile for fewer columns. Outer products round them up to vectors, so that few tiles serve all."""
        tile = self._replace(width=width, prefetch=False, streams=False)
        if not self.dot:
            has_masks = self.lanes * self.dtype.itemsize >= MASKED_BYTES
            size = self.lanes if has_masks else vector_size(width, self.lanes)
            tile = tile._replace(lanes=size, width=divide_up(width, size) * size, ragged=has_masks or width > size)
        is_one_vector = tile.width == (1 if self.dot else tile.lanes)
        return tile._replace(heights=NARROW_HEIGHTS) if is_one_vector and len(self.heights) > 1 else tile

    def cycles(self, depth: int) -> float:
        """For one row, on a core that starts two loads and two multiply-adds a cycle and waits four for each sum."""
        height = self.heights[0]
        vectors = self.width if self.dot else len(cover(self.width, self.lanes))
        step = max(vectors * height / 2, (vectors + height) / 2, 4) / height
        return step * divide_up(depth, self.lanes) + 3 * vectors if self.dot else step * depth + vectors

    def row_cycles(self, columns: int, depth: int) -> float:
        panels, edge = divmod(columns, self.width)
        return panels * self.cycles(depth) + (self.narrowed(edge).cycles(depth) if edge else 0)


class Panels(NamedTuple):
    """A batch of matrices, seen as strips of `width` columns that lie `panel_stride` elements apart.

    If `padded`, the last strip has room for as many columns as the others.
    """

    batch_strides: tuple[int, ...]
    row_stride: int
    column_stride: int
    width: int
    panel_stride: int
    padded: bool = False


class SizedRoutine(NamedTuple):
    """Code that takes all its sizes as arguments, fixed ones too, and those of one call."""

    code: Hashable
    sizes: tuple[int, ...]
    rows: int
    cost: float
    work: int
    flops: int = 0
    workspace: int = 0

    def parameterized(self) -> tuple[Hashable, tuple[int, ...]]:
        return self.code, self.sizes


class MultiplySizes(NamedTuple):
    """B is taken in blocks, which stay in the second-level cache while the rows of A pass by. Strides count elements.

    The matrices along the batch's last axis start `terms_step` terms apart in a sum of `all_terms`, and end with it.
    """

    m: int
    n: int
    k: int
    all_terms: int
    terms_step: int
    a_row_stride: int
    a_column_stride: int
    b_row_stride: int
    b_column_stride: int
    b_panel_stride: int
    block_depth: int
    block_width: int


@dataclass(frozen=True)
class Multiply:
    """C = A @ B (+ bias), with operands in the order A, B, C, bias, workspace, and `MultiplySizes` and a batch.

    The parts of a matrix are its rows or its panels, which are `panel_width` wide. `tile` takes the whole panels, if
    there can be any, and the narrowest of `edges` that is wide enough takes the rest. Each block's sums start from
    zero and are then added to C, which keeps long sums accurate. If `packs`, each block of B is first copied to the
    thread's workspace, and if `stages`, some rows of a column-major A at a time are copied to the stack.
    """

    lanes: int
    panel_width: int
    tile: Tile | None
    edges: tuple[Tile, ...]
    by_panels: bool
    bias: bool
    packs: bool
    stages: bool
    batch_rank: int
    b_halves: Halves | None = None


class PackSizes(NamedTuple):
    height: int
    width: int
    row_stride: int
    column_stride: int
    target_row_stride: int
    panel_width: int
    panel_stride: int
    padded: int


@dataclass(frozen=True)
class Pack:
    """Copy matrices of any strides, the first operand, into the second. It takes `PackSizes` and a batch.

    The parts of a matrix are its panels.
    """

    dtype: DType
    lanes: int
    batch_rank: int
    halves: Halves | None = None


class BatchSplit(NamedTuple):
    """How a batch of matrices is counted as a routine's rows.

    A row is one position along the first `axes` batch axes or, if `in_parts`, one part of one matrix.
    """

    shape: tuple[int, ...]
    axes: int
    parts: int
    in_parts: bool

    @property
    def rows(self) -> int:
        return math.prod(self.shape[: self.axes]) * (self.parts if self.in_parts else 1)

    def sizes(self, *strides: Sequence[int]) -> tuple[int, ...]:
        """The parts in a matrix and in a row, and then each axis's size and its stride in each operand."""
        parts_per_row = 1 if self.in_parts else math.prod(self.shape[self.axes :]) * self.parts
        return self.parts, parts_per_row, *(each for axis in zip(self.shape, *strides, strict=True) for each in axis)


def copy_cycles(dtype: DType, height: int, width: int, strides: Sequence[int]) -> float:
    height, width = typical(height), typical(width)
    vectorised = 1 in map(estimate, strides[-2:]) and min(height, width) >= 4
    return height * width * (dtype.itemsize / 12 if vectorised else 1.5) + CALL_CYCLES


def pack_routine(
    dtype: DType,
    lanes: int,
    split: BatchSplit,
    shape: tuple[int, int],
    strides: Sequence[int],
    target: Panels,
    halves: Halves | None = None,
) -> SizedRoutine:
    """The copy of matrices of this shape and these strides."""
    code = Pack(dtype, vector_size(target.width, lanes), len(split.shape), halves)
    sizes = PackSizes(
        *shape, strides[-2], strides[-1], target.row_stride, target.width, target.panel_stride, int(target.padded)
    )
    batch, matrices = split.sizes(strides[:-2], target.batch_strides), math.prod(split.shape)
    cost = typical(matrices) * copy_cycles(dtype, *shape, strides) / CYCLES_PER_NANOSECOND
    return SizedRoutine(code, (*sizes, *batch), split.rows, cost, matrices * math.prod(shape))
