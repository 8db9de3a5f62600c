"""Turning a traced call into a cache entry, or into the reason why it cannot be replayed."""

from __future__ import annotations

import collections
import enum
import operator
import weakref
from collections.abc import Callable, Container, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rushlight._core.layout import Shape
from rushlight._core.observers import ENGINE_CLASSES
from rushlight._core.tensor import Tensor
from rushlight._jit.dynamic.resizing import holds_sizes_of, is_symbolic, spelled
from rushlight._jit.dynamic.symbolic_call import SymbolicCall
from rushlight._jit.guards.check import Guard
from rushlight._jit.guards.executed import LISTING_ATTRIBUTES, Executed
from rushlight._jit.guards.objects import take_snapshot
from rushlight._jit.guards.param_groups import keys_used, private_groups
from rushlight._jit.guards.snapshot import Path, Place, Snapshot, key_of, tensor_state
from rushlight._jit.guards.unreached_functions import UnreachedFunctions
from rushlight._jit.guards.watcher import Watcher
from rushlight._jit.problems import NeedsPlainSizes, Unreplayable
from rushlight._jit.records import flatten
from rushlight._jit.replay.compiled_backward import CompileGraph
from rushlight._jit.replay.effects import has_moved
from rushlight._jit.replay.passed import Refill
from rushlight._jit.replay.replay import Replay
from rushlight._jit.replay.summaries import TraceSummary, find_escape
from rushlight._jit.replay.tracer import CallTracer, ScalarInput
from rushlight._jit.signatures import container_identities, describe, exact, is_same, value_key


class UnreplayableEffect(Unreplayable):
    """The call did something that a replay would not. It may have been once only, like filling a cache."""


@dataclass(eq=False, slots=True)
class CacheEntry:
    """A replay and its guard. It is used once a second trace has confirmed it, with the same `pins` as inputs."""

    guard: Guard
    replay: Replay
    summary: TraceSummary
    assigned: Container[Hashable]  # the keys of the places that a replay assigns to
    warnings: Sequence[Callable[[], None]]  # each issues one that the traced call showed
    identities: Hashable | None  # of the containers among the arguments, if the code can tell
    pins: Sequence[tuple[int, weakref.ref[Tensor]]] = ()
    is_confirmed: bool = False
    sizes: Shape = ()  # of the traced call's arguments
    runs: int = 0

    def has_identities_of(self, arguments: Any) -> bool:
        return container_identities(arguments, self.guard.watched.objects) == self.identities

    def is_trusted_with(self, inputs: Sequence[Tensor]) -> bool:
        for position, pin in self.pins:
            if inputs[position] is not pin():
                return False
        return self.is_confirmed


class TracedCall(NamedTuple):
    """A call that has been recorded."""

    result: Any
    tracer: CallTracer
    watcher: Watcher
    executed: Executed
    symbolic: SymbolicCall | None
    refills: list[Refill]
    identities: Hashable  # of the containers among the arguments, before the call

    @property
    def outputs(self) -> Any:
        return self.result, self.refills


