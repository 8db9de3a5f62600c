"""Running a batch step by step, as eager mode would have."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from rushlight._core.errors import CaptureError, RushlightError
from rushlight._core.interpreters import Arguments, plainly
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor, make_tensor
from rushlight._jit.deferred.batch import Batch
from rushlight._jit.deferred.steps import Number, Operand, Step, leaves


def arguments(held: Arguments, inputs: Sequence[Tensor], results: Sequence[Any], numbers: Sequence[float]) -> Arguments:
    """The arguments that a step holds, given the tensors and the numbers of one run."""
    args = []
    for arg in held:
        if type(arg) is Operand:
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
        last_use.update(dict.fromkeys(range(step.slots - len(step.result_layouts), step.slots), freed))
        last_use.update({each.slot: freed for each in leaves(step.args) if type(each) is Operand and each.slot >= 0})
    for slot, freed in last_use.items():
        freed.append(slot)
    return schedule


class Failure:
    """Stands for the pending ops of a tensor that will never be computed."""

    def __init__(self) -> None:
        self.cause = "an interruption"

    def flush(self) -> None:
        raise CaptureError(f"this tensor has no values, since the deferred ops before it ended in {self.cause}")


def interpret(batch: Batch, wanted: dict[int, Storage]) -> None:
    """After an error no memory from before the batch is written, as in eager mode, and the error is raised last.

    Python has gone on, though, so the later results that do not depend on the failed op are still computed.
    """
    inputs = []
    for storage, layout, offset in batch.inputs:
        private = Storage(storage.memory)  # so that other threads still see the storage itself as pending
        inputs.append(make_tensor(private, layout, offset, private.window(layout, offset)))
    results: list[Any] = []
    failure, error = Failure(), None
    try:
        with plainly():
            for step, freed in _schedule(batch.step):
                made: Sequence[Tensor | None] | None = None
                if error is None or _is_unaffected(step, results):
                    try:
                        made = as_results(step, step.op.evaluate(arguments(step.args, inputs, results, batch.numbers)))
                    except Exception as raised:
                        error = error or _located(raised, step, batch)
                        failure.cause = f"{type(error).__name__}: {error}"
                if made is None:
                    made = [None] * len(step.result_layouts)
                    for operand in step.args[: step.written]:
                        if operand.slot >= 0:
                            results[operand.slot] = None
                results += made
                for slot in freed:
                    if slot in wanted and results[slot] is not None:
                        wanted[slot].memory = results[slot]._storage.memory
                    results[slot] = None
    finally:
        batch.release(wanted, failure)
    if error is not None:
        raise error


def _is_unaffected(step: Step, results: Sequence[Any]) -> bool:
    slots = [each.slot for each in leaves(step.args) if type(each) is Operand]
    return all(slot >= 0 for slot in slots[: step.written]) and all(s < 0 or results[s] is not None for s in slots)


def _located(error: Exception, step: Step, batch: Batch) -> Exception:
    location = batch.locations.get(step, step.location)
    if isinstance(error, RushlightError):
        error.location = location
    elif location is not None:
        error.add_note(f"  at {location}")
    error.add_note("That line's op was deferred, and the writes that came after it have not been made.")
    return error
