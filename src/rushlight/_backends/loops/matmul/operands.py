"""How the operands of a product lie in memory, how threads share them, and the copies that are made of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.matmul.product import Product, RoutineCall, Use
from rushlight._backends.loops.matmul.routines import (
    BatchSplit,
    Halves,
    Panels,
    divide_up,
    pack_routine,
    typical,
)
from rushlight._core.dtypes import DType
from rushlight._core.sizes import is_at_most, is_same
from rushlight._ir.windows import coalesced

FEW_MATRICES = 8
"""With fewer matrices than this, threads could not share them evenly."""


def simplified(product: Product) -> Product:
    """The same product with the fewest batch axes, and with the most useful stride on each axis of size one."""
    if product.all_terms is not None:
        return product
    *a_batch, a_row, a_column = product.a_strides
    *b_batch, b_row, b_column = product.b_strides
    a_column, b_row = (1, product.n) if is_same(product.k, 1) else (a_column, b_row)
    b_column = 1 if is_same(product.n, 1) else b_column

    # The rows count as one more batch axis, along which B does not move.
    axes = coalesced(zip((*product.batch, product.m), (*a_batch, a_row), (*b_batch, 0), strict=True))
    if not axes or not is_same(axes[-1][2], 0):
        axes.append((1, product.k * a_column, 0))
    sizes, a_strides, b_strides = zip(*axes, strict=True)
    return replace(
        product,
        batch=sizes[:-1],
        m=sizes[-1],
        a_strides=(*a_strides, a_column),
        b_strides=(*b_strides[:-1], b_row, b_column),
    )


def plan_pack(
    dtype: DType,
    batch: tuple[int, ...],
    shape: tuple[int, int],
    strides: tuple[int, ...],
    target: Panels,
    machine: Machine,
    operands: tuple[str, str] = ("b", "packed"),
    halves: Halves | None = None,
) -> RoutineCall:
    # A matrix that is broadcast along an axis is copied once.
    kept = [axis for axis, stride in enumerate(target.batch_strides) if not is_same(stride, 0)]
    strides = (*(strides[axis] for axis in kept), *strides[-2:])
    target = target._replace(batch_strides=tuple(target.batch_strides[axis] for axis in kept))
    split = split_batch(tuple(batch[axis] for axis in kept), divide_up(shape[1], target.width))
    routine = pack_routine(dtype, machine.lanes(dtype), split, shape, strides, target, halves)
    read = Use(operands[0], local_stride(split, shape, strides), False)
    return RoutineCall(routine, (read, Use(operands[1], local_stride(split, *axes_of(target, *shape)), True)))


def split_batch(batch: tuple[int, ...], parts: int) -> BatchSplit:
    """Rows along as few axes as give threads enough to share."""
    for axes in range(1, len(batch) + 1):
        if typical(math.prod(batch[:axes])) >= FEW_MATRICES:
            return BatchSplit(batch, axes, parts, in_parts=False)
    return BatchSplit(batch, len(batch), parts, in_parts=not is_same(parts, 1))


def local_stride(split: BatchSplit, shape: Sequence[int], strides: Sequence[int], by_rows: bool = False) -> int | None:
    """`Use.row_stride` for matrices of this shape. `by_rows` says that the parts of a matrix are its rows."""
    if split.in_parts and not by_rows:
        return None
    axes = list(zip((*split.shape, *shape), strides, strict=True))
    outer, inner = axes[: split.axes + by_rows], axes[split.axes + by_rows :]
    if not all(is_at_most(0, stride) or is_same(size, 1) for size, stride in inner):
        return None
    extent = 1 + sum((size - 1) * stride for size, stride in inner)
    step = outer[-1][1] if outer else extent
    evenly_spaced = len(coalesced(outer)) <= 1
    return step if evenly_spaced and is_at_most(extent, step) else None


def axes_of(panels: Panels, height: int, width: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """A shape and strides that reach every element of matrices laid out as `panels`."""
    strides = (*panels.batch_strides, panels.row_stride, panels.column_stride)
    if not panels.padded and is_same(panels.panel_stride, panels.width * panels.column_stride):
        return (height, width), strides
    return (height, panels.width, divide_up(width, panels.width)), (*strides, panels.panel_stride)


def in_place(strides: tuple[int, ...], width: int) -> Panels:
    return Panels(strides[:-2], strides[-2], strides[-1], width, width * strides[-1])


def packed_batch(product: Product, matrix_size: int) -> tuple[tuple[int, ...], int]:
    """The batch strides of a copy of B, which is broadcast where B is, and the elements in the copy."""
    sizes = [1 if is_same(stride, 0) else size for size, stride in zip(product.batch, product.b_strides, strict=False)]
    dense = row_major_strides((*sizes, matrix_size))
    strides = tuple(0 if is_same(size, 1) else stride for size, stride in zip(sizes, dense, strict=False))
    return strides, math.prod(sizes) * matrix_size


def swapped(axes: tuple[int, ...]) -> tuple[int, ...]:
    """The sizes or the strides of the transposed matrices."""
    return (*axes[:-2], *axes[:-3:-1])


def row_major_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Unlike a layout's strides, these need not know whether a size is zero."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
