"""Copies that eager mode would skip at some sizes, as it does for `x.t().contiguous()` where x has one row.

A graph for a range of sizes makes them at every size. That shows only if a program writes to one of the two tensors
and then reads the other, so only such a read leaves a guard against the sizes at which they would share memory.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import NamedTuple

from rushlight._core.conjugation import origin
from rushlight._core.errors import CaptureError
from rushlight._core.layout import Layout
from rushlight._core.sizes import is_at_most, long_division
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor

_SHARED = (
    "reshape() or contiguous() copies a tensor at some sizes and not at others, and one of the two is changed in place "
    "before the other is read; clone() the result, use an op that is not in place, or narrow the sizes with export.Dim"
)

IsSkipped = Callable[[], bool]
"""Whether eager mode skips a copy at the traced sizes. Asking leaves guards."""


class _Place(NamedTuple):
    """A window of an original storage, and the copies that lead from it to some tensor."""

    layout: Layout
    offset: int
    copies: tuple[IsSkipped, ...]


class _Member(NamedTuple):
    """An original storage, or a copy from it."""

    writes: list[_Place]  # to any of them, in order
    place: _Place | None = None  # that a copy stands for
    first: int = 0  # of the writes that came after the copy was made


class UncertainCopies:
    def __init__(self) -> None:
        self._members: weakref.WeakKeyDictionary[Storage, _Member] = weakref.WeakKeyDictionary()

    def add(self, copy: Tensor, source: Tensor, is_skipped: IsSkipped) -> None:
        member = self._members.setdefault(origin(source._storage), _Member([]))
        layout, offset, copies = _place(member, source)
        place = _Place(layout, offset, (*copies, is_skipped))
        self._members[copy._storage] = _Member(member.writes, place, len(member.writes))

    def note_write(self, target: Tensor) -> None:
        if member := self._members.get(origin(target._storage)):
            member.writes.append(_place(member, target))

    def check_read(self, tensor: Tensor) -> None:
        if not (member := self._members.get(origin(tensor._storage))):
            return
        read = _place(member, tensor)
        for written in member.writes[member.first :]:
            between = [
                each for each in read.copies + written.copies if (each in read.copies) != (each in written.copies)
            ]
            if between and not _are_apart(read, written) and all(is_skipped() for is_skipped in between):
                raise CaptureError(_SHARED)


def _place(member: _Member, tensor: Tensor) -> _Place:
    return member.place or _Place(tensor._layout, tensor._offset, ())


def _are_apart(one: _Place, other: _Place) -> bool:
    """Whether two windows are known to share no element, as they take different parts of each row of some length."""
    if one.layout.dtype is not other.layout.dtype:
        return False
    for length in (None, *filter(lambda stride: is_at_most(1, stride), one.layout.strides)):
        (start, stop), (other_start, other_stop) = _part_of_row(one, length), _part_of_row(other, length)
        for bounds in ((0, start, stop, other_start, other_stop), (0, other_start, other_stop, start, stop)):
            if all(map(is_at_most, bounds, (*bounds[1:], bounds[-1] if length is None else length))):
                return True
    return False


def _part_of_row(place: _Place, length: int | None) -> tuple[int, int]:
    """The span of a window without its steps from row to row. With no length, the storage is one row."""

    def rest(distance: int) -> int:
        return distance if length is None else long_division(distance, length)[1]

    steps = zip(place.layout.shape, map(rest, place.layout.strides), strict=True)
    start = rest(place.offset)
    return start, start + 1 + sum([(size - 1) * step for size, step in steps])
