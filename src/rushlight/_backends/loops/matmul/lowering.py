"""Lowering matrix products."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace

from rushlight._backends.loops.block import Block
from rushlight._backends.loops.expressions import (
    Access,
    Buffer,
    Expr,
    binary,
    cast,
    constant,
    dense,
    load,
    restrided,
    widened,
)
from rushlight._backends.loops.matmul.product import Product
from rushlight._backends.loops.matmul.routines import Halves, divide_up
from rushlight._backends.loops.matmul.tiling import DISTANT_BYTES, FEW_ROWS, SOME_COLUMNS, plan_product
from rushlight._backends.loops.reductions import reduce
from rushlight._backends.loops.stages import Call, operand
from rushlight._core import dtypes
from rushlight._core.layout import Shape
from rushlight._ir import primitives
from rushlight._ir.graph import Graph, Node, Value
from rushlight._ops.linalg.matmul import _matmul
from rushlight._ops.pointwise.arithmetic import add, mul

SMALL_RESULT = 4096  # elements
FEWEST_CHUNKS, MOST_CHUNKS = 8, 64
SHALLOWEST_CHUNK, DEEP_CHUNK = 64, 2048
TERMS_PER_ROW = 4
"""A chunk this deep has a result that is small beside its share of B."""


def with_bias(graph: Graph, uses: Mapping[Value, int]) -> dict[Node, tuple[Node, Value]]:
    """The additions of a row vector that can be done by the product before them, each with that product and vector."""
    return {
        node: (result.node, addend.node.args[0])
        for node in graph.nodes
        if node.op is add
        for result, addend in (node.args, node.args[::-1])
        if uses[result] == 1 and _is_generated_product(result) and _repeats_a_row(addend)
    }


def _is_generated_product(value: Value) -> bool:
    if value.node is None or value.node.op is not _matmul:
        return False
    return value.dtype in (dtypes.float32, dtypes.float64) and all(each.type.numel != 0 for each in value.node.operands)


def _repeats_a_row(value: Value) -> bool:
    if value.node is None or value.node.op is not primitives.window:
        return False
    base, shape, strides, offset = value.node.args
    return base.type.numel == shape[-1] and (offset, *strides) == (*[0] * len(shape), int(shape[-1] != 1))


def operands_to_store(product: Node) -> list[Value]:
    """All but a B that is only an input, cast to or from 16-bit floats, which the product does as it reads."""
    a, b = product.args
    sources = _cast_from(b)
    formats = [dtype for dtype, _ in itertools.groupby(each.dtype for each in sources) if dtype is not dtypes.float32]
    is_input = sources[-1].node is None or sources[-1].node.op is primitives.constant
    return [a] if is_input and len(formats) == 1 and formats[0] in dtypes.HALVES else [a, b]


def _cast_from(value: Value) -> list[Value]:
    """The value, and those that it is made from by casts and windows alone."""
    chain = [value]
    while (node := chain[-1].node) and node.op in (primitives.window, primitives.cast):
        chain.append(node.args[0])
    return chain


def _is_bfloat16(value: Value) -> bool:
    """Whether it is that, or was only widened from it."""
    return next((each.dtype for each in _cast_from(value) if each.dtype is not dtypes.float32), None) is dtypes.bfloat16


def lower_product(block: Block, a: Value, b: Value, bias: Value | None = None) -> Expr:
    *batch, m, k = a.shape
    shape = (*batch, m, b.shape[-1])
    if k == 0:
        return constant(0, a.dtype)
    if not a.dtype.is_floating_point:
        return _as_reduction(block, a, b, shape)
    dtype, n = dtypes.computed_in(a.dtype), shape[-1]
    b_access, b_halves = as_halves(block, b) or (_widened_in_memory(block, b), None)
    arrays = {"a": _widened_in_memory(block, a), "b": b_access}
    if bias is not None:
        arrays["bias"] = dense(block.whole(bias), (n,))
    strides, b_buffer = (arrays["a"].strides, arrays["b"].strides), arrays["b"].buffer
    # A constant is packed once, at export. Of other products with one B, only the first cannot know of the rest.
    is_shared = b_buffer.contents is not None or ("read as B", arrays["b"]) in block.computed
    block.computed["read as B", arrays["b"]] = b_buffer
    flags = bias is not None, b_buffer in block.invariant, is_shared
    product = Product(dtype, tuple(batch), m, n, k, *strides, *flags, b_halves=b_halves, a_is_bfloat16=_is_bfloat16(a))
    chunks = _chunks(product)
    if chunks == 1:
        return cast(load(dense(_multiply(block, product, arrays), shape)), a.dtype)
    partials, points = _multiply(block, _in_chunks(product, chunks), arrays), (chunks, m, n)
    total = _summed(block, load(dense(partials, points)), points, 0)
    if bias is not None:
        total = binary(add, total, load(dense(block.whole(bias), shape, 0, (0, 1))))
    return cast(total, a.dtype)


def _chunks(product: Product) -> int:
    """A small result of a long sum, such as a weight's gradient, is summed in chunks.

    Threads can share those, and each can do its own while the rows that it has just made are in its cache.
    So is a row times a large row-major matrix, of which each chunk is then one run of memory.
    """
    usual = product.typical
    is_distant = usual.b_bytes > DISTANT_BYTES
    is_streamed = is_distant and usual.m == usual.b_strides[-1] == 1
    affordable = usual.k // (TERMS_PER_ROW * usual.m) if is_distant else 0
    is_small = not usual.bias and (usual.m * usual.n <= SMALL_RESULT or affordable >= FEWEST_CHUNKS)
    if usual.batch or not (is_streamed or is_small) or usual.k < FEWEST_CHUNKS * SHALLOWEST_CHUNK:
        return 1
    if usual.a_strides[-1] == 1 and usual.m >= FEW_ROWS:  # threads share the rows, as in what made them
        return 1
    if usual.a_strides[-1] == usual.b_strides[-2] == 1 and usual.n >= SOME_COLUMNS:  # they share B's columns
        return 1
    fewest = min(max(usual.k // DEEP_CHUNK, FEWEST_CHUNKS), max(affordable, FEWEST_CHUNKS), MOST_CHUNKS)
    counts = range(fewest, min(usual.k // SHALLOWEST_CHUNK, MOST_CHUNKS) + 1)
    return next((count for count in counts if type(product.k) is int and product.k % count == 0), fewest)


def _in_chunks(product: Product, chunks: int) -> Product:
    """A batch of products that add up to this one without its bias."""
    depth, a_strides, b_strides = divide_up(product.k, chunks), product.a_strides, product.b_strides
    strides = (depth * a_strides[1], *a_strides), (depth * b_strides[0], *b_strides)
    chunked = Product(product.dtype, (chunks,), product.m, product.n, depth, *strides, b_halves=product.b_halves)
    return chunked if chunks * depth == product.k else replace(chunked, all_terms=product.k)


def _multiply(block: Block, product: Product, arrays: dict[str, Access]) -> Buffer:
    """Call the routines of the product's plan, but for those that have been called on the same inputs before."""
    plan = plan_product(product, block.machine)
    sizes = {**plan.temporaries, "c": math.prod(product.batch) * product.m * product.n}
    for routine, uses in plan.calls:
        (made,) = (use.operand for use in uses if use.written)
        key = routine, *(arrays[use.operand][:2] for use in uses if not use.written)
        is_new = key not in block.computed
        if is_new:
            block.computed[key] = block.allocate(product.dtype, sizes[made])
        arrays[made] = dense(block.computed[key], (sizes[made],))
        if is_new:
            operands = [operand(*arrays[use.operand][:2], use.written, routine.rows, use.row_stride) for use in uses]
            block.schedule.append(Call(routine, operands))
    return arrays["c"].buffer


