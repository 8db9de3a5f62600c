"""Lowering running sums and products."""

from __future__ import annotations

import math
from dataclasses import dataclass

from rushlight._backends.loops.block import Block
from rushlight._backends.loops.expressions import Expr, dense, load
from rushlight._backends.loops.stages import Call, Operand
from rushlight._core.dtypes import DType, float64
from rushlight._core.op import KernelOp
from rushlight._core.sizes import estimate
from rushlight._ir.graph import Value


@dataclass(frozen=True)
class Scan:
    """Running totals along the middle axis of [`rows`, `length`, `width`], from the first operand to the second."""

    combine: KernelOp
    dtype: DType
    rows: int
    length: int
    width: int
    lanes: int  # of a vector of totals

    @property
    def work(self) -> int:
        return self.rows * self.length * (4 + self.width)

    @property
    def cost(self) -> float:
        return estimate(self.work) / 4


def lower_scan(combine: KernelOp, block: Block, value: Value, dim: int) -> Expr:
    shape = value.shape
    sizes = math.prod(shape[:dim]), shape[dim], math.prod(shape[dim + 1 :])
    routine = Scan(combine, value.dtype, *sizes, block.machine.lanes(float64))
    source, result = block.whole(value), block.allocate(value.dtype, value.type.numel)
    block.schedule.append(Call(routine, [Operand(source, 0, False, True), Operand(result, 0, True, True)]))
    return load(dense(result, shape))
