"""Lowering the ops that only move elements: windows, writes through them, and concatenation."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._backends.loops.block import Block
from rushlight._backends.loops.expressions import Expr, dense, load, reindexed
from rushlight._backends.loops.orders import laid_out, order_merging, order_read, row_major
from rushlight._backends.loops.stages import Store
from rushlight._core.layout import Shape, dense_strides
from rushlight._ir.graph import Value
from rushlight._ir.windows import compose


def lower_window(block: Block, base: Value, shape: Shape, strides: Shape, offset: int) -> Expr:
    repeats = any(size != 1 and stride == 0 for size, stride in zip(shape, strides, strict=True))
    if repeats and block.values[base].cost > 1:
        block.materialize(base)
    seen = reindexed([block.values[base]], base.shape, shape, strides, offset)
    if not seen and (order := order_merging(block.values[base], base.shape, strides)):
        seen = reindexed([load(block.in_order(base, order))], base.shape, shape, strides, offset)
    return seen[0] if seen else load(dense(block.whole(base), shape, offset, strides))


def lower_write(block: Block, base: Value, new: Value, strides: Shape, offset: int) -> Expr:
    order = order_read(block.values[base], base.shape)
    if order is None and len(new.shape) == len(base.shape):  # as when padding
        order = order_read(block.values[new], new.shape)
    if order is None or not compose(base.shape, dense_strides(base.shape, order), new.shape, strides, offset):
        order = row_major(base.shape)
    old, given = block.in_order(base, order), block.values[new].access
    place = old.through(base.shape, new.shape, strides, offset) or dense(old.buffer, new.shape, offset, strides)
    if given and given[1:] == place[1:] and block.patched.get(given.buffer) == (old.buffer, new.type.numel):
        return load(old._replace(buffer=given.buffer))
    result = block.writable(base, order, [new])
    block.overlay(new.shape, Store(place._replace(buffer=result.buffer), block.values[new]))
    return load(result)


def lower_cat(block: Block, pieces: Sequence[Value], dim: int) -> Expr:
    first = pieces[0]
    shape = (*first.shape[:dim], sum(piece.shape[dim] for piece in pieces), *first.shape[dim + 1 :])
    buffer = block.allocate(first.dtype, sum(piece.type.numel for piece in pieces))
    result, offset = laid_out(buffer, shape, order_read(block.values[first], first.shape) or row_major(shape)), 0
    for piece in pieces:
        block.overlay(piece.shape, Store(dense(buffer, piece.shape, offset, result.strides), block.values[piece]))
        offset += piece.shape[dim] * result.strides[dim]
    return load(result)
