"""The ops that are pending, with the memory and the numbers that they are to run on.

Only its own thread adds to a batch, with no lock, and any thread may flush it. So a step is added by one extension of
a list, straight after a test of `is_closed`. Whatever was noted for a step that was not added does no harm.
"""

from __future__ import annotations

import contextlib
import operator
import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rushlight._core.errors import CaptureError
from rushlight._core.interpreters import thread
from rushlight._core.interruptions import HeldSignals
from rushlight._core.layout import Layout
from rushlight._core.op import ViewOp
from rushlight._core.schema import Schema
from rushlight._core.storage import Array, Storage, flush_all, unflushed
from rushlight._core.tensor import Tensor, make_tensor
from rushlight._jit.deferred.steps import MORE_VIEWS, Step, step_of
from rushlight.autograd._nodes import FREED

Window = tuple[Storage, Layout, int]
Overlaps = tuple[tuple[tuple[int, int], ...], ...]
"""Groups of inputs that share written memory: the number of each, with its distance from the group's start."""

FIELDS = 4
"""The items that a step has in the log."""

_MOST_INPUT_BYTES = 1 << 28  # which eager mode might have freed one by one, if there is no tape
_UNCOUNTED = 64  # elements
_ALWAYS_COPIED = 1 << 14  # elements
_MOST_WASTE = 16

_any_view = ViewOp(
    Schema.parse("_any_view(Tensor(a) self, int[] shape, int[] strides, int offset) -> Tensor(a)"),
    lambda _, shape, strides, offset: (shape, strides, offset),
)


class Undeferrable(Exception):
    """This call of an op has to run at once."""


class FlushFailure:
    """Stands for the pending ops of a result that will never be computed, as when memory ran out before it."""

    storages: Any = ()

    def flush(self) -> None:
        raise CaptureError("this tensor has no values, since the flush that was to compute it ended in an error")


