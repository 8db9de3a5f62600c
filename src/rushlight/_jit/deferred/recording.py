"""The interpreter of deferred mode. It decides what is recorded, and where one recording ends."""

from __future__ import annotations

import enum
import weakref
from collections.abc import Callable, Hashable
from typing import Any

from rushlight._core import dtypes
from rushlight._core.elementwise import PointwiseOp
from rushlight._core.interpreters import Arguments, thread
from rushlight._core.layout import Layout
from rushlight._core.location import user_location
from rushlight._core.mutation import InPlace, check_result_fits
from rushlight._core.op import KernelOp, needs_tape
from rushlight._core.storage import Storage, unflushed
from rushlight._core.tensor import Tensor, make_tensor
from rushlight._ir import primitives
from rushlight._jit.deferred.backward import propagate_as_one
from rushlight._jit.deferred.batch import Batch, Undeferrable, lock
from rushlight._jit.deferred.bundles import Bundles, is_variable
from rushlight._jit.deferred.programs import Runner
from rushlight._jit.deferred.steps import Bundle, Number, Operand, Step, keep_only

# A recording ends where its first op comes round again, once it has the first number of steps, or else at the second.
_LIMITS = 64, 2048
_TAPED_LIMITS = 6000, 20_000
_MOST_COST = 2.0

# A recording that is this cheap, and recurs, costs more to flush than it could ever save.
_TRIVIAL_COST = 4.5e-5

# New steps cost more than eager ops. Once they have used up their allowance, many ops must run to earn another.
_FIRST_ALLOWANCE, _ALLOWANCE, _OPS_PER_NEW_STEP = 8000, 3000, 48
_MOST_STEPS = 100_000
_OPS_PER_PARAMETER = 3


class _Instead(enum.Enum):
    """What is done in place of recording a step."""

    RUN = enum.auto()
    FLUSH_FIRST = enum.auto()


class _Kind(enum.Enum):
    """What the numbers among an op's arguments are, if it can be recorded at all."""

    UNDEFERRABLE = enum.auto()
    ATTRIBUTES = enum.auto()
    VARIABLES = enum.auto()


_UNDEFERRABLE, _VARIABLES = _Kind.UNDEFERRABLE, _Kind.VARIABLES


def _kind_of(op: Any) -> _Kind:
    op = op.functional if type(op) is InPlace else op
    if isinstance(op, PointwiseOp) or op is primitives.full:
        return _Kind.VARIABLES
    if isinstance(op, KernelOp) and (op.infer is None or op.has_effect):
        return _Kind.UNDEFERRABLE
    return _Kind.ATTRIBUTES


