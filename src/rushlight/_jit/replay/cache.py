"""What a compiled function has learned, which it forgets once the objects that it was learned about are dropped.

An entry holds all that it guards, and can never be used again when one of those objects is otherwise unreachable.
Weak references cannot express that, since a model's parts often refer back to it. So the caches are swept before each
full garbage collection, and when a function meets other objects.
"""

from __future__ import annotations

import collections
import functools
import gc
import sys
import weakref
from collections.abc import Callable, Hashable, Sequence
from types import ModuleType
from typing import Any

from rushlight._core.op import Op
from rushlight._jit.guards.authors import Author, author_of_class
from rushlight._jit.guards.executed import Executed
from rushlight._jit.replay.calls import Calls
from rushlight._jit.replay.evidence import Evidence
from rushlight._jit.replay.study import Entry, Study

_MOST_VISITED = 400_000
_OLDEST_GENERATION = 2
_caches: weakref.WeakSet[Cache] = weakref.WeakSet()


class Cache:
    """A sweep may come at any moment, so it replaces the containers here and never changes them."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.signatures: dict[Hashable, Calls] = {}
        self.latest: Entry | None = None  # that was replayed
        if _before_collection not in gc.callbacks:
            gc.callbacks.append(_before_collection)
        _caches.add(self)

    def forget(self, dropped: set[int]) -> None:
        """Those are the ids of objects that only caches keep alive."""
        signatures = list(self.signatures.items())
        self.signatures = {key: calls for key, calls in signatures if dropped.isdisjoint(calls.subjects)}
        for _, calls in signatures:
            calls.entries = [entry for entry in calls.entries if dropped.isdisjoint(entry.guard.subjects)]
        if self.latest is not None and not dropped.isdisjoint(self.latest.guard.subjects):
            self.latest = None
        self.study.forget(dropped)


def sweep(caches: Sequence[Cache]) -> None:
    # A call that is under way refers to parts of its cache, which keeps nothing alive for the program.
    signatures = [calls for cache in caches for calls in list(cache.signatures.values())]
    entries = [entry for calls in signatures for entry in calls.entries]
    if dropped := _kept_alive_only_by([*caches, *(cache.study for cache in caches), *signatures, *entries]):
        for cache in caches:
            cache.forget(dropped)


def _before_collection(phase: str, info: dict[str, int]) -> None:
    if phase == "start" and info["generation"] == _OLDEST_GENERATION and not sys.is_finalizing():
        sweep([each for each in list(_caches) if each.signatures])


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
    is_compiler_state = str(kind.__module__).startswith(("rushlight._ir", "rushlight._backends.cpu.plan"))
    return is_compiler_state or issubclass(kind, (ModuleType, Op, Evidence, Executed))


def _is_permanent(value: Any) -> bool:
    """Whether it is a module's namespace or a library's class."""
    if type(value) is dict:
        return "__spec__" in value
    return issubclass(type(value), type) and author_of_class(value) is not Author.USER
