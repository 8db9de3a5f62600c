"""Walking the tape backward."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from rushlight._core.errors import AutogradError
from rushlight._core.interpreters import using
from rushlight._core.layout import Layout
from rushlight._core.tensor import Tensor
from rushlight.autograd._nodes import Edge, GraphNode

Key = tuple[int, int]
"""An edge by identity, since `==` on a leaf would compare its elements."""


def key_of(edge: Edge) -> Key:
    return id(edge[0]), edge[1]


def layout_at(edge: Edge) -> Layout:
    target, index = edge
    return target._layout if isinstance(target, Tensor) else target._layouts[index]


def reachable(roots: Sequence[Edge], since: int = 0) -> tuple[list[GraphNode], list[Edge]]:
    """The nodes from sequence number `since` on that the roots lead to, oldest first, and the edges that leave them."""
    nodes: set[GraphNode] = set()
    boundary: dict[Key, Edge] = {}
    pending = list(reversed(roots))
    while pending:
        edge = pending.pop()
        target = edge[0]
        if isinstance(target, Tensor) or target._sequence < since:
            boundary.setdefault(key_of(edge), edge)
        elif target not in nodes:
            nodes.add(target)
            pending.extend(reversed(target._edges))
    return sorted(nodes, key=lambda node: node._sequence), list(boundary.values())


def propagate(
    roots: Sequence[Edge],
    grads: Sequence[Tensor],
    targets: Sequence[Edge] | None,
    *,
    retain_graph: bool,
    create_graph: bool,
    since: int = 0,
) -> list[tuple[Edge, Tensor | None]]:
    """The gradient at each target, by default at every leaf. Nodes older than `since` are not entered."""
    nodes, boundary = reachable(roots, since)
    if targets is None:
        targets = [edge for edge in boundary if isinstance(edge[0], Tensor) and edge[0]._requires_grad]
    wanted = set(map(key_of, targets))
    sums: dict[Key, Tensor] = {}

    def deliver(edge: Edge, grad: Tensor, sender: GraphNode | None) -> None:
        key, grad = key_of(edge), _fitted(grad, layout_at(edge), sender)
        sums[key] = sums[key] + grad if key in sums else grad

    with using(grad_enabled=create_graph):
        for root, grad in zip(roots, grads, strict=True):
            deliver(root, grad, None)
        for node, needs in reversed(_needed(nodes, wanted)):
            keys = [(id(node), index) for index in range(len(node._layouts))]
            arrived = [sums.get(key) if key in wanted else sums.pop(key, None) for key in keys]
            if any(grad is not None for grad in arrived):
                for edge, needed, sent in zip(node._edges, needs, node._backward(arrived, needs), strict=True):
                    if needed and sent is not None:
                        deliver(edge, sent, node)
            if not retain_graph:
                node.release()
    return [(edge, sums.get(key_of(edge))) for edge in targets]


def _needed(nodes: Sequence[GraphNode], wanted: Collection[Key]) -> list[tuple[GraphNode, list[bool]]]:
    """The nodes that lead to a wanted edge, and which of their edges do."""
    useful: set[int] = set()
    found = []
    for node in nodes:
        needs = [id(target) in useful or (id(target), index) in wanted for target, index in node._edges]
        if any(needs):
            useful.add(id(node))
            found.append((node, needs))
    return found


def _fitted(grad: Any, layout: Layout, sender: GraphNode | None) -> Tensor:
    """Undo broadcasting and promotion."""
    shape = grad._layout.shape
    if shape != layout.shape:
        trailing = zip(reversed(layout.shape), reversed(shape), strict=False)
        if len(shape) < layout.ndim or any(wanted not in (1, size) for wanted, size in trailing):
            source = sender.name() if sender else "the caller"
            raise AutogradError(f"{source} gave a gradient of shape {shape} for a tensor of shape {layout.shape}")
        grad = grad.sum_to_size(layout.shape)
    return grad if grad._layout.dtype is layout.dtype else grad.to(layout.dtype)
