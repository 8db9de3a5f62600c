"""Gradients of nodes, as more nodes."""

from __future__ import annotations

from collections.abc import Container, Sequence

from rushlight._core.errors import AutogradError, DTypeError, ShapeError
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full
from rushlight.autograd._engine import propagate
from rushlight.autograd._nodes import Edge, GraphNode
from rushlight.autograd._tape import edge_of
from rushlight.autograd._watching import rereading_outside


def gradients(
    ys: Sequence[Tensor], xs: Sequence[Tensor], seeds: Sequence[Tensor], stops: Container[GraphNode] = ()
) -> list[Tensor]:
    """The gradient at each x, or zeros. It does not pass back through `stops`, and the tape stays for later calls."""
    found = optional_gradients(ys, xs, seeds, stops)
    return [full(x.shape, 0, x.dtype) if grad is None else grad for x, grad in zip(xs, found, strict=True)]


def optional_gradients(
    ys: Sequence[Tensor], xs: Sequence[Tensor], seeds: Sequence[Tensor], stops: Container[GraphNode] = ()
) -> list[Tensor | None]:
    """The same, with None for an x that no y depends on."""
    roots, grads = [], []
    for y, seed in zip(ys, seeds, strict=True):
        if not y.dtype.is_floating_point:
            raise DTypeError(f"only a floating-point node has gradients, got {y.dtype}")
        if seed.shape != y.shape:
            raise ShapeError(f"got a gradient of shape {tuple(seed.shape)} for a node of {tuple(y.shape)}")
        if edge := edge_of(y):
            roots.append(edge)
            grads.append(seed)
    targets = [_target(x, position) for position, x in enumerate(xs)]
    with rereading_outside():
        found = propagate(roots, grads, targets, retain_graph=True, create_graph=True, outside=stops)
    return [grad for _, grad in found]


def _target(x: Tensor, position: int) -> Edge:
    if not x.dtype.is_floating_point:
        raise DTypeError(f"gradients are taken with respect to floating-point nodes, and xs[{position}] is {x.dtype}")
    edge = edge_of(x)
    if edge is None:
        raise AutogradError(
            f"the uses of xs[{position}] were not recorded; call requires_grad_() on it before using it"
        )
    return edge
