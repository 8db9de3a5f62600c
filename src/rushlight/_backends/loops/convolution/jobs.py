"""The passes of a convolution as jobs of a contraction, on images whose channels are last.

Each pass computes one of the input, the weight and the output from the other two. Along an axis, positions of the
result that have the same terms form a stretch, and a stretch down by a stretch across is a job. So borders, and the
phases of a strided transpose, are only jobs with fewer terms: nothing is padded, and no zero is multiplied.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rushlight._backends.loops.convolution.contraction import (
    Axis,
    Contract,
    ImageBatch,
    Job,
    Panel,
    Part,
    dot_tile,
    table_of,
    tiles_for,
)
from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.matmul.routines import CYCLES_PER_NANOSECOND, Tile, divide_up
from rushlight._backends.loops.matmul.tiling import BLOCK_BYTES, FEW_MATRICES
from rushlight._core.dtypes import DType
from rushlight._core.layout import Shape
from rushlight._core.storage import Array

LEAST_BLOCK_PIXELS = 96
"""Enough uses of a panel of filters to repay fetching it."""
LEAST_PART_PIXELS, MOST_UNCUT_PIXELS = 24, 256
SUMMED_BLOCK_BYTES = 24 << 10
"""The pixels of both images that a weight's sums take in one go fit the first-level cache."""
LEAST_SUMMED_PIXELS = 128
LEAST_PARTIAL_TERMS, MOST_PARTIALS = 256, 16
"""A partial sum of the weight has to be stored and read again, so it must stand for this much work."""
LEAST_PART_CHANNELS = 24
MOST_DOT_COLUMNS = 3
"""So few channels would leave most of a vector empty, so vectors go along the channels that are read instead."""


class Line(NamedTuple):
    """One axis of a convolution, in which tap t joins output o with input o * stride + t * dilation - padding."""

    inputs: int
    taps: int
    outputs: int
    stride: int
    padding: int
    dilation: int

    def links(self, outputs: range | None = None) -> tuple[Array, Array, Array]:
        """The inputs, taps and outputs that are joined."""
        output, tap = np.meshgrid(outputs or range(self.outputs), range(self.taps), sparse=True)
        joined = np.broadcast_arrays(output * self.stride + tap * self.dilation - self.padding, tap, output)
        inside = (joined[0] >= 0) & (joined[0] < self.inputs)
        return joined[0][inside], joined[1][inside], joined[2][inside]


class Convolution(NamedTuple):
    """`channels` and `filters` are the input's and the output's channels in each group. No size is zero."""

    dtype: DType
    images: int
    groups: int
    channels: int
    filters: int
    lines: tuple[Line, Line]

    @property
    def depthwise(self) -> bool:
        return self.channels == self.filters == 1

    @property
    def taps(self) -> int:
        return self.lines[0].taps * self.lines[1].taps

    def mirrored(self) -> Convolution | None:
        """The convolution from the output to the input that joins the same elements, with the taps reversed."""
        if any(line.stride > 1 for line in self.lines):
            return None
        down, across = (
            Line(outputs, taps, inputs, 1, (taps - 1) * dilation - padding, dilation)
            for inputs, taps, outputs, _, padding, dilation in self.lines
        )
        return self._replace(channels=self.filters, filters=self.channels, lines=(down, across))


class Pass(NamedTuple):
    """A routine with its table. Only if `by_images` does each row keep to its own share of the images."""

    routine: Contract
    table: Array
    by_images: bool
    partials: int = 1


def image_tiles(conv: Convolution, transposed: bool, machine: Machine) -> tuple[Tile, ...]:
    reads, makes = (conv.channels, conv.filters)[:: -1 if transposed else 1]
    if makes <= MOST_DOT_COLUMNS and makes < machine.lanes(conv.dtype) and reads % machine.lanes(conv.dtype) == 0:
        return (dot_tile(makes, conv.dtype, machine),)
    return tiles_for(conv.groups if conv.depthwise else makes, conv.dtype, machine)


