"""Running the parts of a graph that are asked for."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from rushlight._backends.cache import ExecutableCache
from rushlight._backends.placement import Placement
from rushlight._backends.registry import Choice, parse_device, ranked
from rushlight._core import pytree
from rushlight._core.device import Device
from rushlight._core.errors import ArgumentError, AutogradError, CaptureError, DTypeError, ShapeError, ValueRangeError
from rushlight._core.interpreters import thread, using
from rushlight._core.mutation import check_writable
from rushlight._core.op import quietly
from rushlight._core.promotion import can_cast
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor, holding
from rushlight._ir.graph import Value
from rushlight.graph._computations import Computation, as_fetch, needed_calls
from rushlight.graph._graph import Graph
from rushlight.graph._history import History, edges_of
from rushlight.graph._partial import Residue, Split
from rushlight.graph._sources import Variable, described
from rushlight.graph._store import VariableStore
from rushlight.graph._values import as_array, as_dtype, fitted_array, is_node

_T = TypeVar("_T")


class Session:
    """Runs any of a graph's nodes, with the variables in `store`, by default the graph's own.

    The graph stays open to new nodes. `evaluator` and `device` mean what they do in `Graph.compile`.
    """

    def __init__(
        self,
        graph: Graph,
        store: VariableStore | None = None,
        *,
        evaluator: Choice = None,
        device: str | Device | None = None,
    ) -> None:
        if not isinstance(graph, Graph) or graph._recorder.parent is not None:
            raise ArgumentError("a session runs a Graph that is not a subgraph")
        if store is not None and not isinstance(store, VariableStore):
            raise ArgumentError(f"store must be a VariableStore, got {type(store).__name__}")
        self.graph = graph
        self.store = graph.store if store is None else store
        self.device = graph.device if device is None else parse_device(device)
        self.compiles = 0
        """How many plans this session has made."""
        chosen = ranked(evaluator)  # so that a class is instantiated once, and a bad name raises now
        self._choice = chosen if isinstance(evaluator, (list, tuple)) else evaluator and chosen[0]
        self._recorder = graph._recorder
        self._plans: ExecutableCache[Any] = ExecutableCache()
        for source in self._recorder.sources.values():
            if isinstance(source, Variable):
                self.store._arrays.setdefault(source.name, source.initial)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Free the plans."""
        with self._recorder.lock:
            self._plans.clear()

    def run(self, fetches: Any, feed: Mapping[Any, Any] | None = None, *, out: Any = None, retain: Any = ()) -> Any:
        """`fetches` with a tensor in place of each node, from one run of only the nodes that they need.

        `fetches` is a node, a plain value, a function of no arguments that gives more fetches, or lists, tuples and
        dicts of these. `feed` gives values for nodes, or for arguments by name. `out` has the structure of the result,
        with an array or a tensor to write each result into, or None. What depends on a node in `retain` comes back as
        a new node, in which all else is constant.
        """
        leaves, structure = pytree.flatten(_resolved(fetches))
        leaves = [as_fetch(self._recorder, leaf) for leaf in leaves]
        places = [at for at, leaf in enumerate(leaves) if is_node(leaf)]
        nodes = [leaves[at] for at in places]
        retained = [retain] if isinstance(retain, Tensor) else list(retain or ())
        if feed is not None and not isinstance(feed, Mapping):
            raise ArgumentError(f"feed must be a dict from nodes or names to values, got {type(feed).__name__}")
        fed, feeds = self._feeds(feed or {})
        if retained and out is not None:
            raise ArgumentError("out= cannot hold the nodes that retain= gives")
        if retained:
            for at, result in zip(
                places, self._run_partly(nodes, retained, [node for node, _ in fed.values()], feeds), strict=True
            ):
                leaves[at] = result
            return pytree.unflatten(structure, leaves)

        buffers = [None] * len(leaves) if out is None else _buffers(structure, out)
        wanted = tuple(map(self._recorder.value_of, nodes))

        def plan(placement: Placement) -> History:
            calls = needed_calls(self._recorder, wanted, feeds)
            computation = Computation(
                self._recorder, [node for call in calls for node in call], wanted, feeds, placement
            )
            return History(self._recorder, computation, nodes, {value: node for value, (node, _) in fed.items()})

        history, records = (
            self._planned((wanted, frozenset(feeds), *map(_tape_key, nodes)), plan),
            thread.grad_enabled,
        )
        edges = edges_of({value: given for value, (_, given) in fed.items()}) if records else {}
        is_final = out is None and not (records and history.links(edges))
        with history.computation.running(feeds, self.store, is_final) as run, using(grad_enabled=records):
            tensors = history.results(run, edges, self.store) if records else list(map(holding, run.outputs))
            for at, result in zip(places, tensors, strict=True):
                leaves[at] = result
            _write(leaves, buffers)
        return pytree.unflatten(
            structure, [leaf if own is None else own for leaf, own in zip(leaves, buffers, strict=True)]
        )

    def _run_partly(
        self, nodes: Sequence[Any], retained: Sequence[Any], fed: Sequence[Tensor], feeds: Mapping[Value, Array]
    ) -> list[Tensor]:
        retained = list({self._replaceable(each, "retained"): each for each in retained}.values())
        outputs, kept = (tuple(map(self._recorder.value_of, each)) for each in (nodes, retained))
        feeds = {value: array for value, array in feeds.items() if value not in kept}
        split = self._planned(
            (outputs, frozenset(feeds), kept),
            lambda placement: Split(self._recorder, outputs, kept, list(feeds), placement),
        )
        with split.computation.running(feeds, self.store) as run:
            known = dict(zip(split.known, run.outputs, strict=True))
        symbolic = [
            node for node, value in zip(nodes, outputs, strict=True) if value not in known and value not in kept
        ]
        with self._recorder.lock:
            residues = iter(Residue(self._recorder, retained, fed, known).of(symbolic))
        return [
            holding(known[value].copy()) if value in known else node if value in kept else next(residues)
            for node, value in zip(nodes, outputs, strict=True)
        ]

    def _planned(self, key: Hashable, plan: Callable[[Placement], _T]) -> _T:
        with self._recorder.lock:
            if (planned := self._plans.get(key)) is None:
                planned = self._plans.put(key, plan(Placement(self.device, self._choice)))
                self.compiles += 1
            return planned

    def _feeds(self, feed: Mapping[Any, Any]) -> tuple[dict[Value, tuple[Tensor, Any]], dict[Value, Array]]:
        """For each fed value, its node with what was given for it, and then the array."""
        nodes, feeds = {}, {}
        for key, given in feed.items():
            node = self.graph._argument_named(key).node if isinstance(key, str) else key
            value = self._replaceable(node, "fed")
            nodes[value] = node, given
            feeds[value] = fitted_array(given, value.type, described(self._recorder.sources.get(value), value))
        return nodes, feeds

    def _replaceable(self, node: Any, verb: str) -> Value:
        """The value that all the node's users read. Those of a view read its base instead."""
        if not is_node(node):
            raise ArgumentError(f"only a node can be {verb}, got {type(node).__name__}")
        value = self._recorder.value_of(node)
        if node._view is not None or value is not self._recorder.cell_of(node).value:
            raise CaptureError(f"a view of another node cannot be {verb}; build on its clone() and use that")
        return self.graph._declared.get(node, value)