class EntryBuilder:
    """Makes a function's cache entries. From one trace to the next, it learns which places hold changing tensors."""

    def __init__(self, compile_graph: CompileGraph) -> None:
        self.executed = Executed()  # by the latest trace
        self._unreached = UnreachedFunctions()
        self.latest_change: Path | None = None
        self._compile_graph = compile_graph
        self._varying: dict[Hashable, Any] = {}  # the keys of places, with their holders
        self._suspects: set[Hashable] = set()
        self._exempt: set[Hashable] = set()  # the places that the latest entry reads anew on each replay
        self._previous: Snapshot | None = None

    def snapshot(self, executed: Executed, roots: Sequence[tuple[str, Any]], is_steady: bool) -> Snapshot:
        """Take the state before a trace. A place that changed after replays went well may be a one-off."""
        self.latest_change = None
        if (previous := self._previous) is not None:
            for path, place, value in previous.changes():
                if place is not None and (place.key in previous.unread or _holds_other_tensors(place.value, value)):
                    self._suspect(place.key, place.row.holder, is_steady)
                elif place is None or place.key not in self._exempt:
                    self.latest_change = self.latest_change or path
            for tensor, state in previous.tensors.values():
                if tensor._storage is not state.storage and tensor._layout is state.layout:
                    self._suspect(key_of(tensor, "data"), tensor, is_steady)
        self._previous = previous = None
        self._previous = snapshot = self.current_state(executed, roots, self._varying)
        return snapshot

    def current_state(
        self, executed: Executed, roots: Sequence[tuple[str, Any]], varying: Container[Hashable]
    ) -> Snapshot:
        """The state as it is, with nothing learned from it."""
        return take_snapshot(executed, roots, varying, self._unreached)

    def forget(self, dropped: set[int]) -> None:
        """Let go of the objects with these ids."""
        self._varying = {key: holder for key, holder in list(self._varying.items()) if id(holder) not in dropped}
        previous = self._previous  # of which a tensor that is gone may have been replaced, as the next trace will learn
        if previous is not None and not dropped.isdisjoint(previous.subjects() - previous.tensors.keys()):
            self._previous = None

    def _suspect(self, key: Hashable, holder: Any, is_steady: bool) -> None:
        if key in self._suspects or not is_steady:
            self._varying[key] = holder
        self._suspects.add(key)

    def entry(
        self, trace: TracedCall, snapshot: Snapshot, summary: TraceSummary, assigned: dict[Hashable, Any]
    ) -> CacheEntry | None:
        """None if the call must be traced again with more hidden arguments.

        `assigned` has the plain values that the last call of this signature assigned, and is brought up to date.
        """
        tracer, result, mentions = trace.tracer, trace.result, [each.mentions for each in trace.executed.user_code]
        older = [*tracer.inputs, *(tensor for tensor, _ in snapshot.tensors.values())]
        if any(each.inspects_history for each in mentions) and any(tensor._node for tensor in older):
            location = trace.executed.line_naming(Path(None, "grad_fn"))
            raise Unreplayable("it can inspect the grad_fn of a tensor that existed before the call", location)
        assignments = self._assignments(snapshot, assigned)
        summary.constants = _constants([value for _, value in assignments])
        hidden = {each.place.key for each in snapshot.hidden if each.place is not None}
        rebound = [
            (place.key, place.row.holder)
            for place, value in assignments
            if place.key not in hidden and (_holds_other_tensors(place.value, value) or is_symbolic(value))
        ]
        externals = list(tracer.externals.values())
        fixed = [each for each in externals if each.source is each.tensor]
        rebound += [(key_of(each.tensor, "data"), each.tensor) for each in fixed if has_moved(each)]
        if any(key not in self._varying for key, _ in rebound):
            self._varying.update(rebound)
            return None
        if any(map(has_moved, fixed)):
            raise Unreplayable("it assigns to the .data of a tensor that no guard can reach")
        for key, (tensor, state) in snapshot.tensors.items():
            if key not in tracer.externals and tensor_state(tensor) != state:
                raise UnreplayableEffect("it changes a tensor that existed before the call, other than in its elements")

        stored = [trace.outputs, *(value for _, value in assignments)]
        for value in describe(stored).objects:
            if id(value) not in snapshot.objects and not isinstance(value, (Tensor, type, enum.Enum)):
                raise Unreplayable(
                    f"it returns a {type(value).__name__}, which a replay cannot rebuild; return its tensors"
                )
        changed = {place.key for place, _ in assignments}
        if reason := tracer.host_ops.conflict(snapshot, changed):
            raise UnreplayableEffect(reason)
        live = _live_scalars(trace, snapshot, changed)
        replay = Replay(
            tracer,
            result,
            [*assignments, *((None, each) for each in trace.refills)],
            live,
            snapshot,
            self._compile_graph,
            trace.symbolic,
        )
        if tracer.scope is not None:
            known = {
                *snapshot.objects,
                *tracer.externals,
                *map(id, [self._compile_graph, *snapshot.rows, *tracer.inputs]),
            }
            if holds_sizes_of(tracer.scope, replay, known):
                raise NeedsPlainSizes("it leaves a size where a replay cannot compute it")
        tracer.aliases.clear()
        tracer.selections.clear()
        kept = [*stored, *(each.tensor._grad for each in externals), *(each.tensor._storage for each in externals)]
        if escape := find_escape(tracer, kept, snapshot.objects):
            raise UnreplayableEffect(escape.reason, escape.location)
        exempt = self._exempt = {key_of(slot.mapping, slot.key) for slot in live}
        tensors = [(each.tensor, each.state) for each in fixed]
        written = {region.storage for region in tracer.regions if region.written and region.leader is None}
        choices = [*tracer.choices, *trace.watcher.choices.values(), *tracer.host_ops.choices(written)]
        patterns = () if trace.symbolic is None else trace.symbolic.patterns
        guard = Guard(snapshot, tensors, choices, exempt | (snapshot.unread & self._varying.keys()), patterns)
        can_tell = trace.refills or any(each.compares_identities for each in mentions)
        identities = (can_tell and trace.identities) or None
        return CacheEntry(guard, replay, summary, changed, trace.watcher.warnings, identities)

    def _assignments(self, snapshot: Snapshot, assigned: dict[Hashable, Any]) -> list[tuple[Place, Any]]:
        before, assignments = dict(assigned), []
        assigned.clear()
        for path, place, value in snapshot.changes():
            location = self.executed.line_naming(path)
            objects = describe(value).objects
            is_copied = type(value) is not tuple and id(value) in snapshot.objects and flatten(value)[1]
            if place is None or is_copied or any(id(each) not in snapshot.objects for each in objects):
                raise UnreplayableEffect(f"it changes {path}, which a replay would not do", location)
            if not describe(value).tensors and not is_symbolic(value):
                assigned[place.key] = value
                if place.key in before and is_same(before[place.key], place.value):
                    raise Unreplayable(f"it changes {path} on every call, which a replay would not do", location)
            assignments.append((place, value))
        return assignments


