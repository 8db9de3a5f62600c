"""Lowering reads and writes at run-time indices."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from rushlight._backends.loops.block import Block
from rushlight._backends.loops.expressions import Access, Expr, binary, cast, constant, dense, load, restrided, widened
from rushlight._backends.loops.extents import is_empty, is_one_to_one
from rushlight._backends.loops.orders import order_read, row_major
from rushlight._backends.loops.partial_writes import is_few
from rushlight._backends.loops.stages import Store
from rushlight._core import dtypes, sizes
from rushlight._core.layout import Shape
from rushlight._core.op import KernelOp
from rushlight._ir.graph import Value
from rushlight._ir.primitives import blank
from rushlight._ops.pointwise.arithmetic import add, mul
from rushlight._ops.pointwise.selection import maximum, minimum

_COMBINED_BY = {False: None, True: add, "mul": mul, "maximum": maximum, "minimum": minimum}


def lower_gather(block: Block, source: Value, indices: Sequence[Value]) -> Expr:
    if not all(source.shape):  # every index is out of range, and a check says so; sizes that vary need the guard
        return constant(0, source.dtype)
    return load(*_addressed(block, block.in_memory(source), source.shape, indices))


def lower_scatter(block: Block, base: Value, indices: Sequence[Value], updates: Value, how: Any, *_: Value) -> Expr:
    """`how` says whether to accumulate, or names another way to combine."""
    combine = _COMBINED_BY[how]
    if is_empty(updates.shape) or not all(base.shape):
        return block.values[base]

    def read(array: Access) -> Expr:
        return load(*_addressed(block, array, base.shape, indices))

    def write(array: Access, new: Expr, combine: KernelOp | None = None) -> None:
        access, indirect = _addressed(block, array, base.shape, indices)
        block.overlay(updates.shape, Store(access, new, combine, indirect or constant(0, dtypes.int64)))

    if not combine or base.dtype not in dtypes.HALVES:
        write(target := _writable(block, base, [*indices, updates]), block.values[updates], combine)
        return load(target)
    # Only the final totals are rounded.
    if is_few(updates, base):
        totals = dense(block.allocate(dtypes.float32, base.type.numel), base.shape)
        write(totals, widened(read(block.in_memory(base))))
        write(totals, widened(block.values[updates]), combine)
        write(target := _writable(block, base, indices), cast(read(totals), base.dtype))
        return load(target)
    totals = block.evaluate(widened(block.values[base]), base.shape)
    write(totals, widened(block.values[updates]), combine)
    return cast(load(totals), base.dtype)


def _writable(block: Block, base: Value, operands: Sequence[Value]) -> Access:
    """A copy in the base's own memory order, which is dropped if nothing else needs the base."""
    if base.node is not None and base.node.op is blank:  # only what is written will be read
        return dense(block.allocate(base.dtype, base.type.numel), base.shape)
    part = block.values[base].access
    if part is None or base not in block.written_back or not is_one_to_one(base.shape, part.strides):
        order = order_read(load(part), base.shape) if part else None
        return block.writable(base, order or row_major(base.shape), operands)
    whole = block.superseding(part.buffer, operands)
    block.patched[whole] = part.buffer, base.type.numel
    return part._replace(buffer=whole)


def _addressed(block: Block, array: Access, shape: Shape, indices: Sequence[Value]) -> tuple[Access, Expr | None]:
    return addressed(array, shape, indices[0].shape, [block.values[index] for index in indices])


def addressed(array: Access, shape: Shape, leading: Shape, indices: Sequence[Expr]) -> tuple[Access, Expr | None]:
    """The affine and the run-time part of the position of `array[*indices]`, for indices of shape `leading`."""
    trailing = shape[len(indices) :]
    offset, strides, terms = array.offset, [0] * len(leading) + list(array.strides[len(indices) :]), []
    for index, size, stride in zip(indices, shape, array.strides, strict=False):
        expr = restrided(index, lambda steps: steps + (0,) * len(trailing)) if trailing else index
        if expr.op == "index" and _stays_below(expr.detail, leading + trailing, size):
            offset += expr.detail.offset * stride
            strides = [own + step * stride for own, step in zip(strides, expr.detail.strides, strict=True)]
        elif stride != 0:
            # A check has its own stage, and other threads may get here before its failure stops them.
            clamped = cast(binary(minimum, cast(expr, dtypes.uint64), size - 1), dtypes.int64)
            terms.append(binary(mul, clamped, stride))
    indirect = functools.reduce(functools.partial(binary, add), terms) if terms else None
    return Access(array.buffer, offset, tuple(strides)), indirect


def _stays_below(index: Access, shape: Shape, limit: int) -> bool:
    # An index is a window of a count from zero, so it is never negative.
    reaches = [sizes.maximum(step, 0) * (size - 1) for size, step in zip(shape, index.strides, strict=True)]
    return sizes.is_at_most(index.offset + sum(reaches) + 1, limit)
