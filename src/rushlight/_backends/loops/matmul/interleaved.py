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

    A panel of 16-bit floats is first widened into the workspace.
    """

    tile: InterleavedTile
    bias: bool
    b_halves: Halves | None


def plan_interleaved(product: Product, machine: Machine) -> ProductPlan:
    """For one matrix, where the terms of both operands are contiguous."""
    dtype, m, n, k, usual = product.dtype, product.m, product.n, product.k, product.typical
    tile = InterleavedTile(dtype, machine.lanes(dtype), 8 if machine.registers >= 32 else 4)
    a_stride, itemsize = product.a_strides[0], dtype.itemsize
    copying = copy_cycles(dtype, m, k, product.a_strides) / CYCLES_PER_NANOSECOND
    interleave = SizedRoutine(Interleave(tile), (m, k, a_stride), m, copying, m * k)

    deepest = SHALLOW_BYTES if product.b_halves else min(max(BLOCK_BYTES // usual.m, SHALLOW_BYTES), DEEP_BYTES)
    depth = even_step(k, deepest // itemsize, LINE_BYTES // itemsize)
    height = even_step(m, 3 * BLOCK_BYTES // (2 * depth * itemsize), tile.height)
    steps = divide_up(usual.k, tile.group) / 2 + CYCLES_TO_FINISH * divide_up(usual.k, depth)
    cycles = divide_up(usual.m, tile.rows_in_vector) * usual.n * steps + CALL_CYCLES
    multiply = SizedRoutine(
        MultiplyInterleaved(tile, product.bias, product.b_halves),
        InterleavedSizes(m, n, k, product.b_strides[1], height, depth),
        rows=divide_up(n, tile.width),
        cost=cycles / CYCLES_PER_NANOSECOND,
        work=m * n * k,
        flops=2 * usual.m * usual.n * usual.k,
        workspace=tile.width * depth * itemsize if product.b_halves else 0,
    )

    uses = Use("strips", None, False), Use("b", None, False), Use("c", None, True), Use("bias", None, False)
    rows_of_a = Use("a", a_stride if is_at_most(k, a_stride) else None, False)
    calls = (
        RoutineCall(interleave, (rows_of_a, Use("strips", None, True))),
        RoutineCall(multiply, uses[: 3 + product.bias]),
    )
    return ProductPlan(
        calls, {"strips": divide_up(m, tile.height) * tile.height * divide_up(k, tile.group) * tile.group}
    )
