"""The interpreter of deferred mode. It decides what is recorded, and where one recording ends."""

from __future__ import annotations

import enum
import itertools
import math
import weakref
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from rushlight._core import dtypes
from rushlight._core.call_hook import hook_users, is_overridden
from rushlight._core.interpreters import Arguments, thread
from rushlight._core.layout import Layout
from rushlight._core.location import user_location
from rushlight._core.locking import lock
from rushlight._core.mutation import InPlace, check_result_fits
from rushlight._core.op import needs_tape
from rushlight._core.storage import Storage, unflushed
from rushlight._core.tensor import Tensor, make_tensor
from rushlight._jit.deferred import rules
from rushlight._jit.deferred.backward import propagate_as_one
from rushlight._jit.deferred.batch import Batch, Undeferrable
from rushlight._jit.deferred.bundles import Bundles, is_variable
from rushlight._jit.deferred.interpreting import as_results
from rushlight._jit.deferred.previews import preview_of
from rushlight._jit.deferred.rules import OpKind
from rushlight._jit.deferred.runner import Runner
from rushlight._jit.deferred.steps import Bundle, Number, Step, TensorRef, prune

# Native code could save no more on so cheap a recording than recording and flushing it would cost.
_TRIVIAL_COST = 2.5e-4
_MOST_SKIPPED = 100  # ops

_MOST_STEPS = 60_000
_MOST_PREVIEWS = 64  # in a recording, since finding each one may search all of it
_OPS_PER_WRITE = 4  # in an optimizer's update
_ALLOWANCE, _MOST_ALLOWANCE = 2000, 20_000
_OPS_PER_STEP, _MOST_OPS_PER_STEP = 24, 200


class Budget:
    """A new step costs more than an eager op, and may never recur.

    When new steps have used up their allowance, none is made until many more ops have run, and more again each time
    unless something has run natively in between. Known steps are still followed from the start of a recording.
    """

    __slots__ = ("_allowance", "_ops_per_step", "debt", "rest")

    def __init__(self) -> None:
        self.debt = 0  # in ops
        self.rest = 0  # how many ops are to run at once, unless a value is read or a loop repeats first
        self._allowance = float(_ALLOWANCE)
        self._ops_per_step = _OPS_PER_STEP

    def spend(self) -> bool:
        """Whether a new step may be made. A recording that has begun within the allowance may go beyond it."""
        if self.debt > 0:
            self.rest = self.debt
            return False
        self._allowance -= 1
        return True

    def settle(self, native_ops: int) -> None:
        """Close the account of a recording."""
        if native_ops:
            self.debt -= native_ops
            self._allowance = min(self._allowance + native_ops / _OPS_PER_STEP, _MOST_ALLOWANCE)
            self._ops_per_step = _OPS_PER_STEP
        if self._allowance <= 0:
            self._allowance, self.debt = _ALLOWANCE, _ALLOWANCE * self._ops_per_step
            self._ops_per_step = min(2 * self._ops_per_step, _MOST_OPS_PER_STEP)


class _Instead(enum.Enum):
    """What is done in place of recording a step."""

    RUN = enum.auto()
    FLUSH_FIRST = enum.auto()


_UNDEFERRABLE, _CHECK, _VARIABLES = OpKind.UNDEFERRABLE, OpKind.CHECK, OpKind.VARIABLES  # an enum is slow to look into


