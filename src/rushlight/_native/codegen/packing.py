"""Copying a matrix of any strides into one with contiguous rows.

Sizes and strides are arguments, so a module holds at most one function for each way of copying and vector size.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rushlight._native.codegen.builder import Function
from rushlight._native.codegen.transpose import group_lanes, transpose
from rushlight._native.codegen.values import I64, PTR, Operand, Type, Value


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
    height: Operand,
    width: Operand,
) -> None:
    """Copy a matrix that is at least one `vector` wide."""
    function, group = source.function, group_lanes(vector)
    define: Callable[[Function, Type, _Copy], None]
    if strides[1] == 1:
        name, define = "copy", _copy_rows
    elif strides[0] == 1 and vector.lanes >= group and not isinstance(height, Value) and height >= group:
        name, define = "transpose", _transpose_groups
    else:
        name, define, vector = "gather", _gather_elements, vector.scalar

    name = f"pack.{name}.{vector.suffix}"
    if name not in function.module:
        shared = function.module.function(name, None, PTR, PTR, I64, I64, I64, I64, I64)
        define(shared, vector, _Copy(*shared.arguments))
        shared.returns()
    function.call_void(name, source, target, *map(function.index, (*strides, target_row_stride, height, width)))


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
