"""Giving a call's tensors symbolic sizes while it is traced, and taking every `Dim` back afterwards.

The tensors are the user's own objects, since the function may compare them, store them or use their gradients.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import gc
import itertools
import operator
from collections.abc import Hashable, Iterator, Sequence
from types import CellType, MemberDescriptorType
from typing import Any

from rushlight._core.layout import Layout, Shape, forget_layout
from rushlight._core.locking import lock
from rushlight._core.shown_sizes import retire
from rushlight._core.sizes import SYMBOLIC, Dim, SizeScope, eager_scopes
from rushlight._core.tensor import Tensor
from rushlight._jit.deferred.patterns import resized
from rushlight._jit.dynamic.families import Symbols
from rushlight._jit.dynamic.lent_layouts import lend, lending_layouts
from rushlight._jit.dynamic.patterns import count_ints, with_ints
from rushlight._jit.dynamic.sizing import Sizing
from rushlight._jit.guards.origins import Origin, origin_of_class
from rushlight._jit.guards.snapshot import Snapshot
from rushlight._jit.guards.watcher import without_collection
from rushlight._jit.records import flatten
from rushlight._jit.signatures import containers, describe
from rushlight.autograd._blueprints import Blueprint
from rushlight.autograd._nodes import GraphNode
from rushlight.autograd.function import FunctionCtx

_HOLD_LAYOUTS = (GraphNode, Blueprint, FunctionCtx)


class SymbolicCall:
    """One call that is traced with `Dim`s."""

    def __init__(self, symbols: Symbols, sizes: Shape, patterns: Sequence[Hashable]) -> None:
        self.patterns = patterns  # of the hidden arguments
        self.scope, self._symbols = SizeScope(), symbols
        self.sizes = symbols.declare(self.scope, sizes)
        self._containers: list[Any] = []
        self._names: list[str] = []
        self._keys: list[tuple[Any, dict[int, Any]]] = []  # for `_replace_keys`
        self._tensors: dict[int, tuple[Tensor, Layout]] = {}
        self._plain: dict[int, tuple[Any, Any]] = {}  # by the id of a tuple: itself, and its form with plain sizes

    def sizing(self) -> Sizing:
        return Sizing(self.scope, self.sizes, self._symbols, self._names)

    @contextlib.contextmanager
    def lending(self, snapshot: Snapshot) -> Iterator[None]:
        """A context that ends with plain numbers wherever the call has left a `Dim`."""
        with without_collection():  # so that all that is made meanwhile stays in the youngest generation
            marker: list[Any] = []
            try:
                eager_scopes.append(self.scope)
                with lending_layouts():
                    yield
            finally:
                try:
                    holders = [row.holder for row in snapshot.rows] + [each for each, _ in self._tensors.values()]
                    with lock:  # or another thread's trace would find that something keeps its tensors alive
                        self._settle(_made_since(marker) + holders + self._containers)
                finally:
                    retire(self.scope)
                    eager_scopes.remove(self.scope)
                while self._keys:  # only now do the old keys hash as they did when they went in
                    _replace_keys(*self._keys.pop())

    def give_sizes(self, named: Sequence[tuple[str, Any]]) -> tuple[Any, ...]:
        """The values with `Dim`s for their ints, taken from `sizes` in turn. Their tensors get theirs in place."""

        def take(name: str) -> int:
            self._names.append(name)
            return self.sizes[len(self._names) - 1]

        ints = iter([each for name, value in named for each in _numbered(name, count_ints(value), type(value) is int)])
        values = with_ints(tuple([value for _, value in named]), lambda: take(next(ints)))
        self._containers += [each for each, _ in containers(values)]
        tensors: list[tuple[Tensor, str]] = []
        for name, value in named:
            found = describe(value).tensors
            tensors += zip(found, _numbered(name, len(found), flatten(value)[1] is None), strict=True)
        for tensor, name in tensors:
            own = self._tensors.setdefault(id(tensor), (tensor, tensor._layout))[1]
            axes = (f"{name}.shape[{axis}]" for axis, size in enumerate(own.shape) if size > 1)
            steps = (f"{name}.stride({axis})" for axis, size in enumerate(own.strides) if size > 1)
            labels = itertools.chain(axes, steps)
            symbolic = resized(own, lambda: take(next(labels))).on(own.device)  # noqa: B023
            if tensor._layout is own:  # one that is given twice keeps the first, and a replay checks that it is one
                lend(tensor, symbolic)
        return values

    def give_hidden_sizes(self, snapshot: Snapshot) -> None:
        for position, hidden in enumerate(snapshot.hidden):
            (value,) = self.give_sizes([(str(hidden.path), hidden.value)])
            if value is not hidden.value and hidden.place is not None:
                hidden.place.write(value)
            snapshot.hidden[position] = hidden._replace(value=value, description=describe(value))

    def plain(self, value: Any) -> Any:
        """A size, a layout or a tuple of them, as it was in the trace. Anything else is itself."""
        kind = type(value)
        if kind in SYMBOLIC:
            return value.value if value.scope is self.scope else value
        if kind is Layout:
            return value.as_traced if self._is_own(value) else value
        if kind is slice:
            return (
                slice(*parts)
                if (parts := self.plain(own := (value.start, value.stop, value.step))) is not own
                else value
            )
        if not issubclass(kind, tuple):
            return value
        if id(value) not in self._plain:
            items = [self.plain(each) for each in tuple.__iter__(value)]
            is_same = all(new is old for new, old in zip(items, tuple.__iter__(value), strict=True))
            self._plain[id(value)] = value, value if is_same else tuple.__new__(kind, items)
        return self._plain[id(value)][1]

    def _is_own(self, of: Layout) -> bool:
        return any(type(size) is Dim and size.scope is self.scope for size in (*of.shape, *of.strides))

    def _settle(self, objects: list[Any]) -> None:
        is_open: Any = functools.cache(
            lambda kind: origin_of_class(kind) is not Origin.ENGINE or issubclass(kind, _HOLD_LAYOUTS)
        )
        library = {
            id(self._plain),
            id(self._tensors),
            *map(id, [vars(self), vars(self.scope), *vars(self.scope).values()]),
        }
        library.update(id(each) for number in self.scope.numbers() for each in (vars(number), *vars(number).values()))
        layouts = [
            each for each in objects if type(each) is Layout and hasattr(each, "contiguous") and self._is_own(each)
        ]
        for each in objects:
            if issubclass(type(each), Tensor) and not each._is_wrapper:
                self._settle_fields(each, ("_layout", "_offset", "_view"))
            elif is_open(type(each)) and id(each) not in library:
                self._settle_contents(each)
        for each in layouts:  # in case another thread has come by one
            forget_layout(each)

    def _settle_contents(self, holder: Any) -> None:
        kind = type(holder)
        if issubclass(kind, (list, dict)):
            base: Any = list if issubclass(kind, list) else dict
            for key, old in list(enumerate(list.copy(holder)) if base is list else dict.items(holder)):
                if (new := self.plain(old)) is not old:
                    base.__setitem__(holder, key, new)
        if issubclass(kind, (dict, set)):
            self._note_keys(holder)
        elif issubclass(kind, collections.deque):
            for position, old in enumerate(list(collections.deque.__iter__(holder))):
                if (new := self.plain(old)) is not old:
                    collections.deque.__setitem__(holder, position, new)
        elif issubclass(kind, BaseException):
            self._settle_fields(holder, ["args"])
        elif issubclass(kind, functools.partial) and (args := self.plain(holder.args)) is not holder.args:
            holder.__setstate__((holder.func, args, holder.keywords, vars(holder)))
        if kind is CellType:
            self._settle_fields(holder, ["cell_contents"])
        elif (
            kind.__module__ != "builtins"
            and not issubclass(kind, (type, tuple))
            and any(self.plain(each) is not each for each in gc.get_referents(holder))
        ):
            members = [item for base in kind.__mro__ for item in vars(base).items()]
            slots = [name for name, member in members if type(member) is MemberDescriptorType]
            self._settle_fields(holder, [*slots, *(vars(holder) if kind.__dictoffset__ else ())])

    def _note_keys(self, holder: Any) -> None:
        """A key's plain form finds it if the user's code has hashed it. The library's own go by identity, and stay."""
        base: Any = dict if issubclass(type(holder), dict) else set
        keys = {
            id(old): new
            for old in list(base.__iter__(holder))
            if (new := self.plain(old)) is not old and base.__contains__(holder, new)
            if base is set or dict.get(holder, old, found := dict.get(holder, new)) is found
        }
        if keys:
            self._keys.append((holder, keys))

    def _settle_fields(self, holder: Any, names: Sequence[str]) -> None:
        for name in names:
            with contextlib.suppress(AttributeError, ValueError):  # it is empty, or cannot be set
                if (new := self.plain(old := object.__getattribute__(holder, name))) is not old:
                    object.__setattr__(holder, name, new)