class Deferral:
    """Records one thread's ops."""

    def __init__(self) -> None:
        self.runner = Runner()
        self._roots: dict[dtypes.DType, Step] = {}  # the default dtype decides some results' dtypes
        self._batch: Batch | None = None
        self._kinds: dict[Any, _Kind] = {}
        self._bundles = Bundles()
        self._steps = 0
        self._allowance = float(_FIRST_ALLOWANCE)
        self._debt = 0  # in ops
        self._is_resting = False  # so that ops run at once, having left the known steps while in debt
        self._is_busy = False  # so that the ops of a signal handler or a finalizer run at once
        self._is_cutting = False

    def apply(self, op: Any, args: Arguments) -> Any:
        if self._is_resting:
            self._debt -= 1
            self._is_resting = self._debt > 0
            return op.evaluate(args)
        kind = _VARIABLES if type(op) is Bundle else self._kinds.get(op) or self._kinds.setdefault(op, _kind_of(op))
        if kind is _UNDEFERRABLE or self._is_busy:
            return op.evaluate(args)
        with lock:
            batch = self._batch
            if batch is None or batch.is_flushed:
                batch = self._begin()
            try:
                self._is_busy = True
                key = self._key(batch, op, args, kind is _VARIABLES)
                step = batch.step.next.get(key) or self._new_step(batch, key, op, args)
                if type(step) is Step:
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

    def _begin(self) -> Batch:
        dtype = dtypes.get_default_dtype()
        batch = self._batch = Batch(self._roots.get(dtype) or self._roots.setdefault(dtype, Step()), self._run)
        unflushed.add(batch)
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
                    key.append(batch.inputs.get(window) or batch.enter(window, not has_variables and _only_picks(op)))
            elif has_variables and is_variable(arg):
                batch.numbers.append(arg)
                key.append(type(arg))
            elif type(arg) is tuple and arg and type(arg[0]) is not int:
                key.append(self._key(batch, op, arg, False)[1:])
            else:
                key.append(repr(arg) if type(arg) in (float, complex) else arg)  # -0.0 equals 0.0, and NaN nothing
        return tuple(key)

    def _take(self, batch: Batch, step: Step, args: Arguments) -> Any:
        """Give the step's results, which have no memory yet."""
        if step.written:
            if any(arg._storage.loans for arg in args[: step.written]):
                raise Undeferrable  # NumPy must see the write at once
            for arg in args[: step.written]:
                arg._storage.is_stale = True
        if step.can_fail:
            batch.locations[step] = user_location()
        if type(step.results) is Layout:
            return _pending(batch, step.results)
        return step.results and tuple([_pending(batch, layout) for layout in step.results])

    def _new_step(self, batch: Batch, key: tuple[Any, ...], op: Any, args: Arguments) -> Step | _Instead:
        last = batch.step
        if self._debt > 0:
            self._is_resting = True
            return _Instead.FLUSH_FIRST
        results, written = _outcome(op, args)
        step = last.followed_by(key, op, _template(args, key[1:], iter(range(last.numbers, 1 << 62))), results, written)
        step.location, step.can_fail = user_location(), getattr(op, "can_fail", False)
        is_taped = type(op) is not Bundle and thread.grad_enabled and needs_tape(op.tensors(args))
        step.is_taped = last.is_taped or is_taped
        found: Step | _Instead = step
        if _is_better_run(step, args):
            found = _Instead.RUN
        elif last.length and ((is_taped and batch.follows_backward) or _is_long_enough(last, step)):
            found = _Instead.FLUSH_FIRST
        last.next[key] = found
        self._steps += 1
        self._allowance -= 1
        return found

    def _run(self, batch: Batch) -> None:
        batch.roll_back()
        end, stats = batch.step, self.runner.stats
        if not end.length:
            return batch.release({})
        if stats._lines is not None and not self._is_cutting:
            stats._lines[user_location()] += 1
        if self.runner.run(batch):
            self._debt -= end.size
            self._allowance = min(self._allowance + end.size / _OPS_PER_NEW_STEP, _FIRST_ALLOWANCE)
        elif end.cost < _TRIVIAL_COST and all(program.runs > 2 for program in end.programs.values()):
            self._run_at_once(end.first)
        if self._allowance <= 0:
            self._allowance, self._debt = _ALLOWANCE, _ALLOWANCE * _OPS_PER_NEW_STEP
        if self._steps > _MOST_STEPS:
            ends = [program.end for program in self.runner.with_plans]
            self._steps = max(keep_only(root, ends) for root in self._roots.values()) // 2
        return None

    def _run_at_once(self, first: Step) -> None:
        """A longer recording that begins with the same op will begin one op later, unless it is compiled already."""
        if first.before is not None and all(program.end.first is not first for program in self.runner.with_plans):
            first.before.next[first.key] = _Instead.RUN

    def _cut(self) -> None:
        if self._batch is not None:
            try:
                self._is_cutting = True
                self._batch.flush()
            finally:
                self._is_cutting = False

    def note_read(self) -> None:
        self._is_resting = False

    def flush(self) -> None:
        self._is_resting = False
        self._cut()

    def propagate(self, roots: Any, grads: Any, targets: Any, retain_graph: bool) -> Any:
        if self._is_resting:
            return None
        found = propagate_as_one(self._bundles, self.apply, roots, grads, targets, retain_graph)
        if self._batch is not None:
            self._batch.follows_backward = True
        return found

    def bundle(self, key: Hashable, make: Callable[[], Callable[..., None]], args: Arguments, written: int) -> bool:
        bundle = (
            None if self._is_resting else self._bundles.find(key, make, args, written, _OPS_PER_PARAMETER * written)
        )
        if bundle is not None:
            self.apply(bundle, args)
            for tensor in args[:written]:
                tensor._version_counter[0] += 1
        return bundle is not None


def _pending(batch: Batch, layout: Layout) -> Tensor:
    storage = Storage(None)
    storage.pending, storage.is_stale, storage.slot = batch, True, len(batch.results)
    batch.results.append(weakref.ref(storage))
    return make_tensor(storage, layout, 0, None)


def _only_picks(op: Any) -> bool:
    return not getattr(op, "widens_halves", True)


def _outcome(op: Any, args: Arguments) -> tuple[Any, int]:
    """The layouts of the results and how many arguments are written, or the error that eager mode would raise."""
    if type(op) is Bundle:
        return op.results, op.written
    if type(op) is InPlace:
        check_result_fits(op.functional.result_layouts(args), args[0]._layout)  # type: ignore[attr-defined]
        return None, 1
    return (None, 1) if op.mutates else (op.result_layouts(args), 0)


def _template(args: Arguments, items: tuple[Any, ...], numbers: Any) -> Arguments:
    """The arguments as a step holds them, given their items in its key."""

    def held(arg: Any, item: Any) -> Any:
        if isinstance(arg, Tensor):
            return Operand(*item)
        if item is type(arg):
            return Number(next(numbers))
        return _template(arg, item, numbers) if type(arg) is tuple else arg

    return tuple(map(held, args, items))


def _is_better_run(step: Step, args: Arguments) -> bool:
    """An error is best raised at the call, where the script may be ready for it. That is left only to cheap checks."""
    if any(layout.dtype.is_complex for layout in step.result_layouts):
        return True
    if any(type(arg) is int and not is_variable(arg) for arg in args):  # it may not fit the dtype
        return True
    if not step.can_fail:
        return False
    is_native = step.op.decomposition is not None or not step.result_layouts or isinstance(step.op, PointwiseOp)
    return not is_native or not any(tensor._storage.is_stale for tensor in step.op.tensors(args))


def _is_long_enough(last: Step, step: Step) -> bool:
    enough, most = _TAPED_LIMITS if last.is_taped else _LIMITS
    first = last.first
    is_back = step.op is first.op and step.location == first.location and step.results == first.results
    return last.length >= (enough if is_back else most) or last.cost > _MOST_COST
