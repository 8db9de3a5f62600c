"""Products that read a column-major B, such as a linear layer's weight, where it lies.

Only A is copied. A vector then holds a *group* of 16 bytes of neighbouring terms from each of a few rows, and is
multiplied by the same group of one column of B, which one load repeats. A group's lanes are added up at the end.
Threads share the columns, so each reads its part of B in order, and requests it ahead while it multiplies.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.matmul.product import Product, ProductPlan, RoutineCall, Use
from rushlight._backends.loops.matmul.routines import (
    BLOCK_BYTES,
    CALL_CYCLES,
    CYCLES_PER_NANOSECOND,
    LINE_BYTES,
    Halves,
    SizedRoutine,
    copy_cycles,
    divide_up,
    even_step,
)
from rushlight._core import dtypes
from rushlight._core.dtypes import DType
from rushlight._core.sizes import is_at_most

GROUP_BYTES = 16
VECTORS = 3
SHALLOW_BYTES, DEEP_BYTES = 3 << 10, 8 << 10
"""Of a column in a block. The first keeps a panel in the first-level cache, which matters when many rows use it."""
CYCLES_TO_FINISH = 2
"""For each vector of sums."""


class InterleavedTile(NamedTuple):
    """A *strip* of `height` rows by a panel of `width` columns. A strip of A is laid out as [group, row, term]."""

    dtype: DType
    lanes: int
    width: int

    @property
    def group(self) -> int:
        return GROUP_BYTES // self.dtype.itemsize

    @property
    def rows_in_vector(self) -> int:
        return self.lanes // self.group

    @property
    def height(self) -> int:
        return VECTORS * self.rows_in_vector


@dataclass(frozen=True)
class Interleave:
    """Copy the rows of A into strips. It takes m, k and A's row stride."""

    tile: InterleavedTile


class InterleavedSizes(NamedTuple):
    """A is taken in blocks, which stay in the second-level cache while the panels of B pass by."""

    m: int
    n: int
    k: int
    b_stride: int
    block_height: int
    block_depth: int


@dataclass(frozen=True)
class MultiplyInterleaved:
    """C = A @ B (+ bias), with operands in the order A's strips, B, C, bias, workspace. Its rows are the panels.

    With `b_halves`, each panel is first converted to the tile's dtype in the workspace.
    """

    tile: InterleavedTile
    bias: bool
    b_halves: Halves | None


def dots_pairs(product: Product, machine: Machine) -> bool:
    """Whether the operands are multiplied as bfloat16, two terms to a lane."""
    b_is_bfloat16 = product.b_halves is not None and product.b_halves.dtype is dtypes.bfloat16
    return machine.dots_bfloat16 and product.a_is_bfloat16 and b_is_bfloat16


def plan_interleaved(product: Product, machine: Machine) -> ProductPlan:
    """For one matrix, where the terms of both operands are contiguous."""
    dtype = dtypes.bfloat16 if dots_pairs(product, machine) else product.dtype
    m, n, k, usual = product.m, product.n, product.k, product.typical
    converts = product.b_halves is not None and (product.b_halves.is_cast or dtype is product.dtype)
    tile = InterleavedTile(dtype, machine.lanes(dtype), 8 if machine.registers >= 32 else 4)
    a_stride, itemsize = product.a_strides[0], dtype.itemsize
    copying = copy_cycles(product.dtype, m, k, product.a_strides) / CYCLES_PER_NANOSECOND
    interleave = SizedRoutine(Interleave(tile), (m, k, a_stride), m, copying, m * k)

    deepest = SHALLOW_BYTES if converts else min(max(BLOCK_BYTES // usual.m, SHALLOW_BYTES), DEEP_BYTES)
    depth = even_step(k, deepest // itemsize, LINE_BYTES // itemsize)
    height = even_step(m, 3 * BLOCK_BYTES // (2 * depth * itemsize), tile.height)
    steps = divide_up(usual.k, tile.group) / 2 + CYCLES_TO_FINISH * divide_up(usual.k, depth)
    cycles = divide_up(usual.m, tile.rows_in_vector) * usual.n * steps + CALL_CYCLES
    multiply = SizedRoutine(
        MultiplyInterleaved(tile, product.bias, product.b_halves if converts else None),
        InterleavedSizes(m, n, k, product.b_strides[1], height, depth),
        rows=divide_up(n, tile.width),
        cost=cycles / CYCLES_PER_NANOSECOND,
        work=m * n * k,
        flops=2 * usual.m * usual.n * usual.k,
        workspace=tile.width * depth * itemsize if converts else 0,
    )

    uses = Use("strips", None, False), Use("b", None, False), Use("c", None, True), Use("bias", None, False)
    rows_of_a = Use("a", a_stride if is_at_most(k, a_stride) else None, False)
    calls = (
        RoutineCall(interleave, (rows_of_a, Use("strips", None, True))),
        RoutineCall(multiply, uses[: 3 + product.bias]),
    )
    group_size = GROUP_BYTES // product.dtype.itemsize  # in the elements that temporaries have
    return ProductPlan(
        calls, {"strips": divide_up(m, tile.height) * tile.height * divide_up(k, tile.group) * group_size}
    )
