"""The Python state that a call may depend on, as it was at one moment."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rushlight._backends.cpu.pointer_comparison import ANY, MISSING, Accessor
from rushlight._core.layout import Layout
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor
from rushlight._jit.dynamic.patterns import split
from rushlight._jit.problems import Unreplayable
from rushlight._jit.signatures import Description, Route, containers, describe, is_same, tensor_key

_MODULE_TABLES = ("_parameters", "_buffers", "_modules")


class Path(NamedTuple):
    """How a place was reached, for messages."""

    before: Path | None
    name: Any
    is_item: bool = False

    def __str__(self) -> str:
        if self.before is None:
            return str(self.name)
        if not self.is_item:
            return f"{self.before}.{self.name}"
        if type(self.before.name) is str and self.before.name in _MODULE_TABLES:
            return f"{self.before.before}.{self.name}"  # which is how users know it
        return f"{self.before}[{self.name!r}]" if isinstance(self.name, (str, int)) else f"{self.before}[...]"

    def names(self) -> list[str]:
        """From the last to the first."""
        return [self.name] * (type(self.name) is str) + (self.before.names() if self.before else [])


@dataclass(eq=False, slots=True)
class Row:
    """What an object held under each name. A value of `ANY` is not compared."""

    access: Accessor
    holder: Any
    names: Sequence[Any]
    values: Sequence[Any]
    path: Path | None  # None if the names are variables
    are_items: bool = False
    owner: type | None = None  # the class, if `holder` is its dict

    @classmethod
    def of(cls, access: Accessor, holder: Any, path: Path | None, names: Sequence[str] = (), **options: Any) -> Row:
        return cls(access, holder, *read(access, holder, names), path, **options)

    def places(self) -> Iterator[Place]:
        return (Place(self, *pair) for pair in zip(self.names, self.values, strict=True) if pair[1] is not ANY)

    def has_names(self, names: Sequence[Any]) -> bool:
        return len(names) == len(self.names) and all(map(is_same, names, self.names))

    def changes(self) -> Iterator[Change]:
        names, values = read(self.access, self.holder, self.names)
        if not self.has_names(names):
            yield Change(self.path or Path(None, "a namespace"))
            if self.access is Accessor.SEQUENCE:
                return
            values = [_read_one(self.access, self.holder, name) for name in self.names]
        for name, old, new in zip(self.names, self.values, values, strict=True):
            if old is not ANY and not is_same(old, new):
                place = Place(self, name, old)
                yield Change(place.path, place, new) if new is not MISSING and place.is_writable else Change(place.path)


def read(access: Accessor, holder: Any, names: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
    """Names and values as they are now. It bypasses the methods that a subclass overrides."""
    if access is Accessor.DICT:
        return tuple(dict.keys(holder)), tuple(dict.values(holder))
    if access is Accessor.SEQUENCE:
        return range(len(values := tuple(holder))), values
    return names, [_read_one(access, holder, name) for name in names]


def _read_one(access: Accessor, holder: Any, name: Any) -> Any:
    if access is Accessor.DICT or access is Accessor.ITEMS:
        return dict.get(holder, name, MISSING)
    with contextlib.suppress(AttributeError, IndexError, ValueError):  # the last is for a closure's empty cell
        if access is Accessor.SEQUENCE:
            return list.__getitem__(holder, name)
        return type(holder) if name == "__class__" else object.__getattribute__(holder, name)
    return MISSING


class Place(NamedTuple):
    """A variable, an attribute or an item, with the value that it had."""

    row: Row
    name: Any
    value: Any

    @property
    def key(self) -> Hashable:
        return key_of(self.row.holder, self.name)

    @property
    def path(self) -> Path:
        if self.name is CELL_CONTENTS and self.row.path is not None:
            return self.row.path
        return Path(self.row.path, self.name, self.row.are_items)

    @property
    def is_writable(self) -> bool:
        access = self.row.access
        return isinstance(self.row.holder, list) if access is Accessor.SEQUENCE else access is not Accessor.INSTANCE

    def read(self) -> Any:
        return _read_one(self.row.access, self.row.holder, self.name)

    def write(self, value: Any) -> None:
        row = self.row
        if row.owner is not None:
            type.__setattr__(row.owner, self.name, value)
        elif row.access is Accessor.ATTRIBUTES:
            object.__setattr__(row.holder, self.name, value)
        else:
            (list if row.access is Accessor.SEQUENCE else dict).__setitem__(row.holder, self.name, value)


CELL_CONTENTS = "cell_contents"


def key_of(holder: Any, name: Any) -> Hashable:
    """Identifies a place while its holder lives. A tensor as a name goes by identity, as `==` is elementwise."""
    return id(holder), (id(name),) if isinstance(name, Tensor) else name


class Probe(NamedTuple):
    """State that can only be compared by value, such as an array's elements."""

    read: Callable[[], Any]
    value: Any
    path: Path


