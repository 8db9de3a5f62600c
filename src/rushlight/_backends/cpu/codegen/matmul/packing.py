"""Copying a matrix of any strides into one with contiguous rows.

Sizes and strides are arguments, so a module holds at most one function for each way of copying and vector size.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rushlight._backends.cpu.codegen.builder import Function
from rushlight._backends.cpu.codegen.transpose import group_lanes, transpose
from rushlight._backends.cpu.codegen.values import Type, Value, ValueLike


class _Copy(NamedTuple):
    """The arguments of a copying function. Strides count elements."""

    source: Value
    target: Value
    row_stride: Value
    column_stride: Value
    target_row_stride: Value
    height: Value
    width: Value


def copy_matrix(
    vector: Type,
    source: Value,
    strides: tuple[int, int],
    target: Value,
    target_row_stride: int,
    height: ValueLike,
    width: ValueLike,
) -> None:
    """Copy a matrix that is at least one `vector` wide."""
    function, group = source.function, group_lanes(vector)
    copy = _Copy(source, target, *map(function.index, (*strides, target_row_stride, height, width)))
    if strides[1] == 1:
        _call(_copy_rows, vector, copy)
    elif strides[0] == 1 and vector.lanes >= group and not isinstance(height, Value) and height >= group:
        _call(_transpose_groups, vector, copy)
    else:
        _call(_gather_elements, vector.scalar, copy)


def copy_any_matrix(
    vector: Type,
    source: Value,
    strides: tuple[Value, Value],
    target: Value,
    target_row_stride: ValueLike,
    height: Value,
    width: Value,
) -> None:
    """Copy a matrix of any size, in a way that is chosen when the code runs."""
    function, is_wide = source.function, width >= vector.lanes
    copy = _Copy(source, target, *strides, function.index(target_row_stride), height, width)
    by_rows = is_wide & strides[1].eq(1)
    by_columns = is_wide & ~by_rows & strides[0].eq(1) & (height >= group_lanes(vector))
    with function.when(by_rows):
        _call(_copy_rows, vector, copy)
    with function.when(by_columns):
        _call(_transpose_groups, vector, copy)
    with function.when(~(by_rows | by_columns)):
        _call(_gather_elements, vector.scalar, copy)


def _call(way: Callable[[Function, Type, _Copy], None], vector: Type, copy: _Copy) -> None:
    def define(*arguments: Value) -> None:
        way(arguments[0].function, vector, _Copy(*arguments))

    copy.source.function.call_shared(f"pack.{way.__name__}.{vector.suffix}", define, *copy)


def _copy_rows(function: Function, vector: Type, copy: _Copy) -> None:
    with function.loop(0, copy.height) as row:
        source = copy.source.at(vector, row * copy.row_stride)
        target = copy.target.at(vector, row * copy.target_row_stride)
        with _covering(copy.width, vector.lanes) as column:
            target.at(vector, column).store(source.at(vector, column).load(vector))


def _transpose_groups(function: Function, vector: Type, copy: _Copy) -> None:
    group = vector.vector(group_lanes(vector))
    with _covering(copy.width, vector.lanes) as column:
        sources = [copy.source.at(vector, (column + lane) * copy.column_stride) for lane in range(vector.lanes)]
        with _covering(copy.height, group.lanes) as row:
            target = copy.target.at(vector, row * copy.target_row_stride + column)
            for values in transpose([source.at(vector, row).load(group) for source in sources]):
                target.store(values)
                target = target.at(vector, copy.target_row_stride)


def _gather_elements(function: Function, scalar: Type, copy: _Copy) -> None:
    with function.loop(0, copy.height) as row, function.loop(0, copy.width) as column:
        element = copy.source.at(scalar, row * copy.row_stride + column * copy.column_stride).load(scalar)
        copy.target.at(scalar, row * copy.target_row_stride + column).store(element)


@contextmanager
def _covering(size: Value, step: int) -> Iterator[Value]:
    """Loop over the starts of pieces of `step` that cover `size`. The last overlaps instead of crossing the end."""
    last = size - step
    with size.function.loop(0, size, step) as start:
        yield start.intrinsic("smin", last)
