"""Turning a traced call into an entry that can be replayed, or into the reason why it cannot."""

from __future__ import annotations

import collections
import enum
import operator
import weakref
from collections.abc import Container, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from rushlight._core import pytree
from rushlight._core.tensor import Tensor
from rushlight._jit.effects import has_moved
from rushlight._jit.evidence import Evidence, find_escape
from rushlight._jit.guard import Guard
from rushlight._jit.places import Path, Place, Snapshot, key_of, tensor_state
from rushlight._jit.problems import Unreplayable
from rushlight._jit.recorder import Recorder, Slot
from rushlight._jit.replay import Replay
from rushlight._jit.segments import Accelerator
from rushlight._jit.signatures import describe, exact, is_same, value_key
from rushlight._jit.vocabulary import Vocabulary
from rushlight._jit.walk import take_snapshot


class Unsettled(Unreplayable):
    """The call did something that a replay would not. It may have been once only, like filling a cache."""


@dataclass(eq=False, slots=True)
class Entry:
    guard: Guard
    replay: Replay
    evidence: Evidence
    assigned: Container[Hashable]  # the keys of the places that a replay assigns to
    pins: Sequence[tuple[int, weakref.ref[Tensor]]] = ()
    is_confirmed: bool = False

    def is_trusted_with(self, inputs: Sequence[Tensor]) -> bool:
        for position, pin in self.pins:
            if inputs[position] is not pin():
                return False
        return self.is_confirmed


class Study:
    """What has been learned about a function's Python state, over all its traces."""

    def __init__(self, accelerate: Accelerator) -> None:
        self.vocabulary = Vocabulary()
        self.latest_change: Path | None = None
        self._accelerate = accelerate
        self._varying: dict[Hashable, Any] = {}  # the keys of places, with their holders
        self._suspects: set[Hashable] = set()
        self._exempt: set[Hashable] = set()  # the places that the latest entry reads afresh on each replay
        self._previous: Snapshot | None = None

    def snapshot(self, roots: Sequence[tuple[str, Any]], is_steady: bool) -> Snapshot:
        """Take the state before a trace. A place that changed after replays went well may be a one-off."""
        self.latest_change = None
        if (previous := self._previous) is not None:
            for change in previous.changes():
                if change.place is not None and _holds_other_tensors(change.place.value, change.value):
                    self._suspect(change.place.key, change.place.holder, is_steady)
                elif change.place is None or change.place.key not in self._exempt:
                    self.latest_change = self.latest_change or change.path
            for tensor, state in previous.tensors.values():
                if tensor._storage is not state.storage and tensor._layout is state.layout:
                    self._suspect(key_of(tensor, "data"), tensor, is_steady)
        self._previous = None
        self._previous = self.look(roots)
        return self._previous

    def look(self, roots: Sequence[tuple[str, Any]]) -> Snapshot:
        """The state as it is, with nothing learned from it."""
        return take_snapshot(self.vocabulary, roots, self._varying)

    def _suspect(self, key: Hashable, holder: Any, is_steady: bool) -> None:
        if key in self._suspects or not is_steady:
            self._varying[key] = holder
        self._suspects.add(key)

    def entry(
        self, recorder: Recorder, snapshot: Snapshot, result: Any, evidence: Evidence, assigned: dict[Hashable, Any]
    ) -> Entry | None:
        """None if the call must be traced again with more hidden arguments.

        `assigned` has the plain values that the last call of this signature assigned, and is brought up to date.
        """
        assignments = self._assignments(snapshot, assigned)
        evidence.constants = collections.Counter(value_key(value) for _, value in assignments if exact(value))
        hidden = {each.place.key for each in snapshot.hidden}
        rebound = [
            (place.key, place.holder)
            for place, value in assignments
            if place.key not in hidden and _holds_other_tensors(place.value, value)
        ]
        outsiders = list(recorder.outsiders.values())
        fixed = [each for each in outsiders if each.source is each.tensor]
        rebound += [(key_of(each.tensor, "data"), each.tensor) for each in fixed if has_moved(each)]
        if any(key not in self._varying for key, _ in rebound):
            self._varying.update(rebound)
            return None
        if any(map(has_moved, fixed)):
            raise Unreplayable("it points a tensor that no guard can reach at other memory")
        for key, (tensor, state) in snapshot.tensors.items():
            if key not in recorder.outsiders and tensor_state(tensor) != state:
                raise Unsettled("it changes a tensor that existed before the call, other than in its elements")

        stored = [result, *(value for _, value in assignments)]
        for value in describe(stored).objects:
            if id(value) not in snapshot.objects and not isinstance(value, (Tensor, type, enum.Enum)):
                raise Unreplayable(
                    f"it returns a {type(value).__name__}, which a replay cannot make; return its tensors"
                )
        changed = {place.key for place, _ in assignments}
        live = self._live_slots(recorder, snapshot, changed, stored)
        replay = Replay(recorder, result, assignments, live, snapshot, self._accelerate)
        recorder.aliases.clear()
        recorder.selections.clear()
        kept = [*stored, *(each.tensor._grad for each in outsiders), *(each.tensor._storage for each in outsiders)]
        if escape := find_escape(recorder, kept, snapshot.objects):
            raise Unsettled(escape.reason, escape.location)
        exempt = self._exempt = {key_of(slot.mapping, slot.key) for slot in live}
        tensors = [(each.tensor, each.state) for each in fixed]
        guard = Guard(snapshot, tensors, recorder.choices, exempt, {id(slot.mapping) for slot in live})
        return Entry(guard, replay, evidence, changed)

    def _live_slots(
        self, recorder: Recorder, snapshot: Snapshot, changed: Container[Hashable], stored: Any
    ) -> list[Slot]:
        """The settings that a replay can read afresh. The user's code may read or set the others at any point."""
        named = self.vocabulary.strings | snapshot.strings()
        guarded = {id(each.holder) for each in snapshot.contents} | {id(each.holder) for each in snapshot.places}
        copied = {id(leaf) for leaf in pytree.flatten(stored)[0] if isinstance(leaf, float)}

        def is_the_users(slot: Slot) -> bool:
            mapping, key, item = slot[:3]
            if key in named or key_of(mapping, key) in changed or id(mapping) in recorder.listed_dicts:
                return True
            return id(mapping[key] if item is None else mapping[key][item]) in copied

        return [slot for slot in recorder.slots if id(slot.mapping) not in guarded or not is_the_users(slot)]

    def _assignments(self, snapshot: Snapshot, assigned: dict[Hashable, Any]) -> list[tuple[Place, Any]]:
        before, assignments = dict(assigned), []
        assigned.clear()
        for path, place, value in snapshot.changes():
            location = self.vocabulary.line_naming(path)
            objects = describe(value).objects
            is_copied = type(value) is not tuple and id(value) in snapshot.objects and pytree.flatten(value)[1]
            if place is None or is_copied or any(id(each) not in snapshot.objects for each in objects):
                raise Unsettled(f"it changes {path}, which a replay would not do", location)
            if not describe(value).tensors:
                assigned[place.key] = value
                if place.key in before and is_same(before[place.key], place.value):
                    raise Unreplayable(f"it changes {path} on every call, which a replay would not do", location)
            assignments.append((place, value))
        return assignments


def _holds_other_tensors(old: Any, new: Any) -> bool:
    (olds, old_spec), (news, new_spec) = pytree.flatten(old), pytree.flatten(new)
    olds, news = ([leaf for leaf in leaves if isinstance(leaf, Tensor)] for leaves in (olds, news))
    return old_spec == new_spec and any(map(operator.is_not, olds, news))
