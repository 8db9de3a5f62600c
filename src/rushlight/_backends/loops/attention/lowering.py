"""Lowering attention and its gradients."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._backends.loops.attention.ops import plain_attention, plain_attention_backward
from rushlight._backends.loops.attention.routines import (
    WORD,
    Attend,
    AttendSizes,
    Scoring,
    block_size,
    tiles_for,
    workspace_rows,
)
from rushlight._backends.loops.block import Block
from rushlight._backends.loops.expressions import Access, Expr, cast, load, restrided, walk
from rushlight._backends.loops.matmul.operands import split_batch
from rushlight._backends.loops.matmul.routines import CYCLES_PER_NANOSECOND, SizedRoutine, divide_up, typical
from rushlight._backends.loops.orders import Order, laid_out, order_of, order_read, row_major
from rushlight._backends.loops.stages import Call, operand
from rushlight._core import dtypes
from rushlight._core.dtypes import DType
from rushlight._core.layout import Shape
from rushlight._core.op import KernelOp
from rushlight._core.sizes import is_same
from rushlight._ir.graph import Value
from rushlight._ir.windows import coalesced
from rushlight._ops.backward_ops import Needs
from rushlight._ops.nn.attention import _attention, _attention_backward

SOFTMAX_CYCLES = 14
"""For a vector of scores."""


def _lower(block: Block, operands: Sequence[Any], scoring: Scoring, order: Order | None, needs: Needs) -> list[Expr]:
    """The operands are the query, key, value, bias, mask, kept and grad. Without a grad it is the forward pass."""
    query, key, value, bias, mask, kept, grad = operands
    dtype, scores = dtypes.computed_in(query.dtype), (*query.shape[:-1], key.shape[-2])
    given = {"query": query, "key": key, "value": value, "grad": grad}
    read = {name: _operand(block, each, each.shape, dtype) for name, each in given.items() if each}
    given = {"bias": bias, "mask": mask, "kept": kept}
    read |= {name: _operand(block, each, scores, dtype) for name, each in given.items() if each}

    shapes = {"out": (*scores[:-1], value.shape[-1])}
    if grad is not None:
        every = {"query_grad": query.shape, "key_grad": key.shape, "value_grad": value.shape}
        shapes = dict(itertools.compress(every.items(), needs))
    # Heads that were split off by a transpose are then merged again with no copy.
    order = order or _rows_last(order_of(read["query"].strides, query.shape))
    written = {name: laid_out(block.allocate(dtype, math.prod(each)), each, order) for name, each in shapes.items()}
    sizes = AttendSizes(scores[-2], scores[-1], query.shape[-1], value.shape[-1])
    block.schedule.append(_call(block, scoring, scores[:-2], sizes, read, written))
    return [cast(load(each), query.dtype) for each in written.values()]


def _call(
    block: Block,
    scoring: Scoring,
    batch: Shape,
    sizes: AttendSizes,
    read: dict[str, Access],
    written: dict[str, Access],
) -> Call:
    arrays, dtype, machine = read | written, read["query"].buffer.dtype, block.machine
    lanes, names, is_forward = machine.lanes(dtype), tuple(arrays), "out" in written
    step = block_size(dtype, lanes, sizes.queries, scoring.causal)
    widths = [size for size, name in zip(sizes[2:], ("key_grad", "value_grad"), strict=True) if name in written]
    tiles = tiles_for(dtype, machine, step, sizes.queries), tiles_for(dtype, machine, None, *widths)
    split = split_batch(batch, divide_up(sizes.queries, step) if is_forward else 1)
    steps = [each.strides[:-2] for each in arrays.values()]

    work = math.prod(batch) * sizes.queries * sizes.keys
    terms = typical(sizes.width + sizes.value_width if is_forward else 3 * sizes.width + 2 * sizes.value_width)
    scores = typical(work) // (2 if scoring.causal else 1)
    routine = SizedRoutine(
        Attend(dtype, lanes, step, scoring, names, *tiles, len(batch)),
        sizes=(*sizes, *(stride for each in arrays.values() for stride in each.strides[-2:]), *split.sizes(*steps)),
        rows=split.rows,
        cost=scores / lanes * (terms / 2 + SOFTMAX_CYCLES) / CYCLES_PER_NANOSECOND,
        work=work,
        flops=2 * scores * terms,
        workspace=sum(workspace_rows(sizes, names, sizes.keys // WORD + 1).values()) * step * dtype.itemsize,
    )

    def row_stride(access: Access) -> int | None:
        axes = coalesced(zip(batch[: split.axes], access.strides, strict=False))
        return axes[0][1] if len(axes) == 1 and not split.in_parts else None

    return Call(
        routine, [operand(*each[:2], name in written, split.rows, row_stride(each)) for name, each in arrays.items()]
    )


def _operand(block: Block, value: Value, shape: Shape, dtype: DType) -> Access:
    """The value broadcast to `shape`, in memory with contiguous rows, and in `dtype` unless it has bools."""
    dtype = value.dtype if value.dtype is dtypes.bool else dtype
    padding = (0,) * (len(shape) - len(value.shape))
    expr = restrided(cast(block.values[value], dtype), lambda strides: padding + strides)
    if expr.access and (is_same(expr.access.strides[-1], 1) or is_same(shape[-1], 1)):
        return expr.access
    # What is repeated is stored once, and layers share it.
    strides = [each.detail.strides for each in walk([expr]) if type(each.detail) is Access]
    varies = [any(not is_same(each[axis], 0) for each in strides) for axis in range(len(shape) - 1)]
    stored = (*[size if differs else 1 for size, differs in zip(shape, varies, strict=False)], shape[-1])
    order = _rows_last(order_read(expr, stored) or row_major(stored))
    key = "attended to", block.values[value], stored, dtype
    if key not in block.computed:
        block.computed[key] = block.evaluate(expr, stored, order=order).buffer
    return laid_out(block.computed[key], stored, order)


def _rows_last(order: Order) -> Order:
    return (*[axis for axis in order if axis != len(order) - 1], len(order) - 1)


def _attention_rule(block: Block, *args: Any, grad: Value | None = None, needs: Needs = ()) -> list[Expr]:
    *operands, mask, kept, forbids, causal, scale, boost, order = args
    operands += (None, mask) if mask and mask.dtype is dtypes.bool else (mask, None)
    return _lower(block, [*operands, kept, grad], Scoring(scale, boost, causal, True, forbids), order, needs)


def _plain_rule(block: Block, *args: Any, grad: Value | None = None, needs: Needs = ()) -> list[Expr]:
    *operands, forbids, fill, scale, boost = args
    return _lower(block, [*operands, grad], Scoring(scale, boost, False, False, forbids, fill), None, needs)


def _backward(rule: Callable[..., list[Expr]]) -> Callable[..., list[Expr]]:
    return lambda block, grad, *args: rule(block, *args[:-1], grad=grad, needs=args[-1])


RULES: dict[KernelOp, Callable[..., list[Expr]]] = {
    _attention: _attention_rule,
    _attention_backward: _backward(_attention_rule),
    plain_attention: _plain_rule,
    plain_attention_backward: _backward(_plain_rule),
}