def _tape_key(node: Tensor) -> Hashable:
    """Nodes of one value may differ in history, as `detach` makes them."""
    view = node._view
    if view is not None and node.requires_grad:  # each view has a history of its own, which only leads to its base's
        return _tape_key(view.base), view.tracked
    return node._requires_grad, node._node, node._output_index if node._node else 0


def _resolved(fetches: Any) -> Any:
    return pytree.tree_map(lambda leaf: _resolved(leaf()) if callable(leaf) else leaf, fetches)


def _buffers(structure: pytree.Spec, out: Any) -> list[Any]:
    """A buffer or None for each leaf of the fetches."""
    if structure is None:
        if out is not None and not isinstance(out, (np.ndarray, Tensor)):
            raise ArgumentError(f"out= must hold NumPy arrays, tensors or None, got {type(out).__name__}")
        if isinstance(out, Tensor) and out.requires_grad and thread.grad_enabled:
            raise AutogradError("out= does not record gradients, and a buffer requires them")
        return [out]
    _, keys, children = structure
    if out is None:
        parts = [None] * len(children)
    elif keys is not None and isinstance(out, Mapping) and set(out) <= set(keys):
        parts = [out.get(key) for key in keys]
    elif keys is None and isinstance(out, (list, tuple)) and len(out) == len(children):
        parts = list(out)
    else:
        raise ArgumentError("out= must have the same structure as the fetches")
    return [buffer for child, part in zip(children, parts, strict=True) for buffer in _buffers(child, part)]


def _write(results: Sequence[Any], buffers: Sequence[Any]) -> None:
    """Fill all the buffers or, if one does not fit, none."""
    copies = []
    for result, buffer in zip(results, buffers, strict=True):
        if buffer is None:
            continue
        if isinstance(buffer, Tensor):
            check_writable(buffer._layout)
            buffer._storage.wait()
        source, target = as_array(result), buffer._elements("out=") if isinstance(buffer, Tensor) else buffer
        if target.shape != source.shape:
            raise ShapeError(f"a buffer in out= must have shape {source.shape}, got {target.shape}")
        if not can_cast(as_dtype(source.dtype), as_dtype(target.dtype)):
            raise DTypeError(f"a result of {source.dtype} cannot be stored in a buffer of {target.dtype}")
        if not target.flags.writeable:
            raise ValueRangeError("a buffer in out= is read-only")
        copies.append((buffer, target, source))
    for buffer, target, source in copies:
        quietly(np.copyto, target, source, "unsafe")
        if isinstance(buffer, Tensor):
            buffer._version_counter[0] += 1