def _constants(values: Sequence[Any]) -> collections.Counter[Hashable]:
    return collections.Counter(spelled(value_key(value)) for value in values if exact(value))


def _live_scalars(trace: TracedCall, snapshot: Snapshot, changed: Container[Hashable]) -> list[ScalarInput]:
    """The settings that a replay can read anew. Other code may read or set the others at any point."""
    used = keys_used(trace.tracer.settings_readers)
    lists_attributes = trace.watcher.lists_attributes or LISTING_ATTRIBUTES & trace.executed.user_names.attributes
    private = set() if used is None or lists_attributes else private_groups(snapshot)
    return [
        slot
        for slot in trace.tracer.scalar_inputs
        if (id(slot.mapping) in private and slot.key not in (used or ()) and key_of(*slot[:2]) not in changed)
        or type(slot.mapping) in ENGINE_CLASSES  # which no guard looks inside
    ]


def _holds_other_tensors(old: Any, new: Any) -> bool:
    (olds, old_spec), (news, new_spec) = flatten(old), flatten(new)
    olds, news = ([leaf for leaf in leaves if isinstance(leaf, Tensor)] for leaves in (olds, news))
    return old_spec == new_spec and any(map(operator.is_not, olds, news))


def mismatch(entry: CacheEntry, trace: TracedCall, before: Snapshot) -> Unreplayable | None:
    """How a call that has just been recorded differs from what the entry would have done for it."""
    tracer = trace.tracer
    if tracer.problem is not None:
        return tracer.problem
    if tracer.assumptions != entry.summary.assumptions:  # the entry's own checks would have refused the call
        return None
    summary, changes = TraceSummary(tracer, trace.outputs), list(before.changes())
    for path, place, _ in changes:
        if place is None or place.key not in entry.assigned:
            return Unreplayable(f"it changes {path}, which a replay would not do", trace.executed.line_naming(path))
    summary.constants = _constants([value for _, _, value in changes])
    return summary.difference(entry.summary)
