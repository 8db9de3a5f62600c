"""Loop nests: maps, reductions, gathers, scatters and checks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from rushlight._backends.cpu.codegen import elements
from rushlight._backends.cpu.codegen.builder import Function, Local
from rushlight._backends.cpu.codegen.values import BOOL, F64, I32, I64, PTR, Value, ValueLike
from rushlight._backends.loops.matmul.routines import divide_up
from rushlight._backends.loops.nests import Instruction, Loops, Output, strides_in, varying
from rushlight._backends.loops.reductions import identity
from rushlight._backends.loops.size_slots import SizeSlot, count_slots
from rushlight._core.dtypes import DType
from rushlight._core.layout import Shape
from rushlight._ir.primitives import cast
from rushlight._ops.pointwise.arithmetic import add

# The rounding error of a sum grows with its terms, so after this many a lane's sum is carried to one in float64.
_RUN = 32


@dataclass
class _Point:
    """What is known inside some of the loops."""

    depth: int  # how many
    lanes: int  # 1 outside the vector loop
    positions: dict[Shape, Value | None]  # the sum of stride times index so far, by strides; None for zero
    values: dict[int, Value]  # by instruction; one that does not change along the vector axis is a scalar
    totals: dict[Output, Local]
    carried: dict[Output, Local]  # the earlier runs of a long sum
    mask: Value | None = None  # the lanes that are within the vector axis, unless all are
    chunk: Value | None = None  # the extent of the first reduced axis, if that is ragged


def emit_nest(function: Function, nest: Loops) -> None:
    _NestEmitter(function, nest).emit()


def _carry(point: _Point) -> None:
    for output, carried in point.carried.items():
        total = point.totals[output]
        carried.value += total.value.to(F64)
        total.value = total.value.like(0)


class _NestEmitter:
    def __init__(self, function: Function, nest: Loops) -> None:
        self.function = function
        self.nest = nest
        self.vector_axis = nest.vectors.axis
        self.sizes = function.sizes(count) if (count := count_slots(nest)) else []
        operands = [each.detail for each in nest.body if each.op == "load"]
        operands += [output.operand for output in nest.outputs if output.operand is not None]
        self.pointers = {at: function.arguments[0].at(PTR, at).load(PTR) for at in dict.fromkeys(operands)}
        by_axis = [varying(nest.body, axis) for axis in range(len(nest.shape))]
        self.is_vector = by_axis[self.vector_axis]
        # Each instruction is emitted just inside the innermost loop that it depends on.
        self.depths = [
            max((axis + 1 for axis, varies in enumerate(by_axis) if varies[at]), default=0)
            for at in range(len(nest.body))
        ]
        checks = any(output.operand is None for output in nest.outputs)
        self.failed = function.variable(function.constant(BOOL, 0)) if checks else None

    def emit(self) -> None:
        self._inside(_Point(0, 1, dict.fromkeys(strides_in(self.nest.body, self.nest.outputs)), {}, {}, {}))
        self.function.returns(self.failed.value.to(I32) if self.failed else self.function.constant(I32, 0))

    def _inside(self, point: _Point) -> None:
        """All that happens within the first `point.depth` loops."""
        nest = self.nest
        for at, instruction in enumerate(nest.body):
            if self.depths[at] == point.depth:
                point.values[at] = self._evaluate(instruction, point.lanes if self.is_vector[at] else 1, point)
        if point.depth == len(nest.shape):
            for output in nest.outputs:
                self._deliver(output, point)
            return
        if point.depth != nest.parallel:
            self._loop(point)
            return
        reductions = [output for output in nest.outputs if output.combine]
        # LLVM would take a vector of another length apart into scalars to carry it round a loop.
        lanes = 1 << ((nest.vectors.lanes if self.vector_axis >= nest.parallel else point.lanes) - 1).bit_length()
        point.totals = {output: self.function.variable(self._identity(output, lanes)) for output in reductions}
        sums = [output for output in reductions if output.combine is add and self._dtype(output).is_floating_point]
        if self._iterations(nest.parallel) > _RUN:
            point.carried = {
                each: self.function.variable(self.function.constant(F64.vector(lanes), 0)) for each in sums
            }
        self._loop(point)
        for output in reductions:
            total = self.function.retire(point.totals[output])
            if output in point.carried:
                total = (self.function.retire(point.carried[output]) + total.to(F64)).to(total.type.scalar)
            if self.vector_axis >= nest.parallel:
                total = self._across_lanes(output, total)
            elif lanes != point.lanes:
                total = total.shuffle(range(point.lanes))
            elements.store(self._target(output, point), total, self._dtype(output), point.mask)

    def _size(self, size: int | SizeSlot) -> Any:
        return self.sizes[size.number] if isinstance(size, SizeSlot) else size

    def _step(self, axis: int) -> int:
        return self.nest.vectors.lanes if axis == self.vector_axis else 1

    def _iterations(self, depth: int) -> float:
        """The most that all the loops inside the first `depth` can have."""
        shape = self.nest.shape
        if any(isinstance(size, SizeSlot) for size in shape[depth:]):
            return math.inf
        return math.prod(divide_up(shape[axis], self._step(axis)) for axis in range(depth, len(shape)))

    def _ends_runs(self, point: _Point) -> bool:
        """Whether the next loop is the one in which sums outgrow a run."""
        return bool(point.carried) and self._iterations(point.depth + 1) <= _RUN < self._iterations(point.depth)

    @contextmanager
    def _indices(self, point: _Point, start: ValueLike, stop: ValueLike) -> Iterator[Value]:
        """Loop along the next axis, if need be in runs, with a carry after each."""
        function, step = self.function, self._step(point.depth)
        if not self._ends_runs(point):
            with function.loop(start, stop, step) as index:
                yield index
            return
        run = int(_RUN // self._iterations(point.depth + 1)) * step
        with function.loop(start, stop, run) as first:
            with function.loop(first, (first + run).intrinsic("smin", stop), step) as index:
                yield index
            _carry(point)

    def _loop(self, point: _Point) -> None:
        nest, function, axis = self.nest, self.function, point.depth
        step, (_, begin, end) = self._step(axis), function.arguments
        size = point.chunk if point.chunk is not None and axis == nest.parallel else self._size(nest.shape[axis])
        splits = axis == 0 and nest.row_step
        start, stop = (begin * nest.row_step, end * nest.row_step) if splits else (0, size)
        if axis == self.vector_axis and nest.vectors.masked_lanes:
            self._loop_with_masks(point, start, stop)
            return
        rest = 0 if isinstance(size, Value) else size % step
        with self._indices(point, start, stop if splits or not rest else size - rest) as index:
            self._inside(self._entered(point, index, step))
        if rest:
            # The rest is one narrower vector, so nothing is masked and no lane holds garbage.
            with function.when(end.eq(nest.shape[axis] // step) if splits else function.constant(BOOL, 1)):
                self._inside(self._entered(point, function.index(size - rest), rest))

    def _loop_with_masks(self, point: _Point, start: Any, stop: Value) -> None:
        function, (_, lanes, masked_lanes) = self.function, self.nest.vectors
        whole = stop - ((stop - start) & (lanes - 1))
        with self._indices(point, start, whole) as index:
            self._inside(self._entered(point, index, lanes))
        with function.loop(whole, stop, masked_lanes) as index:
            mask = function.first_lanes(masked_lanes, stop - index)
            self._inside(replace(self._entered(point, index, masked_lanes), mask=mask))
        if self._ends_runs(point) and point.depth > self.nest.parallel:
            _carry(point)

    def _entered(self, point: _Point, index: Value, lanes: int) -> _Point:
        nest, axis, positions, chunk = self.nest, point.depth, dict(point.positions), point.chunk
        for strides, before in point.positions.items():
            if strides[axis]:
                moved = index if strides[axis] == 1 else index * self._size(strides[axis])
                positions[strides] = moved if before is None else before + moved
        if nest.ragged and axis == nest.ragged.axis:
            last, full = (self._size(each) for each in (nest.ragged.extent, nest.shape[nest.parallel]))
            chunk = (index + 1).eq(self._size(nest.shape[axis])).select(self.function.index(last), full)
        lanes = lanes if axis == self.vector_axis else point.lanes
        return replace(point, depth=axis + 1, lanes=lanes, positions=positions, values=dict(point.values), chunk=chunk)

    def _evaluate(self, instruction: Instruction, lanes: int, point: _Point) -> Value:
        op, dtype, args, detail, strides = instruction
        operands = [point.values[arg] for arg in args]
        if op == "constant":
            return self._constant(instruction, 1)
        if op == "size":
            return self.function.index(self._size(detail))
        if strides is not None and op == "index":
            position = point.positions[strides]
            counts = self._lane_steps(strides, lanes) + self._size(detail)
            return counts if position is None else counts + position
        if strides is not None and lanes > 1 and not operands and (load := _SHUFFLED.get(strides[self.vector_axis])):
            return load(self._address(detail, dtype, strides, 1, point), dtype, lanes, point.mask)
        if strides is not None:
            address = self._address(detail, dtype, strides, lanes, point, *operands)
            return elements.load(address, dtype, lanes, point.mask if lanes > 1 else None)
        operands = [self._splat(arg, lanes, point) for arg in args]
        source = self.nest.body[args[-1]].dtype
        assert not isinstance(op, str)
        return elements.cast(operands[0], source, dtype) if op is cast else elements.apply(op, source, *operands)

    def _constant(self, instruction: Instruction, lanes: int) -> Value:
        return elements.literal(self.function, instruction.dtype, instruction.detail, lanes)

    def _splat(self, at: int, lanes: int, point: _Point) -> Value:
        instruction = self.nest.body[at]
        return self._constant(instruction, lanes) if instruction.op == "constant" else point.values[at].splat(lanes)

    def _lane_steps(self, strides: Shape, lanes: int) -> Value:
        stride = self._size(strides[self.vector_axis])
        if isinstance(stride, Value):
            return self.function.vector(I64, range(lanes)) * stride
        return self.function.vector(I64, [lane * stride for lane in range(lanes)])

    def _address(
        self, operand: int, dtype: DType, strides: Shape, lanes: int, point: _Point, indirect: Value | None = None
    ) -> Value:
        """A pointer to consecutive elements if the lanes are that, and otherwise one for each lane."""
        element = I64._replace(bits=8 * dtype.itemsize)
        pointer = self.pointers[operand]
        for move in (point.positions[strides], indirect):
            pointer = pointer if move is None else pointer.at(element, move)
        stride = strides[self.vector_axis]
        if lanes == 1 or stride == (1 if pointer.type.lanes == 1 else 0):
            return pointer
        return pointer.at(element, self._lane_steps(strides, lanes))

    def _target(self, output: Output, point: _Point) -> Value:
        assert output.operand is not None and output.strides is not None
        indirect = None if output.indirect is None else point.values[output.indirect]
        return self._address(output.operand, self._dtype(output), output.strides, point.lanes, point, indirect)

    def _deliver(self, output: Output, point: _Point) -> None:
        value, dtype = self._splat(output.value, point.lanes, point), self._dtype(output)
        if self.failed and output.operand is None:
            self.failed.value |= (~value if point.mask is None else ~value & point.mask).any()
        elif output.combine and output.indirect is None:
            total = point.totals[output]
            if point.mask is not None and self.vector_axis >= self.nest.parallel:
                value = point.mask.select(value, self._identity(output, point.lanes))
            total.value = self._combined(output, total.value, self._padded(output, value, total.value.type.lanes))
        else:
            target = self._target(output, point)
            if output.combine:
                value = self._combined(output, elements.load(target, dtype, point.lanes, point.mask), value)
            elements.store(target, value, dtype, point.mask)

    def _dtype(self, output: Output) -> DType:
        return self.nest.body[output.value].dtype

    def _combined(self, output: Output, first: Value, second: Value) -> Value:
        assert output.combine is not None
        return elements.apply(output.combine, self._dtype(output), first, second)

    def _identity(self, output: Output, lanes: int) -> Value:
        assert output.combine is not None
        dtype = self._dtype(output)
        return elements.constant(self.function, dtype, identity(output.combine, dtype), lanes)

    def _padded(self, output: Output, value: Value, lanes: int) -> Value:
        """The value widened with lanes that change nothing."""
        own = value.type.lanes
        if own == lanes:
            return value
        if own == 1:
            return self._identity(output, lanes).with_lane(0, value)
        return value.shuffle([min(lane, own) for lane in range(lanes)], self._identity(output, own))

    def _across_lanes(self, output: Output, total: Value) -> Value:
        while (half := total.type.lanes // 2) > 0:
            total = self._combined(output, total.shuffle(range(half)), total.shuffle(range(half, 2 * half)))
        return total


def _every_other(first: Value, dtype: DType, lanes: int, mask: Value | None) -> Value:
    """Two loads and a shuffle, where a gather would take a load for each lane. Nothing past the last lane is read."""
    halves = []
    for start in (0, lanes - 1):
        part = None if mask is None else mask.shuffle([(at + 1) // 2 for at in range(start, start + lanes)])
        halves.append(elements.load(first.at(I64._replace(bits=8 * dtype.itemsize), start), dtype, lanes, part))
    return halves[0].shuffle([at + (at >= lanes) for at in range(0, 2 * lanes, 2)], halves[1])


def _backwards(first: Value, dtype: DType, lanes: int, mask: Value | None) -> Value:
    order, last = range(lanes)[::-1], first.at(I64._replace(bits=8 * dtype.itemsize), 1 - lanes)
    return elements.load(last, dtype, lanes, None if mask is None else mask.shuffle(order)).shuffle(order)


_SHUFFLED = {2: _every_other, -1: _backwards}
"""The loads that need no gather, by their stride."""
