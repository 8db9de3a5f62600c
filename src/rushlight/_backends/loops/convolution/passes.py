"""The passes of a convolution as contractions, on images whose channels are last.

Each pass computes one of the input, the weight and the output from the other two. The number of images and their size
may vary. Their estimates then decide how large an area is, and whether threads share images or parts of one.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from rushlight._backends.loops.convolution.contraction import (
    FIRST_JOB,
    JOB_WORDS,
    ROW_WORDS,
    Axis,
    Columns,
    Contract,
    Contraction,
    Direction,
    Shares,
    Stream,
    Sweep,
    interleaved_code,
    paired_code,
    tiles_for,
)
from rushlight._backends.loops.convolution.geometry import Convolution
from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.matmul.operands import FEW_MATRICES
from rushlight._backends.loops.matmul.routines import (
    BLOCK_BYTES,
    CYCLES_PER_NANOSECOND,
    Halves,
    SizedRoutine,
    divide_up,
    typical,
)
from rushlight._backends.loops.program import ALIGNMENT
from rushlight._core.dtypes import int64
from rushlight._core.layout import Shape
from rushlight._core.sizes import is_same, maximum, minimum, upper_bound

MOST_BLOCK_PIXELS = 2048
"""Their offsets are listed, which should take little of the cache."""
LEAST_BLOCK_PIXELS = 96
"""Enough uses of a panel of filters to repay fetching it."""
LEAST_PART_PIXELS, MOST_UNCUT_PIXELS = 24, 256
SUMMED_BLOCK_BYTES = 24 << 10
"""The pixels of both images that a weight's sums take in one go fit the first-level cache."""
LEAST_SUMMED_PIXELS = 128
LEAST_PARTIAL_TERMS, MOST_PARTIALS = 256, 16
"""A partial sum of the weight has to be stored and read again, so it must stand for this much work."""
LEAST_PART_CHANNELS = 24
FEW_COLUMNS = 3
"""So few would leave most of a vector empty."""
INTERLEAVED_PIXELS = 32
"""For each column, enough to repay gathering the weight element by element."""
UNCACHED_BYTES, LEAST_STREAMED_BYTES, MOST_STREAMED_PIXELS = 1 << 20, 64 << 10, 2048
"""A weight of the first size would leave the cache once packed. One of the second is streamed for so few pixels."""
STREAMED_BLOCK_BYTES, STREAMED_PIXELS = 40 << 10, 400
"""About the most in a block, which suits the first-level cache, and the most pixels that share one packing of it."""
LEAST_STREAMED_CHANNELS, MOST_STREAMED_TAPS = 16, 49


class Pass(NamedTuple):
    """Only if `by_images` does each row of the routine have an equal share of the images."""

    routine: SizedRoutine
    by_images: bool
    partials: int = 1


class _Split(NamedTuple):
    """The most pixels in an area, whether threads share only whole images, and else the shares of the panels."""

    pixels: int
    by_images: bool
    panel_shares: int


def image_code(conv: Convolution, transposed: bool, machine: Machine) -> Contract:
    """The tiles for `plan_images`, and whether they pack the weight block by block or have it packed beforehand."""
    reads, makes = (conv.channels, conv.filters)[:: -1 if transposed else 1]
    pixels = typical(conv.images * math.prod(line.outputs for line in conv.lines))
    is_narrow = not conv.depthwise and (makes <= FEW_COLUMNS or pixels >= INTERLEAVED_PIXELS * makes)
    if is_narrow and (code := interleaved_code(reads, makes, conv.dtype, machine)):
        return code
    tiles = tiles_for(conv.groups if conv.depthwise else makes, conv.dtype, machine)
    fits = reads >= LEAST_STREAMED_CHANNELS and conv.taps <= MOST_STREAMED_TAPS and tiles[0].width % tiles[0].lanes == 0
    is_little_used = pixels <= MOST_STREAMED_PIXELS and typical(conv.images) < FEW_MATRICES
    is_large = conv.weight_size * conv.dtype.itemsize >= (LEAST_STREAMED_BYTES if is_little_used else UNCACHED_BYTES)
    return Contract(tiles, conv.depthwise, streams=fits and is_large and not transposed)