class Hidden(NamedTuple):
    """Tensors that vary from call to call, so that they are passed like arguments.

    They are in `place`. Without one, `value` is a tensor that keeps being pointed at other memory.
    """

    place: Place | None
    value: Any
    description: Description
    path: Path

    @property
    def key(self) -> Hashable:
        return key_of(self.value, "data") if self.place is None else self.place.key

    def split(self, sizes: list[int]) -> Hashable:
        """The pattern of what it was. Its sizes are added to the list."""
        return split(self.description, sizes)

    def read(self) -> Any:
        return self.value if self.place is None else self.place.read()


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
    hooks = tensor._hooks and (*tensor._hooks.before, None, *tensor._hooks.after)
    fields = tensor._storage, tensor._offset, tensor._layout, tensor_key(tensor), (tensor._overwrites_grad, hooks)
    return tuple.__new__(TensorState, fields)  # several times quicker than calling the class


@dataclass(eq=False)
class Snapshot:
    """It keeps alive all that it names, so ids stay meaningful."""

    rows: list[Row] = field(default_factory=list)
    probes: list[Probe] = field(default_factory=list)
    hidden: list[Hidden] = field(default_factory=list)
    tensors: dict[int, tuple[Tensor, TensorState]] = field(default_factory=dict)  # by id; none is hidden
    objects: dict[int, Any] = field(default_factory=dict)
    unread: set[Hashable] = field(default_factory=set)  # the keys of the attributes that the code cannot read
    aliased: set[int] = field(default_factory=set)  # the ids of the objects that were reached in a second way
    # The containers in arguments, by id: what reads the argument if it is hidden, and the way from there.
    passed: dict[int, tuple[Callable[[], Any] | None, Route]] = field(default_factory=dict)
    obstacle: Unreplayable | None = None  # the first thing reached that cannot be guarded

    def add_passed(self, tree: Any, read: Callable[[], Any] | None = None) -> None:
        self.passed.update({id(each): (read, route) for each, route in containers(tree)})

    def subjects(self) -> set[int]:
        """The ids of the instances and tensors that it is about."""
        return {id(row.holder) for row in self.rows if row.access is Accessor.INSTANCE}

    def changes(self) -> Iterator[Change]:
        """How things differ now. Changes within tensors are left out."""
        for row in self.rows:
            yield from row.changes()
        for hidden in self.hidden:
            if not is_same(value := hidden.read(), hidden.value):
                yield Change(hidden.path) if value is MISSING else Change(hidden.path, hidden.place, value)
            elif not isinstance(value, Tensor) and has_other_contents(value, hidden.description):
                yield Change(hidden.path)
        for probe in self.probes:
            if probe.read() != probe.value:
                yield Change(probe.path)


def has_other_contents(tree: Any, before: Description) -> bool:
    """Whether a tree's containers hold anything other than they did."""
    now = describe(tree)
    if len(now.tensors) != len(before.tensors) or not all(map(operator.is_, now.tensors, before.tensors)):
        return True
    return now.structure != before.structure
