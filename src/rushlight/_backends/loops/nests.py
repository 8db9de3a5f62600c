"""From a stage to a routine: order and collapse its axes, choose one to vectorise, and name buffers by number."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rushlight._backends.loops.expressions import INDIRECT_COST, OP_COSTS, Access, Buffer, Expr, walk
from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.stages import Call, Stage, Store, operand
from rushlight._core import dtypes
from rushlight._core.dtypes import DType
from rushlight._core.layout import Shape
from rushlight._core.op import KernelOp
from rushlight._ir.windows import coalesced

# In the units of `OP_COSTS`.
NANOSECONDS_PER_COST = 0.15
ACCESS_COST = 2
LANE_COST = 4  # to move one element to or from a vector
ITERATION_COST = 2
# A body this cheap works on two vectors at a time, to hide the latency of its chain and the cost of the loop.
SHORT_BODY = 24


class Instruction(NamedTuple):
    """An `Expr` whose arguments are the numbers of earlier instructions.

    `detail` is a constant's number as text, the operand of a load, or the offset of an index.
    """

    op: KernelOp | str
    dtype: DType
    args: tuple[int, ...]
    detail: Any
    strides: Shape | None


class Output(NamedTuple):
    """A `Store` of an instruction's value to an operand. A check has no operand."""

    operand: int | None
    strides: Shape | None
    value: int
    combine: KernelOp | None
    indirect: int | None


@dataclass(frozen=True, eq=False)
class Nest:
    """Loops over `shape`, of which the first `parallel` are independent and the others are reduced.

    Axis `vector_axis` advances by `lanes`. Nests are interned, so they compare by identity.
    """

    shape: Shape
    parallel: int
    body: tuple[Instruction, ...]
    outputs: tuple[Output, ...]
    vector_axis: int
    lanes: int
    cost: float

    @property
    def row_step(self) -> int:
        """How far along the first axis a row goes. The last row also takes what is left over."""
        if not self.parallel or not all(map(self._keeps_rows_apart, self.outputs)):
            return self.shape[0]
        return self.lanes if self.vector_axis == 0 else 1

    def _keeps_rows_apart(self, output: Output) -> bool:
        """A scatter does if all of it moves by one index, and each row ends before the next begins."""
        if output.indirect is None or output.strides is None:
            return True
        reach = sum(abs(step) * (size - 1) for size, step in zip(self.shape[1:], output.strides[1:], strict=True))
        moves = any(varying(self.body, axis)[output.indirect] for axis in range(len(self.shape)))
        return not moves and reach < output.strides[0]

    @property
    def rows(self) -> int:
        return self.shape[0] // self.row_step


def as_call(stage: Stage, machine: Machine) -> Call:
    pointers: dict[tuple[Buffer, int, Shape, bool, bool], int] = {}
    numbers: dict[Instruction, int] = {}
    numbered: dict[Expr, int] = {}

    def pointer(access: Access, written: bool, indirect: bool) -> int:
        return pointers.setdefault(
            (access.buffer.root, access.offset, access.strides, written, indirect), len(pointers)
        )

    for expr in walk(stage.expressions):
        detail: Any = None
        if expr.op == "constant":
            detail = repr(expr.detail)  # as text, 0.0 differs from -0.0 and NaN equals itself
        elif expr.op == "load":
            detail = pointer(expr.detail, False, bool(expr.args))
        elif expr.op == "index":
            detail = expr.detail.offset
        strides = expr.detail.strides if type(expr.detail) is Access else None
        instruction = Instruction(expr.op, expr.dtype, tuple([numbered[arg] for arg in expr.args]), detail, strides)
        numbered[expr] = numbers.setdefault(instruction, len(numbers))

    def output(store: Store) -> Output:
        if store.access is None:
            return Output(None, None, numbered[store.value], None, None)
        target = pointer(store.access, True, store.indirect is not None)
        indirect = None if store.indirect is None else numbered[store.indirect]
        return Output(target, store.access.strides, numbered[store.value], store.combine, indirect)

    outputs = tuple(map(output, stage.stores))
    nest, row_strides = _planned(stage.shape, stage.reduced_axes, tuple(numbers), outputs, machine)
    operands = [
        operand(buffer, offset, written, nest.rows, None if indirect else row_strides[strides])
        for buffer, offset, strides, written, indirect in pointers
    ]
    return Call(nest, operands, stage.can_fail, stage.origins)