def _numbered(name: str, count: int, is_leaf: bool) -> list[str]:
    return [name] * count if is_leaf else [f"{name}[{position}]" for position in range(count)]


def _made_since(marker: list[Any]) -> list[Any]:
    """The youngest generation, or all objects if a collection has run in spite of the pause."""
    young = _tracked_objects(0)
    return young if id(marker) in map(id, young) else _tracked_objects(None)


def _tracked_objects(generation: int | None) -> list[Any]:
    """Other than tuples. A thread that is still filling one fails if it is referred to, so no thread runs meanwhile."""
    found: list[Any] = []
    kept: list[Any] = []
    steps: list[Any] = [
        functools.partial(found.extend, itertools.chain.from_iterable(map(gc.get_objects, [generation]))),
        functools.partial(
            kept.extend, itertools.compress(found, map(operator.is_not, map(type, found), itertools.repeat(tuple)))
        ),
        found.clear,
    ]
    list(map(operator.call, steps))
    return kept


def _replace_keys(holder: Any, keys: dict[int, Any]) -> None:
    """Fill a set or a dict again, in its order. `keys` has the new ones by the ids of the old."""
    base: Any = next(each for each in (collections.OrderedDict, dict, set) if issubclass(type(holder), each))
    old = list(set.__iter__(holder) if base is set else base.items(holder))
    base.clear(holder)
    if base is set:
        set.update(holder, [keys.get(id(each), each) for each in old])
    else:
        for key, value in old:
            base.__setitem__(holder, keys.get(id(key), key), value)
