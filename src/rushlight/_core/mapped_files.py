"""Finding out that a tensor has become the only user of its part of a privately mapped file.

Checkpoint readers map a file, slice it, and view each slice as a tensor. While those all live they alias each other, so
a weight counts as lent, and deferred mode must copy it. Once the reader is closed, nothing else can reach its bytes.
"""

from __future__ import annotations

import itertools
import weakref
from typing import Self

import numpy as np

from rushlight._core.storage import Array


class _File:
    """The stretches of one mapping that are in use. The first is all of it."""

    def __init__(self, memory: Array) -> None:
        self.memory = memory
        self.in_use: dict[int, tuple[int, int, weakref.ref[Array]]] = {}
        self.numbers = itertools.count()
        self.changes = 0
        self._alone: tuple[int, set[int]] = -1, set()  # as of so many changes

    def release(self, number: int) -> None:
        del self.in_use[number]
        self.changes += 1

    def is_alone(self, number: int) -> bool:
        if 0 in self.in_use:
            return False
        if self._alone[0] != (changes := self.changes):
            spans = sorted([(start, stop, each) for each, (start, stop, _) in self.in_use.copy().items()])
            following = [start for start, _, _ in spans[1:]] + [self.memory.nbytes]
            reached, alone = 0, set()
            for (start, stop, each), next_start in zip(spans, following, strict=False):
                if reached <= start and stop <= next_start:
                    alone.add(each)
                reached = max(reached, stop)
            self._alone = changes, alone
        return number in self._alone[1]


class Stretch:
    """Some bytes of a file, which are in use while any array that derives from theirs lives.

    It can stand among a storage's `loans`: calling it gives None once no other stretch overlaps it.
    """

    __slots__ = ("_file", "_number")

    def __init__(self, file: _File) -> None:
        self._file, self._number = file, next(file.numbers)

    def __call__(self) -> Self | None:
        return None if self._file.is_alone(self._number) else self

    @staticmethod
    def of_mapping(memory: Array) -> tuple[Array, Stretch]:
        """The bytes of a whole mapping, which the caller must reach only through the array that it gets back."""
        return _claimed(_File(memory), memory)

    def part(self, array: Array) -> tuple[Array, Stretch | None]:
        """The same for an array within this stretch. The one that it gives does not keep this stretch in use."""
        return _claimed(self._file, array) if array.size else (array, None)


def _claimed(file: _File, array: Array) -> tuple[Array, Stretch]:
    base = file.memory.ctypes.data
    start, stop = (address - base for address in np.lib.array_utils.byte_bounds(array))
    stretch, token = Stretch(file), file.memory[start:stop]
    number = stretch._number
    file.in_use[number] = start, stop, weakref.ref(token, lambda _: file.release(number))
    file.changes += 1
    exported = np.asarray(token.data)  # every array that derives from a buffer keeps its exporter alive
    return np.ndarray(array.shape, array.dtype, exported, array.ctypes.data - base - start, array.strides), stretch
