"""The state of lowering one graph: an expression for each value, and the items emitted so far."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Sequence

from rushlight._backends.loops.expressions import Access, Buffer, Expr, dense, load, loads
from rushlight._backends.loops.extents import is_empty
from rushlight._backends.loops.fusion import Schedule
from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.orders import Order, laid_out, order_of, order_read, permuted, row_major, transposed
from rushlight._backends.loops.stages import Item, Label, Stage, Store
from rushlight._core.dtypes import DType
from rushlight._core.layout import Shape
from rushlight._ir.graph import Graph, Value

Buffers = Sequence[Buffer]


class Block:
    """A value starts as an expression that its users inline. It gets a buffer only when something needs one."""

    def __init__(self, machine: Machine, lower: Callable[..., list[Item]], invariant: Collection[Buffer] = ()) -> None:
        self.machine = machine
        self.invariant = invariant
        self._lower = lower
        self.schedule = Schedule()
        self.values: dict[Value, Expr] = {}
        self.private: set[Buffer] = set()
        # The buffer that each value will finally replace, if any.
        self.overwrites: dict[Value, Buffer] = {}
        # Windows of larger arrays, to which the result of a scatter into them goes back. The scatter then changes a
        # copy of the whole array, and `patched` has each such copy's source, and the elements in the window.
        self.written_back: Collection[Value] = ()
        self.patched: dict[Buffer, tuple[Buffer, int]] = {}
        # What pure routines have already computed, by routine and inputs.
        self.computed: dict[Hashable, Buffer] = {}

    def allocate(self, dtype: DType, size: int) -> Buffer:
        buffer = Buffer(dtype, size)
        self.private.add(buffer)
        return buffer

    def evaluate(
        self, expr: Expr, shape: Shape, overwrites: Buffer | None = None, order: Order | None = None
    ) -> Access:
        """Compute an expression into a new buffer, by default in the memory order of what it reads."""
        order = order or order_read(expr, shape) or row_major(shape)
        buffer, points = self.allocate(expr.dtype, math.prod(shape)), permuted(shape, order)
        if not is_empty(shape):
            self.schedule.fuse(
                Stage(points, [Store(dense(buffer, points), transposed(expr, shape, order))]), overwrites
            )
        return laid_out(buffer, shape, order)

    def materialize(self, value: Value, order: Order | None = None) -> Access:
        origins = self.schedule.origins
        self.schedule.origins = (value.node,) if value.node else origins
        access = self.evaluate(self.values[value], value.shape, self.overwrites.get(value), order)
        self.schedule.origins = origins
        self.values[value] = load(access)
        return access

    def in_memory(self, value: Value) -> Access:
        """The value with any strides."""
        return self.values[value].access or self.materialize(value)

    def in_order(self, value: Value, order: Order) -> Access:
        """The value in a buffer that holds it densely in this memory order, and nothing else."""
        access = self.values[value].access
        if access and access == laid_out(access.buffer, value.shape, order) and access.buffer.size == value.type.numel:
            return access
        return self.materialize(value, order)

    def whole(self, value: Value) -> Buffer:
        """A buffer that holds the value in row-major order, and nothing else."""
        return self.in_order(value, row_major(value.shape)).buffer

    def copy(self, source: Buffer, target: Buffer) -> None:
        """The copy is dropped later if the source can be computed right in the target."""
        shape = (target.size,)
        self.overlay(shape, Store(dense(target, shape), load(dense(source, shape))))

    def mutable_copy(self, value: Value, order: Order | None = None) -> Buffer:
        target = self.allocate(value.dtype, value.type.numel)
        self.copy(self.in_order(value, order or row_major(value.shape)).buffer, target)
        return target

    def writable(self, value: Value, order: Order, operands: Sequence[Value]) -> Access:
        """A copy of a value, of which a part is about to be replaced by what is computed from the `operands`."""
        return laid_out(self.superseding(self.in_order(value, order).buffer, operands), value.shape, order)

    def superseding(self, source: Buffer, operands: Sequence[Value]) -> Buffer:
        """The same for a buffer. Once the operands have been read out of it, it can be changed in place."""
        for operand in operands:
            if any(expr.detail.buffer is source for expr in loads([self.values[operand]])):
                self.materialize(operand)
        self.copy(source, target := self.allocate(source.dtype, source.size))
        self.schedule.superseded.add(source)
        return target

    def overlay(self, shape: Shape, store: Store) -> None:
        """Write to part of a buffer, going through it in memory order unless the places are known only at run time."""
        if is_empty(shape):
            return
        if store.access and store.indirect is None:
            order = order_of(store.access.strides, shape)
            access = store.access._replace(strides=permuted(store.access.strides, order))
            shape, store = (
                permuted(shape, order),
                store._replace(access=access, value=transposed(store.value, shape, order)),
            )
        self.schedule.append(Stage(shape, [store], partial=True))

    def require(self, condition: Expr, shape: Shape) -> None:
        """Fail the run unless the condition holds at every point."""
        if not is_empty(shape):
            self.schedule.append(Stage(shape, [Store(None, condition)]))

    def fence(self) -> None:
        """Nothing is shared with the work so far, and no work moves across a label."""
        self.computed.clear()
        self.schedule.append(Label())

    def lower_subgraph(
        self, graph: Graph, parameters: Buffers, outputs: Buffers, invariant: Buffers = (), donated: Buffers = ()
    ) -> list[Item]:
        """The `invariant` buffers are the graph's last parameters."""
        return self._lower(
            graph, self.machine, [*parameters, *invariant], outputs, invariant=invariant, donated=donated
        )

    def bind(self, values: Sequence[Value], buffers: Buffers) -> None:
        for value, buffer in zip(values, buffers, strict=True):
            self.values[value] = load(dense(buffer, value.shape))