@functools.lru_cache(maxsize=256)
def plan_images(conv: Convolution, transposed: bool, bias: bool, machine: Machine) -> Pass:
    """The output from the input or, if `transposed`, the input from the output.

    B is the weight as [group, panel, tap down, tap across, channel read, column], with the taps reversed if transposed.
    For dot products it is [group, column, tap down, tap across, channel read].
    """
    lines, reads, makes = conv.lines, *(conv.channels, conv.filters)[:: -1 if transposed else 1]
    inputs, outputs = [line.inputs for line in lines], [line.outputs for line in lines]
    source, size = (outputs, inputs) if transposed else (inputs, outputs)
    tiles = image_tiles(conv, transposed, machine)
    lanes, width, dot = tiles[0].lanes, tiles[0].width, tiles[0].dot
    a_steps, c_steps = _steps(source, conv.groups * reads), _steps(size, conv.groups * makes)
    b_steps = _steps([line.taps for line in lines], reads if dot else reads * width)

    image_bytes = (a_steps[0] + c_steps[0]) * conv.dtype.itemsize
    pixels = max(BLOCK_BYTES * math.prod(size) // image_bytes, LEAST_BLOCK_PIXELS)
    by_images = conv.images >= FEW_MATRICES or math.prod(size) < 2 * LEAST_PART_PIXELS
    panels = _panels(conv, tiles, reads, makes, conv.taps * reads * width)
    shares = [panels]
    # Cutting a small image would leave tiles part empty, and have each piece fetch all of a weight that is far larger.
    if conv.images < FEW_MATRICES <= len(panels) and conv.taps * reads * makes * conv.groups > a_steps[0]:
        shares = [panels[cut.start : cut.stop] for cut in _cut(len(panels), len(panels) // FEW_MATRICES)]
        pixels, by_images = max(pixels, min(math.prod(size), MOST_UNCUT_PIXELS)), False
    elif not by_images:
        pixels = min(pixels, max(math.prod(size) // divide_up(FEW_MATRICES, conv.images), LEAST_PART_PIXELS))

    def along(axis: int, cuts: Sequence[range]) -> list[list[Job]]:
        line, steps = lines[axis], (a_steps[axis + 1], b_steps[axis + 1], c_steps[axis + 1])
        input, tap, output = line.links()
        if transposed:
            return _stretches(input, output, line.taps - 1 - tap, cuts, line.stride, steps)
        return _stretches(output, input, tap, cuts, 1, steps)

    channels = Job(0, 0, 0, (), (Axis(reads // lanes, lanes, lanes) if dot else Axis(reads, 1, width),))
    down, across = (along(axis, cuts) for axis, cuts in enumerate(_cut_image(size, pixels)))
    blocks = [_crossed(*stretches, [channels]) for stretches in itertools.product(down, across)]
    together = min(max(pixels // math.prod(size), 1), conv.images) if by_images else 1
    batch = ImageBatch(conv.images, 1, together, False, a_steps[0], 0, c_steps[0])
    parts = [blocks] if by_images else [[block] for block in blocks]
    routine = _routine(conv, tiles, bias, conv.images * len(parts) * len(shares), b_steps[0] if dot else 1)
    return Pass(routine, table_of(batch, shares, parts), len(parts) == len(shares) == 1)


@functools.lru_cache(maxsize=256)
def plan_weight(conv: Convolution, machine: Machine) -> Pass:
    """Partial sums of the weight, each as [channel, tap down, tap across, filter], from the input and the output.

    How the terms are shared among them depends only on the sizes, so the result does not depend on the threads.
    """
    lines, size = conv.lines, [line.outputs for line in conv.lines]
    tiles = tiles_for(conv.groups if conv.depthwise else conv.filters, conv.dtype, machine)
    a_steps = _steps([line.inputs for line in lines], conv.groups * conv.channels)
    b_steps, c_steps = (_steps(each, conv.groups * conv.filters) for each in (size, [line.taps for line in lines]))
    weight_size = conv.channels * c_steps[0]

    image_bytes = (a_steps[0] + b_steps[0]) * conv.dtype.itemsize
    pixels = max(SUMMED_BLOCK_BYTES * math.prod(size) // image_bytes, LEAST_SUMMED_PIXELS)
    wanted = _partials_wanted(conv)
    chunk = _chunk_length(conv.images, wanted)
    chunks = divide_up(conv.images, chunk)

    def along(axis: int, outputs: range) -> list[Job]:
        input, tap, output = lines[axis].links(outputs)
        steps = a_steps[axis + 1], b_steps[axis + 1], c_steps[axis + 1]
        return _stretches(tap, input, output, [range(lines[axis].taps)], 1, steps)[0]

    down, across = ([along(axis, cut) for cut in cuts] for axis, cuts in enumerate(_cut_image(size, pixels)))
    areas = list(itertools.product(down, across))
    # A few images are shared among threads by area and then, if they are also small, by channel.
    shares = _cut(len(areas), divide_up(len(areas), wanted // chunks) if chunks < FEW_MATRICES else len(areas))
    most_channels = divide_up(conv.channels, max(FEW_MATRICES // (chunks * len(shares)), 1))

    def part(partial: int, share: range, channels: range) -> Part:
        origin, rows = partial * weight_size + channels.start * c_steps[0], (Axis(len(channels), 1, c_steps[0]),)
        return [
            _crossed(*areas[area], [Job(channels.start, 0, origin, rows, (), area > share.start)]) for area in share
        ]

    cuts = _cut(conv.channels, max(most_channels, LEAST_PART_CHANNELS))
    parts = [part(partial, share, channels) for partial, share in enumerate(shares) for channels in cuts]
    together = min(max(pixels // math.prod(size), 1), chunk)
    batch = ImageBatch(conv.images, chunk, together, True, a_steps[0], b_steps[0], len(shares) * weight_size)
    panels = [panel._replace(b=panel.c) for panel in _panels(conv, tiles, conv.channels, conv.filters, 0)]
    routine, by_images = _routine(conv, tiles, False, chunks * len(parts)), len(parts) == 1 and conv.images % chunk == 0
    return Pass(routine, table_of(batch, [panels], parts), by_images, chunks * len(shares))


def _routine(conv: Convolution, tiles: tuple[Tile, ...], bias: bool, rows: int, column_stride: int = 1) -> Contract:
    pixels = conv.images * math.prod(line.outputs for line in conv.lines)
    products = pixels * conv.taps * conv.groups * conv.channels * conv.filters
    cycles = tiles[0].cycles(products // tiles[0].width)
    return Contract(tiles, conv.depthwise, bias, rows, cycles / CYCLES_PER_NANOSECOND, column_stride, 2 * products)


def _steps(size: Sequence[int], inner: int) -> Shape:
    """The elements in an array [down, across, inner], and its steps down and across."""
    return size[0] * size[1] * inner, size[1] * inner, inner


def _cut(size: int, most: int) -> list[range]:
    """Nearly equal ranges."""
    count = divide_up(size, most)
    return [range(size * index // count, size * (index + 1) // count) for index in range(count)]


def _cut_image(size: Sequence[int], pixels: int) -> tuple[list[range], list[range]]:
    """Ranges down and across that make areas of at most so many pixels, in whole rows if one fits."""
    return _cut(size[0], max(pixels // size[1], 1)), _cut(size[1], pixels)


def _partials_wanted(conv: Convolution) -> int:
    terms = conv.images * math.prod(line.outputs for line in conv.lines)
    return min(max(terms // LEAST_PARTIAL_TERMS, 1), MOST_PARTIALS)


def _chunk_length(images: int, most_chunks: int) -> int:
    """The images in a chunk. Equal chunks, and an even number of them, let threads keep to their own images."""
    least = divide_up(images, most_chunks)
    return next((length for length in range(least, 2 * least + 1) if images % (2 * length) == 0), least)


def _panels(conv: Convolution, tiles: Sequence[Tile], reads: int, makes: int, panel_size: int) -> list[Panel]:
    """A depthwise convolution is one group, in which each column reads its own channel."""
    groups, columns = (1, conv.groups) if conv.depthwise else (conv.groups, makes)
    width = tiles[0].width
    return [
        Panel(column if conv.depthwise else group * reads, index * panel_size, group * columns + column, edge)
        for index, (group, column) in enumerate(itertools.product(range(groups), range(0, columns, width)))
        for edge in [column + width > columns]
    ]


def _stretches(result: Array, a: Array, b: Array, cuts: Sequence[range], period: int, steps: Shape) -> list[list[Job]]:
    """For each range of the result along one axis, its stretches as jobs, given the positions that each term joins.

    A stretch takes every `period`th position. `steps` has the elements between positions in A, B and C.
    """
    order = np.lexsort((a, result))
    bounds = np.searchsorted(result[order], np.arange(cuts[-1].stop + 1)).tolist()
    a, b = a[order] * steps[0], b[order] * steps[1]

    def terms_of(position: int) -> tuple[int, Axis]:
        first, count = bounds[position], bounds[position + 1] - bounds[position]
        term_steps = (a.item(first + 1) - a.item(first), b.item(first + 1) - b.item(first)) if count > 1 else (0, 0)
        return b.item(first) if count else 0, Axis(count, *term_steps)

    def stretch(positions: list[int], b_start: int, terms: Axis) -> Job:
        starts = [a.item(bounds[position]) if terms.size else 0 for position in positions[:2]]
        rows = Axis(len(positions), starts[-1] - starts[0], period * steps[2])
        return Job(starts[0], b_start, positions[0] * steps[2], (rows,), (terms,))

    return [
        [
            stretch(list(positions), *key)
            for phase in range(period)
            for key, positions in itertools.groupby(cut[phase::period], terms_of)
        ]
        for cut in cuts
    ]


def _crossed(*factors: Sequence[Job]) -> list[Job]:
    """A job for each choice of one from each factor, with all their rows and all their terms."""
    return [
        Job(sum(a), sum(b), sum(c), sum(rows, ()), sum(terms, ()), any(adds))
        for choice in itertools.product(*factors)
        for a, b, c, rows, terms, adds in [zip(*choice, strict=True)]
    ]
