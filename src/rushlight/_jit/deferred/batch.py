"""The ops that are pending, with the memory and the numbers that they are to run on."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._core.conjugation import Conjugated
from rushlight._core.device import CPU
from rushlight._core.layout import Layout
from rushlight._core.locking import lock
from rushlight._core.storage import Array, Storage, unflushed
from rushlight._core.tensor import Tensor
from rushlight._jit.deferred.signals import HeldSignals
from rushlight._jit.deferred.steps import Step

Window = tuple[Storage, Layout, int]
Overlaps = tuple[tuple[tuple[int, int], ...], ...]
"""Groups of inputs that share written memory: the number of each, with its distance in bytes from the group's start."""

_ALWAYS_COPIED = 1 << 14  # elements
_MOST_WASTE = 16


class Undeferrable(Exception):
    """This call of an op has to run at once."""


class Batch:
    """A path of steps, up to `step`, and what its operands stand for this time. It is flushed once."""

    __slots__ = (
        *("step", "inputs", "numbers", "results", "previews", "previewed", "follows_backward", "is_flushed"),
        *("_copies", "_repeats", "_reserved", "_run"),
    )

    def __init__(self, root: Step, run: Callable[[Batch], None]) -> None:
        self.step = root
        self.inputs: dict[Window, tuple[int, Layout, int]] = {}  # in order, with the fields of each one's operand
        self.numbers: list[float] = []
        self.results: list[weakref.ref[Storage]] = []  # by slot
        self.previews = 0
        self.previewed: dict[int, Tensor] = {}  # results as their steps made them, by slot
        self.follows_backward = self.is_flushed = False
        self._copies: dict[Window, tuple[bytearray, Window]] = {}
        self._repeats: set[Storage] = set()  # that several inputs are windows on
        self._reserved: weakref.WeakKeyDictionary[Storage, Array] | None = None
        self._run = run

    def flush(self) -> None:
        with lock, HeldSignals():
            if not self.is_flushed:
                try:
                    self.is_flushed, self._reserved = True, None  # already, for a finalizer that calls ops meanwhile
                    self._run(self)
                finally:
                    self.is_flushed = self not in unflushed  # an error while compiling leaves it pending

    def makes(self, tensor: Tensor) -> bool:
        """Whether the tensor is a window on one of the results."""
        return tensor._storage.memory is None and tensor._storage.pending is self

    def may_write_through_alias(self, storage: Storage) -> bool:
        """Whether a write to one input may change another, which the steps do not show."""
        return storage.is_stale and storage in self._repeats

    def reserve(self, result: Tensor) -> None:
        """Hold untouched memory for as long as eager mode would hold the result's, to run out where it would."""
        if self._reserved is None:
            self._reserved = weakref.WeakKeyDictionary()
        try:
            self._reserved[result._storage] = np.empty(result._layout.numel, result.dtype._numpy)
        except MemoryError:
            raise Undeferrable from None

    def enter(self, window: Window, only_picks: bool) -> tuple[int, Layout, int]:
        """Make a new input of a tensor. An op that `only_picks` elements may read far fewer than there are."""
        storage, layout, _ = window
        if layout.dtype.is_complex or type(storage) is Conjugated or layout.device is not CPU:
            raise Undeferrable
        if storage.pending is self:
            self._repeats.add(storage)
        elif storage.pending is not None:
            storage.pending.flush()
        if storage.loans and storage.is_lent():
            window = self._copy(window, only_picks)
            if window in self.inputs:
                return self.inputs[window]
        operand = self.inputs[window] = ~len(self.inputs), layout, 0
        window[0].pending = self
        return operand

    def _copy(self, window: Window, only_picks: bool) -> Window:
        """Memory that NumPy shares may change before the op runs, so the op gets what is there now."""
        storage, layout, offset = window
        if layout.span > _ALWAYS_COPIED and (only_picks or layout.span > _MOST_WASTE * layout.numel):
            raise Undeferrable
        size = layout.dtype.itemsize
        now = np.ndarray(layout.span * size, np.uint8, storage.memory, layout.span and offset * size).data
        copy = self._copies.get(window)
        if copy is None or copy[0] != now:
            data = bytearray(now)
            copy = self._copies[window] = data, (Storage(np.frombuffer(data, layout.dtype._numpy)), layout, 0)
        return copy[1]

    def roll_back(self) -> None:
        """Forget whatever was added since the last step."""
        step = self.step
        del self.numbers[step.numbers :], self.results[step.slots :]
        while len(self.inputs) > step.inputs:
            (storage, _, _), _ = self.inputs.popitem()
            if storage not in self._repeats or self not in unflushed:
                storage.pending, storage.is_stale = None, False

    def overlaps(self) -> Overlaps:
        spans: dict[Storage, list[tuple[int, int, int]]] = {each: [] for each in self._repeats if each.is_stale}
        if not spans:
            return ()
        for number, (storage, layout, offset) in enumerate(self.inputs):
            if storage in spans:
                size = layout.dtype.itemsize
                spans[storage].append((offset * size, (offset + layout.span) * size, number))
        groups: list[list[tuple[int, int]]] = []
        for windows in spans.values():
            origin = end = -1
            for start, stop, number in sorted(windows):
                if start >= end:
                    groups.append([])
                    origin = start
                groups[-1].append((number, start - origin))
                end = max(end, stop)
        return tuple(sorted(tuple(group) for group in groups if len(group) > 1))

    def wanted(self) -> dict[int, Storage]:
        """The results that something still refers to, by slot."""
        return {slot: storage for slot, result in enumerate(self.results) if (storage := result()) is not None}

    def release(self, wanted: dict[int, Storage], failure: Any = None) -> None:
        """Let go of the memory. A result that has none by now raises the `failure` when it is used."""
        unflushed.discard(self)
        for storage, _, _ in self.inputs:
            storage.pending, storage.is_stale = None, False
        for storage in self._repeats:
            if storage.pending is self:
                storage.pending = None
        for storage in wanted.values():
            storage.pending, storage.is_stale = (failure, True) if storage.memory is None else (None, False)
