"""A pass for the usual layers of a convolutional network: a convolution, a ReLU and max pooling."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._core.interpreters import Arguments
from rushlight._ir.graph import Graph, Node, Value
from rushlight._ir.passes import keep, rewrite
from rushlight._ops.nn.activations import _relu_backward
from rushlight._ops.nn.sliding_windows import _window_max, _window_spread


def with_pooled_masks(graph: Graph) -> Graph:
    """Apply a ReLU's derivative before that of the max pooling after it.

    Only the maxima get a gradient, so they tell all that is needed, and the larger input need not be kept.
    """
    if not any(node.op is _window_spread for node in graph.nodes):
        return graph
    return rewrite(graph, _mask_first, with_pooled_masks)


def _mask_first(new: Graph, node: Node, args: Arguments) -> Sequence[Value]:
    spread = args[0].node if node.op is _relu_backward else None
    if spread is None or spread.op is not _window_spread:
        return keep(new, node, args)
    grad, places, grid = spread.args
    pool = places.node if places is not None else None
    if pool is None or pool.op is not _window_max or pool.args[0] is not args[1] or pool.args[1] != grid:
        return keep(new, node, args)
    masked = new.add(_relu_backward, grad, pool.results[0], at=node.location)
    return new.append_like(spread, (masked, places, grid))
