"""Taking the sizes that vary out of a routine, so that its code serves any graph and any bounds."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from rushlight._core.sizes import Dim

_T = TypeVar("_T")

Parameterized = tuple[Hashable, tuple[int, ...]]
"""What a routine's code depends on, and the sizes that each call gives it."""


@dataclasses.dataclass(frozen=True, slots=True)
class SizeSlot:
    """The size with this number among those that a routine is given."""

    number: int


def parameterized(routine: Any) -> Parameterized:
    return routine.parameterized() if hasattr(routine, "parameterized") else with_slots(routine)


def with_slots(nested: _T) -> tuple[_T, tuple[int, ...]]:
    """A slot in place of each distinct `Dim` in tuples and dataclasses, and those `Dim`s."""
    slots: dict[Any, SizeSlot] = {}
    return _replaced(nested, Dim, lambda size: slots.setdefault(size, SizeSlot(len(slots)))), tuple(slots)


def with_values(nested: _T, value_of: Callable[[SizeSlot], Any]) -> _T:
    return _replaced(nested, SizeSlot, value_of)


def count_slots(nested: object) -> int:
    slots: set[SizeSlot] = set()
    with_values(nested, slots.add)
    return len(slots)


def _replaced(item: Any, kind: type, replacement: Callable[[Any], Any]) -> Any:
    """What holds nothing to replace stays the very same object."""
    if type(item) is kind:
        return replacement(item)
    if isinstance(item, tuple):
        items = [each if type(each) is int else _replaced(each, kind, replacement) for each in item]
        return item if all(map(operator.is_, items, item)) else tuple.__new__(type(item), items)
    if hasattr(item, "__dataclass_fields__"):
        old = tuple([getattr(item, name) for name in item.__match_args__])
        new = _replaced(old, kind, replacement)
        return item if new is old else type(item)(*new)
    return item
