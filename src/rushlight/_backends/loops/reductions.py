"""Lowering reductions, in chunks that depend only on the shape, so that results never depend on the threads."""

from __future__ import annotations

import math

from rushlight._backends.loops.block import Block
from rushlight._backends.loops.expressions import Access, Expr, constant, dense, load, reindexed
from rushlight._backends.loops.orders import laid_out, order_read, permuted, row_major, transposed
from rushlight._backends.loops.stages import Stage, Store
from rushlight._core import dtypes
from rushlight._core.dtypes import DType, Kind
from rushlight._core.layout import Shape, dense_strides
from rushlight._core.limits import iinfo
from rushlight._core.op import KernelOp
from rushlight._ops.pointwise.arithmetic import add, mul
from rushlight._ops.pointwise.selection import maximum

# A longer run is summed in chunks, which bounds the rounding error and gives threads something to share.
LONGEST_RUN = 2048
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
    if not all(shape):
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
    axes = tuple(axis for axis in axes if shape[axis] > 1)
    length = axes and _chunk_length(shape, axes, longest)
    if not length:
        stage = Stage(shape, [Store(target, expr, combine if axes else None)])
        stage.partial = target.buffer.size != math.prod(_kept(shape, axes))
        add = block.schedule.append if stage.partial else block.schedule.fuse
        add(stage)
        return

    axis, strides = axes[0], dense_strides(shape)
    before, after = shape[:axis], shape[axis + 1 :]
    whole, rest = divmod(shape[axis], length)
    partial_shape = _kept((*before, whole + bool(rest), *after), axes[1:])
    partials = dense(block.allocate(expr.dtype, math.prod(partial_shape)), partial_shape)
    for first, count, size in ((0, whole, length), (whole, 1, rest))[: 1 + bool(rest)]:
        split_shape = (*before, count, size, *after)
        split_strides = (*strides[:axis], length * strides[axis], *strides[axis:])
        chunks = reindexed([expr], shape, split_shape, split_strides, first * length * strides[axis])
        assert chunks is not None, "splitting an axis keeps every access affine"
        spread = (*partials.strides[: axis + 1], 0, *partials.strides[axis + 1 :])
        place = dense(partials.buffer, split_shape, first * partials.strides[axis], spread)
        _reduce_into(block, place, chunks[0], split_shape, tuple(each + 1 for each in axes), combine, longest)
    _reduce_into(block, target, load(partials), partial_shape, (axis,), combine, CHUNK_POINTS)


def _chunk_length(shape: Shape, axes: Shape, longest: int) -> int:
    """How much of the first reduced axis goes in a chunk, or 0 for no chunks."""
    axis, run = axes[0], math.prod(shape[axis] for axis in axes)
    leading = math.prod(shape[:axis]) == 1
    if run <= longest and not (leading and math.prod(shape) >= LARGE):
        return 0
    ideal = max(1, CHUNK_RUN * shape[axis] // run, CHUNK_POINTS // math.prod(shape[axis + 1 :]))
    if shape[axis] < 2 * ideal:
        return 0
    divisors = [length for length in range((ideal + 1) // 2, 2 * ideal) if shape[axis] % length == 0]
    return min(divisors, key=lambda length: abs(length - ideal), default=ideal)
