"""Winograd's maps between patches and grids, and the routines that put matrix products between them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from rushlight._native.codegen.builder import Function
from rushlight._native.codegen.matmul_tiles import Block, multiply_block
from rushlight._native.codegen.packing import covering
from rushlight._native.codegen.target import Target
from rushlight._native.codegen.values import F32, I32, I64, PTR, U32, Operand, Type, Value
from rushlight._native.codegen.winograd_repair import repair_images, repair_weight, when_spoilt
from rushlight._native.loops.matmul_routines import divide_up
from rushlight._native.loops.winograd import POINTS, TAPS, Images, MapFilters, Winograd

_Runs = Sequence[Callable[[], Value]]
"""Each gives the address of a run when it is needed, since there are more runs than registers."""


class _Map(NamedTuple):
    """A linear map from `reads` values to `makes`, which is applied along each axis of a square in turn."""

    name: str
    reads: int
    makes: int
    matrix: tuple[tuple[float, ...], ...]

    def transposed(self) -> _Map:
        return _Map(f"{self.name}.transposed", self.makes, self.reads, tuple(zip(*self.matrix, strict=True)))


_INPUT = _Map("input", 4, 4, ((1, 0, -1, 0), (0, 1, 1, 0), (0, -1, 1, 0), (0, 1, 0, -1)))
_FILTER = _Map("filter", 3, 4, ((1, 0, 0), (0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0, 0, 1)))
_OUTPUT = _Map("output", 4, 2, ((1, 1, 1, 0), (0, 1, -1, -1)))


def emit_winograd(function: Function, routine: Winograd, target: Target) -> None:
    pointers, begin, end = function.arguments
    source_grids, zeros, source, result, *others = (
        pointers.at(PTR, index).load(PTR) for index in range(5 if routine.summed else 7)
    )
    result_grids, spare = (source_grids.at(F32, grids * POINTS * routine.point_stride) for grids in (1, 2))
    reads, makes, width = routine.source.channels, routine.result.channels, routine.tiles[0].width
    a = _Matrices(source_grids, routine.point_stride, reads, 1)
    c = _Matrices(result_grids, routine.point_stride, makes, width)

    if not routine.summed:
        filters, bias, unmapped = others
        b = _Matrices(filters, divide_up(makes, width) * reads * width, width, reads * width)
        with _blocks(routine, begin, end) as patches:
            _map_patches(_INPUT, routine, routine.source, patches, source, source_grids, zeros)
            _multiply(routine, a, b, c, patches[1], reads, 0)
            _map_patches(_OUTPUT, routine, routine.result, patches, result, result_grids, spare, bias)
            with when_spoilt(result_grids, routine.point_stride, patches[1], makes):
                repair_images(routine, patches, source, result, unmapped, bias)
    else:
        sums = _Matrices(spare, routine.sums_stride, makes, width)
        with function.loop(begin, end) as row:
            with _blocks(routine, row, row + 1) as patches:
                _map_patches(_INPUT, routine, routine.source, patches, source, source_grids, zeros)
                _map_patches(_OUTPUT.transposed(), routine, routine.result, patches, result, result_grids, zeros)
                transposed = a._replace(row_stride=1, column_stride=reads)
                _multiply(routine, transposed, c, sums, reads, patches[1], patches[0] - row * routine.row_patches)
            partials = others[0].at(F32, row * (reads * TAPS * makes))
            with function.loop(0, reads) as channel:
                partial = partials.at(F32, channel * (TAPS * makes))
                grids = spare.at(F32, channel * makes), routine.sums_stride
                _map_runs(_FILTER.transposed(), routine.tiles[0].lanes, *grids, partial, makes, makes)
            with when_spoilt(spare, routine.sums_stride, function.index(reads), makes):
                first = row * routine.row_patches
                count = (routine.patches - first).intrinsic("smin", routine.row_patches)
                repair_weight(routine, (first, count), source, result, partials)
    function.returns(function.constant(I32, 0))


def emit_map_filters(function: Function, routine: MapFilters, target: Target) -> None:
    pointers, begin, end = function.arguments
    filters, grids, size = pointers.load(PTR), pointers.at(PTR, 1).load(PTR), routine.size
    with function.loop(begin, end) as panel:
        source, result = filters.at(F32, panel * (TAPS * size)), grids.at(F32, panel * size)
        _map_runs(_FILTER, routine.lanes, source, size, result, routine.rows * size, size)
    function.returns(function.constant(I32, 0))


@contextmanager
def _blocks(routine: Winograd, begin: Value, end: Value) -> Iterator[tuple[Value, Value]]:
    """Loop over the first patch and the size of each block in these rows."""
    stop = (end * routine.row_patches).intrinsic("smin", routine.patches)
    with begin.function.loop(begin * routine.row_patches, stop, routine.block_patches) as first:
        yield first, (stop - first).intrinsic("smin", routine.block_patches)


class _Matrices(NamedTuple):
    """A matrix for each point. For B and C, `column_stride` is the step between panels."""

    start: Value
    point_stride: int
    row_stride: int
    column_stride: int


def _multiply(
    routine: Winograd, a: _Matrices, b: _Matrices, c: _Matrices, rows: Operand, depth: Operand, accumulate: Operand
) -> None:
    function, whole = a.start.function, routine.result.channels // routine.tiles[0].width
    strides = a.row_stride, a.column_stride, b.row_stride, b.column_stride, c.row_stride
    with function.loop(0, POINTS) as point:
        for tile, (first_panel, panels) in zip(routine.tiles, ((0, whole), (whole, 1)), strict=False):
            starts = [
                each.start.at(F32, point * each.point_stride).at(F32, panel * each.column_stride)
                for each, panel in ((a, 0), (b, first_panel), (c, first_panel))
            ]
            numbers = map(function.index, (rows, panels, depth, *strides, accumulate))
            multiply_block(function, tile, Block(*starts, function.constant(PTR, 0), *numbers))  # type: ignore[call-arg]


def _map_patches(
    linear: _Map,
    routine: Winograd,
    layout: Images,
    patches: tuple[Value, Value],
    images: Value,
    grids: Value,
    outside: Value,
    *bias: Value,
) -> None:
    """Map patches to grids or, with a bias, grids to patches. Each pixel beyond an edge is at `outside`."""
    vector, side = F32.vector(routine.tiles[0].lanes), linear.makes if bias else linear.reads

    def define(images: Value, grids: Value, outside: Value, *numbers: Value) -> None:
        first, count, down, across, height, width, channels, top, left, *addend = numbers

        # The pixels of a patch are found all at once, one in each lane.
        function, square = images.function, range(side * side)
        rows, columns = (function.vector(I64, [divmod(pixel, side)[axis] for pixel in square]) for axis in (0, 1))
        offsets, addresses = (rows * width + columns) * channels, function.allocate(PTR, len(square))
        with function.loop(0, count) as index:
            line, patch_column = _divided(first + index, across)
            image, patch_row = _divided(line, down)
            row, column = 2 * patch_row - top, 2 * patch_column - left
            inside = _within(row, rows, height) & _within(column, columns, width)
            corner = images.at(F32, ((image * height + row) * width + column) * channels)
            addresses.store(inside.select(corner.at(F32, offsets), outside))
            pixels = [functools.partial(addresses.at(PTR, pixel).load, PTR) for pixel in square]
            grid = grids.at(F32, index * channels)
            points = [functools.partial(grid.at, F32, point * routine.point_stride) for point in range(POINTS)]
            _apply(linear, vector, *((points, pixels) if bias else (pixels, points)), channels, *addend)

    numbers = *patches, *map(images.function.index, routine.grid + layout)
    name = f"winograd.{linear.name}.{vector.suffix}.{routine.point_stride}"
    images.function.call_shared(name, define, images, grids, outside, *numbers, *bias)


def _within(start: Value, steps: Value, size: Value) -> Value:
    return steps.to(U32) + start.to(U32) < size.to(U32)


def _divided(number: Value, divisor: Value) -> tuple[Value, Value]:
    quotient = number / divisor
    return quotient, number - quotient * divisor


def _map_runs(linear: _Map, lanes: int, source: Value, source_stride: int, target: Value, *sizes: int) -> None:
    """Map a square of evenly spaced runs to another. `sizes` are the target's stride and the length of a run."""

    def define(source: Value, target: Value, source_stride: Value, target_stride: Value, length: Value) -> None:
        sources = [functools.partial(source.at, F32, source_stride * index) for index in range(linear.reads**2)]
        targets = [functools.partial(target.at, F32, target_stride * index) for index in range(linear.makes**2)]
        _apply(linear, F32.vector(lanes), sources, targets, length)

    numbers = (source.function.constant(I64, number) for number in (source_stride, *sizes))
    source.function.call_shared(f"winograd.{linear.name}.{lanes}", define, source, target, *numbers)


