"""Copying a matrix of any strides into one with contiguous rows. A source of `halves` is widened on the way.

Sizes and strides are arguments, so there is one function for each way of copying and vector size.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rushlight._backends.cpu.codegen.matmul.widening import load_widened, stored_as, suffix_of, widened
from rushlight._backends.cpu.codegen.transpose import group_lanes, transpose
from rushlight._backends.cpu.codegen.values import Type, Value
from rushlight._backends.loops.matmul.routines import Halves

PACKED_ROWS = 32
"""A row-major matrix is packed this many rows at a time, so that both it and its copy are walked in long runs."""
NEAR_ROWS, FAR_ROWS, FAR_BYTES = 256, 16, 1024
"""Any other, this many rows at a time, fewer if their copies lie far apart and so crowd into few cache sets."""


class Copy(NamedTuple):
    """A matrix to copy. Strides count elements."""

    source: Value
    target: Value
    row_stride: Value
    column_stride: Value
    target_row_stride: Value
    height: Value
    width: Value


def copy_panels(
    vector: Type, copy: Copy, panel_width: Value, panel_stride: Value, padded: Value, halves: Halves | None = None
) -> None:
    """Copy to panels that lie `panel_stride` apart. Unless `padded` is zero, their rows have room for a vector."""
    define = functools.partial(_copy_panels, vector, halves)
    copy.source.function.call_shared(
        f"pack.panels.{suffix_of(vector, halves)}", define, *copy, panel_width, panel_stride, padded
    )


def _copy_panels(vector: Type, halves: Halves | None, *arguments: Value) -> None:
    *fields, panel_width, panel_stride, padded = arguments
    whole, function, group = Copy(*fields), padded.function, group_lanes(vector)
    has_rows = whole.column_stride.eq(1)
    is_far = whole.target_row_stride >= FAR_BYTES * 8 // vector.bits
    step = has_rows.select(PACKED_ROWS, is_far.select(function.index(FAR_ROWS), NEAR_ROWS))
    with function.pieces(0, whole.height, step) as (row, rows):
        target = function.variable(whole.target.at(vector, row * whole.target_row_stride))
        with function.pieces(0, whole.width, panel_width) as (column, columns):
            source = whole.source.at(stored_as(vector, halves), row * whole.row_stride + column * whole.column_stride)
            copy, remaining = whole._replace(source=source, target=target.value, height=rows, width=columns), ~has_rows
            with function.when(has_rows):
                copy_rows(vector, copy, halves)
            if vector.lanes >= group:
                has_room = (columns >= vector.lanes) | padded.ne(0)
                by_columns = remaining & copy.row_stride.eq(1) & (rows >= group) & has_room
                with function.when(by_columns):
                    _call(_transpose_groups, vector, copy, halves)
                remaining &= ~by_columns
            with function.when(remaining):
                _call(_gather_elements, vector.scalar, copy, halves)
            target.value = target.value.at(vector, panel_stride)


def copy_rows(vector: Type, copy: Copy, halves: Halves | None = None) -> None:
    """Copy a matrix whose own rows are contiguous."""
    _call(_copy_rows, vector, copy, halves)


def _call(way: Callable[[Type, Copy, Halves | None], None], vector: Type, copy: Copy, halves: Halves | None) -> None:
    name = f"pack.{way.__name__}.{suffix_of(vector, halves)}"
    copy.source.function.call_shared(name, lambda *arguments: way(vector, Copy(*arguments), halves), *copy)


def _copy_rows(vector: Type, copy: Copy, halves: Halves | None) -> None:
    function, is_wide = copy.source.function, copy.width >= vector.lanes
    with (
        function.when(is_wide),
        _rows(vector, copy, halves) as (source, target),
        _covering(copy.width, vector.lanes) as column,
    ):
        target.at(vector, column).store(load_widened(source.at(stored_as(vector, halves), column), vector, halves))
    if vector.lanes > 1:
        mask = function.first_lanes(vector.lanes, copy.width)
        with function.when(~is_wide), _rows(vector, copy, halves) as (source, target):
            target.store(load_widened(source, vector, halves, mask), mask)


@contextmanager
def _rows(scalar: Type, copy: Copy, halves: Halves | None) -> Iterator[tuple[Value, Value]]:
    with copy.source.function.loop(0, copy.height) as row:
        source = copy.source.at(stored_as(scalar, halves), row * copy.row_stride)
        yield source, copy.target.at(scalar, row * copy.target_row_stride)


def _transpose_groups(vector: Type, copy: Copy, halves: Halves | None) -> None:
    """A matrix that is narrower than a vector has its last column repeated to fill one."""
    group, last, stored = vector.vector(group_lanes(vector)), copy.width - 1, stored_as(vector, halves)
    with _covering(copy.width.intrinsic("smax", vector.lanes), vector.lanes) as column:
        columns = [(column + lane).intrinsic("smin", last) for lane in range(vector.lanes)]
        sources = [copy.source.at(stored, each * copy.column_stride) for each in columns]
        with _covering(copy.height, group.lanes) as row:
            target = copy.target.at(vector, row * copy.target_row_stride + column)
            for values in transpose([source.at(stored, row).load(stored.vector(group.lanes)) for source in sources]):
                target.store(widened(values, halves))
                target = target.at(vector, copy.target_row_stride)


def _gather_elements(scalar: Type, copy: Copy, halves: Halves | None) -> None:
    with _rows(scalar, copy, halves) as (source, target), copy.source.function.loop(0, copy.width) as column:
        element = source.at(stored_as(scalar, halves), column * copy.column_stride)
        target.at(scalar, column).store(load_widened(element, scalar, halves))


@contextmanager
def _covering(size: Value, step: int) -> Iterator[Value]:
    """Loop over the starts of pieces of `step` that cover `size`. The last overlaps instead of crossing the end."""
    last = size - step
    with size.function.loop(0, size, step) as start:
        yield start.intrinsic("smin", last)