def as_halves(block: Block, value: Value) -> tuple[Access, Halves] | None:
    """Where a value comes from, if it is 16-bit floats in memory, or float32 in memory that is rounded to them."""
    narrow = block.values[value]
    if narrow.op is primitives.cast and narrow.dtype is dtypes.float32:
        (narrow,) = narrow.args
    if narrow.dtype not in dtypes.HALVES:
        return None
    is_cast = narrow.op is primitives.cast and narrow.args[0].dtype is dtypes.float32
    access = narrow.args[0].access if is_cast else narrow.access
    return access and (access, Halves(narrow.dtype, is_cast, block.machine.converts_float16))


def _widened_in_memory(block: Block, value: Value) -> Access:
    if value.dtype in dtypes.HALVES:
        return block.evaluate(widened(block.values[value]), value.shape)
    return block.in_memory(value)


def _as_reduction(block: Block, a: Value, b: Value, shape: Shape) -> Expr:
    """Integers have no product routine of their own: they are multiplied over [*batch, m, k, n] and summed over k."""
    left, right = block.in_memory(a), block.in_memory(b)
    left = left._replace(strides=(*left.strides, 0))
    right = right._replace(strides=(*right.strides[:-2], 0, *right.strides[-2:]))
    return _summed(block, binary(mul, load(left), load(right)), (*a.shape, shape[-1]), len(shape) - 1)


def _summed(block: Block, expr: Expr, points: Shape, axis: int) -> Expr:
    """The sum along an axis, which is dropped."""
    return restrided(reduce(block, expr, points, (axis,), add), lambda strides: strides[:axis] + strides[axis + 1 :])
