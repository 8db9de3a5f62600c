"""Lowering sorts, selections and shuffles."""

from __future__ import annotations

import math
from dataclasses import dataclass

from rushlight._backends.loops.block import Block
from rushlight._backends.loops.expressions import Expr, dense, load
from rushlight._backends.loops.orders import laid_out
from rushlight._backends.loops.size_slots import Parameterized
from rushlight._backends.loops.stages import Call, Operand
from rushlight._core.dtypes import DType, int64
from rushlight._core.sizes import estimate
from rushlight._ir.graph import Value
from rushlight._ops.reduce.tie_orders import HEAP_RATIO, SHORT_SORT
from rushlight._ops.shape.views import replaced

WORK_ARRAYS = 4
"""Of a row's length, in int64. A vector of `SHORT_SORT` that starts in one may reach beyond them."""


@dataclass(frozen=True)
class Ranking:
    """The code of every `Rank` with these settings. Its sizes are (length, count)."""

    dtype: DType
    descending: bool
    ties: str


@dataclass(frozen=True)
class Rank:
    """`_ranking` of each row. Its operands are (rows, indices, working memory for each row)."""

    code: Ranking
    rows: int
    length: int
    count: int

    @property
    def work(self) -> int:
        return self.rows * self.length

    @property
    def cost(self) -> float:
        length, count = estimate(self.length), estimate(self.count)
        by_heap = self.code.ties == "topk" and count * HEAP_RATIO <= length
        return estimate(self.rows) * (20 + (0.4 * length + 80 * count if by_heap else 8 * length))

    def parameterized(self) -> Parameterized:
        return self.code, (self.length, self.count)


def lower_ranking(block: Block, value: Value, dim: int, count: int, descending: bool, ties: str) -> Expr:
    shape = value.shape
    others = tuple(axis for axis in range(len(shape)) if axis != dim)
    rows, order = math.prod([shape[axis] for axis in others]), (*others, dim)
    source, result = block.in_order(value, order).buffer, block.allocate(int64, rows * count)
    memory = block.allocate(int64, rows * (WORK_ARRAYS * shape[dim] + SHORT_SORT))
    operands = [Operand(buffer, 0, buffer is not source, True) for buffer in (source, result, memory)]
    block.schedule.append(Call(Rank(Ranking(value.dtype, descending, ties), rows, shape[dim], count), operands))
    return load(laid_out(result, replaced(shape, dim, count), order))


@dataclass(frozen=True)
class Shuffling:
    """The code of a `Shuffle` of any length, which is its one size."""

    inside_out: bool


@dataclass(frozen=True)
class Shuffle:
    """`_shuffled`. Its operands are (words, result)."""

    inside_out: bool
    work: int  # the length of the result
    rows = 1

    @property
    def cost(self) -> float:
        return 2 * estimate(self.work)

    def parameterized(self) -> Parameterized:
        return Shuffling(self.inside_out), (self.work,)


def lower_shuffle(block: Block, words: Value, inside_out: bool) -> Expr:
    length = words.type.numel // 2 if inside_out else words.type.numel + 1
    result = block.allocate(int64, length)
    operands = [Operand(block.whole(words), 0, False, False), Operand(result, 0, True, False)]
    block.schedule.append(Call(Shuffle(inside_out, length), operands))
    return load(dense(result, (length,)))
