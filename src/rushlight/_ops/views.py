"""Ops whose results share their argument's storage."""

from __future__ import annotations

from rushlight._core.declare import view
from rushlight._core.layout import Layout, Shape, broadcast_strides
from rushlight._core.op import Window


@view("detach(Tensor(a) self) -> Tensor(a)")
def detach(x: Layout) -> Window:
    """An alias with no history."""
    return x.shape, x.strides, 0


@view("expand(Tensor(a) self, SymInt[] size) -> Tensor(a)", vjp=lambda grad: grad, variants="method")
def expand(x: Layout, size: Shape) -> Window:
    """Repeat dimensions of size 1 without copying."""
    return size, broadcast_strides(x, size), 0
