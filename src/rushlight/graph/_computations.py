"""Running the part of a graph that some of its nodes need."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

from rushlight._backends.placement import Placement
from rushlight._core import observers
from rushlight._core.generator import loan_of
from rushlight._core.interpreters import plainly
from rushlight._core.locking import Loan, lock
from rushlight._core.sizes import Dim, symbols_in
from rushlight._core.storage import Array, flush_all
from rushlight._core.tensor import Tensor
from rushlight._ir.control import used_parameters
from rushlight._ir.graph import Graph, Node, Value, map_values
from rushlight._ir.passes import keep, prune
from rushlight._ir.primitives import window, write
from rushlight.graph import _effects
from rushlight.graph._recording import GraphRecorder
from rushlight.graph._sizes import Sizes
from rushlight.graph._sources import Outside, State, Variable, described
from rushlight.graph._stages import Runner, finds_sizes, has_stages
from rushlight.graph._store import VariableStore


def needed_calls(
    recorder: GraphRecorder, outputs: Sequence[Value], given: Collection[Value] = (), all_checks: bool = False
) -> list[list[Node]]:
    """The nodes to run, by call, for `outputs` when the `given` values need no computing."""
    needed, calls = set(outputs), []

    def is_wanted(node: Node) -> bool:
        if any(result in needed and result not in given for result in node.results):
            return True
        return all_checks and node.anywhere(_effects.is_explicit_check)

    for call in reversed(recorder.calls()):
        if any(map(is_wanted, call)):
            kept = []
            for node in reversed(call):
                if not node.results or is_wanted(node):
                    needed.update(node.operands)
                    kept.append(node)
            calls.append(kept[::-1])
    if finders := _finders([node for call in calls for node in call], given, recorder.sizes.finders):
        return needed_calls(recorder, [*outputs, *finders], given, all_checks)
    return calls[::-1]


def _finders(nodes: Sequence[Node], given: Collection[Value], finders: Mapping[Dim, Node | None]) -> list[Value]:
    """The values that some nodes need only for their sizes."""
    if not finders:
        return []
    sized = [*given, *(node.results[0] for node in nodes if finds_sizes(node))]
    known = {size for value in sized for size in value.shape if type(size) is Dim}
    lacking = frozenset().union(*[node.sizes for node in nodes]) - known
    return [finder.results[0] for symbol in lacking if (finder := finders.get(symbol))]


class Run(NamedTuple):
    outputs: list[Array]
    known: dict[Value, Array]  # what it read, and what ops with effects gave


class Computation:
    """Some of a graph's nodes, placed on evaluators. It gives `outputs`, and takes `given` values as they are fed."""

    def __init__(
        self,
        recorder: GraphRecorder,
        nodes: Sequence[Node],
        outputs: Sequence[Value],
        given: Collection[Value],
        placement: Placement,
        changes_state: bool = True,
    ) -> None:
        graph, copies = Graph(recorder.graph.name), dict[Value, Value]()
        assigned: dict[State, Value] = {}
        results: Sequence[Any]
        self.nodes, self.given, self.placement = nodes, set(given), placement
        self.kept = [value for node in nodes if _effects.happens_once(node) for value in node.results]
        self._sources, self._sizes = recorder.sources, recorder.sizes
        self.inputs: list[Value] = []

        def copy_of(value: Value) -> Value:
            if value not in copies:
                self.inputs.append(value)
                copies[value] = graph.parameter(value.type)
            return copies[value]

        for node in nodes:
            args = map_values(node.args, copy_of)
            if node.op is _effects.assign:
                assigned[args[1]] = args[0]
                continue
            results = [assigned.get(args[1], args[0])] if node.op is _effects.latest else keep(graph, node, args)
            copies.update(pair for pair in zip(node.results, results, strict=True) if pair[0] not in given)
        assigned = assigned if changes_state else {}
        graph.outputs = [*map(copy_of, (*outputs, *self.kept)), *assigned.values()]
        self.assigned, self._output_count = list(assigned), len(outputs)
        used = (self._sources.get(value) for value in itertools.compress(self.inputs, used_parameters(prune(graph))))
        self.outside = [each for each in used if isinstance(each, Outside) and not each.is_state]
        """The ordinary tensors that it reads."""
        patched = {
            at: state
            for at, state in enumerate(assigned, len(graph.outputs) - len(assigned))
            if isinstance(state, Variable) and _is_patched(graph.outputs[at], copies.get(state.value))
        }
        is_whole = not has_stages(graph, self._sizes)
        self._patched = [each for each in patched.values() if is_whole and each.value not in given]  # in place
        updates = {at: self.inputs.index(state.value) for at, state in patched.items() if state in self._patched}
        self.graph, self._run = graph, Runner(graph, self._sizes, placement, updates)
        if changes_state:  # a backward pass may only ever be inlined
            self._run.prepare()

    def untracked(self) -> list[Tensor]:
        """The tensors that it reads which required no gradient when the graph was built."""
        readings = (each for source in self.outside for each in source.readings.values() if not each.is_tracked)
        return [tensor for each in readings if (tensor := each.tensor()) is not None]

    @contextmanager
    def running(self, feeds: Mapping[Value, Array], store: VariableStore, is_final: bool = False) -> Iterator[Run]:
        """Gives what the run made. State changes only if the block that uses them succeeds too.

        If the run `is_final`, that block can neither fail nor keep what the run read, so variables need no copies.
        """
        observers.unreplayable("it runs a session")
        varying = {value: array for value, array in feeds.items() if self._sizes.symbols and symbols_in(value.shape)}
        sizes: Sizes = {}
        for value, array in varying.items():
            self._sizes.bind(sizes, value.shape, array.shape, described(self._sources.get(value), value))
        variables = [state for state in self.assigned if isinstance(state, Variable)]
        streams = [state for state in self.assigned if isinstance(state, Outside)]
        with store._lock if variables else nullcontext(), plainly(), _borrowed(streams) as loans:
            with store._lock:
                own = {variable.value: variable.writable(store, is_final) for variable in self._patched}
                inputs = {
                    each: feeds[each] if each in feeds else self._sources[each].read(store) for each in self.inputs
                }
                for variable in variables:
                    variable.check(store)
            inputs.update((state.value, loan.original) for state, loan in loans.items() if state.value in inputs)
            results = self._run(list((inputs | own).values()), sizes)
            rest = iter(results[self._output_count :])
            inputs.update(zip(self.kept, rest, strict=False))
            yield Run(results[: self._output_count], varying | inputs)
            for state, array in zip(self.assigned, rest, strict=True):
                if isinstance(state, Variable):
                    state.write(store, array)
                else:
                    loans[state].private[...] = array


def _is_patched(value: Value, original: Value | None) -> bool:
    """Whether the value is the original after writes to parts of it."""
    is_written = False
    while (node := value.node) is not None and (node.op.overwriting_kernel or node.op in (window, write)):
        value, is_written = node.args[0], is_written or not node.op.moves_only or node.op is write
    return is_written and value is original


@contextmanager
def _borrowed(streams: Sequence[Outside]) -> Iterator[dict[Outside, Loan]]:
    """Generators' states, out of other threads' reach. No lock is held, since a user's kernel may wait for one."""
    loans, succeeded = dict[Outside, Loan](), False
    if not streams:
        yield loans
        return
    try:
        with lock:
            loans.update((state, loan_of(state.whole._array)) for state in streams)
        yield loans
        succeeded = True
    finally:
        with lock:
            flush_all()
            for loan in loans.values():
                loan.end(succeeded)


def as_fetch(recorder: GraphRecorder, leaf: Any) -> Any:
    """A size that varies is fetched as a node is."""
    return recorder.node_for(leaf) if type(leaf) is Dim else leaf
