"""From a stage to a routine: order and collapse its axes, choose one to vectorise, and name buffers by number."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rushlight._backends.loops.expressions import INDIRECT_COST, OP_COSTS, Access, Buffer, Expr, walk
from rushlight._backends.loops.extents import constant_factor, exact_quotient
from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.size_slots import Parameterized, with_slots
from rushlight._backends.loops.stages import Call, Stage, Store, operand
from rushlight._core import dtypes
from rushlight._core.dtypes import DType
from rushlight._core.layout import Shape
from rushlight._core.op import KernelOp
from rushlight._core.sizes import Dim, estimate, is_at_most, is_same, lower_bound, maximum, upper_bound
from rushlight._ir.windows import coalesced
from rushlight._ops.pointwise.arithmetic import mul

# In the units of `OP_COSTS`.
NANOSECONDS_PER_COST = 0.15
ACCESS_COST = 2
LANE_COST = 4  # to move one element to or from a vector
ITERATION_COST = 2
# A body this cheap works on two vectors at a time, to hide the latency of its chain and the cost of the loop.
SHORT_BODY = 24


class Instruction(NamedTuple):
    """An `Expr` whose arguments are the numbers of earlier instructions.

    `detail` is a constant's number as text, a size, the operand of a load, or the offset of an index.
    """

    op: KernelOp | str
    dtype: DType
    args: tuple[int, ...]
    detail: Any
    strides: Shape | None


class Output(NamedTuple):
    """A `Store` of an instruction's value to an operand. A check has no operand.

    If it `fills_rows`, each step along the first axis has its own share of the buffer, whatever the run-time indices.
    """

    operand: int | None
    strides: Shape | None
    value: int
    combine: KernelOp | None
    indirect: int | None
    fills_rows: bool = False


class Ragged(NamedTuple):
    """At the last step along `axis`, the first reduced axis has only this extent."""

    axis: int
    extent: int


class Vectors(NamedTuple):
    """How a nest advances along the axis that it vectorises.

    After the whole steps of `lanes`, a fixed extent leaves one narrower vector. One that varies leaves vectors of
    `masked_lanes`, unless that is zero since nothing can be left. Masks are kept to the end, since they
    make a loop over memory that is not in the cache several times slower.
    """

    axis: int
    lanes: int
    masked_lanes: int = 0


@dataclass(frozen=True)
class Loops:
    """Loops over `shape`, of which the first `parallel` are independent and the others are reduced.

    A row goes `row_step` along the first axis, and the last also takes what is left over. If that is zero, there is
    one row.
    """

    shape: Shape
    parallel: int
    body: tuple[Instruction, ...]
    outputs: tuple[Output, ...]
    ragged: Ragged | None
    vectors: Vectors
    row_step: int

    @functools.cached_property
    def _hash(self) -> int:
        return hash((self.shape, self.body, self.outputs))

    def __hash__(self) -> int:
        return self._hash


@dataclass(frozen=True, eq=False)
class Nest:
    """The routine for some loops. Nests are interned, so they compare by identity."""

    loops: Loops
    rows: int
    work: int
    cost: float

    def parameterized(self) -> Parameterized:
        return _parameterized(self)


@functools.lru_cache(maxsize=4096)
def _parameterized(nest: Nest) -> Parameterized:
    return with_slots(nest.loops)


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
        elif expr.op == "size":
            detail = expr.detail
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
        strides, value = store.access.strides, numbered[store.value]
        if store.indirect is None:
            return Output(target, strides, value, store.combine, None)
        span = next((size * step for size, step in zip(stage.shape, strides, strict=True) if size != 1), 0)
        fills_rows = is_same(span, store.access.buffer.size)
        return Output(target, strides, value, store.combine, numbered[store.indirect], fills_rows)

    outputs = tuple(map(output, stage.stores))
    nest, row_strides = _planned(stage.shape, stage.reduced_axes, stage.last_chunk, tuple(numbers), outputs, machine)

    def spacing(strides: Shape, written: bool) -> int | None:
        """That of the rows which are read proves nothing if the last is short."""
        return row_strides[strides] if written or stage.last_chunk is None else None

    operands = [
        operand(buffer, offset, written, nest.rows, spacing(strides, written))
        for buffer, offset, strides, written, _ in pointers
    ]
    for store, (at, strides, *_) in zip(stage.stores, outputs, strict=True):
        if at is not None and strides is not None and (step := row_strides[strides]) is not None:
            operands[at] = operands[at]._replace(slice_size=_slice_size(store, stage.shape, nest.rows * step))
    return Call(nest, operands, stage.can_fail, stage.origins)


def _slice_size(store: Store, shape: Shape, size: int) -> int | None:
    """The size, if a run-time position is one multiple of it for all points, and they all lie within one slice."""
    access, _, _, position = store
    if access is None or position is None or not position.is_uniform:
        return None
    step = position.args[1] if position.op is mul else position
    if step.op not in ("constant", "size") or not is_same(step.detail, size) or is_same(size, 0):
        return None
    first = access.offset % size if type(access.offset) is type(size) is int else access.offset
    last = first + sum((length - 1) * stride for length, stride in zip(shape, access.strides, strict=True))
    return size if is_at_most(last + 1, size) else None


@functools.lru_cache(maxsize=4096)
def _planned(
    shape: Shape,
    reduced: Shape,
    last_chunk: int | None,
    body: tuple[Instruction, ...],
    outputs: tuple[Output, ...],
    machine: Machine,
) -> tuple[Nest, dict[Shape, int | None]]:
    """The nest, and for each of the stage's sets of strides how far apart it puts rows."""
    all_strides = strides_in(body, outputs)
    axes = list(zip(shape, *all_strides, strict=True))
    kept = [axis for at, axis in enumerate(axes) if at not in reduced]
    inner, ragged = coalesced([axes[at] for at in reduced]), None
    if last_chunk is None:
        parallel = coalesced(kept)
    else:
        before, chunks, after = coalesced(kept[: reduced[0] - 1]), kept[reduced[0] - 1], coalesced(kept[reduced[0] :])
        parallel = [*before, chunks, *after]
        ragged = Ragged(len(before), last_chunk * exact_quotient(inner[0][0], shape[reduced[0]]))
    if not parallel and not inner:  # a nest has at least one loop
        parallel = [(1, *[0] * len(all_strides))]
    sizes, *new_strides = zip(*parallel, *inner, strict=True)
    new = dict(zip(all_strides, new_strides, strict=True))
    nest = _vectorised(
        sizes,
        len(parallel),
        tuple(each if each.strides is None else each._replace(strides=new[each.strides]) for each in body),
        tuple(each if each.strides is None else each._replace(strides=new[each.strides]) for each in outputs),
        ragged,
        machine,
    )
    step = nest.loops.row_step or sizes[0]
    return nest, {old: each[0] * step if min(map(lower_bound, each)) >= 0 else None for old, each in new.items()}


