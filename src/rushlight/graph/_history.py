"""The history of a run's results, which leads to the tensors that were fed and to those that the graph reads.

The graph has a tape of its own, from when it was built. The first backward pass adds that tape's derivative to the
graph, as unlisted nodes. Each pass then runs those, with as much of the forward run again as they need.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from rushlight._core.errors import AutogradError, UnsupportedError
from rushlight._core.interpreters import thread, using
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor, holding
from rushlight._ir.graph import Value
from rushlight.autograd._conditional import Presence, settled
from rushlight.autograd._engine import key_of, propagate, reachable
from rushlight.autograd._nodes import Edge, Gradients, GraphNode, attach, layout_at
from rushlight.autograd._tape import edge_of
from rushlight.autograd._watching import rereading_outside
from rushlight.graph import _effects
from rushlight.graph._computations import Computation, Run, needed_calls
from rushlight.graph._recording import GraphRecorder
from rushlight.graph._sources import Outside
from rushlight.graph._store import VariableStore
from rushlight.graph._values import as_array

Edges = Mapping[Value, Edge]
"""Where the gradient of each fed value goes, if it has one."""
Versions = Mapping[Outside, int]


def edges_of(given: Mapping[Value, Any]) -> Edges:
    return {value: edge for value, each in given.items() if isinstance(each, Tensor) and (edge := edge_of(each))}


class _Backward(NamedTuple):
    history: History
    seeds: list[Value]
    presence: Presence


class History:
    """What the outputs of a `computation`, the nodes `fetched`, depend on. `fed` has the node of each feed."""

    def __init__(
        self, recorder: GraphRecorder, computation: Computation, fetched: Sequence[Tensor], fed: Mapping[Value, Tensor]
    ) -> None:
        self.computation, self._recorder, self._fed = computation, recorder, fed
        with recorder.unlisted():
            self._roots = list(map(edge_of, fetched))
            self._inner = edges_of(fed)
        self._stops = {*recorder.outside, *(edge[0] for edge in self._inner.values() if isinstance(edge[0], GraphNode))}
        nodes, boundary = reachable([root for root in self._roots if root], recorder.since, self._stops)
        bits = {key_of(edge): 1 << at for at, edge in enumerate(boundary)}
        below: dict[int, int] = {}

        def reach(edge: Edge) -> int:
            return bits.get(key_of(edge)) or below[id(edge[0])]

        for node in nodes:
            below[id(node)] = functools.reduce(operator.or_, map(reach, node._edges), 0)
        self._bits, self._reach = bits, [reach(root) if root else 0 for root in self._roots]
        self._outer = [edge for edge in boundary if self._is_outer(edge[0])]
        inner = set(map(key_of, self._inner.values()))
        self._is_cut = any(
            isinstance(target, GraphNode) and not self._is_outer(target) and (id(target), at) not in inner
            for target, at in boundary
        )
        self._backwards: dict[Hashable, _Backward] = {}

    def _is_outer(self, target: Any) -> bool:
        if isinstance(target, Tensor):
            return target._storage.owner is None
        return target._sequence < self._recorder.since or target in self._recorder.outside

    def links(self, edges: Edges) -> list[tuple[Edge | None, Edge]]:
        """Pairs of an edge of the graph's own tape, or None if that did not follow the tensor, and one from outside."""
        pairs: list[tuple[Edge | None, Edge]] = [(self._inner.get(value), edge) for value, edge in edges.items()]
        pairs += [(edge, edge) for edge in self._outer if not isinstance(edge[0], Tensor) or edge[0]._requires_grad]
        pairs += [(None, edge) for tensor in self.computation.untracked() if (edge := edge_of(tensor))]
        return [(own, edge) for own, edge in pairs if own is None or key_of(own) in self._bits]

    def results(self, run: Run, edges: Edges, store: VariableStore, versions: Versions | None = None) -> list[Tensor]:
        """The run's outputs, on the tape if they depend on anything that requires a gradient."""
        results, pairs = list(map(holding, run.outputs)), self.links(edges)
        if not pairs:
            return results
        wanted = functools.reduce(operator.or_, (-1 if own is None else self._bits[key_of(own)] for own, _ in pairs))
        if versions is None:
            versions = {source: source.whole._version for source in self.computation.outside}
            run.known.update({value: run.known[value].copy() for value in self._fed if value in run.known})
        node = GraphBackward(self, pairs, [each._layout for each in results], _Kept(run.known, edges, versions, store))
        for at, (result, reach) in enumerate(zip(results, self._reach, strict=True)):
            if result.dtype._is_inexact and (wanted == -1 or reach & wanted):
                attach(result, node, at)
        return results

    def gradients(self, grads: Gradients, targets: Sequence[Edge], kept: _Kept) -> Gradients:
        """From a gradient or None for each result, to one for each of these edges of the graph's own tape."""
        seeded = [at for at, grad in enumerate(grads) if grad is not None and self._roots[at]]
        key = tuple(seeded), tuple(map(key_of, targets)), thread.grad_enabled
        with self._recorder.lock:
            if key not in self._backwards:
                self._backwards[key] = self._backward(seeded, targets)
        history, seeds, presence = self._backwards[key]
        for source in history.computation.outside:
            if kept.versions.get(source, source.whole._version) != source.whole._version:
                raise AutogradError(
                    f"a {source.value.type} tensor that the graph {self._recorder.graph.name!r} read has been modified "
                    "by an inplace operation, and its backward pass needs it"
                )
        given = {seed: grads[at] for seed, at in zip(seeds, seeded, strict=True)}
        feeds = kept.known | {seed: as_array(grad).copy() for seed, grad in given.items()}
        with history.computation.running(feeds, kept.store) as run:
            run.known.update(feeds)
        if thread.grad_enabled:
            found = history.results(run, {**kept.edges, **edges_of(given)}, kept.store, kept.versions)
        else:
            found = list(map(holding, run.outputs))
        return [settled(grad) for grad in presence.unpacked(found)]  # type: ignore[misc]

    def _backward(self, seeded: Sequence[int], targets: Sequence[Edge]) -> _Backward:
        recorder, forward, creates_graph = self._recorder, self.computation, thread.grad_enabled
        if self._is_cut:
            raise UnsupportedError("gradients cannot pass an op of which only some results are fed; feed them all")
        roots: list[Any] = [self._roots[at] for at in seeded]
        with recorder.unlisted(), rereading_outside(), using(tracer=recorder, grad_enabled=creates_graph):
            seeds = [recorder.parameter(layout_at(root)) for root in roots]
            found = propagate(
                roots,
                [seed.leaf for seed in seeds],
                targets,
                retain_graph=True,
                create_graph=creates_graph,
                since=recorder.since,
                outside=self._stops,
                keeps_flags=True,
            )
            presence = Presence.of(grads := [grad for _, grad in found])
            outputs = presence.packed(grads, list(map(layout_at, targets)))
            values = list(map(recorder.value_of, outputs))
        fed = {**self._fed, **{seed.value: seed.leaf for seed in seeds}}
        given = {*fed, *forward.given, *forward.kept}
        before = set(forward.nodes)
        needed = {node for call in needed_calls(recorder, values, given) for node in call} - before
        if any(node.op is _effects.assign for node in needed):
            raise UnsupportedError("a graph's backward pass cannot draw random numbers or assign to a variable")
        # Every assignment of the forward run is there, so that its draws and variables come out the same.
        needed.update(node for node in before if not _effects.happens_once(node))
        nodes = [node for node in recorder.graph.nodes if node in needed]
        computation = Computation(recorder, nodes, values, given, forward.placement, changes_state=False)
        return _Backward(History(recorder, computation, outputs, fed), [seed.value for seed in seeds], presence)


class _Kept(NamedTuple):
    """What a run leaves for its backward pass."""

    known: dict[Value, Array]
    edges: Edges
    versions: Versions
    store: VariableStore


class GraphBackward(GraphNode):
    """The backward pass of one run."""

    __slots__ = ("_history", "_kept", "_own")

    def __init__(
        self, history: History, pairs: Sequence[tuple[Edge | None, Edge]], layouts: Sequence[Any], kept: _Kept
    ) -> None:
        super().__init__([edge for _, edge in pairs], layouts)
        self._history, self._own = history, [own for own, _ in pairs]
        self._kept: _Kept | None = kept

    def _backward(self, grads: Gradients, needs: Sequence[bool]) -> Gradients:
        if self._kept is None:
            raise self._released_error()
        targets = [own for own, needed in zip(self._own, needs, strict=True) if needed]
        if not all(targets):
            raise AutogradError(
                "a tensor that a graph reads or is fed needs a gradient, and its uses were not recorded; call "
                "requires_grad_() on it, or on the node that it is fed for, before building the graph"
            )
        found = iter(self._history.gradients(grads, [each for each in targets if each], self._kept))
        return [next(found) if needed else None for needed in needs]

    def release(self) -> None:
        super().release()
        self._kept = None
