"""A routine that sums products as a table directs. All the passes of a convolution are tables for it.

A job is a matrix product whose rows, and whose terms, may lie anywhere:

    C[row.c + column] = Σ A[row.a + run.a + d * a_step] * B[run.b + d * b_step + column], over runs and d < depth

So the patches of an image are never copied, and routines that have the same tile share all of their code.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.matmul.routines import Tile
from rushlight._backends.loops.matmul.tiling import TILE_HEIGHTS, tile_vectors
from rushlight._core.dtypes import DType
from rushlight._core.storage import Array
from rushlight._ir.windows import coalesced

NARROW_HEIGHTS = (8,)
"""A tile of one vector needs this many rows to keep the multipliers busy."""


class Axis(NamedTuple):
    """An axis of rows, with its steps in A and in C, or one of terms, with its steps in A and in B."""

    size: int
    a_step: int
    other_step: int


class Job(NamedTuple):
    """A product for one image, from the elements at `a`, `b` and `c`. If `adds`, it is added to what C holds."""

    a: int
    b: int
    c: int
    rows: tuple[Axis, ...]
    terms: tuple[Axis, ...]
    adds: bool = False


Part = Sequence[Sequence[Job]]
"""Blocks of jobs. A block's data stays in cache while each panel in turn goes through all of its jobs."""


class ImageBatch(NamedTuple):
    """The start of a table: how jobs repeat for each image. A row of the routine is one part of one chunk of images.

    Up to `together` images go through a job at once, as more terms if `summed` and as more rows if not.
    """

    images: Any
    chunk: Any
    together: Any
    summed: Any
    a_image_step: Any
    b_image_step: Any
    c_chunk_step: Any
    # `table_of` fills these in.
    part_count: Any = 0
    parts: Any = 0  # where the first `PartRecord` is


# The records of a table, whose fields are numbers when it is written and values when code is generated to read it.


class PartRecord(NamedTuple):
    """Where a part's blocks, and the panels that go through them, are in the table."""

    first_block: Any
    blocks_end: Any
    first_panel: Any
    panels_end: Any


class Records(NamedTuple):
    """Where a block's jobs, or other records, are in the table."""

    start: Any
    stop: Any


class Panel(NamedTuple):
    """A strip of columns: how far it moves each operand, and whether it is the narrow one at a group's edge."""

    a: Any
    b: Any
    c: Any
    is_edge: Any


class JobRecord(NamedTuple):
    """`rows` and `runs` are where lists of pairs of offsets start. The counts are for one image."""

    a: Any
    b: Any
    c: Any
    rows: Any
    row_count: Any
    runs: Any
    run_count: Any
    depth: Any
    a_step: Any
    b_step: Any
    adds: Any


@dataclass(frozen=True)
class Contract:
    """The operands are the table, A, B, C and perhaps a bias for each column.

    `tiles` has one for whole panels and, if needed, one for edges. If `columnwise`, A too moves with the column.
    The terms of a tile of dot products are whole vectors, and the columns of its B are `column_stride` apart.
    """

    tiles: tuple[Tile, ...]
    columnwise: bool
    bias: bool
    rows: int
    cost: float
    column_stride: int = 1
    flops: int = 0


def tiles_for(columns: int, dtype: DType, machine: Machine) -> tuple[Tile, ...]:
    lanes = machine.lanes(dtype)
    full = min(tile_vectors(max(TILE_HEIGHTS), machine) * lanes, columns)
    widths = (full, columns % full) if columns % full else (full,)
    return tuple(
        Tile(dtype, lanes, NARROW_HEIGHTS if width <= lanes and width.bit_count() == 1 else TILE_HEIGHTS, width)
        for width in widths
    )


def dot_tile(columns: int, dtype: DType, machine: Machine) -> Tile:
    """A tile with a vector of partial sums for each of a few columns."""
    heights = NARROW_HEIGHTS if columns == 1 else TILE_HEIGHTS if columns == 2 else (min(TILE_HEIGHTS),)
    return Tile(dtype, machine.lanes(dtype), heights, columns, dot=True)


def table_of(batch: ImageBatch, shares: Sequence[Sequence[Panel]], parts: Sequence[Part]) -> Array:
    """The table, in which each part appears once for each share of the panels, and each list of offsets once."""
    table = [0] * len(batch)
    placed: dict[tuple[Axis, ...], int] = {}

    def append(records: Iterable[Iterable[int]]) -> Records:
        fields = [field for record in records for field in record]
        table.extend(fields)
        return Records(len(table) - len(fields), len(table))

    def offsets(axes: tuple[Axis, ...]) -> int:
        if axes not in placed:
            placed[axes] = append([_offsets(axes)]).start
        return placed[axes]

    def record(job: Job) -> JobRecord:
        *runs, run = map(Axis._make, coalesced(job.terms) or [(1, 0, 0)])
        if batch.summed:
            rows, all_runs = job.rows, (Axis(batch.together, batch.a_image_step, batch.b_image_step), *runs)
        else:
            rows, all_runs = (Axis(batch.together, batch.a_image_step, batch.c_chunk_step), *job.rows), tuple(runs)
        run_count = _points(runs) if run.size else 0
        return JobRecord(*job[:3], offsets(rows), _points(job.rows), offsets(all_runs), run_count, *run, job.adds)

    blocks = [append([append([record(job) for job in block]) for block in part]) for part in parts]
    listed = append([PartRecord(*part, *panels) for panels in map(append, shares) for part in blocks])
    table[: len(batch)] = batch._replace(part_count=len(parts) * len(shares), parts=listed.start)
    return np.array(table, np.int64)


def _points(axes: Sequence[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def _offsets(axes: Sequence[Axis]) -> list[int]:
    pairs = [(0, 0)]
    for size, a_step, other_step in axes:
        pairs = [(a + index * a_step, other + index * other_step) for a, other in pairs for index in range(size)]
    return [offset for pair in pairs for offset in pair]
