"""ONNX graphs as Python objects, before they have names: nodes, and the wires between them."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from rushlight._core import dtypes
from rushlight._core.dtypes import DType
from rushlight._core.layout import Shape
from rushlight._core.sizes import Dim, is_same, lower_bound, symbols_in
from rushlight._core.storage import Array
from rushlight.onnx._rewrites import NARROW


class NoForm(Exception):
    """One way of writing a node does not apply. The message, if there is one, says why."""


@dataclass(eq=False)
class Wire:
    """A tensor. Its `shape`, if that was noted, may hold sizes that vary. An `array` makes it constant."""

    dtype: DType
    shape: Shape | None = None
    array: Array | None = None
    name: str | None = None
    node: OnnxNode | None = None


@dataclass(eq=False)
class OnnxNode:
    """One that may fail has a `message`, which becomes its name, since runtimes quote that in their errors."""

    op: str
    inputs: list[Wire | None]
    outputs: list[Wire]
    attributes: dict[str, Any]
    message: str = ""

    @property
    def bodies(self) -> list[Body]:
        return [each for each in self.attributes.values() if isinstance(each, Body)]


@dataclass(eq=False)
class Body:
    """A graph. One that is an attribute may use the wires of those around it.

    Each of `checks` is a scalar 1 whose computation fails on bad values.
    """

    inputs: list[Wire]
    nodes: list[OnnxNode] = field(default_factory=list)
    outputs: list[Wire] = field(default_factory=list)
    checks: list[Wire] = field(default_factory=list)

    def prune(self) -> set[Wire | None]:
        """Drop the nodes that no output needs, and give the wires that are used."""
        needed: set[Wire | None] = set(self.outputs)
        live = []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.outputs):
                needed.update(node.inputs, *(body.prune() for body in node.bodies))
                live.append(node)
        self.nodes = live[::-1]
        return needed


def constant(values: Any, dtype: DType = dtypes.int64) -> Wire:
    array = np.asarray(values, dtype._numpy)
    return Wire(dtype, array.shape, array)


def element_type(dtype: DType) -> int:
    return int(onnx.helper.np_dtype_to_tensor_dtype(dtype._numpy))


@functools.cache
def _check_types(op: str, opset: int, given: tuple[DType | None, ...]) -> None:
    if not onnx.defs.has(op, opset, ""):
        raise NoForm(f"opset {opset} has no {op}")
    schema = onnx.defs.get_schema(op, opset, "")
    for formal, dtype in zip(schema.inputs, given, strict=False):
        if dtype and f"tensor({onnx.TensorProto.DataType.Name(element_type(dtype)).lower()})" not in formal.types:
            raise NoForm(f"{op} does not take {dtype} in opset {opset}")


def _are_same(shape: Shape | None, other: Shape) -> bool:
    return shape is not None and len(shape) == len(other) and all(map(is_same, shape, other))


class Wiring:
    """Adds nodes to a graph. A node that the opset lacks, at all or for those dtypes, raises `NoForm`."""

    def __init__(self, body: Body, opset: int) -> None:
        self.body, self.opset = body, opset

    def several(self, op: str, inputs: Sequence[Wire | None], outputs: Sequence[Wire], **attributes: Any) -> list[Wire]:
        _check_types(op, self.opset, tuple(each and each.dtype for each in inputs))
        if any(symbols_in(tuple(each) if type(each) is list else each) for each in attributes.values()):
            raise NoForm(f"the settings of {op} cannot follow a dynamic axis")
        self.body.nodes.append(node := OnnxNode(op, list(inputs), list(outputs), attributes))
        for wire in outputs:
            wire.node = node
        return list(outputs)

    def emit(
        self, op: str, first: Wire, *rest: Wire | None, gives: Wire | DType | None = None, **attributes: Any
    ) -> Wire:
        """A node with one result, which by default has the first input's dtype."""
        result = gives if isinstance(gives, Wire) else Wire(gives or first.dtype)
        return self.several(op, [first, *rest], [result], **attributes)[0]

    def each(self, op: str, *operands: Wire, dtype: DType | None = None, **attributes: Any) -> Wire:
        """An element-wise node, which broadcasts. By default it has the last operand's dtype."""
        shapes = [each.shape for each in operands if each.shape is not None]
        axes = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
        sizes = [next((size for size in axis if not is_same(size, 1)), 1) for axis in axes]
        shape = tuple(sizes[::-1]) if len(shapes) == len(operands) else None
        return self.emit(op, *operands, gives=Wire(dtype or operands[-1].dtype, shape), **attributes)

    def size(self, size: int) -> Wire:
        """As a scalar."""
        raise NotImplementedError

    def sizes(self, sizes: Sequence[int]) -> Wire:
        """As a vector."""
        raise NotImplementedError

    def cast(self, wire: Wire, dtype: DType) -> Wire:
        return wire if wire.dtype is dtype else self.each("Cast", wire, dtype=dtype, to=element_type(dtype))

    def reshape(self, wire: Wire, shape: Shape) -> Wire:
        """To ONNX a 0 means the input's size in that place, and a -1 what is left, which both save arithmetic."""
        if wire.node is not None and wire.node.op == "Reshape" and not _are_same(wire.shape, shape):
            wire = wire.node.inputs[0] or wire
        if _are_same(wire.shape, shape):
            return wire
        pairs = zip(shape, itertools.chain(wire.shape or (), itertools.repeat(-1)), strict=False)
        target = [0 if type(size) is Dim and is_same(size, old) else size for size, old in pairs]
        computed = [at for at, size in enumerate(target) if type(size) is Dim]
        may_be_empty = [at for at, size in enumerate(shape) if lower_bound(size) < 1]
        if len(computed) == 1 and may_be_empty in ([], computed):
            target[computed[0]] = -1
        elif may_be_empty and self.opset >= 14:
            return self.emit("Reshape", wire, self.sizes(shape), gives=Wire(wire.dtype, shape), allowzero=1)
        elif not all(shape[at] for at in computed):
            raise NoForm(f"opset {self.opset} cannot reshape an empty tensor")
        return self.emit("Reshape", wire, self.sizes(target), gives=Wire(wire.dtype, shape))

    def expand(self, wire: Wire, shape: Shape) -> Wire:
        if _are_same(wire.shape, shape):
            return wire
        return self.emit("Expand", wire, self.sizes(shape), gives=Wire(wire.dtype, shape))

    def cropped(self, wire: Wire, shape: Shape) -> Wire:
        """The start of each axis."""
        if _are_same(wire.shape, shape):
            return wire
        return self.emit("Slice", wire, constant([0] * len(shape)), self.sizes(shape), gives=Wire(wire.dtype, shape))

    def transpose(self, wire: Wire, order: Sequence[int]) -> Wire:
        if list(order) == sorted(order):
            return wire
        shape = wire.shape and tuple(wire.shape[axis] for axis in order)
        return self.emit("Transpose", wire, gives=Wire(wire.dtype, shape), perm=list(order))

    def iota(self, size: int) -> Wire:
        return self.emit("Range", constant(0), self.size(size), constant(1), gives=Wire(dtypes.int64, (size,)))

    def reduce(self, op: str, wire: Wire, axes: Sequence[int]) -> Wire:
        """The axes stay, with a size of one."""
        shape = wire.shape and tuple(1 if axis in axes else size for axis, size in enumerate(wire.shape))
        if self.opset >= (13 if op == "ReduceSum" else 18):
            return self.emit(op, wire, constant(axes), gives=Wire(wire.dtype, shape))
        return self.emit(op, wire, gives=Wire(wire.dtype, shape), axes=list(axes))

    def require(self, valid: Wire, message: str) -> Wire:
        """Add a check. ONNX has no assertion, so the count of invalid elements is an index into a table of one."""
        invalid = self.cast(self.each("Not", valid), dtypes.int64)
        count = self.emit("ReduceSum", invalid, gives=Wire(dtypes.int64, ()), keepdims=0)
        passed = self.emit("Gather", constant([1]), count, gives=Wire(dtypes.int64, ()))
        self.body.nodes[-1].message = message
        self.body.checks.append(passed)
        return passed

    def passed(self, *others: Wire) -> Wire:
        """A scalar 1 that depends on all the checks of the current body."""
        return functools.reduce(functools.partial(self.each, "Mul"), [*others, *self.body.checks] or [constant(1)])

    def after(self, passed: Wire, wire: Wire) -> Wire:
        """The same values, which no runtime can compute without making the checks."""
        if wire.dtype is dtypes.bool:
            return self.each("And", self.cast(passed, dtypes.bool), wire)
        wide = NARROW.get(wire.dtype) or dtypes.computed_in(wire.dtype)
        return self.cast(self.each("Mul", self.cast(passed, wide), self.cast(wire, wide)), wire.dtype)

    @contextlib.contextmanager
    def inside(self, body: Body) -> Iterator[None]:
        outer, self.body = self.body, body
        try:
            yield
        finally:
            self.body = outer

    def returns(self, wires: Sequence[Wire]) -> None:
        """Each output of a graph must be a result of a node of its own."""
        made = {output for node in self.body.nodes for output in node.outputs}
        for wire in wires:
            is_own = wire in made and wire not in self.body.outputs
            self.body.outputs.append(wire if is_own else self.each("Identity", wire))
