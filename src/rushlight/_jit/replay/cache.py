"""A compiled function's cache entries, by signature. An entry is evicted once an object that it guards is dropped.

An entry holds all that it guards, and can never be used again when one of those objects is otherwise unreachable.
Weak references cannot express that, since a model's parts often refer back to it. So the caches are swept before each
full garbage collection, and when a function meets other objects.
"""

from __future__ import annotations

import collections
import functools
import gc
import math
import sys
import weakref
from collections.abc import Callable, Hashable, Sequence
from types import MethodType, ModuleType
from typing import Any

from rushlight._backends.cpu.pointer_comparison import Identities
from rushlight._core.interruptions import BeforeFullCollections
from rushlight._core.layout import Shape
from rushlight._core.op import Op
from rushlight._jit.dynamic.families import Family
from rushlight._jit.guards.executed import Executed
from rushlight._jit.guards.origins import Origin, origin_of_class
from rushlight._jit.guards.snapshot import Snapshot
from rushlight._jit.problems import Unreplayable
from rushlight._jit.records import learn_filled, learn_made
from rushlight._jit.replay.entries import CacheEntry, EntryBuilder, TracedCall, UnreplayableEffect
from rushlight._jit.replay.summaries import TraceSummary
from rushlight._jit.signatures import describe

_MOST_ENTRIES = 8
_MOST_TRACES_IN_A_ROW = 10
_FREE_FAILURES = 2
_LONGEST_BACKOFF = 4**8
_MOST_VISITED = 400_000
_caches: weakref.WeakSet[Cache] = weakref.WeakSet()


class Backoff:
    """The cause of a failure may pass, so tracing is tried again, but ever more rarely."""

    def __init__(self) -> None:
        self.failures = 0  # in a row
        self.calls: float = 0  # to run deferred before tracing again

    def fail(self, is_costly: bool = False) -> None:
        self.failures += _LONGEST_BACKOFF.bit_length() if is_costly else 1
        if self.failures > _FREE_FAILURES:
            self.calls = max(self.calls, min(4 ** (self.failures - 1), _LONGEST_BACKOFF))

    def skips_call(self) -> bool:
        skips, self.calls = self.calls > 0, max(self.calls - 1, 0)
        return skips


class SignatureCache:
    """The entries for one signature, and when to trace it again. `objects` are those whose ids are in the signature."""

    def __init__(self, objects: list[Any], cause: str, executed: Executed) -> None:
        self.executed = executed  # the code that the next trace is expected to keep within
        self.subjects = [id(each.__self__ if type(each) is MethodType else each) for each in objects]
        self.cause = cause  # of the traces since the last replay
        self.entries: list[CacheEntry] = []  # replaced, never changed, as other threads may be reading it
        self.traces = 0  # of replayable calls, since the last replay
        self.mismatches = 0  # since the last replay
        self.backoff = Backoff()
        self.problem: Unreplayable | None = None  # the latest
        self._objects = objects  # kept alive, so that their ids stay theirs
        self._summaries: list[TraceSummary] = []
        self._assigned: dict[Hashable, Any] = {}
        self._had_effect = self._had_obstacle = False

    @property
    def keeps_retracing(self) -> bool:
        return self.traces >= _MOST_TRACES_IN_A_ROW

    def learn(
        self,
        entry_builder: EntryBuilder,
        trace: TracedCall,
        snapshot: Snapshot,
        expected: CacheEntry | None,
        sizes: Shape,
    ) -> bool:
        """Add an entry for a trace, which is confirmed if an earlier trace agrees.

        `expected` is an entry whose guards held for this call. False if the snapshot was taken before all the code was
        known, and so may lack something.
        """
        is_complete = self.executed.covers(trace.executed)
        is_same_code = is_complete and trace.executed.covers(self.executed)
        self.executed = trace.executed if is_complete else self.executed | trace.executed
        if trace.tracer.problem is not None:
            raise trace.tracer.problem
        # An obstacle may lie in code that only set things up, so it counts once it has come again.
        obstacle = trace.watcher.obstacle or snapshot.obstacle
        had_obstacle, self._had_obstacle = self._had_obstacle, trace.watcher.obstacle is not None
        if obstacle is not None and (is_same_code or (had_obstacle and self._had_obstacle)):
            raise obstacle
        if not is_complete:  # so the snapshot does not tell which objects are new
            for each in describe(trace.result).objects:
                learn_filled(each, lambda tensor: tensor._storage in trace.tracer.cells)
        elif _has_new_records(trace, snapshot):  # which the signature may have held by identity
            return True
        summary, entry = TraceSummary(trace.tracer, trace.outputs), None
        had_effect, self._had_effect = self._had_effect, False
        try:
            if is_complete and obstacle is None:
                entry = entry_builder.entry(trace, snapshot, summary, self._assigned)
        except UnreplayableEffect:
            self._had_effect = True
            if had_effect:
                raise
        self.traces += 1
        if not self.keeps_retracing:
            self.backoff.failures = 0
        if entry is not None and expected is not None and summary.assumptions == expected.summary.assumptions:
            self._compare(summary, expected)
        agreeing = [each for each in self._summaries if summary.difference(each) is None]
        for each in agreeing:
            summary.confirm(each)
        self._summaries = [summary, *(each for each in self._summaries if each not in agreeing)][:_MOST_ENTRIES]
        if entry is not None:
            entry.is_confirmed, entry.pins, entry.sizes = bool(agreeing), summary.pins(), sizes
            others = sorted(self.entries, key=lambda each: each.replay.executable is None)
            self.entries = [entry, *others][:_MOST_ENTRIES]
        return is_complete

    def _compare(self, summary: TraceSummary, expected: CacheEntry) -> None:
        """A cache explains one mismatch, and so does an argument that is also reached in another way."""
        difference = summary.difference(expected.summary)
        if difference is None or not expected.is_confirmed:
            self.entries = [each for each in self.entries if each is not expected]
        if difference is not None:
            self._summaries = []
            self.mismatches += 1
            if self.mismatches > 1:
                self.give_up()  # further traces would agree by chance, sooner or later
                raise difference

    def give_up(self) -> None:
        self.entries, self.backoff.calls = [], math.inf