class Batch:
    """For each slot, the `log` has a step, its operands, its numbers, and a weak reference to the result's storage.

    An operand is a slot, or if it is negative, the input `~operand`. A view of a result has a slot, so that its window
    follows from the sizes, and a view of an input is another input.
    """

    __slots__ = (
        *("log", "inputs", "storages", "written", "views", "passed", "previews", "previewed"),
        *("input_bytes", "heavy_cost", "limit", "is_taped", "follows_backward", "is_cut", "holds_too_much"),
        *("is_closed", "owner", "_is_running", "_copies", "_reserved", "_lock"),
    )

    def __init__(self, owner: Any, limit: int) -> None:
        """`owner.run(batch)` runs it."""
        self.log: list[Any] = []
        self.inputs: dict[Window, int] = {}  # in order
        self.storages: set[Storage] = set()  # of the inputs
        self.written: set[Storage] = set()  # among those
        self.views: dict[tuple[int, Layout, int], int] = {}  # slots, by that of the result and the window on it
        self.passed: set[tuple[Any, ...]] = set()  # checks and their operands, since the last write
        self.previews = self.input_bytes = 0
        self.previewed: dict[int, Tensor] = {}  # results as their steps made them, by slot
        self.heavy_cost = 0.0  # of the steps that are special
        self.limit = limit  # the length of the log from which the recorder asks whether to end it
        self.is_taped = self.follows_backward = self.is_cut = self.holds_too_much = False
        self.is_closed = self._is_running = False
        self.owner = owner
        self._copies: dict[Window, tuple[bytearray, Window]] = {}
        self._reserved: weakref.WeakKeyDictionary[Storage, Array] | None = None
        self._lock = threading.RLock()

    def flush(self) -> None:
        if self not in unflushed:
            return
        with self._lock, HeldSignals():
            if self in unflushed and not self._is_running:
                deferral, was_below = thread.deferral, thread.is_below_capture
                try:
                    thread.deferral, thread.is_below_capture = None, True  # a finalizer may call ops meanwhile
                    self._is_running, self.is_closed, self.limit, self._reserved = True, True, 0, None
                    self.owner.run(self)
                finally:
                    thread.deferral, thread.is_below_capture, self._is_running = deferral, was_below, False
                    self.is_closed = self not in unflushed  # an error while compiling leaves it pending

    @contextlib.contextmanager
    def set_aside(self) -> Iterator[None]:
        """A pause in a flush, during which a thread that needs the batch runs it instead of waiting."""
        self._is_running = False
        self._lock.release()
        try:
            yield
        finally:
            self._lock.acquire()
            self._is_running = True

    def makes(self, tensor: Tensor) -> bool:
        """Whether the tensor is a window on one of the results."""
        return tensor._storage.pending is self and tensor._storage.made_as is not None

    def operand(self, tensor: Tensor, reader: Step) -> int:
        storage, layout = tensor._storage, tensor._layout
        made_as = storage.made_as
        if made_as is None or storage.pending is not self:
            window = storage, layout, tensor._offset
            return self.inputs.get(window) or self.enter(window, reader)
        if made_as is layout:
            return storage.slot
        return self.views.get((storage.slot, layout, tensor._offset)) or self._unseen_view(tensor, made_as)

    def _unseen_view(self, view: Tensor, made_as: Layout) -> int:
        """One that the recorder did not make, as on another thread."""
        if view.dtype is not made_as.dtype:
            raise Undeferrable
        source = make_tensor(view._storage, made_as, 0, None)
        call, slot = _any_view.call_of((source, view._layout.shape, view._layout.strides, view._offset)), len(self.log)
        self.add_views(call.step or step_of(call), view._storage.slot, view)
        return slot // FIELDS

    def add_views(self, step: Step, source: int, views: Any) -> None:
        log = self.log
        slot = len(log) // FIELDS
        entries: tuple[Any, ...] = step, (source,), (), FREED
        if type(views) is not tuple:
            if not self.is_closed:
                log += entries
                self.views[views._storage.slot, views._layout, views._offset] = slot
        elif views:
            entries += (MORE_VIEWS, (slot,), (), FREED) * (len(views) - 1)
            if not self.is_closed:
                log += entries
                for view in views:
                    self.views[view._storage.slot, view._layout, view._offset] = slot
                    slot += 1

    def enter(self, window: Window, reader: Step) -> int:
        """Make a new input."""
        storage = window[0]
        if storage.pending is not None and storage.pending is not self:
            storage.pending.flush()
        if storage.memory is None:
            raise Undeferrable
        if storage.loans and storage.is_lent():
            storage = (window := self._copy(window, reader))[0]
            if window in self.inputs:
                return self.inputs[window]
        self.storages.add(storage)
        if window[1].numel > _UNCOUNTED and not self.is_taped:
            self.input_bytes += window[1].numel * window[1].dtype.itemsize
            if self.input_bytes > _MOST_INPUT_BYTES:
                self.holds_too_much, self.limit = True, 0
        operand = self.inputs[window] = ~len(self.inputs)
        return operand

    def _copy(self, window: Window, reader: Step) -> Window:
        """Memory that NumPy shares may change before the op runs, so the op gets what is there now.

        One that only moves elements may read far fewer than there are.
        """
        storage, layout, offset = window
        if layout.span > _ALWAYS_COPIED and (reader.kind.only_moves or layout.span > _MOST_WASTE * layout.numel):
            raise Undeferrable
        size = layout.dtype.itemsize
        now = np.ndarray(layout.span * size, np.uint8, storage.memory, layout.span and offset * size).data
        copy = self._copies.get(window)
        if copy is None or copy[0] != now:
            data = bytearray(now)
            copy = self._copies[window] = data, (Storage(np.frombuffer(data, layout.dtype._numpy)), layout, 0)
        return copy[1]

    def mark_written(self, targets: Sequence[Tensor]) -> None:
        storages = [each._storage for each in targets if each._storage.pending is not self]
        for storage in storages:
            if storage.loans:
                raise Undeferrable  # NumPy must see the write at once
        self.passed.clear()
        if len(unflushed) > 1:
            for other in list(unflushed):
                if other is not self and not other.storages.isdisjoint(storages):
                    other.flush()
        self.written.update(storages)
        for storage in storages:
            storage.pending = self

    def reserve(self, result: Tensor) -> None:
        """Hold untouched memory for as long as eager mode would hold the result's, to run out where it would."""
        if self._reserved is None:
            self._reserved = weakref.WeakKeyDictionary()
        try:
            self._reserved[result._storage] = np.empty(result._layout.numel, result.dtype._numpy)
        except MemoryError:
            raise Undeferrable from None

    def overlaps(self, inputs: Sequence[Window]) -> Overlaps:
        # `storages` may have one more than these inputs, if the flush has come while its thread was recording.
        if not self.written or len(inputs) == len(set(map(operator.itemgetter(0), inputs))):
            return ()
        spans: dict[Storage, list[tuple[int, int, int, int]]] = {}
        for number, (storage, layout, offset) in enumerate(inputs):
            if storage in self.written:
                size = layout.dtype.itemsize
                spans.setdefault(storage, []).append((offset * size, (offset + layout.span) * size, number, size))
        groups: list[list[tuple[int, int]]] = []
        for windows in spans.values():
            origin = end = -1
            for start, stop, number, size in sorted(windows) if len(windows) > 1 else ():
                if start >= end:
                    groups.append([])
                    origin = start
                groups[-1].append((number, (start - origin) // size))
                end = max(end, stop)
        return tuple(sorted([tuple(sorted(group)) for group in groups if len(group) > 1]))

    def wanted(self) -> list[Storage]:
        """The results that something still refers to."""
        return list(filter(None, map(operator.call, self.log[3::FIELDS])))

    def release(self, wanted: Sequence[Storage] = ()) -> None:
        """Let go of the memory. A result that has none by now raises when it is used."""
        for storage in wanted:
            storage.made_as = None
            storage.pending = FlushFailure() if storage.memory is None else None
        for storage in list(self.written):
            if storage.pending is self:
                storage.pending = None
        unflushed.discard(self)
        self.log, self.inputs, self.storages, self.written = [], {}, set(), set()
        self.previewed, self._copies = {}, {}


def _in_child() -> None:
    """Another thread may have begun a flush since the fork ran all that was pending. No thread here will end it."""
    for batch in list(unflushed):
        assert isinstance(batch, Batch)
        batch._lock = threading.RLock()
        if batch._is_running:
            wanted = batch.wanted()
            for storage in wanted:
                storage.memory = None
            batch.release(wanted)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=flush_all, after_in_child=_in_child)
