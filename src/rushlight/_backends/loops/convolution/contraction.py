"""The routine that does all the passes of a convolution, with every size as an argument.

Along each axis of an image, positions of the result that have the same terms form a stretch. A stretch down by a
stretch across is a job: a matrix product whose rows and whose terms each lie along three axes. So borders are only jobs
with fewer terms. Nothing is padded, no patch of an image is copied, and no zero is multiplied.

The routine takes one area of the image at a time. It lists that area's jobs in its thread's workspace, and then each
panel of columns in turn goes through all of them while their data is in the cache.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.matmul.routines import NARROW_HEIGHTS, Halves, Tile
from rushlight._backends.loops.matmul.tiling import TILE_HEIGHTS, tile_vectors
from rushlight._backends.loops.nests import Instruction
from rushlight._core.dtypes import DType

# The fields of these records are sizes when a routine is planned, and values when its code is generated.


class Axis(NamedTuple):
    """Its steps count elements. Rows do not move in B, nor terms in C."""

    size: Any
    a_step: Any
    b_step: Any
    c_step: Any


class Sweep(NamedTuple):
    """Positions of the result along one axis, and their terms. An axis has several if they take turns.

    Term t of position p reads A at `origin + p * position_step + t * term_step`, and is left out unless that is
    in [0, `length`). Those count pixels, and the fields after them elements.
    """

    positions: Any
    terms: Any
    origin: Any
    position_step: Any
    term_step: Any
    length: Any
    a_pixel_step: Any
    b_start: Any
    b_step: Any
    c_start: Any
    c_step: Any


class Direction(NamedTuple):
    """Areas are one of `cuts` nearly equal ranges of an `extent`: of the terms if `summed`, else of the positions."""

    extent: Any
    cuts: Any
    sweeps: Any


class Columns(NamedTuple):
    """Each group has `size` columns of C, in `panels` panels."""

    groups: Any
    size: Any
    panels: Any
    a_group_step: Any
    b_group_step: Any
    a_panel_step: Any
    b_panel_step: Any


class Shares(NamedTuple):
    """Into how many nearly equal ranges each is cut. A row of the routine is one of each, with the last the fastest."""

    images: Any
    panels: Any
    areas: Any
    channels: Any


class Stream(NamedTuple):
    """B is the weight itself. Each of `blocks` ranges of the channels is packed at word `start` of the workspace."""

    blocks: Any = 0
    taps: Any = 0
    start: Any = 0


class Contraction(NamedTuple):
    """The routine's sizes, which the sweeps down and then those across follow.

    The images are more rows and the channels more terms, or the other way round if `summed`. Then each share of the
    images and areas has its own partial sums, `partial_step` apart. Up to `together` images go through a job at once.
    The workspace has the words at which the jobs and the rows end, the jobs, and from word `rows_start` each row's
    offsets in A and in C.
    """

    summed: Any
    together: Any
    partial_step: Any
    rows_start: Any
    images: Axis
    channels: Axis
    down: Direction
    across: Direction
    columns: Columns
    shares: Shares
    stream: Stream = Stream()


FIRST_JOB, JOB_WORDS, ROW_WORDS = 2, 12, 2
C_OPERAND = 2

Epilogue = tuple[Instruction, ...]
"""The last gives what replaces an element of C. A load's strides say whether it moves with the row and the column."""


@dataclass(frozen=True)
class Contract:
    """The first `operands` are A, B, C, perhaps a bias for each column, and the epilogue's. The workspace follows.

    `tiles` has one for whole panels and, if needed, one for edges. If `columnwise`, A too moves with the column.
    Few columns would leave lanes empty, or take a load for each product. So a vector may hold `interleaved`
    neighbouring terms of each column, or if `paired`, a listed row stands for two that are neighbours in A.
    A weight that the routine `streams` may be of `halves`, which it widens as it packs them.
    C has `columns` in all. That is given as zero where the sums are partial, and so take no epilogue.
    """

    tiles: tuple[Tile, ...]
    columnwise: bool
    interleaved: int = 1
    paired: bool = False
    streams: bool = False
    halves: Halves | None = None
    bias: bool = False
    columns: int = 0
    epilogue: Epilogue = ()
    operands: int = 3


def tiles_for(columns: int, dtype: DType, machine: Machine) -> tuple[Tile, ...]:
    lanes = machine.lanes(dtype)
    full = min(tile_vectors(max(TILE_HEIGHTS), machine) * lanes, columns)
    widths = (full, columns % full) if columns % full else (full,)
    return tuple(
        Tile(dtype, lanes, NARROW_HEIGHTS if width <= lanes and width.bit_count() == 1 else TILE_HEIGHTS, width)
        for width in widths
    )


def interleaved_code(terms: int, columns: int, dtype: DType, machine: Machine) -> Contract | None:
    """For one panel and runs of so many terms, if some number of them fills two or three vectors, or else one."""
    lanes = machine.lanes(dtype)
    counts = [count for count in (2, 4, 8, 16) if count <= lanes and terms % count == 0 == columns * count % lanes]
    vectors = {columns * count // lanes: count for count in counts}
    if (best := next((each for each in (2, 3, 1) if each in vectors), None)) is None:
        return None
    fits = best <= tile_vectors(max(TILE_HEIGHTS), machine)
    heights = NARROW_HEIGHTS if best == 1 else TILE_HEIGHTS if fits else (min(TILE_HEIGHTS),)
    return Contract((Tile(dtype, lanes, heights, columns),), False, vectors[best])


def paired_code(rows: int, columns: int, dtype: DType, machine: Machine) -> Contract | None:
    """For one panel of one vector, and rows that are neighbours in A."""
    lanes = machine.lanes(dtype)
    if rows % 2 or rows < 2 * min(TILE_HEIGHTS) or columns.bit_count() != 1 or not 2 <= columns <= lanes:
        return None
    is_roomy = tile_vectors(max(NARROW_HEIGHTS), machine) >= 2
    heights = (*NARROW_HEIGHTS, min(TILE_HEIGHTS)) if is_roomy else TILE_HEIGHTS
    return Contract((Tile(dtype, lanes, heights, columns),), False, paired=True)
