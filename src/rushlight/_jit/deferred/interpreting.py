"""Running a batch step by step, as eager mode would have."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from rushlight._core.errors import CaptureError
from rushlight._core.interpreters import Arguments, plainly
from rushlight._core.layout import Layout
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor, make_tensor
from rushlight._jit.deferred.batch import Batch
from rushlight._jit.deferred.steps import Number, Step, TensorRef

_Tensors = Sequence[Tensor] | Mapping[int, Tensor]


def arguments(held: Arguments, inputs: _Tensors, results: _Tensors, numbers: Sequence[float]) -> Arguments:
    """The arguments that a step holds, given the tensors and the numbers of one run."""
    args = []
    for arg in held:
        if type(arg) is TensorRef:
            slot, layout, offset = arg
            arg = inputs[~slot] if slot < 0 else results[slot]
            if layout is not arg._layout or offset:
                arg = make_tensor(arg._storage, layout, offset, arg._storage.window(layout, offset))
        elif type(arg) is Number:
            arg = numbers[arg.position]
        elif type(arg) is tuple and arg and type(arg[0]) is not int:
            arg = arguments(arg, inputs, results, numbers)
        args.append(arg)
    return tuple(args)


def as_results(step: Step, result: Any) -> Sequence[Tensor]:
    return () if not step.results else result if type(step.results) is tuple else (result,)


@functools.lru_cache(maxsize=32)
def _schedule(end: Step) -> list[tuple[Step, list[int]]]:
    """Each step of a recording, with the slots that no later one uses."""
    schedule: list[tuple[Step, list[int]]] = [(step, []) for step in end.path()]
    last_use = {}
    for step, freed in schedule:
        last_use.update(dict.fromkeys(step.result_slots, freed))
        last_use.update({each.slot: freed for each in step.operands if each.slot >= 0})
    for slot, freed in last_use.items():
        freed.append(slot)
    return schedule


def over_same_memory(storage: Storage, layout: Layout, offset: int) -> Tensor:
    """A tensor that has nothing pending, while other threads still see that the storage itself has."""
    private = Storage(storage.memory)
    return make_tensor(private, layout, offset, private.window(layout, offset))


class FlushFailure:
    """Stands for the pending ops of a result that will never be computed, since memory ran out before it."""

    def flush(self) -> None:
        raise CaptureError("this tensor has no values, since the flush that was to compute it ended in an error")


def interpret(batch: Batch, wanted: dict[int, Storage]) -> None:
    inputs = [over_same_memory(*window) for window in batch.inputs]
    results: list[Any] = []
    try:
        with plainly():
            for step, freed in _schedule(batch.step):
                results += as_results(step, step.op.evaluate(arguments(step.args, inputs, results, batch.numbers)))
                for slot in freed:
                    if slot in wanted:
                        wanted[slot].memory = results[slot]._storage.memory
                    results[slot] = None
    finally:
        batch.release(wanted, FlushFailure())
