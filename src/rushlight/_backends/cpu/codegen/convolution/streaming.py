"""Reading a weight as the user keeps it, [filter, term], one block at a time.

A block is transposed into the thread's workspace, which is in its cache. The next is prefetched a few lines at a time
while this one is multiplied, so the wait for memory is hidden behind the arithmetic.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

from rushlight._backends.cpu.codegen.builder import Function
from rushlight._backends.cpu.codegen.convolution.jobs import read_record
from rushlight._backends.cpu.codegen.matmul.widening import load_widened, stored_as, suffix_of
from rushlight._backends.cpu.codegen.transpose import transpose_square
from rushlight._backends.cpu.codegen.values import I64, PTR, Type, Value
from rushlight._backends.loops.matmul.routines import LINE_BYTES, Halves

PACED_TERMS = 32
"""A tile prefetches before each so many terms. The misses of a longer burst would fill the queue and stall it."""


class Upcoming(NamedTuple):
    """What is left to prefetch, in bytes: from `position` on in the filter at `address`, and the filters after it."""

    address: Value
    position: Value
    lines_left: Value
    lines_at_once: Value
    length: Value
    stride: Value


def plan_prefetch(record: Value, block: Value, filters: Value, length: Value, stride: Value, bursts: Value) -> None:
    """Fill an `Upcoming` for `length` bytes of each filter, to be fetched in about so many bursts."""
    function = record.function
    address = function.emit(I64, f"ptrtoint {block} to i64")
    per_filter = (length + (address & (LINE_BYTES - 1)) + LINE_BYTES - 1) / LINE_BYTES
    lines = filters * per_filter
    fields = Upcoming(address, function.index(0), lines, lines / bursts + 1, per_filter * LINE_BYTES, stride)
    for position, field in enumerate(fields):
        record.at(I64, position).store(field)


def prefetch_some(record: Value) -> None:
    function, upcoming = record.function, read_record(Upcoming, record)
    lines = upcoming.lines_at_once.intrinsic("smin", upcoming.lines_left)
    address, position = function.variable(upcoming.address), function.variable(upcoming.position)
    with function.loop(0, lines):
        function.emit(PTR, f"inttoptr {address.value + position.value} to ptr").prefetch()
        position.value += LINE_BYTES
        ends_filter = position.value.eq(upcoming.length)
        address.value = ends_filter.select(address.value + upcoming.stride, address.value)
        position.value = ends_filter.select(0, position.value)
    for at, field in enumerate((function.retire(address), function.retire(position), upcoming.lines_left - lines)):
        record.at(I64, at).store(field)


def pack_pointer(function: Function, vector: Type, halves: Halves | None, width: int) -> Value:
    """The function that copies a block to [term, filter], with rows of `width`, which is whole vectors.

    It takes the source, the target, the source's stride, and the numbers of filters and of terms, which fill a vector.
    """
    name = f"pack.filters.{suffix_of(vector, halves)}.{width}"
    return function.shared_pointer(name, functools.partial(_pack, vector, halves, width), (PTR, PTR, I64, I64, I64))


def _pack(vector: Type, halves: Halves | None, width: int, *arguments: Value) -> None:
    source, target, stride, filters, terms = arguments
    function, lanes, stored = source.function, vector.lanes, stored_as(vector, halves)
    with function.loop(0, filters, lanes) as first:
        rows = [source.at(stored, (first + lane).intrinsic("smin", filters - 1) * stride) for lane in range(lanes)]
        with function.loop(0, terms, lanes) as start:
            term = start.intrinsic("smin", terms - lanes)
            corner = target.at(vector, term * width + first)
            square = [load_widened(row.at(stored, term), vector, halves) for row in rows]
            for lane, values in enumerate(transpose_square(square)):
                corner.at(vector, lane * width).store(values)
