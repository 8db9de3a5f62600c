"""Memory orders: the axes of an array from outermost to innermost.

A value in a graph is row-major only in meaning. Its buffer takes the order of what it is computed from, so that loops
read and write with unit stride, and a channels-last convolution is followed by channels-last work.
"""

from __future__ import annotations

import collections
from collections.abc import Sequence

from rushlight._backends.loops.expressions import Access, Buffer, Expr, dense, loads, restrided
from rushlight._core.layout import Shape, dense_strides
from rushlight._core.sizes import estimate

Order = tuple[int, ...]


def row_major(shape: Shape) -> Order:
    return tuple(range(len(shape)))


def order_of(strides: Shape, shape: Shape) -> Order:
    """Axes of size one stay where they are, so that equal layouts have equal orders."""
    axes = [axis for axis, size in enumerate(shape) if size != 1]
    moving = iter(sorted(axes, key=lambda axis: -abs(estimate(strides[axis]))))
    return tuple(axis if size == 1 else next(moving) for axis, size in enumerate(shape))


def order_read(expr: Expr, shape: Shape) -> Order | None:
    """The order in which most of the expression's input lies, unless all of it is broadcast or gathered."""
    if len(shape) - shape.count(1) < 2:
        return None
    votes: collections.Counter[Order] = collections.Counter()
    for access in (each.access for each in loads([expr])):
        if access and access.strides.count(0) == shape.count(1):
            votes[order_of(access.strides, shape)] += estimate(access.buffer.size)
    return max(votes, key=votes.__getitem__, default=None)


def order_merging(expr: Expr, shape: Shape, strides: Shape) -> Order | None:
    """The order of the expression's largest input, except that the axes which a window merges stay together."""
    accesses = [each.access for each in loads([expr]) if each.access]
    if not accesses or expr.access:
        return None
    read = max(accesses, key=lambda access: estimate(access.buffer.size)).strides
    groups: list[list[int]] = [[]]
    for axis, step in enumerate(dense_strides(shape)):
        groups[-1].append(axis)
        if step in strides and axis + 1 < len(shape):
            groups.append([])
    groups.sort(key=lambda group: -max(abs(estimate(read[axis])) for axis in group))
    return tuple(axis for group in groups for axis in group)


def permuted(items: Sequence[int], order: Order) -> Shape:
    return tuple([items[axis] for axis in order])


def transposed(expr: Expr, shape: Shape, order: Order) -> Expr:
    """The expression over `permuted(shape, order)`."""
    if order == row_major(shape):
        return expr
    return restrided(expr, lambda strides: permuted(strides, order))


def laid_out(buffer: Buffer, shape: Shape, order: Order) -> Access:
    """Access to a buffer that holds an array densely in this order."""
    return dense(buffer, shape, 0, dense_strides(shape, order))
