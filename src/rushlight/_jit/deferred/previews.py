"""Computing a check's operands ahead of the flush, so that checking a few indices does not cut a recording in two."""

from __future__ import annotations

from collections.abc import Collection

from rushlight._core.interpreters import Arguments
from rushlight._core.layout import layout
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor, make_tensor
from rushlight._jit.deferred.batch import Batch
from rushlight._jit.deferred.interpreting import arguments, as_results, over_same_memory
from rushlight._jit.deferred.rules import is_exact
from rushlight._jit.deferred.steps import Bundle, Step, TensorRef

# A preview may cost what cutting the recording would: one more flush, and a share of the work for loops left unfused.
_FLUSH_COST = 1.6e-4
_UNFUSED_SHARE = 1 / 32


class Preview:
    """The steps that some results of a recording depend on. They stay recorded, and are run here on the side."""

    def __init__(self, steps: list[Step]) -> None:
        self._steps = steps
        self._inputs = {~each.slot for step in steps for each in step.operands if each.slot < 0}
        self._written = {each.slot for step in steps for each in step.args[: step.written]}

    def with_values(self, batch: Batch, args: Arguments) -> Arguments:
        """The arguments with copies for the pending results, or else as they are, so that reading them flushes."""
        windows, inputs = list(batch.inputs), {}
        for number in self._inputs:
            storage, seen_as, offset = windows[number]
            if batch.may_write_through_alias(storage):
                return args
            if ~number in self._written:
                span = storage.window(layout((seen_as.span,), seen_as.dtype), offset)
                assert span is not None
                storage, offset = Storage(span.copy()), 0
            inputs[number] = over_same_memory(storage, seen_as, offset)
        results = batch.previewed if max(self._written, default=-1) < 0 else {}  # for later checks, unless written
        for step in self._steps:
            if step.written or step.slots - 1 not in results:
                made = step.op.evaluate(arguments(step.args, inputs, results, batch.numbers))
                results.update(zip(step.result_slots, as_results(step, made), strict=True))

        def known(arg: Tensor) -> Tensor:
            storage = results[arg._storage.slot]._storage
            return make_tensor(storage, arg._layout, arg._offset, storage.window(arg._layout, arg._offset))

        previewed = tuple([known(arg) if isinstance(arg, Tensor) and batch.makes(arg) else arg for arg in args])
        return args if batch.is_flushed else previewed  # a signal handler's flush may have written the inputs


def preview_of(end: Step, slots: Collection[int], must_be_exact: bool) -> Preview | None:
    """None if a flush is better. Floats may round differently in native code, so exact previews compute none."""
    needed, steps = set(slots), []
    cost, are_exact = 0.0, True
    step = end
    while needed and step.before is not None:
        written: tuple[TensorRef, ...] = step.args[: step.written]
        if not needed.isdisjoint((*step.result_slots, *(each.slot for each in written))):
            cost += step.cost - step.before.cost
            if cost > _FLUSH_COST + _UNFUSED_SHARE * end.cost:
                return None
            if type(step.op) is Bundle or not all(each.layout.dense for each in written):
                return None
            are_exact = are_exact and is_exact(step)
            steps.append(step)
            needed.update(each.slot for each in step.operands)
            needed.difference_update(step.result_slots)
        step = step.before
    if not are_exact and (must_be_exact or cost > end.cost / 2):
        return None
    return Preview(steps[::-1])