def strides_in(body: Sequence[Instruction], outputs: Sequence[Output]) -> list[Shape]:
    """The distinct strides of all accesses."""
    found = [each.strides for each in outputs] + [each.strides for each in body]
    return [strides for strides in dict.fromkeys(found) if strides is not None]


@functools.lru_cache(maxsize=4096)
def _vectorised(
    shape: Shape,
    parallel: int,
    body: tuple[Instruction, ...],
    outputs: tuple[Output, ...],
    ragged: Ragged | None,
    machine: Machine,
) -> Nest:
    """The cheapest choice of vector axis."""
    floats = [dtypes.computed_in(each.dtype) for each in body if each.dtype.is_floating_point]
    width = machine.lanes(min(floats, key=lambda dtype: dtype.itemsize, default=dtypes.int32))
    scatters = any(output.indirect is not None for output in outputs)
    typical = [max(estimate(size), 1) for size in shape]
    choices: list[tuple[float, Vectors]] = []
    for axis in reversed(range(len(shape))):
        varies, size = varying(body, axis), shape[axis]
        is_fixed = type(size) is not Dim and not (ragged and axis == parallel)
        lanes = min(width, size) if is_fixed else width
        if scatters and (axis < len(shape) - 1 or not all(_apart(output, axis, varies) for output in outputs)):
            lanes = 1  # in order, one at a time, since two points may write one element
        if ragged and axis == ragged.axis:
            lanes = 1
        cost = _iteration_cost(body, outputs, axis, varies, lanes)
        total = cost * math.prod(typical) / typical[axis] * math.ceil(typical[axis] / lanes)
        if axis >= parallel:
            total += math.prod(typical[:parallel]) * len(outputs) * LANE_COST * math.log2(lanes)
        factor = constant_factor(size)
        if ragged and axis == parallel:
            factor = math.gcd(factor, constant_factor(ragged.extent))
        if lanes > 1 and cost <= SHORT_BODY and axis < parallel < len(shape):
            lanes *= 4 if len(outputs) == 1 else 2  # each vector of sums is one chain through all the reduced loops
        elif lanes > 1 and cost <= SHORT_BODY and (typical[axis] >= 8 * width or factor % (2 * width) == 0):
            lanes *= 2
        if is_fixed:
            choices.append((total, Vectors(axis, size if lanes > 1 and size < lanes + width else lanes)))
        elif factor % lanes == 0:
            choices.append((total, Vectors(axis, lanes)))
        else:
            choices.append((total, Vectors(axis, lanes, width)))
    total, vectors = min(choices, key=lambda choice: choice[0])
    step = (
        _row_step(shape, vectors) if parallel and all(_keeps_rows_apart(each, shape, body) for each in outputs) else 0
    )
    rows = shape[0] // step if step else 1
    loops = Loops(shape, parallel, body, outputs, ragged, vectors, 0 if rows == 1 else step)
    return Nest(loops, rows, math.prod(shape), total * NANOSECONDS_PER_COST)


