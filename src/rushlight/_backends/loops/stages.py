"""The loop IR: what a graph is lowered to, as a list of items that read and write buffers."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rushlight._backends.loops.expressions import Access, Buffer, Expr, dense, loads, reindexed
from rushlight._backends.loops.program import Routine
from rushlight._core.layout import Shape, dense_strides
from rushlight._core.op import KernelOp
from rushlight._core.sizes import Dim, estimate
from rushlight._ir.graph import Node


class Store(NamedTuple):
    """What a stage does with a value at each point.

    With `combine`, the values that share a position are reduced by that op. With `indirect`, the position moves on by
    its value, and `combine` applies to what is already there. With no access, the value is a condition that must hold.
    """

    access: Access | None
    value: Expr
    combine: KernelOp | None = None
    indirect: Expr | None = None


@dataclass(eq=False)
class Stage:
    """A loop nest. At each point it evaluates all of its expressions, and then does its stores."""

    shape: Shape
    stores: list[Store]
    partial: bool = False  # it writes only some of a buffer, so its place among the other writers is fixed
    origins: tuple[Node, ...] = ()  # the nodes that it is for, without those that are inlined in their expressions
    last_chunk: int | None = None  # the extent of the first reduced axis at the last step of the axis before it

    @property
    def expressions(self) -> list[Expr]:
        return [expr for store in self.stores for expr in (store.value, store.indirect) if expr]

    @functools.cached_property
    def reads(self) -> list[Buffer]:
        return [expr.detail.buffer for expr in loads(self.expressions)]

    @property
    def writes(self) -> list[Buffer]:
        return [store.access.buffer for store in self.stores if store.access]

    @property
    def can_fail(self) -> bool:
        return any(store.access is None for store in self.stores)

    @property
    def reduced_axes(self) -> tuple[int, ...]:
        for store in self.stores:
            if store.combine and store.access and not store.indirect:
                strides = store.access.strides
                return tuple(axis for axis, size in enumerate(self.shape) if size != 1 and strides[axis] == 0)
        return ()

    @property
    def copied(self) -> tuple[Buffer, Buffer] | None:
        """The source and the target, if all that the stage does is to copy one whole buffer to another."""
        (target, value, combine, indirect), source = self.stores[0], self.stores[0].value.access
        if len(self.stores) > 1 or combine or indirect or not source or not target:
            return None
        whole = all(each == dense(each.buffer, self.shape) for each in (source, target))
        same_size = source.buffer.size == target.buffer.size == math.prod(self.shape)
        return (source.buffer, target.buffer) if whole and same_size and value.dtype is target.buffer.dtype else None

    def reshaped(self, shape: Shape) -> Stage | None:
        """The same work over another shape of as many points, if every access stays affine."""
        if shape == self.shape:
            return self
        window = self.shape, shape, dense_strides(shape), 0
        values = reindexed(self.expressions, *window)
        accesses = [store.access and store.access.through(*window) for store in self.stores]
        if values is None or not all(accesses):
            return None
        new, stores = iter(values), zip(accesses, self.stores, strict=True)
        return Stage(shape, [Store(at, next(new), old.combine, old.indirect and next(new)) for at, old in stores])


class Operand(NamedTuple):
    """A pointer that a routine gets. If `local`, row r of n touches only the r-th n-th of the buffer.

    With a `slice_size`, it touches only the r-th n-th of one slice of that size, which is chosen at run time.
    """

    buffer: Buffer
    offset: int
    written: bool
    local: bool
    slice_size: int | None = None


def operand(buffer: Buffer, offset: int, written: bool, rows: int, row_stride: int | None) -> Operand:
    # No access leaves its buffer, whatever its indices. So of rows that are spaced to fill it, none reaches the next.
    return Operand(buffer, offset, written, row_stride is not None and rows * row_stride == buffer.size)


@dataclass(eq=False)
class Call:
    """A call of a routine."""

    routine: Routine
    operands: list[Operand]
    can_fail: bool = False
    origins: tuple[Node, ...] = ()

    @property
    def work(self) -> int:
        return getattr(self.routine, "work", self.routine.rows)

    @property
    def workspace(self) -> int:
        return getattr(self.routine, "workspace", 0)

    @property
    def greatest_cost(self) -> float:
        """At the upper bounds of the sizes."""
        work = self.work
        return self.routine.cost * (work.upper / max(estimate(work), 1) if type(work) is Dim else 1)

    @property
    def reads(self) -> list[Buffer]:
        return [each.buffer for each in self.operands if not each.written]

    @property
    def writes(self) -> list[Buffer]:
        return [each.buffer for each in self.operands if each.written]


@dataclass(eq=False)
class Fallback:
    """A node that runs on its NumPy kernel."""

    node: Node
    inputs: list[Access]
    writes: list[Buffer]
    can_fail = True

    @property
    def reads(self) -> list[Buffer]:
        return [access.buffer for access in self.inputs]


class Label:
    """A place to go to."""

    reads = writes = ()
    can_fail = False


@dataclass(eq=False)
class Savepoint(Label):
    """If the run fails after this place, `restore` puts back what the next write to the caller's memory replaces."""

    restore: Stage


@dataclass(eq=False)
class Goto:
    """Go to a label, always or only if the one bool in `unless` is false."""

    label: Label
    unless: Buffer | None = None
    writes = ()
    can_fail = False

    @property
    def reads(self) -> list[Buffer]:
        return [self.unless] if self.unless else []


@dataclass(eq=False)
class Stack:
    """Push a buffer on the run-time stack, or pop the top of the stack into it."""

    buffer: Buffer
    pops: bool
    can_fail = False

    @property
    def reads(self) -> list[Buffer]:
        return [] if self.pops else [self.buffer]

    @property
    def writes(self) -> list[Buffer]:
        return [self.buffer] if self.pops else []


@dataclass(eq=False)
class Region:
    """Control flow, which to the items around it is one item."""

    items: Sequence[Item]
    restores: Sequence[Buffer] = ()  # what it writes, and then leaves as it was
    reads: list[Buffer] = field(init=False)
    writes: list[Buffer] = field(init=False)
    # It may not end, and Ctrl-C must find the caller's memory as it was.
    can_fail = True

    def __post_init__(self) -> None:
        # A buffer that the items have merged into an outer one now is that one.
        self.reads = list(dict.fromkeys(buffer.root for item in self.items for buffer in item.reads))
        self.writes = list(dict.fromkeys(buffer.root for item in self.items for buffer in item.writes))


Item = Stage | Call | Fallback | Label | Goto | Stack | Region
