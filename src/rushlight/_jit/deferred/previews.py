"""Computing a check's operands ahead of the flush, so that checking a few indices does not cut a recording in two."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from rushlight._core.interpreters import Arguments, plainly
from rushlight._core.layout import layout
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor, make_tensor, map_tensors
from rushlight._jit.deferred.batch import FIELDS, Batch, Undeferrable
from rushlight._jit.deferred.interpreting import evaluated, over_same_memory
from rushlight._jit.deferred.programs import root_of
from rushlight._jit.deferred.steps import Step

# A preview may cost what cutting the recording would: one more flush, and a share of the work for loops left unfused.
_FLUSH_COST = 1.6e-4
_UNFUSED_SHARE = 1 / 32
_MOST_PREVIEWS = 64  # in a recording, since finding each one may search all of it


def previewed(batch: Batch, check: Step, args: Arguments, tensors: list[Tensor]) -> Arguments:
    """The arguments with copies for the pending results, or else as they are, so that reading them flushes.

    The steps that those results depend on stay recorded, and are run here on the side.
    """
    log, windows = batch.log, batch.inputs
    pending = [tensor for tensor in tensors if tensor._storage.pending is not None]
    if not pending or batch.previews == _MOST_PREVIEWS or not all(map(batch.makes, pending)):
        return args
    batch.previews += 1
    try:
        slots, written = _needed(log, {each._storage.slot for each in pending}, must_be_exact=check.gives_results)
        values = {} if written else batch.previewed  # which are kept for later checks
        with plainly():
            for slot in slots:
                step, operands, numbers, _ = log[slot * FIELDS : (slot + 1) * FIELDS]
                if slot not in values and step.kind.op is not None:
                    for each in operands:
                        if each not in values:
                            values[each] = _input(batch, list(windows), ~each, each in written)
                    values.update(enumerate(evaluated(step, [values[each] for each in operands], numbers), slot))
    except Undeferrable:
        return args

    def known(arg: Tensor) -> Tensor:
        if arg._storage.pending is not batch:
            return arg
        return make_tensor(values[arg._storage.slot]._storage, arg._layout, arg._offset, None)

    found: Arguments = map_tensors(known, args)
    return args if batch.is_closed else found  # a flush meanwhile may have written the inputs


def _input(batch: Batch, windows: list[Any], number: int, is_written: bool) -> Tensor:
    storage, seen_as, offset = windows[number]
    if storage in batch.written and sum([window[0] is storage for window in windows]) > 1:
        raise Undeferrable  # a write to one input may change another, which the steps do not show
    if is_written:
        storage, offset = Storage(storage.window(layout((seen_as.span,), seen_as.dtype), offset).copy()), 0
    return over_same_memory(storage, seen_as, offset)


def _needed(log: list[Any], results: Collection[int], must_be_exact: bool) -> tuple[list[int], set[int]]:
    """The slots of the steps to run, in order, and the results and inputs that they write to.

    It raises if a flush is better. Floats may round differently in native code, so exact previews compute none.
    """
    steps, operands = log[::FIELDS], log[1::FIELDS]
    kinds, whole_cost = [step.kind for step in steps], sum([step.cost for step in steps])
    needed, slots, written = set(results), [], set[int]()
    cost, is_exact = 0.0, True
    for slot in reversed(range(len(steps))):
        kind = kinds[slot]
        if kind.written:
            targets = {root_of(kinds, operands, each) for each in operands[slot][: kind.written]}
            if needed.isdisjoint(targets) and slot not in needed:
                continue
            written |= targets
        elif slot not in needed:
            continue
        step = steps[slot]
        cost += step.cost
        is_exact = is_exact and _is_exact(step)
        is_bundle = step.call is None and kind.op is not None
        if is_bundle or cost > _FLUSH_COST + _UNFUSED_SHARE * whole_cost:
            raise Undeferrable
        if not is_exact and (must_be_exact or cost > whole_cost / 2):
            raise Undeferrable
        slots.append(slot)
        needed.update(operands[slot], [root_of(kinds, operands, each) for each in operands[slot]])
    return slots[::-1], written


def _is_exact(step: Step) -> bool:
    """Whether native code and the kernel give the same bits."""
    if step.call is None or step.kind.is_view or step.kind.only_moves:
        return True
    return not any(each.dtype._is_inexact for each in step.results or step.call.args[:1])
