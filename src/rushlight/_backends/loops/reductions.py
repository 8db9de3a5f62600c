"""Lowering reductions, in chunks that depend only on the shape, so that results never depend on the threads."""

from __future__ import annotations

import math

from rushlight._backends.loops.block import Block
from rushlight._backends.loops.expressions import Access, Expr, constant, dense, load, restrided
from rushlight._backends.loops.extents import constant_factor, is_empty
from rushlight._backends.loops.orders import laid_out, order_read, permuted, row_major, transposed
from rushlight._backends.loops.stages import Stage, Store
from rushlight._core import dtypes, sizes
from rushlight._core.dtypes import DType, Kind
from rushlight._core.layout import Shape
from rushlight._core.limits import iinfo
from rushlight._core.op import KernelOp
from rushlight._core.sizes import Dim, estimate
from rushlight._ops.pointwise.arithmetic import add, mul
from rushlight._ops.pointwise.selection import maximum

# A longer run is summed in chunks, which gives threads something to share, unless they have this many rows.
LONGEST_RUN, ENOUGH_ROWS = 2048, 32
# A large reduction over the leading axis is chunked too, so that each thread sums the rows that it has just made.
LARGE = 8192
CHUNK_RUN, CHUNK_POINTS = 64, 256


def identity(combine: KernelOp, dtype: DType) -> float:
    """The value that changes nothing when combined with another."""
    if combine in (add, mul):
        return int(combine is mul)
    if dtype._kind is Kind.FLOAT:
        return -math.inf if combine is maximum else math.inf
    if dtype is dtypes.bool:
        return int(combine is not maximum)
    return iinfo(dtype).min if combine is maximum else iinfo(dtype).max


def reduce(block: Block, expr: Expr, shape: Shape, axes: Shape, combine: KernelOp) -> Expr:
    """An expression over `shape` with size one along `axes`."""
    if is_empty(shape):
        return constant(identity(combine, expr.dtype), expr.dtype)
    if all(shape[axis] == 1 for axis in axes):
        return expr
    kept, order = _kept(shape, axes), order_read(expr, shape) or row_major(shape)
    buffer, places = block.allocate(expr.dtype, math.prod(kept)), tuple(sorted(map(order.index, axes)))
    target = dense(buffer, permuted(kept, order))
    _reduce_into(block, target, transposed(expr, shape, order), permuted(shape, order), places, combine, LONGEST_RUN)
    return load(laid_out(buffer, kept, order))


def _kept(shape: Shape, axes: Shape) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def _reduce_into(
    block: Block, target: Access, expr: Expr, shape: Shape, axes: Shape, combine: KernelOp, longest: int
) -> None:
    axes = tuple(axis for axis in axes if shape[axis] != 1)
    length = axes and _chunk_length(shape, axes, longest)
    if not length:
        block.schedule.fuse(Stage(shape, [Store(target, expr, combine if axes else None)]))
        return

    axis, before, after = axes[0], shape[: axes[0]], shape[axes[0] + 1 :]
    count = (shape[axis] + length - 1) // length
    is_even = count * length == shape[axis]
    count = count if is_even else sizes.maximum(count, 1)
    partial_shape, split_shape = _kept((*before, count, *after), axes[1:]), (*before, count, length, *after)
    partials = dense(block.allocate(expr.dtype, math.prod(partial_shape)), partial_shape)
    place = partials._replace(strides=(*partials.strides[: axis + 1], 0, *partials.strides[axis + 1 :]))

    def split(strides: Shape) -> Shape:
        return (*strides[:axis], length * strides[axis], strides[axis] if length > 1 else 0, *strides[axis + 1 :])

    chunks = restrided(expr, split)
    if is_even:
        _reduce_into(block, place, chunks, split_shape, tuple(each + 1 for each in axes), combine, longest)
    else:
        last = shape[axis] - (count - 1) * length
        block.schedule.append(Stage(split_shape, [Store(place, chunks, combine)], partial=True, last_chunk=last))
    if type(count) is Dim:  # a nest carries long sums in float64, so one level of chunks will do
        block.schedule.fuse(Stage(partial_shape, [Store(target, load(partials), combine)]))
    else:
        _reduce_into(block, target, load(partials), partial_shape, (axis,), combine, CHUNK_POINTS)


def _chunk_length(shape: Shape, axes: Shape, longest: int) -> int:
    """How much of the first reduced axis goes in a chunk, or 0 for no chunks."""
    axis, known_factor = axes[0], constant_factor(shape[axes[0]])
    shape = tuple(map(estimate, shape))
    run, rows = math.prod(shape[axis] for axis in axes), math.prod(shape[:axis])
    if not all(shape) or rows >= ENOUGH_ROWS or (run <= longest and not (rows == 1 and math.prod(shape) >= LARGE)):
        return 0
    ideal = max(1, CHUNK_RUN * shape[axis] // run, CHUNK_POINTS // math.prod(shape[axis + 1 :]))
    if shape[axis] < 2 * ideal:
        return 0
    divisors = [length for length in range((ideal + 1) // 2, 2 * ideal) if known_factor % length == 0]
    return min(divisors, key=lambda length: abs(length - ideal), default=ideal)