class DeferredInterpreter:
    """Records one thread's ops. One that might raise runs at its call instead, so no recording fails on its values."""

    def __init__(self) -> None:
        self.runner = Runner()
        self._roots: dict[dtypes.DType, Step] = {}  # the default dtype decides some results' dtypes
        self._batch: Batch | None = None
        self._kinds: dict[Any, OpKind] = {}
        self._bundles = Bundles()
        self._new_steps = 0  # since the tree was last pruned
        self._budget = Budget()
        self._skipping: Step | None = None  # the first of the ops that are now running at once
        self._is_busy = False  # so that the ops of a signal handler or a finalizer run at once
        self._is_cutting = False

    def apply(self, op: Any, args: Arguments) -> Any:
        if (budget := self._budget).rest:
            budget.rest -= 1
            budget.debt -= 1
            if self._skipping is not None and self._kinds.get(op) is _CHECK:  # which may be all that made them so few
                self.note_read()
            return op.evaluate(args)
        kind = _VARIABLES if type(op) is Bundle else self._kinds.get(op) or self._learn_kind(op)
        if kind is _UNDEFERRABLE or self._is_busy:
            return op.evaluate(args)
        if kind is _CHECK:
            return op.evaluate(self._previewed(op, args))
        if self._skipping is not None:  # it went on for longer than any recording that began so had done
            self._skipping.is_skipped, self._skipping.most_cost, self._skipping = False, math.inf, None
        with lock:
            batch = self._batch
            if batch is None or batch.is_flushed:
                batch = self._begin()
            try:
                self._is_busy = True
                key = self._key(batch, op, args, kind is _VARIABLES)
                step = batch.step.next.get(key) or self._new_step(batch, key, op, args)
                if type(step) is Step and step.is_skipped:
                    self._skipping, budget.rest, step = step, _MOST_SKIPPED, _Instead.RUN
                elif type(step) is Step:
                    result = self._take(batch, step, args)
                    if not batch.is_flushed:  # as a signal handler may have left it
                        batch.step = step
                        return result
                batch.roll_back()
            except Undeferrable:
                step = _Instead.RUN
                batch.roll_back()
            except BaseException:
                batch.roll_back()
                raise
            finally:
                self._is_busy = False
        if step is _Instead.RUN:
            return op.evaluate(args)
        self._cut()
        return self.apply(op, args)

    def _learn_kind(self, op: Any) -> OpKind:
        return self._kinds.setdefault(op, rules.kind_of(op))

    def _previewed(self, op: Any, args: Arguments) -> Arguments:
        """A check's arguments, with values for those that are pending if computing only them is better than a flush."""
        stale = [tensor for tensor in op.tensors(args) if tensor._storage.is_stale]
        if not stale:
            return args
        with lock:
            batch = self._batch
            if batch is None or batch.previews == _MOST_PREVIEWS or not all(map(batch.makes, stale)):
                return args
            batch.previews += 1
            end, slots = batch.step, tuple([tensor._storage.slot for tensor in stale])
            if (op, slots) not in end.next:
                end.next[op, slots] = preview_of(end, slots, must_be_exact=bool(op.schema.returns))
                self._new_steps += 1
            preview = end.next[op, slots]
            if preview is None:
                return args
            try:
                self._is_busy = True
                return preview.with_values(batch, args)
            finally:
                self._is_busy = False

    def _begin(self) -> Batch:
        dtype = dtypes.get_default_dtype()
        batch = Batch(self._roots.get(dtype) or self._roots.setdefault(dtype, Step()), self._run)
        unflushed.add(batch)
        self._batch = batch
        return batch

    def _key(self, batch: Batch, op: Any, args: Arguments, has_variables: bool) -> tuple[Any, ...]:
        """All that a step's meaning depends on. It is the op, and then an item for each argument."""
        key = [op]
        for arg in args:
            if isinstance(arg, Tensor):
                storage = arg._storage
                if storage.memory is None and storage.pending is batch:
                    key.append((storage.slot, arg._layout, arg._offset))
                else:
                    window = storage, arg._layout, arg._offset
                    item = batch.inputs.get(window) or batch.enter(window, rules.moves_only(op))
                    key.append(item)
            elif has_variables and is_variable(arg):
                batch.numbers.append(arg)
                key.append(type(arg))
            elif type(arg) is tuple and arg and type(arg[0]) is not int:
                if rules.is_data(arg):
                    raise Undeferrable
                key.append(self._key(batch, op, arg, False)[1:])
            else:
                key.append(repr(arg) if type(arg) in (float, complex) else arg)  # -0.0 equals 0.0, and NaN nothing
        return tuple(key)

    def _take(self, batch: Batch, step: Step, args: Arguments) -> Any:
        """Give the step's results, which have no memory yet."""
        if step.divides and rules.may_be_zero(args[1], step.results):
            raise Undeferrable
        if type(step.results) is Layout:
            results: Any = _pending(batch, step.results)
        else:
            results = step.results and tuple([_pending(batch, layout) for layout in step.results])
        if step.is_large:
            for result in as_results(step, results):
                batch.reserve(result)
        if step.written:
            for arg in args[: step.written]:
                if arg._storage.loans:
                    raise Undeferrable  # NumPy must see the write at once
            for arg in args[: step.written]:
                arg._storage.is_stale = True
        return results

    def _new_step(self, batch: Batch, key: tuple[Any, ...], op: Any, args: Arguments) -> Step | _Instead:
        last = batch.step
        # A bundle has come before, so a recording that begins with one is worth making whatever came ahead of it.
        if type(last.first.op if last.length else op) is not Bundle and not self._budget.spend():
            if type(op) is Bundle:
                self._budget.rest = 0
            return _Instead.FLUSH_FIRST
        if self._new_steps > _MOST_STEPS:
            prune(self._roots.values(), [last, *(each.end for each in self.runner.compiled)])
            self._new_steps = 0
        results, written = _outcome(op, args)
        step = last.followed_by(key, op, _template(args, key[1:], itertools.count(last.numbers)), results, written)
        step.location = user_location()
        step.divides, step.is_large = rules.divides_integers(step), any(map(rules.is_large, step.result_layouts))
        is_taped = type(op) is not Bundle and thread.grad_enabled and needs_tape(op.tensors(args))
        step.is_taped = last.is_taped or is_taped
        found: Step | _Instead = step
        if rules.is_better_run(step, args):
            found = _Instead.RUN
        elif last.length and ((is_taped and batch.follows_backward) or rules.is_long_enough(last, step)):
            found = _Instead.FLUSH_FIRST
        last.next[key] = found
        self._new_steps += 1
        return found

    def _run(self, batch: Batch) -> None:
        batch.roll_back()
        end, stats = batch.step, self.runner.stats
        if not end.length:
            batch.release({})
            return
        if stats._lines is not None and not self._is_cutting:
            stats._lines[user_location()] += 1
        was_busy, self._is_busy = self._is_busy, True
        try:
            is_native = self.runner.run(batch)
        finally:
            self._is_busy = was_busy
        if self._batch is batch:
            self._batch = None  # which holds its inputs
        self._budget.settle(end.size if is_native else 0)
        first = end.first
        first.most_cost = max(first.most_cost, end.cost)
        first.is_skipped = first.most_cost < _TRIVIAL_COST and all(each.runs > 2 for each in end.recordings.values())

    def _cut(self) -> None:
        if (batch := self._batch) is not None:
            try:
                self._is_cutting = True
                batch.flush()
            finally:
                self._is_cutting = False

    def note_read(self) -> None:
        self._budget.rest, self._skipping = 0, None

    def flush(self) -> None:
        self.note_read()
        self._cut()

    def propagate(self, roots: Any, grads: Any, targets: Any, retain_graph: bool) -> Any:
        self._budget.rest = 0
        found = propagate_as_one(self._bundles, self.apply, roots, grads, targets, retain_graph)
        if (batch := self._batch) is not None and batch.step.length:
            batch.follows_backward = True
        return found

    def bundle(self, key: Hashable, make: Callable[[], Callable[..., Any]], args: Arguments, written: int) -> Any:
        if hook_users and is_overridden(args, {}):
            return None  # a `__torch_function__` must see each call
        self._budget.rest = 0
        key = key, *[each._layout for each in args if isinstance(each, Tensor)]  # on others, it may raise
        bundle = self._bundles.find(key, make, args, written, _OPS_PER_WRITE * written)
        if not isinstance(bundle, Bundle):
            return None
        results = self.apply(bundle, args)
        for tensor in args[:written]:
            tensor._version_counter[0] += 1
        return results or ()


def _pending(batch: Batch, layout: Layout) -> Tensor:
    storage = Storage(None)
    storage.pending, storage.is_stale, storage.slot = batch, True, len(batch.results)
    batch.results.append(weakref.ref(storage))
    return make_tensor(storage, layout, 0, None)


def _outcome(op: Any, args: Arguments) -> tuple[Any, int]:
    """The layouts of the results and how many arguments are written, or the error that eager mode would raise."""
    if type(op) is Bundle:
        return op.results, op.written
    if type(op) is InPlace:
        check_result_fits(op.functional.result_layouts(args), args[0]._layout)  # type: ignore[attr-defined]
        return None, 1
    return (None, 1) if op.mutates else (op.result_layouts(args), 0)


def _template(args: Arguments, items: tuple[Any, ...], numbers: Iterator[int]) -> Arguments:
    """The arguments as a step holds them, given their items in its key."""

    def held(arg: Any, item: Any) -> Any:
        if isinstance(arg, Tensor):
            return TensorRef(*item)
        if item is type(arg):
            return Number(next(numbers))
        return _template(arg, item, numbers) if type(arg) is tuple else arg

    return tuple(map(held, args, items))
