"""Routines for 3x3 convolutions by Winograd's method, which makes 2x2 outputs with 16 products in place of 36.

A 4x4 patch of the input and a filter are each mapped to a grid of 16 points. At each point the sum over channels is a
matrix product, and the 16 sums are mapped to the outputs. The maps only add and halve, so little accuracy is lost. They
can turn an infinity into NaN, so a result that is not finite is summed again directly.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from rushlight._core import dtypes
from rushlight._native.loops.contraction import tiles_for
from rushlight._native.loops.convolution_jobs import Convolution, chunk_length, partials_wanted
from rushlight._native.loops.machine import Machine
from rushlight._native.loops.matmul import FEW_MATRICES
from rushlight._native.loops.matmul_routines import CYCLES_PER_NANOSECOND, Tile, divide_up

TAPS, POINTS = 9, 16

LEAST_CHANNELS = 16
"""With fewer, the maps cost what the products save. It is also as many as the widest vector holds."""
LEAST_PATCHES = 64
"""With fewer, mapping the filters is too much of the work."""
BLOCK_PATCHES, SUMMED_PATCHES = 24, 48
"""How many patches are mapped and then multiplied, for an image and for a weight."""
LEAST_POINT_STRIDE, POINT_GAP = 2048, 80
"""Points are a power of two apart so that routines can share code, and a gap more so that they share no cache set."""


class Images(NamedTuple):
    """A batch with its channels last. The first patch starts `top` rows above an image and `left` columns before it."""

    height: int
    width: int
    channels: int
    top: int = 0
    left: int = 0


@dataclass(frozen=True)
class Winograd:
    """The result from the source or, if `summed`, a partial sum of the weight for each row from both.

    The operands are a workspace, zeros for each channel, the source, the result, and then either the mapped filters,
    the bias and the packed filters, or else the partial sums. A row is `row_patches` of the batch's patches, which are
    taken in blocks.
    """

    tiles: tuple[Tile, ...]
    summed: bool
    source: Images
    result: Images
    images: int
    row_patches: int
    block_patches: int

    @property
    def grid(self) -> tuple[int, int]:
        """The patches down and across an image."""
        return divide_up(self.result.height, 2), divide_up(self.result.width, 2)

    @property
    def patches(self) -> int:
        return self.images * math.prod(self.grid)

    @property
    def rows(self) -> int:
        return divide_up(self.patches, self.row_patches)

    @property
    def by_images(self) -> bool:
        return self.images % self.rows == 0 and self.rows * self.row_patches == self.patches

    @property
    def point_stride(self) -> int:
        needed = self.block_patches * max(self.source.channels, self.result.channels)
        return max(1 << (needed - 1).bit_length(), LEAST_POINT_STRIDE) + POINT_GAP

    @property
    def sums_stride(self) -> int:
        return self.source.channels * self.result.channels + POINT_GAP

    @property
    def workspace(self) -> int:
        """Room for both grids, and then for the weight's or a place for outputs beyond the edge."""
        return POINTS * (2 * self.point_stride + (self.sums_stride if self.summed else self.result.channels))

    @property
    def flops(self) -> int:
        """Those of the direct method, so that the two compare."""
        pixels = self.images * self.result.height * self.result.width
        return 2 * TAPS * pixels * self.source.channels * self.result.channels

    @property
    def cost(self) -> float:
        reads, makes, tile = self.source.channels, self.result.channels, self.tiles[0]
        cycles = tile.cycles(reads) * makes / tile.width + 1.5 * (reads + makes) / tile.lanes
        return self.patches * POINTS * cycles / CYCLES_PER_NANOSECOND


@dataclass(frozen=True)
class MapFilters:
    """From filters as [panel, tap, `size`], the first operand, to their grids as [point, panel, `size`]."""

    lanes: int
    rows: int
    size: int

    @property
    def cost(self) -> float:
        return self.rows * self.size * (TAPS + POINTS) / self.lanes / CYCLES_PER_NANOSECOND


def repays_winograd(conv: Convolution) -> bool:
    if conv.dtype is not dtypes.float32 or conv.groups > 1 or min(conv.channels, conv.filters) < LEAST_CHANNELS:
        return False
    if any((line.taps, line.stride, line.dilation) != (3, 1, 1) for line in conv.lines):
        return False
    patches = math.prod(divide_up(line.outputs, 2) for line in conv.lines)
    direct = math.prod(len(line.links()[0]) for line in conv.lines)
    overhead = 1.1 + 4 / conv.channels + 4 / conv.filters
    return conv.images * patches >= LEAST_PATCHES and POINTS * patches * overhead < direct


def winograd_images(conv: Convolution, transposed: bool, machine: Machine) -> Winograd:
    conv = (transposed and conv.mirrored()) or conv
    patches = math.prod(divide_up(line.outputs, 2) for line in conv.lines)
    return _routine(conv, machine, False, patches if conv.images >= FEW_MATRICES else BLOCK_PATCHES, BLOCK_PATCHES)


def winograd_weight(conv: Convolution, machine: Machine) -> Winograd:
    patches, partials = math.prod(divide_up(line.outputs, 2) for line in conv.lines), max(partials_wanted(conv), 2)
    if conv.images >= FEW_MATRICES:
        row_patches = chunk_length(conv.images, partials) * patches
    else:
        row_patches = divide_up(conv.images * patches, partials)
    return _routine(conv, machine, True, row_patches, divide_up(row_patches, divide_up(row_patches, SUMMED_PATCHES)))


def _routine(conv: Convolution, machine: Machine, summed: bool, row_patches: int, block_patches: int) -> Winograd:
    down, across = conv.lines
    source = Images(down.inputs, across.inputs, conv.channels, down.padding, across.padding)
    result = Images(down.outputs, across.outputs, conv.filters)
    tiles = tiles_for(conv.filters, conv.dtype, machine)
    return Winograd(tiles, summed, source, result, conv.images, row_patches, block_patches)