def _apply(linear: _Map, vector: Type, sources: _Runs, targets: _Runs, length: Value, *bias: Value) -> None:
    """Map a square of runs, row by row. A row is read only when it is first needed, which spares registers."""
    with covering(length, vector.lanes) as start:
        addends = [each.at(vector, start).load(vector) for each in bias]

        @functools.cache
        def mapped_row(row: int) -> list[Value]:
            values = [each().at(vector, start).load(vector) for each in sources[row * linear.reads :][: linear.reads]]
            return [_combined(factors, values) for factors in linear.matrix]

        for row, factors in enumerate(linear.matrix):
            needed = {index: mapped_row(index) for index, factor in enumerate(factors) if factor}
            for column in range(linear.makes):
                value = _combined([factors[index] for index in needed], [each[column] for each in needed.values()])
                targets[row * linear.makes + column]().at(vector, start).store(sum(addends, value))


def _combined(factors: Sequence[float], values: Sequence[Value]) -> Value:
    terms = sorted(
        ((factor, value) for factor, value in zip(factors, values, strict=True) if factor), key=lambda term: -term[0]
    )
    factor, total = terms[0]
    total = total if factor == 1 else total * factor
    for factor, value in terms[1:]:
        total = total + value if factor == 1 else total - value if factor == -1 else value.multiply_add(factor, total)
    return total


EMITTERS: dict[type, Callable[[Function, Any, Target], None]] = {Winograd: emit_winograd, MapFilters: emit_map_filters}
