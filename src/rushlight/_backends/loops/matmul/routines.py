"""The two routines that matrix products are made of: one multiplies, the other rearranges an operand for it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from rushlight._core.dtypes import DType

CYCLES_PER_NANOSECOND = 3.0
CALL_CYCLES = 50


def divide_up(size: int, step: int) -> int:
    return -(-size // step)


def vector_size(width: int, lanes: int) -> int:
    """The lanes of the widest vector that fits within `width` elements."""
    return min(lanes, 1 << (width.bit_length() - 1))


def cover(width: int, lanes: int) -> list[int]:
    """Where the vectors of `vector_size` start that cover `width` elements.

    The last overlaps its neighbour instead of crossing the end, so an edge needs neither masks nor padding.
    """
    size = vector_size(width, lanes)
    return [min(start, width - size) for start in range(0, width, size)]


class BatchSplit(NamedTuple):
    """How a batch of matrices is counted as a routine's rows.

    A row is one position along the first `axes` batch axes or, if `parts` is above one, one part of one matrix.
    """

    batch: tuple[int, ...]
    axes: int
    parts: int = 1

    @property
    def rows(self) -> int:
        return math.prod(self.batch[: self.axes]) * self.parts


class Panels(NamedTuple):
    """A batch of matrices, seen as strips of `width` columns that lie `panel_stride` elements apart."""

    batch_strides: tuple[int, ...]
    row_stride: int
    column_stride: int
    width: int
    panel_stride: int


class Tile(NamedTuple):
    """The piece of a product that is summed in registers. Strides are not part of it, so products share its code.

    A vector holds neighbouring columns of B and C or, if `dot`, neighbouring terms of one sum. In that case `tail`
    terms are left after the last whole vector. Rows are taken by the first of `heights`, and the rest by the second.
    With `prefetch`, C and the next rows of A are requested ahead of their use. If `masked`, the last vector of a
    row, or of a dot product, has only as many lanes as each call says.
    """

    dtype: DType
    lanes: int
    heights: tuple[int, ...]
    width: int
    dot: bool = False
    tail: int = 0
    prefetch: bool = False
    masked: bool = False

    def narrowed(self, width: int) -> Tile:
        """The tile for fewer columns. One that is too narrow to be fast is not worth the code for a second height."""
        slow = width == 1 if self.dot else width <= self.lanes
        return self._replace(width=width, heights=self.heights[:1] if slow else self.heights)

    def cycles(self, depth: int) -> float:
        """For one row, on a core that starts two loads and two multiply-adds a cycle and waits four for each sum."""
        height = self.heights[0]
        vectors = self.width if self.dot else len(cover(self.width, self.lanes))
        step = max(vectors * height / 2, (vectors + height) / 2, 4) / height
        return step * divide_up(depth, self.lanes) + 3 * vectors if self.dot else step * depth + vectors


@dataclass(frozen=True)
class Multiply:
    """C = A @ B (+ bias), with operands in the order A, B, C, bias. The parts of a matrix are its rows or its panels.

    B is taken in blocks of `block_depth` rows and `block_width` columns, which stay in the second-level cache while
    the rows of A pass by. Each block's sums start from zero and are then added to C, which keeps long sums accurate.
    If `staged_rows` is not zero, that many rows of a column-major A at a time are first copied to the stack.
    """

    tile: Tile
    split: BatchSplit
    by_panels: bool
    m: int
    n: int
    k: int
    a_strides: tuple[int, ...]
    b: Panels
    bias: bool
    block_depth: int
    block_width: int
    staged_rows: int

    @property
    def rows(self) -> int:
        return self.split.rows

    @property
    def flops(self) -> int:
        return 2 * math.prod(self.split.batch) * self.m * self.n * self.k

    @property
    def cost(self) -> float:
        panels, edge = divmod(self.n, self.tile.width)
        row = panels * self.tile.cycles(self.k) + (self.tile.narrowed(edge).cycles(self.k) if edge else 0)
        return math.prod(self.split.batch) * (self.m * row + CALL_CYCLES) / CYCLES_PER_NANOSECOND


@dataclass(frozen=True)
class Pack:
    """Copy matrices of any strides, the first operand, into the second. The parts of a matrix are its panels."""

    dtype: DType
    lanes: int
    split: BatchSplit
    height: int
    width: int
    source_strides: tuple[int, ...]
    target: Panels

    @property
    def rows(self) -> int:
        return self.split.rows

    @property
    def cost(self) -> float:
        vectorised = 1 in self.source_strides[-2:] and min(self.height, self.width) >= 4
        cycles = self.height * self.width * (self.dtype.itemsize / 12 if vectorised else 1.5)
        return math.prod(self.split.batch) * (cycles + CALL_CYCLES) / CYCLES_PER_NANOSECOND
