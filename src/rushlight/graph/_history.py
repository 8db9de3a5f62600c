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
from rushlight.autograd._engine import Key, key_of, propagate, reachable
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


UNRECORDED = (
    "a tensor that a graph reads or is fed needs a gradient, and its uses were not recorded; call requires_grad_() on "
    "it, or on the node that it is fed for, before building the graph"
)


class _Backward(NamedTuple):
    history: History
    seeds: list[Value]
    given: Presence  # of the seeds
    presence: Presence


class History:
    """What the outputs of a `computation`, the nodes `fetched`, depend on. `fed` has the node of each feed.

    It ends where the graph's tape meets an older one. With `ends`, it goes on to those tensors and to leaves.
    """

    def __init__(
        self,
        recorder: GraphRecorder,
        computation: Computation,
        fetched: Sequence[Tensor],
        fed: Mapping[Value, Tensor],
        ends: Mapping[Key, Tensor] | None = None,
    ) -> None:
        self.computation, self.recorder, self._fetched, self._fed = computation, recorder, fetched, fed
        self._ends, self._since = ends, recorder.since if ends is None else 0
        self._outside = recorder.outside if ends is None else {each._node for each in ends.values()}
        with recorder.unlisted():
            self._roots = list(map(edge_of, fetched))
            self._inner = edges_of(fed)
        self._stops: set[Any] = {*self._outside}
        self._stops.update(edge[0] for edge in self._inner.values() if isinstance(edge[0], GraphNode))
        nodes, boundary = reachable([root for root in self._roots if root], self._since, self._stops)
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
        return target._sequence < self._since or target in self._outside

    def to_tensors(self) -> History:
        """The history that ends at the ordinary tensors which the graph reads, and not at their views."""
        tensors = (each.tensor() for source in self.computation.outside for each in source.readings.values())
        ends = {key_of(edge): each for each in tensors if each is not None and each._node and (edge := edge_of(each))}
        return History(self.recorder, self.computation, self._fetched, self._fed, ends)

    def targets(self) -> list[tuple[Value | Tensor, Edge | None]]:
        """After `to_tensors`: each feed and tensor that may have a gradient, with its edge if that was recorded."""
        ends: Any = self._ends
        fed = [(value, edge) for value, edge in self._inner.items() if key_of(edge) in self._bits]
        outer = [(edge[0] if isinstance(edge[0], Tensor) else ends.get(key_of(edge)), edge) for edge in self._outer]
        untracked = [(each, None) for each in self.computation.untracked() if each.dtype._is_inexact]
        return [pair for pair in (*fed, *outer, *untracked) if pair[0] is not None]

    def reached(self) -> list[set[Key]]:
        """For each output, the edges that its gradient goes to."""
        return [{key for key, bit in self._bits.items() if reach & bit} for reach in self._reach]

    def has_root(self, output: int) -> bool:
        return self._roots[output] is not None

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
        with self.recorder.lock:
            if key not in self._backwards:
                self._backwards[key] = self.backward(seeded, targets)
        history, seeds, _, presence = self._backwards[key]
        for source in history.computation.outside:
            if kept.versions.get(source, source.whole._version) != source.whole._version:
                raise AutogradError(
                    f"a {source.value.type} tensor that the graph {self.recorder.graph.name!r} read has been modified "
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

    def backward(self, seeded: Sequence[int], targets: Sequence[Edge], may_be_absent: bool = False) -> _Backward:
        """Add the pass from some outputs to some edges. If their gradients `may_be_absent`, each comes with a flag."""
        recorder, forward, creates_graph = self.recorder, self.computation, thread.grad_enabled
        if self._is_cut:
            raise UnsupportedError("gradients cannot pass an op of which only some results are fed; feed them all")
        roots: list[Any] = [self._roots[at] for at in seeded]
        with recorder.unlisted(), rereading_outside(), using(tracer=recorder, grad_enabled=creates_graph):
            taken = Presence.unknown(len(roots)) if may_be_absent else Presence.of([self._fetched[at] for at in seeded])
            seeds = list(map(recorder.parameter, taken.types(list(map(layout_at, roots)))))
            given_grads: Any = taken.unpacked([seed.leaf for seed in seeds])
            found = propagate(
                roots,
                given_grads,
                targets,
                retain_graph=True,
                create_graph=creates_graph,
                since=self._since,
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
        history = History(recorder, computation, outputs, fed, self._ends)
        return _Backward(history, [seed.value for seed in seeds], taken, presence)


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
            raise AutogradError(UNRECORDED)
        found = iter(self._history.gradients(grads, [each for each in targets if each], self._kept))
        return [next(found) if needed else None for needed in needs]

    def release(self) -> None:
        super().release()
        self._kept = None
