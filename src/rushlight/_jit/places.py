"""The Python state that a call may depend on, as it was at one moment."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rushlight._core.layout import Layout
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor
from rushlight._jit.signatures import Description, Route, containers, describe, is_same, tensor_key

MISSING = object()
"""The value of a place that is empty."""


class Path(NamedTuple):
    """How a place was reached, for messages."""

    before: Path | None
    name: Any
    is_item: bool = False

    def __str__(self) -> str:
        if self.is_item:
            return f"{self.before}[{self.name!r}]" if isinstance(self.name, (str, int)) else f"{self.before}[...]"
        return self.name if self.before is None else f"{self.before}.{self.name}"

    def last_name(self) -> str:
        return self.before.last_name() if self.is_item and self.before else self.name


@dataclass(eq=False, slots=True)
class Place:
    """A variable, an attribute or an item, with the value that it had."""

    holder: Any
    name: Hashable
    read: Callable[[], Any]
    write: Callable[[Any], None] | None
    value: Any
    path: Path
    reported: bool = False  # whether `structure_version` rises when it changes; such a place has no `write`

    @property
    def key(self) -> Hashable:
        return key_of(self.holder, self.name)


def key_of(holder: Any, name: Any) -> Hashable:
    """Identifies a place while its holder lives. A tensor as a name goes by identity, as `==` is elementwise."""
    return id(holder), (id(name),) if isinstance(name, Tensor) else name


def item_place(holder: Any, name: Any, value: Any, path: Path) -> Place:
    """An item of a dict or a list, reached past any methods that a subclass overrides."""
    read: Callable[[], Any]
    if isinstance(holder, dict):
        read, setter = functools.partial(dict.get, holder, name, MISSING), dict.__setitem__
    else:
        read, setter = functools.partial(list.__getitem__, holder, name), list.__setitem__  # type: ignore[assignment]
    return Place(holder, name, read, functools.partial(setter, holder, name), value, path)


def attribute_place(holder: Any, name: str, path: Path) -> Place:
    read = functools.partial(getattr, holder, name, MISSING)
    return Place(holder, name, read, functools.partial(setattr, holder, name), read(), path)


@dataclass(eq=False, slots=True)
class Contents:
    """A collection with the members that it had, in order. `live` is the collection, or a view of a dict."""

    live: Any
    members: tuple[Any, ...]
    path: Path
    reported: bool = False
    # If the members are the items of a dict or a list: that, and the key of each.
    holder: Any = None
    names: Any = ()
    keys_of: Any = None  # the dict, if the members are its keys
    is_table: bool = False  # whether only Rushlight's own code reads it, to which the order of a dict means nothing

    @property
    def is_users_data(self) -> bool:
        return self.holder is not None and not self.is_table

    def places(self) -> Iterator[Place]:
        for name, member in zip(self.names, self.members, strict=True):
            yield item_place(self.holder, name, member, Path(self.path, name, is_item=True))

    def is_intact(self) -> bool:
        return len(self.live) == len(self.members) and all(map(is_same, self.live, self.members))


@dataclass(eq=False, slots=True)
class Probe:
    """State that can only be compared by value, such as an array's elements."""

    read: Callable[[], Any]
    value: Any
    path: Path


class Hidden(NamedTuple):
    """A place whose tensors vary from call to call, so that they are passed like arguments."""

    place: Place
    description: Description


class Change(NamedTuple):
    """`place` is None unless assigning `value` to it makes the whole change."""

    path: Path
    place: Place | None = None
    value: Any = None


class TensorState(NamedTuple):
    """What stays as it is while `structure_version` does."""

    storage: Storage
    offset: int
    layout: Layout
    key: Hashable
    settings: Hashable


def tensor_state(tensor: Tensor) -> TensorState:
    hooks = tensor._hooks and (*tensor._hooks.before, None, *tensor._hooks.after_accumulating)
    fields = tensor._storage, tensor._offset, tensor._layout, tensor_key(tensor), (tensor._overwrites_grad, hooks)
    return tuple.__new__(TensorState, fields)  # several times quicker than calling the class


@dataclass(eq=False)
class Snapshot:
    """It keeps alive all that it names, so ids stay meaningful."""

    places: list[Place] = field(default_factory=list)
    contents: list[Contents] = field(default_factory=list)
    probes: list[Probe] = field(default_factory=list)
    hidden: list[Hidden] = field(default_factory=list)
    tensors: dict[int, tuple[Tensor, TensorState]] = field(default_factory=dict)  # by id; none is hidden
    objects: dict[int, Any] = field(default_factory=dict)
    roots: list[Any] = field(default_factory=list)
    # The containers in arguments, by id: what reads the argument if it is hidden, and the way from there.
    passed: dict[int, tuple[Callable[[], Any] | None, Route]] = field(default_factory=dict)

    def add_passed(self, tree: Any, read: Callable[[], Any] | None = None) -> None:
        self.passed.update({id(each): (read, route) for each, route in containers(tree)})

    def strings(self) -> set[str]:
        """Those that variables, attributes and items hold, and that the user's code may therefore use as names."""
        members = (member for each in self.contents if each.is_users_data for member in each.members)
        values = (*self.roots, *(place.value for place in self.places), *members)
        tuples = (each for each in self.objects.values() if type(each) is tuple)
        return {each for each in itertools.chain(values, *tuples) if type(each) is str}

    def changes(self) -> Iterator[Change]:
        """How things differ now. Changes within tensors are left out."""
        for place in self.places:
            yield from _change_of(place)
        for place, description in self.hidden:
            if _value_of(place) is not place.value:
                yield from _change_of(place)
            elif not isinstance(place.value, Tensor) and is_restocked(place.value, description):
                yield Change(place.path)
        for contents in self.contents:
            if not contents.is_intact():
                if contents.holder is None or len(contents.live) != len(contents.members):
                    yield Change(contents.path)
                else:
                    for place in contents.places():
                        yield from _change_of(place)
        for probe in self.probes:
            if probe.read() != probe.value:
                yield Change(probe.path)


def _value_of(place: Place) -> Any:
    try:
        return place.read()
    except (IndexError, ValueError):  # a list has shrunk, or a closure's variable was deleted
        return MISSING


def _change_of(place: Place) -> Iterator[Change]:
    value = _value_of(place)
    if not is_same(value, place.value):
        yield Change(place.path) if value is MISSING or place.write is None else Change(place.path, place, value)


def is_restocked(tree: Any, before: Description) -> bool:
    """Whether a tree's containers hold anything other than they did."""
    now = describe(tree)
    if len(now.tensors) != len(before.tensors) or not all(map(operator.is_, now.tensors, before.tensors)):
        return True
    return now.structure != before.structure