def _has_new_records(trace: TracedCall, snapshot: Snapshot) -> bool:
    kept, has_learned = [trace.outputs, *(value for _, _, value in snapshot.changes())], False
    while learn_made(each for each in describe(kept).objects if id(each) not in snapshot.objects):
        has_learned = True
    return has_learned


class Cache:
    """A sweep may come at any moment, so it replaces the containers here and never changes them."""

    def __init__(self, entry_builder: EntryBuilder) -> None:
        self.entry_builder = entry_builder
        self.signatures: dict[Hashable, SignatureCache] = {}
        self.families: dict[Hashable, Family] = {}  # by the signature with a pattern for the arguments
        self.instances: dict[int, set[int]] = {}  # the ids of the first arguments of each class, by its id
        self.latest: CacheEntry | None = None  # that was replayed
        _sweeper.install()
        _caches.add(self)

    def forget(self, dropped: set[int]) -> None:
        """Those are the ids of objects that only caches keep alive."""
        signatures = list(self.signatures.items())
        self.signatures = {key: cached for key, cached in signatures if dropped.isdisjoint(cached.subjects)}
        for _, cached in signatures:
            cached.entries = [entry for entry in cached.entries if dropped.isdisjoint(entry.guard.subjects)]
        if self.latest is not None and not dropped.isdisjoint(self.latest.guard.subjects):
            self.latest = None
        self.entry_builder.forget(dropped)


def sweep(caches: Sequence[Cache]) -> None:
    # A call that is under way refers to parts of its cache, which keeps nothing alive for the program.
    signatures = [cached for cache in caches for cached in list(cache.signatures.values())]
    entries = [entry for cached in signatures for entry in cached.entries]
    if dropped := _kept_alive_only_by([*caches, *(cache.entry_builder for cache in caches), *signatures, *entries]):
        for cache in caches:
            cache.forget(dropped)


_sweeper = BeforeFullCollections(lambda: sweep([each for each in list(_caches) if each.signatures]))


def _kept_alive_only_by(owners: Sequence[Any]) -> set[int]:
    """As the garbage collector does, start from the objects that have more references than the visited ones explain.

    Whatever is not visited counts as a reference from outside, which errs on the side of keeping.
    """
    objects, inner = _visit(owners)
    objects[0] = object()  # which nothing else refers to, so its count is that of the references made here
    counts = dict(zip(objects, map(sys.getrefcount, objects.values()), strict=True))
    dropped = objects.keys() - {0, *map(id, owners)}
    alive = {key for key in dropped if counts[key] - counts[0] > inner[key]}
    while alive:
        dropped -= alive
        alive = dropped.intersection(map(id, gc.get_referents(*map(objects.get, alive))))
    return dropped


def _visit(owners: Sequence[Any]) -> tuple[dict[int, Any], collections.Counter[int]]:
    """The objects under the owners by id, and how often they refer to each."""
    objects: dict[int, Any] = {}
    inner: collections.Counter[int] = collections.Counter()
    is_boundary: Callable[[type], bool] = functools.cache(_is_boundary)
    level = {id(each): each for each in owners}
    while level and len(objects) + len(level) < _MOST_VISITED:
        objects |= level
        referents = list(filter(gc.is_tracked, gc.get_referents(*level.values())))
        inner.update(map(id, referents))
        level = {
            key: each
            for key, each in dict(zip(map(id, referents), referents, strict=True)).items()
            if key not in objects and not is_boundary(type(each)) and not _is_permanent(each)
        }
    return objects, inner


def _is_boundary(kind: type) -> bool:
    """Whether its instances are large, and lead to none of the user's objects."""
    if kind is Identities:  # which holds a guard's rows
        return False
    is_compiler_state = str(kind.__module__).startswith(("rushlight._ir", "rushlight._backends"))
    return is_compiler_state or issubclass(kind, (ModuleType, Op, TraceSummary, Executed))


def _is_permanent(value: Any) -> bool:
    """Whether it is a module's namespace or a library's class."""
    if type(value) is dict:
        return "__spec__" in value
    return issubclass(type(value), type) and origin_of_class(value) is not Origin.USER
