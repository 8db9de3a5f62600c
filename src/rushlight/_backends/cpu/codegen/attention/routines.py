"""Attention and its gradients, block by block."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from rushlight._backends.cpu.codegen.attention.strips import Matrix, Strip, multiply
from rushlight._backends.cpu.codegen.builder import Function
from rushlight._backends.cpu.codegen.matmul.routines import matrices
from rushlight._backends.cpu.codegen.values import I32, U8, Type, Value
from rushlight._backends.loops.attention.routines import Attend, AttendSizes


def emit_attend(function: Function, routine: Attend) -> None:
    names, vector = routine.operands, Type("f", 8 * routine.dtype.itemsize, routine.lanes)
    *pointers, workspace = function.operands(len(names) + 1)
    own = len(AttendSizes._fields)
    batch_start = own + 2 * len(names)
    words = function.sizes(batch_start + 2 + routine.batch_rank * (1 + len(names)))
    sizes, strides = AttendSizes._make(words[:own]), words[own:batch_start]
    types = [U8 if name in ("mask", "kept") else vector.scalar for name in names]
    with matrices(words[batch_start:], pointers, types) as matrix:
        operands = dict(zip(names, map(Matrix, matrix.pointers, types, strides[::2], strides[1::2]), strict=True))
        start, stop = function.index(0), function.index(sizes.queries)
        if "out" in names:
            start, stop = matrix.first_part * routine.block, (matrix.end_part * routine.block).intrinsic("smin", stop)
        for name, width in (("key_grad", sizes.width), ("value_grad", sizes.value_width)):
            if name in names:
                _clear(vector, operands[name], function.index(sizes.keys), function.index(width))
        with function.pieces(start, stop, routine.block) as (first, count):
            strip = Strip(routine, sizes, operands, workspace, first, count)
            (_forward if "out" in names else _backward)(strip)
    function.returns(function.constant(I32, 0))


def _clear(vector: Type, matrix: Matrix, rows: Value, columns: Value) -> None:
    function, whole = rows.function, columns & -vector.lanes
    with function.loop(0, rows) as row:
        for start, stop, each in ((0, whole, vector), (whole, columns, vector.scalar)):
            with function.loop(start, stop, each.lanes) as column:
                matrix.at(row, column).store(function.constant(each, 0))


@contextmanager
def _summed_over_keys(strip: Strip, name: str, width: Value) -> Iterator[None]:
    """The body leaves an operand's rows in "sums", transposed, unless there are no keys."""
    with strip.function.when(strip.keys.eq(0)):
        strip.fill(strip.arrays["sums"], width, 0)
    yield
    if name in strip.operands:
        strip.unpack(strip.arrays["sums"], strip.own_rows(name), width)


def _forward(strip: Strip) -> None:
    arrays, width = strip.arrays, strip.sizes.value_width
    strip.score()
    with _summed_over_keys(strip, "out", width):
        with strip.chunks() as (key, keys):
            with strip.powers(key, keys) as (row, column, power):
                strip.put("scores", row, column, strip.dropped(power, row, column))
            values = strip.operands["value"].from_row(key).transposed
            strip.multiply(values, arrays["scores"].from_row(key), arrays["sums"], width, keys, accumulate=key)
        with strip.vectors() as column:
            share = strip.share(column)
            with strip.function.loop(0, width) as row:
                strip.put("sums", row, column, strip.get("sums", row, column) * share)


def _backward(strip: Strip) -> None:
    """The weights are computed again. A score's slope is its weight times how far that one's exceeds the "mean"."""
    function, arrays, operands, sizes = strip.function, strip.arrays, strip.operands, strip.sizes
    strip.score()
    strip.pack(strip.own_rows("grad"), arrays["grad"], sizes.value_width)
    strip.fill(arrays["mean"], 1, 0)
    with strip.chunks() as (key, keys):
        slopes = arrays["slopes"].from_row(key)
        strip.multiply(operands["value"].from_row(key), arrays["grad"], slopes, keys, sizes.value_width)
        with strip.powers(key, keys) as (row, column, power):
            strip.put("scores", row, column, power)
        with strip.vectors() as column, strip.summing("mean", column) as mean, function.loop(key, key + keys) as row:
            slope = strip.dropped(strip.get("slopes", row, column), row, column)
            mean.value = slope.multiply_add(strip.get("scores", row, column), mean.value)

    with _summed_over_keys(strip, "query_grad", sizes.width), strip.chunks() as (key, keys):
        _weights_and_slopes(strip, key, keys)
        weights, slopes = arrays["scores"].from_row(key), arrays["slopes"].from_row(key)
        if "query_grad" in operands:
            strip.multiply(operands["key"].from_row(key).transposed, slopes, arrays["sums"], sizes.width, keys, key)
        for name, left, right, width in (
            ("key_grad", slopes, "query", sizes.width),
            ("value_grad", weights, "grad", sizes.value_width),
        ):
            if name in operands:
                product = left, strip.own_rows(right), operands[name].from_row(key)
                multiply(strip.routine.width_tiles, *product, (keys, width, strip.count), function.index(1))


def _weights_and_slopes(strip: Strip, key: Value, keys: Value) -> None:
    """Leave a chunk's weights after dropout in "scores", and the gradient of its products in "slopes"."""
    with strip.vectors() as column:
        share = strip.share(column)
        mean = strip.get("mean", 0, column) * share
        with strip.function.loop(key, key + keys) as row:
            weight = strip.get("scores", row, column) * share
            slope = weight * (strip.dropped(strip.get("slopes", row, column), row, column) - mean)
            if strip.scoring.fill is not None:
                slope = strip.masked(slope, row, column, 0)
            strip.put("scores", row, column, strip.dropped(weight, row, column))
            strip.put("slopes", row, column, slope * strip.scoring.scale)
