"""What a value in a graph is made from, seen through the windows that only reshape, transpose or broadcast it."""

from __future__ import annotations

from typing import Any, NamedTuple

from rushlight._backends.loops.matmul.operands import swapped
from rushlight._core.layout import Shape, dense_strides
from rushlight._core.op import KernelOp
from rushlight._core.sizes import identical, is_same
from rushlight._ir import primitives
from rushlight._ir.graph import Node, Value
from rushlight._ir.windows import compose
from rushlight._ops.pointwise.arithmetic import div, mul
from rushlight._ops.pointwise.bitwise import bitwise_not

_LARGEST_SCALE = 2.0**60  # up to which, and down to its reciprocal, a product serves as well as a quotient


class Elements(NamedTuple):
    """Where a value's elements lie in another's, and whether they are negated."""

    base: Value
    shape: Shape
    strides: Shape
    offset: int = 0
    negated: bool = False

    def same_as(self, other: Elements) -> bool:
        if self.base is not other.base or self.negated != other.negated or not identical(self.shape, other.shape):
            return False
        axes = zip(self.shape, self.strides, other.strides, strict=True)
        return is_same(self.offset, other.offset) and all(is_same(size, 1) or is_same(a, b) for size, a, b in axes)


class Matrices(NamedTuple):
    """A value, or its transpose."""

    value: Value
    transposed: bool = False

    @property
    def shape(self) -> Shape:
        return swapped(self.value.shape) if self.transposed else self.value.shape

    def same_as(self, other: Matrices) -> bool:
        own = elements(self.value)
        if self.transposed != other.transposed:
            own = own._replace(shape=swapped(own.shape), strides=swapped(own.strides))
        return own.same_as(elements(other.value))


def is_from(value: Value, op: KernelOp) -> bool:
    return value.node is not None and value.node.op is op


def elements(value: Value) -> Elements:
    node = value.node
    if node is not None and node.op is bitwise_not:
        inner = elements(node.args[0])
        return inner._replace(negated=not inner.negated)
    if node is not None and node.op is primitives.window:
        inner = elements(node.args[0])
        if composed := compose(inner.shape, inner.strides, *node.args[1:]):
            return inner._replace(shape=value.shape, strides=composed[0], offset=inner.offset + composed[1])
        return Elements(*node.args)
    return Elements(value, value.shape, value.type.strides)


def shows_matrices(value: Value, transposed: bool) -> bool:
    """Whether it is a window with all of its base's matrices, or their transposes, in a batch of any shape."""
    if value.node is None or value.node.op is not primitives.window or len(value.shape) < 2:
        return False
    base, shape, strides, offset = value.node.args
    shape, strides = (swapped(shape), swapped(strides)) if transposed else (shape, strides)
    is_whole = identical((value.type.numel, *shape[-2:]), (base.type.numel, *base.shape[-2:]))
    return is_whole and Elements(base, shape, strides, offset).same_as(Elements(base, shape, dense_strides(shape)))


def unreshaped(value: Value) -> Value:
    return value.node.args[0] if value.node and shows_matrices(value, transposed=False) else value


def repeats_heads(node: Node | None) -> bool:
    """Whether it is a window that broadcasts a batch of matrices along the batch's last axis."""
    if node is None or node.op is not primitives.window:
        return False
    _, shape, strides, _ = node.args
    return len(shape) > 3 and is_same(strides[-3], 0) and not is_same(shape[-3], 1)


def number(value: Value) -> float | None:
    """What every element of a float is, if that is known."""
    node = elements(value).base.node
    found: Any = node.args[1] if node and node.op is primitives.full else None
    if node and node.op is primitives.constant and node.args[0].array.size == 1:
        found = node.args[0].array.item()
    return float(found) if type(found) in (int, float) else None


def unscaled(value: Value) -> tuple[Value, float]:
    """A value and a number whose product this one is."""
    node = (value := unreshaped(value)).node
    if node is not None and node.op in (mul, div):
        for scaled, factor in (node.args, node.args[::-1]) if node.op is mul else (node.args,):
            if (found := number(factor)) is not None and 1 / _LARGEST_SCALE < abs(found) < _LARGEST_SCALE:
                return unreshaped(scaled), found if node.op is mul else 1 / found
    return value, 1.0