def _row_step(shape: Shape, vectors: Vectors) -> int:
    """It divides an extent that varies, so that the rows line up with those of other routines."""
    if vectors.axis:
        return 1
    return math.gcd(vectors.lanes, constant_factor(shape[0])) if vectors.masked_lanes else vectors.lanes


def _keeps_rows_apart(output: Output, shape: Shape, body: Sequence[Instruction]) -> bool:
    """A scatter also does if all of it moves by one index, and each row ends before the next begins."""
    if output.indirect is None or output.strides is None or output.fills_rows:
        return True
    if any(varying(body, axis)[output.indirect] for axis in range(len(shape))):
        return False
    reaches = [maximum(step, -step) * (size - 1) for size, step in zip(shape[1:], output.strides[1:], strict=True)]
    return is_at_most(sum(reaches) + 1, output.strides[0])


def varying(body: Sequence[Instruction], axis: int) -> list[bool]:
    """Whether each instruction's value changes along the axis."""
    varies: list[bool] = []
    for each in body:
        varies.append(bool(each.strides and each.strides[axis] != 0) or any(varies[arg] for arg in each.args))
    return varies


def _apart(output: Output, axis: int, varies: Sequence[bool]) -> bool:
    """Whether steps along the axis reach different elements."""
    if output.fills_rows and axis == 0:
        return True
    step = output.strides[axis] if output.strides else 0
    return (lower_bound(step) > 0 or upper_bound(step) < 0) and (output.indirect is None or not varies[output.indirect])


def _iteration_cost(
    body: Sequence[Instruction], outputs: Sequence[Output], axis: int, varies: Sequence[bool], lanes: int
) -> float:
    def access(strides: Shape | None, scattered: bool) -> float:
        return LANE_COST * lanes if scattered or (strides and strides[axis] not in (0, 1)) else ACCESS_COST

    cost: float = ITERATION_COST + sum(access(output.strides, False) for output in outputs)
    for each, changes in zip(body, varies, strict=True):
        if each.op == "load" and changes and not each.args and each.strides and each.strides[axis] in (2, -1):
            cost += 3 * ACCESS_COST
        elif each.op == "load":
            cost += access(each.strides, any(varies[arg] for arg in each.args)) if changes else 1
        elif changes:
            cost += OP_COSTS.get(each.op, INDIRECT_COST)
    return cost
