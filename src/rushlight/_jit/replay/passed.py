"""What a call does to the containers among its arguments. A replay repeats that within records, such as a cache."""

from __future__ import annotations

from typing import Any, NamedTuple

from rushlight._jit.records import RECORDS
from rushlight._jit.signatures import containers, is_same, record_part


class Refill(NamedTuple):
    """A list or a dict, and all that it holds after the call."""

    container: Any
    keys: tuple[Any, ...] | None
    items: tuple[Any, ...]

    @staticmethod
    def of(container: Any) -> Refill:
        if isinstance(container, dict):
            return Refill(container, tuple(dict.keys(container)), tuple(dict.values(container)))
        if type(container) is list:
            return Refill(container, None, tuple(container))
        fields = getattr(container, "__dataclass_fields__", ())
        return Refill(container, tuple(fields), tuple([getattr(container, name, None) for name in fields]))

    def is_like(self, other: Refill) -> bool:
        own, others = (*(self.keys or ()), *self.items), (*(other.keys or ()), *other.items)
        return len(own) == len(others) and all(map(is_same, own, others))

    def run(self) -> None:
        if self.keys is None:
            self.container[:] = self.items
        else:
            self.container.clear()
            self.container.update(zip(self.keys, self.items, strict=True))


class Passed:
    """The containers among the arguments, as they were before the call."""

    def __init__(self, arguments: Any) -> None:
        found = [(each, route) for each, route in containers(arguments) if not isinstance(each, tuple)]
        self.has_records = any(type(each) in RECORDS for each, _ in found)
        self._before = [(Refill.of(each), any(enter is record_part for enter, _ in route)) for each, route in found]

    def refills(self) -> list[Refill] | None:
        """None if one has changed in a way that a replay would not repeat."""
        changed = {}
        for before, is_in_record in self._before:
            kind = type(before.container)
            if (isinstance(before.container, dict) or kind not in RECORDS) and not before.is_like(
                now := Refill.of(before.container)
            ):
                if not (is_in_record and kind in (list, dict)):
                    return None
                changed[id(before.container)] = now
        return list(changed.values())
