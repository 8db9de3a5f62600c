"""The tracer behind a graph that is built by hand.

Unlike a traced function, such a graph is run in parts. So it remembers which nodes each of the user's calls made: a
check, a print or a change of state runs just when something else from the same call is needed.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rushlight._core import dtypes, generator
from rushlight._core.conjugation import origin
from rushlight._core.errors import CaptureError
from rushlight._core.interpreters import Arguments, plainly, using
from rushlight._core.layout import layout
from rushlight._core.location import user_frame
from rushlight._core.op import KernelOp, Op
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor
from rushlight._ir import control
from rushlight._ir.graph import Graph, Node, Value
from rushlight._ir.primitives import full
from rushlight._tracing.subgraph import SubgraphTracer
from rushlight._tracing.tracer import Cell
from rushlight.graph import _effects
from rushlight.graph._sizes import GraphSizes
from rushlight.graph._sources import Outside, Source, State, Variable
from rushlight.graph._stages import sized_as


class GraphRecorder(SubgraphTracer):
    """Records one graph or subgraph, and refuses at once what could not run in it."""

    def __init__(self, name: str, parent: GraphRecorder | None) -> None:
        super().__init__(name)
        self.parent = parent
        self.root: GraphRecorder = self if parent is None else parent.root
        self.sizes: GraphSizes = GraphSizes() if parent is None else parent.sizes
        self.frozen = False
        self.sources: dict[Value, Source] = {}
        self.lock = threading.RLock()  # running a graph adds nodes to it, for reading views
        self.hidden: set[Value | Node] = set()  # the parameters and nodes that only backward passes use
        self._call_starts = [0]
        self._call_site: Hashable = None
        self._is_whole = False
        self._states: dict[Storage, tuple[Tensor, State]] = {}  # that ops write in place, even from subgraphs
        self._holders: dict[Variable, Tensor] = {}
        self._views: dict[Hashable, Value] = {}
        self._size_nodes: dict[Hashable, Tensor] = {}

    def is_within(self, other: Any) -> bool:
        return self is other or (self.parent is not None and self.parent.is_within(other))

    def check_open(self) -> None:
        if self.root.frozen:
            raise CaptureError(
                f"the graph {self.root.graph.name!r} is compiled, so it is frozen and takes no more nodes"
            )
        if self.closed:
            raise CaptureError(
                f"the subgraph {self.graph.name!r} is finished, so it takes no more nodes and its own cannot be used; "
                "call it and use what it returns"
            )

    def apply(self, op: Op, args: Arguments) -> Any:
        self.check_open()
        if op.is_view:
            return super().apply(op, args)
        frame = user_frame()
        site = frame and (frame.f_code, frame.f_lasti)
        if site != self._call_site:
            self._end_call()
            self._call_site = site
        if self._holders and _loops(op, args):
            self._check_not_stale(op.tensors(args))
        if isinstance(op, KernelOp) and op.partial_infer is not None:
            return self._found(op, args)
        if not op.mutates:
            return super().apply(op, args)
        self._check_writable(args[0])
        with using(tracer=self):
            return super().apply(op, args)

    def _found(self, op: KernelOp, args: Arguments) -> Tensor:
        """The result of an op whose shape depends on values, with a new symbol for each such size."""
        assert op.partial_infer is not None
        shape, dtype = op.partial_infer(*args)
        symbols = {at: self.sizes.unnamed(size) for at, size in enumerate(shape) if size is None or type(size) is range}
        found = layout(tuple([symbols.get(at, size) for at, size in enumerate(shape)]), dtype)
        self._location = self._locate()
        (value,) = self._record(op, args, (found,))
        self.sizes.finders |= dict.fromkeys(symbols.values(), None if self.parent else value.node)
        if self.parent:  # a node that may fail is kept, even if only its sizes are used
            value = self._add(sized_as, value, found.shape)
        return self.placeholder(value, found)

    def node_for(self, size: Any) -> Tensor:
        """A node of int64 with a size's value. It is the same each time, so it can be a key."""
        with self.unlisted(), using(tracer=self):
            if size not in self._size_nodes:
                self._size_nodes[size] = full((), self.sizes.declared(size, ""), dtypes.int64)
            return self._size_nodes[size]

    def _check_not_stale(self, operands: Sequence[Tensor]) -> None:
        """A variable's node keeps its first value, which a loop that assigns to it would take for the current one."""
        values = {self.cell_of(operand).value for operand in operands}
        for variable, holder in self._holders.items():
            if variable.value in values and self.cell_of(holder).value in values:
                raise CaptureError(
                    f"a loop that assigns to the variable {variable.name!r} cannot also use its node, which keeps the "
                    "value from the start of the run; carry the result of the assignment in the loop's state"
                )

    def holder(self, variable: Variable, needed: bool) -> Tensor | None:
        """The tensor through which a variable is assigned, from the time that a subgraph has `needed` one."""
        if needed and variable not in self._holders:
            with self.one_call():
                value = self._add(_effects.latest, variable.value, variable)
            holder = self._holders[variable] = self.placeholder(value, value.type)
            self._states[holder._storage] = holder, variable
        return self._holders.get(variable)

    def _check_writable(self, target: Tensor) -> None:
        if target._storage in self.root._states:
            return
        if target._storage.owner is not self and target._storage not in generator.STATES:
            raise CaptureError(
                f"the graph {self.graph.name!r} cannot change a tensor from outside it in place; "
                "make a new node, or assign to a variable"
            )
        cell = self.cells.get(origin(target._storage))
        if cell and cell.value in self._variable_values() and target._storage.owner is self:
            raise CaptureError("a variable cannot be changed in place; use assign, assign_add, assign_sub or minimize")

    def _variable_values(self) -> set[Value]:
        return {value for value, source in self.sources.items() if isinstance(source, Variable)}

    def capture(self, tensor: Tensor) -> Cell:
        owner: Any = tensor._storage.owner
        if owner is not None and not self.is_within(owner):
            raise CaptureError(
                f"a node of {owner.graph.name!r} cannot be used in {self.graph.name!r}, a different graph"
            )
        cell = super().capture(tensor)
        if self.parent is None:
            source = self.sources[cell.value] = Outside(
                self.captures[-1].whole, cell.value, self.readings.setdefault(origin(tensor._storage), {})
            )
            if tensor._storage in generator.STATES:
                self._states[tensor._storage] = source.whole, source
        return cell

    @contextmanager
    def one_call(self) -> Iterator[None]:
        """What is recorded within is apart from what comes before and after, even if one line makes it all."""
        self._end_call()
        try:
            yield
        finally:
            self._end_call()

    @contextmanager
    def whole_call(self) -> Iterator[None]:
        """`one_call`, which no call within divides, so that its assignments all happen or none does."""
        with self.one_call():
            self._is_whole = True
            try:
                yield
            finally:
                self._is_whole = False

    @contextmanager
    def unlisted(self) -> Iterator[None]:
        """A context for adding nodes of the library's own, even to a frozen graph. Printing it does not show them."""
        with self.lock, plainly(), self.one_call():
            graph, was_frozen, self.frozen = self.graph, self.frozen, False
            parameters, nodes = len(graph.parameters), len(graph.nodes)
            try:
                yield
            finally:
                self.frozen = was_frozen
                self.hidden.update(graph.parameters[parameters:], graph.nodes[nodes:])

    def _end_call(self) -> None:
        """A generator is state like a variable, so that a draw waits for only those earlier draws that are needed."""
        if self._is_whole:
            return
        changed = [pair for storage, pair in self._states.items() if self.cells[storage].written]
        for whole, state in changed:
            self.graph.append(_effects.assign, (self.read(whole), state), (), self._location)
        self._mark()
        for whole, state in changed:
            cell = self.cells[whole._storage]
            cell.value = self._add(_effects.latest, state.value, state)
            cell.layout, cell.written = whole._layout, False
        self._mark()
        self._call_site = None

    def _mark(self) -> None:
        if self._call_starts[-1] != len(self.graph.nodes):
            self._call_starts.append(len(self.graph.nodes))

    def calls(self) -> list[list[Node]]:
        """All the nodes in order, by the call that made them."""
        with self.lock:
            self._end_call()
            return [self.graph.nodes[start:stop] for start, stop in itertools.pairwise(self._call_starts)]

    def value_of(self, tensor: Any) -> Value:
        """What a node stands for now. It is the same each time, so it can be a key."""
        if not isinstance(tensor, Tensor):
            raise TypeError(f"expected a node of the graph {self.graph.name!r}, got {type(tensor).__name__}")
        owner: Any = tensor._storage.owner
        if owner is not None and owner is not self:
            raise CaptureError(
                f"this node belongs to {owner.graph.name!r}, not to the graph {self.graph.name!r} itself"
            )
        cell = self.cell_of(tensor)
        key = cell.value, cell.layout, tensor._layout, tensor._offset, origin(tensor._storage) is tensor._storage
        if key not in self._views:
            with self.lock, self.one_call():
                self._views[key] = self.read(tensor)
        return self._views[key]


def _loops(op: Op, args: Arguments) -> bool:
    inner = (node for arg in args if isinstance(arg, Graph) for node in arg.nodes)
    return op is control.while_ or any(node.anywhere(lambda each: each is control.while_) for node in inner)


class Default:
    """Stands for the graph of a `with` block. Every graph is newer, so it gets only the ops with no node as operand."""

    serial = -1
    eager = False

    def __init__(self, recorder: GraphRecorder) -> None:
        self.recorder = recorder

    def apply(self, op: Op, args: Arguments) -> Any:
        is_seeding = op.mutates and args[0]._storage in generator.STATES  # a draw would write a node
        return op.evaluate(args) if is_seeding else self.recorder.apply(op, args)
