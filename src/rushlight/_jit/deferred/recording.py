"""The interpreter of deferred mode, which records a thread's ops."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Generator, Hashable, Sequence
from typing import Any

from rushlight._core.call_hook import hook_users, is_overridden
from rushlight._core.elementwise import as_element
from rushlight._core.interpreters import Arguments, at_once
from rushlight._core.layout import Layout
from rushlight._core.location import user_location
from rushlight._core.op import quietly, readable
from rushlight._core.storage import Storage, unflushed
from rushlight._core.tensor import Tensor, make_tensor
from rushlight._jit.deferred import runner
from rushlight._jit.deferred.backward import cost_of, going_through
from rushlight._jit.deferred.batch import FIELDS, Batch, Undeferrable
from rushlight._jit.deferred.bundles import step_of_function
from rushlight._jit.deferred.pacing import Pace
from rushlight._jit.deferred.previews import previewed
from rushlight._jit.deferred.stats import DeferredStats
from rushlight._jit.deferred.steps import MANY, MORE_RESULTS, SECONDS_PER_OP, Role, Step, step_of
from rushlight.autograd._engine import Pass
from rushlight.autograd._nodes import FREED, GraphNode

_RECORD, _VIEW, _CHECK = Role.RECORD, Role.VIEW, Role.CHECK  # an enum is slow to look into
_new, _reference = object.__new__, weakref.ref


class Recorder:
    """An op that might raise runs at its call instead of being recorded, so no recording fails on its values."""

    def __init__(self) -> None:
        self.stats = DeferredStats()
        self.pace = Pace()
        self._batch = Batch(self, 0)
        self._batch.is_closed = True
        self._is_busy = False  # so that the ops of a signal handler or a finalizer run at once
        self._thread = threading.current_thread()
        for batch in list(unflushed):
            if isinstance(batch, Batch) and not batch.owner._thread.is_alive():
                batch.flush()  # which nothing else may ever do

    def apply(self, op: Any, args: Arguments) -> Any:
        call = op.call_of(args)
        return self.record(call.step or step_of(call), args, op.tensors(args) if op._takes_lists else args, False)

    step_of = staticmethod(step_of)

    def record(self, step: Step, args: Arguments, operands: Sequence[Any], is_taped: bool) -> Any:
        """Give the step's results, which have no memory yet. This runs for every op, and so makes few calls."""
        batch = self._batch
        if step.is_special or len(batch.log) >= batch.limit or self._is_busy:
            if step.role is _CHECK:
                return self._check(step, args, operands)
            if step.role is not _RECORD or not self._admits(step, args, is_taped):
                return step.evaluate(args)
            batch = self._batch
        try:
            self._is_busy = True
            found = []
            numbers: tuple[float, ...] = ()
            for position in step.tensors_at:
                tensor = operands[position]
                storage = tensor._storage
                if storage.pending is not batch:
                    window = storage, tensor._layout, tensor._offset
                    found.append(batch.inputs.get(window) or batch.enter(window, step))
                elif storage.made_as is tensor._layout:
                    found.append(storage.slot)
                else:
                    view = storage.made_as and batch.views.get((storage.slot, tensor._layout, tensor._offset))
                    found.append(view or batch.operand(tensor, step))
            for position in step.numbers_at:
                number = args[position]
                if not (type(number) is float and step.is_inexact) and not step.fits(number):
                    raise Undeferrable
                numbers += (number,)
            log, layout = batch.log, step.result
            if layout is None or step.is_special:
                result, entries = _special(batch, step, operands, tuple(found), numbers)
            else:
                storage = _new(Storage)
                storage.memory = storage.owner = None
                storage.pending = batch
                storage.made_as = layout
                storage.slot = len(log) // FIELDS
                storage.loans = ()
                storage._address = 0
                result = make_tensor(storage, layout, 0, None)
                entries = step, tuple(found), numbers, _reference(storage)
            if is_taped:
                batch.is_taped = True
            if not batch.is_closed:
                log += entries
                return result
        except Undeferrable:
            pass
        finally:
            self._is_busy = False
        if not batch.is_closed:
            return step.evaluate(args)
        batch.limit = 0  # another thread or a signal handler has flushed it
        return self.record(step, args, operands, is_taped)

    def _admits(self, step: Step, args: Arguments, is_taped: bool) -> bool:
        """Whether the step is to be recorded. If so, the batch is ready for it."""
        pace, batch = self.pace, self._batch
        if pace.grace > 0 and step.call is not None:
            return not pace.runs_at_once(step.cost)
        if pace.rest and step.call is not None:
            pace.rest -= 1
            return False
        if self._is_busy or (step.divides and _may_be_zero(args[1], step.results[0])):
            return False
        if len(step.tensors_at) >= MANY and step.kind.has_lists and any(map(_is_data, args)):
            return False
        if not batch.is_closed and pace.cuts(batch, step, is_taped):
            self.cut()
        if batch.is_closed:
            if step.call is not None and pace.skips(step):
                return False
            batch.flush()  # another thread may be at it
            if batch.written:
                batch.release()
            self._batch = Batch(self, 0)
            unflushed.add(self._batch)
        return True

    def note_views(self, step: Step, source: Tensor, views: Any) -> None:
        batch, storage = self._batch, source._storage
        if storage.pending is batch and step.role is _VIEW and not self._is_busy:
            try:
                self._is_busy = True
                batch.add_views(
                    step, storage.slot if storage.made_as is source._layout else batch.operand(source, step), views
                )
            except Undeferrable:
                pass
            finally:
                self._is_busy = False

    def _check(self, step: Step, args: Arguments, operands: Sequence[Any]) -> Any:
        """Run a check, on values for its pending operands if computing only those is better than a flush."""
        batch, key = self._batch, None
        self.pace.note_read()  # which may be all that made a recording trivial
        if not (batch.is_closed or self._is_busy):
            try:
                self._is_busy = True
                tensors = [operands[position] for position in step.tensors_at]
                if not step.gives_results and not any([each._storage.loans for each in tensors]):  # noqa: C419
                    key = step, *[batch.operand(each, step) for each in tensors]
                    if key in batch.passed:
                        return ()
                args = previewed(batch, step, args, tensors)
            except Undeferrable:
                key = None
            finally:
                self._is_busy = False
        result = step.evaluate(args)
        if key is not None:
            batch.passed.add(key)
        return result

    def run(self, batch: Batch) -> None:
        """Run one of its batches, on whichever thread needs that."""
        if not batch.log:
            batch.release()
            return
        if self.stats._lines is not None and not batch.is_cut:
            self.stats._lines[user_location()] += 1
        runner.shared.run(batch, self.stats, self.pace)

    def cut(self) -> None:
        self._batch.is_cut = True
        self._batch.flush()

    def note_read(self) -> None:
        self.pace.note_read()

    def flush(self) -> None:
        self.pace.note_read()
        self.cut()
        self.pace.end_pieces()

    def going_through(self, nodes: Sequence[GraphNode], state: Pass) -> Generator[GraphNode]:
        self.pace.note_read()
        if self.pace.runs_at_once(cost_of(nodes)):
            with at_once():
                yield from reversed(nodes)
            return
        longest, self.pace.longest = max(self.pace.longest, len(self._batch.log) // FIELDS), 0
        yield from going_through(self, nodes, state, longest)
        self.pace.end_pieces()
        self._batch.follows_backward, self._batch.limit = True, 0

    def declines(self, bundle: Step) -> bool:
        """Whether the bundle would begin a recording too trivial to gain, as one small parameter's update does."""
        return bundle.is_skipped and self._batch.is_closed

    def bundle(self, key: Hashable, make: Callable[[], Callable[..., Any]], args: Arguments, written: int) -> Any:
        if hook_users and is_overridden(args, {}):
            return None  # a `__torch_function__` must see each call
        self.pace.note_read()
        if self.pace.runs_at_once(written * SECONDS_PER_OP):
            return None
        step = step_of_function(key, make, args, written)
        if step is None or self.declines(step):
            return None
        results = self.record(step, args, args, False)
        for tensor in args[:written]:
            tensor._version_counter[0] += 1
        return results or ()


def _special(
    batch: Batch, step: Step, operands: Sequence[Any], found: tuple[int, ...], numbers: tuple[float, ...]
) -> tuple[Any, Sequence[Any]]:
    """The results of any step, and its entries in the log."""
    first = len(batch.log) // FIELDS
    results: list[Tensor] = []
    entries = [] if step.results else [step, found, numbers, FREED]
    for slot, layout in enumerate(step.results, first):
        storage = Storage(None)
        storage.pending = batch
        storage.made_as = layout
        storage.slot = slot
        results.append(make_tensor(storage, layout, 0, None))
        entries += (MORE_RESULTS, (first,), ()) if entries else (step, found, numbers)
        entries.append(_reference(storage))
        if step.is_large:
            batch.reserve(results[-1])
    if step.kind.written:
        batch.mark_written(operands[: step.kind.written])
    batch.heavy_cost += step.cost
    return tuple(results) if step.result is None else results[0], entries


def _is_data(arg: Any) -> bool:
    """Whether these are many tensors that exist already, as a batch's samples do. Joining them at once costs less."""
    if type(arg) is not tuple or len(arg) < MANY:
        return False
    return all(isinstance(each, Tensor) and each._storage.pending is None for each in arg)


def _may_be_zero(divisor: Tensor | int, result: Layout) -> bool:
    """A divisor is first wrapped around to the result's dtype."""
    if not isinstance(divisor, Tensor):
        return not as_element(divisor, result.dtype)
    return divisor._storage.pending is not None or not quietly(readable(divisor).astype, result.dtype._numpy).all()