@functools.lru_cache(maxsize=256)
def plan_images(conv: Convolution, transposed: bool, bias: bool, halves: Halves | None, machine: Machine) -> Pass:
    """The output from the input or, if `transposed`, the input from the output.

    B is the weight as [group, panel, tap down, tap across, channel read, column], with the taps reversed if transposed.
    Interleaved channels are one more axis, the last. If the routine streams, B is the weight as it is, and a block
    of it becomes [channel read, tap down, tap across, column].
    """
    lines, reads, makes = conv.lines, *(conv.channels, conv.filters)[:: -1 if transposed else 1]
    inputs, outputs = [line.inputs for line in lines], [line.outputs for line in lines]
    source, size = (outputs, inputs) if transposed else (inputs, outputs)
    code = image_code(conv, transposed, machine)
    width, interleaved, streams = code.tiles[0].width, code.interleaved, code.streams
    a_steps, c_steps = _steps(source, conv.groups * reads), _steps(size, conv.groups * makes)
    b_steps = _steps([line.taps for line in lines], width if streams else reads * width)

    steps = zip(lines, zip(a_steps[1:], b_steps[1:], c_steps[1:], strict=True), strict=True)
    sweeps = [line.phases(each) if transposed else [line.sweep(each, makes_taps=False)] for line, each in steps]
    extents, phases = [each[0].positions for each in sweeps], math.prod(map(len, sweeps))

    columns = _columns(conv, width, reads, makes, conv.taps * reads * width)
    panels, area = columns.groups * columns.panels, typical(math.prod(extents))
    if streams:
        columns = columns._replace(b_group_step=conv.taps * reads * makes)
        pixels, by_images, panel_shares = _streamed_split(typical(conv.images) * area, panels, machine.threads)
    else:
        pixels, by_images, panel_shares = _split(conv, area, phases, panels, a_steps[0], c_steps[0])

    down, across = _cut_image(extents, pixels, sweeps)
    most_rows = min(pixels * phases, upper_bound(conv.images * math.prod(size)))
    together = maximum(pixels // math.prod(extents), 1)
    rows_start = FIRST_JOB + _most_jobs(sweeps, most_rows) * JOB_WORDS
    image_shares = divide_up(conv.images, together) if streams else conv.images
    channel_step = width * (conv.taps if streams else interleaved)
    contraction = Contraction(
        summed=0,
        together=together,
        partial_step=0,
        rows_start=rows_start,
        images=Axis(conv.images, a_steps[0], 0, c_steps[0]),
        channels=Axis(reads // interleaved, interleaved, channel_step, 0),
        down=down,
        across=across,
        columns=columns,
        shares=Shares(image_shares, panel_shares, 1 if by_images else down.cuts * across.cuts, 1),
        stream=_stream(conv, width, rows_start + most_rows * ROW_WORDS) if streams else Stream(),
    )
    code = dataclasses.replace(code, halves=halves, bias=bias, columns=conv.groups * makes, operands=3 + bias)
    routine = _routine(conv, code, contraction, sweeps, most_rows)
    return Pass(routine, not streams and is_same(routine.rows, conv.images))


@functools.lru_cache(maxsize=256)
def plan_weight(conv: Convolution, machine: Machine) -> Pass:
    """Partial sums of the weight, each as [channel, tap down, tap across, filter], from the input and the output.

    How the terms are shared among them depends only on the sizes, so the result does not depend on the threads.
    """
    lines, size = conv.lines, [line.outputs for line in conv.lines]
    tiles = tiles_for(conv.groups if conv.depthwise else conv.filters, conv.dtype, machine)
    code = paired_code(conv.channels, conv.filters, conv.dtype, machine) or Contract(tiles, conv.depthwise)
    in_row = 2 if code.paired else 1
    a_steps = _steps([line.inputs for line in lines], conv.groups * conv.channels)
    b_steps, c_steps = (_steps(each, conv.groups * conv.filters) for each in (size, [line.taps for line in lines]))

    steps = zip(lines, zip(a_steps[1:], b_steps[1:], c_steps[1:], strict=True), strict=True)
    sweeps = [[line.sweep(each, makes_taps=True)] for line, each in steps]

    image_bytes = typical(a_steps[0] + b_steps[0]) * conv.dtype.itemsize
    pixels = max(SUMMED_BLOCK_BYTES * typical(math.prod(size)) // image_bytes, LEAST_SUMMED_PIXELS)
    down, across = _cut_image(size, pixels, sweeps)
    wanted = minimum(maximum(conv.images * math.prod(size) // LEAST_PARTIAL_TERMS, 1), MOST_PARTIALS)
    chunks = _chunks(conv.images, wanted)
    # A few images are shared among threads by area and then, if they are also small, by channel.
    area_shares = (
        minimum(down.cuts * across.cuts, maximum(wanted // chunks, 1)) if typical(chunks) < FEW_MATRICES else 1
    )
    most_channels = divide_up(conv.channels, max(FEW_MATRICES // typical(chunks * area_shares), 1))
    channel_shares = divide_up(conv.channels, max(most_channels, LEAST_PART_CHANNELS))

    columns = _columns(conv, tiles[0].width, conv.channels, conv.filters, tiles[0].width)
    contraction = Contraction(
        summed=1,
        together=maximum(pixels // math.prod(size), 1),
        partial_step=conv.weight_size,
        rows_start=FIRST_JOB + conv.taps * JOB_WORDS,
        images=Axis(conv.images, a_steps[0], b_steps[0], 0),
        channels=Axis(conv.channels // in_row, in_row, 0, in_row * c_steps[0]),
        down=down,
        across=across,
        columns=columns._replace(b_group_step=columns.size),
        shares=Shares(chunks, 1, area_shares, channel_shares),
    )
    routine = _routine(conv, code, contraction, sweeps, conv.taps * conv.channels)
    by_images = is_same(routine.rows, chunks) and is_same(conv.images % chunks, 0)
    return Pass(routine, by_images, chunks * area_shares)


def _routine(
    conv: Convolution, code: Contract, sizes: Contraction, sweeps: Sequence[Sequence[Sweep]], most_rows: int
) -> SizedRoutine:
    pixels = conv.images * math.prod(line.outputs for line in conv.lines)
    products = typical(pixels) * conv.weight_size
    cost = code.tiles[0].cycles(products // code.tiles[0].width) / CYCLES_PER_NANOSECOND
    records = (*sizes, *sweeps[0], *sweeps[1])
    words = tuple(word for each in records for word in (each if isinstance(each, tuple) else (each,)))
    workspace = (sizes.rows_start + most_rows * ROW_WORDS) * int64.itemsize
    if code.streams:
        block = divide_up(conv.channels, sizes.stream.blocks) * conv.taps * code.tiles[0].width
        workspace = sizes.stream.start * int64.itemsize + block * conv.dtype.itemsize
    return SizedRoutine(code, words, math.prod(sizes.shares), cost, pixels, 2 * products, workspace)


def _split(conv: Convolution, area: int, phases: int, panels: int, read: int, made: int) -> _Split:
    """For images of this `area` in each phase, with so many elements `read` and `made`."""
    images, pixels = typical(conv.images), BLOCK_BYTES * area // (typical(read + made) * conv.dtype.itemsize)
    pixels = max(min(pixels, MOST_BLOCK_PIXELS // phases), LEAST_BLOCK_PIXELS // phases, LEAST_PART_PIXELS)
    # Cutting a small image would leave tiles part empty, and have each piece fetch all of a weight that is far larger.
    if images < FEW_MATRICES <= panels and (conv.depthwise or conv.weight_size > typical(read)):
        return _Split(max(pixels, MOST_UNCUT_PIXELS // phases), False, divide_up(panels, panels // FEW_MATRICES))
    if images >= FEW_MATRICES or area < 2 * LEAST_PART_PIXELS:
        return _Split(pixels, True, 1)
    return _Split(min(pixels, max(area // divide_up(FEW_MATRICES, images), LEAST_PART_PIXELS)), False, 1)


def _streamed_split(all_pixels: int, panels: int, threads: int) -> _Split:
    """Each area packs the weight again, so they are cut smaller only if the threads would have too few panels."""
    pixels = min(max(all_pixels // divide_up(2 * threads, panels), LEAST_BLOCK_PIXELS), STREAMED_PIXELS)
    in_share = max(panels * divide_up(all_pixels, pixels) // (2 * FEW_MATRICES * threads), 1)
    return _Split(pixels, False, divide_up(panels, in_share))


def _stream(conv: Convolution, width: int, listed_words: int) -> Stream:
    channels = STREAMED_BLOCK_BYTES // (conv.taps * width * conv.dtype.itemsize)
    blocks = divide_up(conv.channels, max(channels, LEAST_STREAMED_CHANNELS))
    blocks = next((count for count in range(blocks, 2 * blocks) if conv.channels % count == 0), blocks)
    line = ALIGNMENT // int64.itemsize
    return Stream(blocks, conv.taps, divide_up(listed_words, line) * line)


def _steps(size: Sequence[int], inner: int) -> Shape:
    """The elements in an array [down, across, inner], and its steps down and across."""
    return size[0] * size[1] * inner, size[1] * inner, inner


def _cut_image(extents: Sequence[int], pixels: int, sweeps: Sequence[Sequence[Sweep]]) -> tuple[Direction, Direction]:
    """Into areas of at most so many pixels, in whole rows if one fits."""
    height, width = extents
    down = Direction(height, divide_up(height, maximum(pixels // width, 1)), len(sweeps[0]))
    return down, Direction(width, divide_up(width, pixels), len(sweeps[1]))


def _most_jobs(sweeps: Sequence[Sequence[Sweep]], most_rows: int) -> int:
    """In an area. A stretch ends only where a term enters the image or leaves it, and has at least one position."""
    stretches = (sum(min(upper_bound(sweep.positions), 2 * sweep.terms + 1) for sweep in each) for each in sweeps)
    return min(math.prod(stretches), most_rows)


def _chunks(images: int, most: int) -> int:
    """The shares of the images to sum apart. An even number of equal ones lets threads keep to their own images."""
    if type(images) is not int or type(most) is not int:
        return minimum(images, most)
    least = divide_up(images, most)
    length = next((length for length in range(least, 2 * least + 1) if images % (2 * length) == 0), least)
    return divide_up(images, length)


def _columns(conv: Convolution, width: int, reads: int, makes: int, panel_size: int) -> Columns:
    """A depthwise convolution is one group, in which each column reads its own channel."""
    groups, columns = (1, conv.groups) if conv.depthwise else (conv.groups, makes)
    panels = divide_up(columns, width)
    return Columns(groups, columns, panels, reads, panels * panel_size, width if conv.depthwise else 0, panel_size)
