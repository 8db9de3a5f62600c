"""The level of `forward_ad`, and the tangents of gradients that are taken within it.

The tape lies below this level, so it has recorded each value y and each tangent y' as separate plain tensors. Second
derivatives are symmetric, so the tangent of the gradient of v·y is the gradient of v·y' + v'·y: one more backward pass.
"""

from __future__ import annotations

import collections
import weakref
from collections.abc import Sequence

from rushlight._core.errors import TransformError
from rushlight._core.interpreters import thread
from rushlight._core.tensor import Tensor
from rushlight.autograd._engine import Key, key_of, propagate, reachable
from rushlight.autograd._nodes import Edge, GraphNode
from rushlight.autograd._tape import edge_of
from rushlight.autograd._transforms.forward import Forward


class DualLevel(Forward):
    name = "dual_level"
    keeps_values = True

    def __init__(self) -> None:
        super().__init__()
        self._given_tangents: weakref.WeakSet[GraphNode] = weakref.WeakSet()  # constants, whatever they came from

    def given(self, primal: Tensor, tangent: Tensor) -> Tensor:
        """The dual has a node of its own, so that its gradient leaves out the primal's other uses."""
        dual = super().given(primal.view_as(primal), tangent)
        if (node := self.tangent(dual)._node) is not None:
            self._given_tangents.add(node)
        return dual

    def gradient_tangents(
        self, outputs: Sequence[Tensor], seeds: Sequence[Tensor], inputs: Sequence[Tensor], create_graph: bool
    ) -> dict[Key, Tensor | None]:
        """By the edge of each input. This runs below the level, and frees nothing of the tape."""
        terms = [(self.tangent(y), self.inner(v)) for y, v in zip(outputs, seeds, strict=True) if self.varies(y)]
        terms += [(self.inner(y), self.tangent(v)) for y, v in zip(outputs, seeds, strict=True) if self.varies(v)]
        seeded = [(root, seed) for tensor, seed in terms if (root := edge_of(tensor)) is not None]
        roots, grads = [root for root, _ in seeded], [seed for _, seed in seeded]
        nodes, leaves = reachable([edge for each in outputs if (edge := edge_of(self.inner(each))) is not None])
        watchers = [hooks for node in nodes if node._hooks for hooks in node._hooks.values()]
        if any(hooks and hooks.before for hooks in (*watchers, *(leaf._hooks for leaf, _ in leaves))):
            raise TransformError(
                "inside dual_level, a backward pass cannot go through a hook; use func.jvp of func.grad"
            )

        # An input's own tangent may have been computed from it, as exp's is, so its pass stops short of that.
        by_start: dict[int, list[Edge]] = collections.defaultdict(list)
        for each in inputs:
            own = edge_of(self.tangent(each)) if self.varies(each) else None
            is_computed = own is not None and own[0] not in self._given_tangents
            if (edge := edge_of(self.inner(each))) is not None:
                by_start[own[0]._sequence + 1 if own and is_computed else 0].append(edge)
        return {
            key_of(edge): tangent
            for since, targets in by_start.items()
            for edge, tangent in propagate(
                roots,
                grads,
                targets,
                retain_graph=True,
                create_graph=create_graph,
                since=since,
                outside=self._given_tangents,
            )
        }


def current_dual_level() -> DualLevel | None:
    return next((level for level in thread.transforms if isinstance(level, DualLevel)), None)
