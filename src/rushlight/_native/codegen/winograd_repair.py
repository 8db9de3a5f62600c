"""Summing directly those results of Winograd's method that are not finite.

Its maps take differences, which turn an infinity into NaN. A value that is not finite spreads along a whole row or
column of the products, so looking at one of each finds it at next to no cost.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rushlight._native.codegen.values import BOOL, F32, U64, Value
from rushlight._native.loops.winograd import LEAST_CHANNELS, TAPS, Winograd

_CORNERS = 0, 3, 12, 15
"""The points of a grid that between them depend on all of a patch of the source."""
_INNER = 5
"""A point that depends on all of a filter, and on all of a patch of the result."""


@contextmanager
def when_spoilt(products: Value, point_stride: int, rows: Value, columns: int) -> Iterator[None]:
    """Run the body if a factor of the products at any point was not finite."""
    function = products.function
    found = function.variable(function.constant(BOOL, 0))
    with function.loop(0, rows) as row:
        first, *others = (products.at(F32, row * columns + point * point_stride).load(F32) for point in _CORNERS)
        found.value |= _is_wild(sum(others, first))
    lanes = LEAST_CHANNELS
    with function.loop(0, columns, lanes) as column:
        start = column.intrinsic("smin", columns - lanes) + _INNER * point_stride
        found.value |= _is_wild(products.at(F32, start).load(F32.vector(lanes))).any()
    with function.when(function.retire(found)):
        yield


def repair_images(
    routine: Winograd, patches: tuple[Value, Value], source: Value, result: Value, filters: Value, bias: Value
) -> None:
    """The filters are as [panel, tap, channel, filter in the panel]."""
    function, reads, width = source.function, routine.source.channels, routine.tiles[0].width
    with _pixels(routine, *patches) as pixel, function.loop(0, routine.result.channels) as made:
        own = filters.at(F32, made / width * ((TAPS * reads - 1) * width) + made)
        place, start = _result_at(routine, result, pixel, made), bias.at(F32, made).load(F32)
        with _summed_again(place, start) as add, function.loop(0, TAPS) as tap, function.loop(0, reads) as channel:
            weight = own.at(F32, (tap * reads + channel) * width).load(F32)
            add(_source_at(routine, source, pixel, tap, channel) * weight)


def repair_weight(routine: Winograd, patches: tuple[Value, Value], source: Value, result: Value, sums: Value) -> None:
    """The sums are as [channel, tap, filter]."""
    function, makes = source.function, routine.result.channels
    with function.loop(0, routine.source.channels * TAPS) as row, function.loop(0, makes) as made:
        channel, tap, place = row / TAPS, row % TAPS, sums.at(F32, row * makes + made)
        with _summed_again(place, function.constant(F32, 0)) as add, _pixels(routine, *patches) as pixel:
            grad = _result_at(routine, result, pixel, made).load(F32)
            add(_source_at(routine, source, pixel, tap, channel) * grad)


def _is_wild(value: Value) -> Value:
    return ~(value.intrinsic("fabs") < math.inf)


@contextmanager
def _summed_again(place: Value, start: Value) -> Iterator[Callable[[Value], None]]:
    """Unless the number there is finite, replace it by the sum of the terms that the body adds.

    The first NaN ends the sum, so that a model which has diverged stays quick.
    """
    function = place.function
    with function.when(_is_wild(place.load(F32))):
        total = function.variable(start)
        with function.repeat() as leave_if:

            def add(term: Value) -> None:
                total.value += term
                leave_if(total.value.ne(total.value))

            yield add
            leave_if(function.constant(BOOL, 1))
        place.store(total.value)


_Pixel = tuple[Value, Value, Value]
"""The image, the row and the column."""


@contextmanager
def _pixels(routine: Winograd, first: Value, count: Value) -> Iterator[_Pixel]:
    """Loop over the result's pixels in some patches."""
    function, (down, across) = first.function, routine.grid
    with function.loop(first * 4, (first + count) * 4) as index:
        line, patch_column = (index >> 2) / across, (index >> 2) % across
        row, column = 2 * (line % down) + ((index >> 1) & 1), 2 * patch_column + (index & 1)
        with function.when((row < routine.result.height) & (column < routine.result.width)):
            yield line / down, row, column


def _result_at(routine: Winograd, result: Value, pixel: _Pixel, channel: Value) -> Value:
    (image, row, column), (height, width, channels, _, _) = pixel, routine.result
    return result.at(F32, ((image * height + row) * width + column) * channels + channel)


def _source_at(routine: Winograd, source: Value, pixel: _Pixel, tap: Value, channel: Value) -> Value:
    """The element that a pixel of the result sees through a tap, or the padding's zero."""
    height, width, channels, top, left = routine.source
    image, row, column = pixel[0], pixel[1] + tap / 3 - top, pixel[2] + tap % 3 - left
    inside = (row.to(U64) < height) & (column.to(U64) < width)
    position = inside.select(((image * height + row) * width + column) * channels + channel, 0)
    return inside.select(source.at(F32, position).load(F32), 0)