@functools.lru_cache(maxsize=4096)
def _planned(
    shape: Shape, reduced: Shape, body: tuple[Instruction, ...], outputs: tuple[Output, ...], machine: Machine
) -> tuple[Nest, dict[Shape, int | None]]:
    """The nest, and for each of the stage's sets of strides how far apart it puts rows."""
    all_strides = strides_in(body, outputs)
    axes = list(enumerate(zip(shape, *all_strides, strict=True)))
    parallel = coalesced(axis for at, axis in axes if at not in reduced)
    inner = coalesced(axis for at, axis in axes if at in reduced)
    if not parallel and not inner:  # a nest has at least one loop
        parallel = [(1, *[0] * len(all_strides))]
    sizes, *new_strides = zip(*parallel, *inner, strict=True)
    new = dict(zip(all_strides, new_strides, strict=True))
    nest = _vectorised(
        sizes,
        len(parallel),
        tuple(each if each.strides is None else each._replace(strides=new[each.strides]) for each in body),
        tuple(each if each.strides is None else each._replace(strides=new[each.strides]) for each in outputs),
        machine,
    )
    return nest, {old: strides[0] * nest.row_step if min(strides) >= 0 else None for old, strides in new.items()}


def strides_in(body: Sequence[Instruction], outputs: Sequence[Output]) -> list[Shape]:
    """The distinct strides of all accesses."""
    found = [each.strides for each in outputs] + [each.strides for each in body]
    return [strides for strides in dict.fromkeys(found) if strides is not None]


@functools.lru_cache(maxsize=4096)
def _vectorised(
    shape: Shape, parallel: int, body: tuple[Instruction, ...], outputs: tuple[Output, ...], machine: Machine
) -> Nest:
    """The cheapest choice of vector axis."""
    floats = [dtypes.computed_in(each.dtype) for each in body if each.dtype.is_floating_point]
    width = machine.lanes(min(floats, key=lambda dtype: dtype.itemsize, default=dtypes.int32))
    scatters = any(output.indirect is not None for output in outputs)
    choices = []
    for axis in reversed(range(len(shape))):
        varies = varying(body, axis)
        lanes = min(width, shape[axis])
        if scatters and (axis < len(shape) - 1 or not all(_apart(output, axis, varies) for output in outputs)):
            lanes = 1  # in order, one at a time, since two points may write one element
        cost = _iteration_cost(body, outputs, axis, varies, lanes)
        total = cost * math.prod(shape) / shape[axis] * math.ceil(shape[axis] / lanes)
        if axis >= parallel:
            total += math.prod(shape[:parallel]) * len(outputs) * LANE_COST * math.log2(lanes)
        if lanes > 1 and cost <= SHORT_BODY and axis < parallel < len(shape):
            lanes *= 4 if len(outputs) == 1 else 2  # each vector of sums is one chain through all the reduced loops
        elif lanes > 1 and cost <= SHORT_BODY and (shape[axis] >= 8 * width or shape[axis] % (2 * width) == 0):
            lanes *= 2
        if lanes > 1 and shape[axis] < lanes + width:
            lanes = shape[axis]
        choices.append(Nest(shape, parallel, body, outputs, axis, lanes, total * NANOSECONDS_PER_COST))
    return min(choices, key=lambda nest: nest.cost)


def varying(body: Sequence[Instruction], axis: int) -> list[bool]:
    """Whether each instruction's value changes along the axis."""
    varies: list[bool] = []
    for each in body:
        varies.append(bool(each.strides and each.strides[axis]) or any(varies[arg] for arg in each.args))
    return varies


def _apart(output: Output, axis: int, varies: Sequence[bool]) -> bool:
    """Whether steps along the axis reach different elements."""
    return bool(output.strides and output.strides[axis]) and not (
        output.indirect is not None and varies[output.indirect]
    )


def _iteration_cost(
    body: Sequence[Instruction], outputs: Sequence[Output], axis: int, varies: Sequence[bool], lanes: int
) -> float:
    def access(strides: Shape | None, scattered: bool) -> float:
        return LANE_COST * lanes if scattered or (strides and strides[axis] not in (0, 1)) else ACCESS_COST

    cost: float = ITERATION_COST + sum(access(output.strides, False) for output in outputs)
    for each, changes in zip(body, varies, strict=True):
        if each.op == "load":
            cost += access(each.strides, any(varies[arg] for arg in each.args)) if changes else 1
        elif changes:
            cost += OP_COSTS.get(each.op, INDIRECT_COST)
    return cost
