"""The state of lowering one graph: an expression for each value, and the items emitted so far."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence

from rushlight._core.dtypes import DType
from rushlight._core.layout import Shape
from rushlight._ir.graph import Graph, Value
from rushlight._native.loops.expressions import Access, Buffer, Expr, dense, load
from rushlight._native.loops.fusion import Schedule
from rushlight._native.loops.machine import Machine
from rushlight._native.loops.stages import Item, Stage, Store

Buffers = Sequence[Buffer]


class Block:
    """A value starts as an expression that its users inline. It gets a buffer only when something needs one."""

    def __init__(self, machine: Machine, lower: Callable[[Graph, Machine, Buffers, Buffers], list[Item]]) -> None:
        self.machine = machine
        self._lower = lower
        self.schedule = Schedule()
        self.values: dict[Value, Expr] = {}
        self.private: set[Buffer] = set()
        # The buffer that each value will finally replace, if any.
        self.overwrites: dict[Value, Buffer] = {}
        # What pure routines have already computed, by routine and inputs.
        self.computed: dict[Hashable, Buffer] = {}

    def allocate(self, dtype: DType, size: int) -> Buffer:
        buffer = Buffer(dtype, size)
        self.private.add(buffer)
        return buffer

    def evaluate(self, expr: Expr, shape: Shape, overwrites: Buffer | None = None) -> Access:
        """Compute an expression into a new row-major buffer."""
        target = dense(self.allocate(expr.dtype, math.prod(shape)), shape)
        if all(shape):
            self.schedule.fuse(Stage(shape, [Store(target, expr)]), overwrites)
        return target

    def materialize(self, value: Value) -> Access:
        access = self.evaluate(self.values[value], value.shape, self.overwrites.get(value))
        self.values[value] = load(access)
        return access

    def in_memory(self, value: Value) -> Access:
        """The value with any strides."""
        return self.values[value].access or self.materialize(value)

    def whole(self, value: Value) -> Buffer:
        """A buffer that holds the value in row-major order, and nothing else."""
        access = self.values[value].access
        if not access or access != dense(access.buffer, value.shape) or access.buffer.size != value.type.numel:
            access = self.materialize(value)
        return access.buffer

    def copy(self, value: Value, target: Buffer) -> None:
        """Put a value in a buffer. The copy is dropped later if the value can be computed right there."""
        if target.size:
            source = load(dense(self.whole(value), (target.size,)))
            self.schedule.append(Stage((target.size,), [Store(dense(target, (target.size,)), source)], partial=True))

    def mutable_copy(self, value: Value) -> Buffer:
        target = self.allocate(value.dtype, value.type.numel)
        self.copy(value, target)
        return target

    def overlay(self, shape: Shape, store: Store) -> None:
        """Write to part of a buffer."""
        if all(shape):
            self.schedule.append(Stage(shape, [store], partial=True))

    def require(self, condition: Expr, shape: Shape) -> None:
        """Fail the run unless the condition holds at every point."""
        if all(shape):
            self.schedule.append(Stage(shape, [Store(None, condition)]))

    def lower_subgraph(self, graph: Graph, parameters: Buffers, outputs: Buffers) -> list[Item]:
        return self._lower(graph, self.machine, parameters, outputs)

    def bind(self, values: Sequence[Value], buffers: Buffers) -> None:
        for value, buffer in zip(values, buffers, strict=True):
            self.values[value] = load(dense(buffer, value.shape))
