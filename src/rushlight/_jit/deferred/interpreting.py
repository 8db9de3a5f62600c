"""Running a batch step by step, as eager mode would have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._core.interpreters import plainly
from rushlight._core.layout import Layout
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor, make_tensor
from rushlight._jit.deferred.batch import FIELDS, Batch, Window
from rushlight._jit.deferred.programs import Recording, root_of
from rushlight._jit.deferred.steps import Bundle, Kind, Step


def as_results(kind: Kind, result: Any) -> Sequence[Tensor]:
    if type(kind.op) is Bundle:
        return result or ()
    return () if kind.written else result if type(result) is tuple else (result,)


def evaluated(step: Step, operands: list[Tensor], numbers: Sequence[float]) -> Sequence[Tensor]:
    kind, call = step.kind, step.call
    return as_results(
        kind, step.evaluate(kind.arguments(kind.example if call is None else call.args, operands, numbers))
    )


def over_same_memory(storage: Storage, layout: Layout, offset: int) -> Tensor:
    """A tensor that has nothing pending, while other threads still see that the storage itself has."""
    private = Storage(storage.memory)
    private._address = storage._address
    return make_tensor(private, layout, offset, None)


def interpret(batch: Batch, recording: Recording, inputs: Sequence[Window], wanted: dict[int, Storage]) -> None:
    program, slot = recording.program, 0
    values: list[Any] = [None] * len(program.kinds) + [over_same_memory(*window) for window in reversed(inputs)]
    columns = recording.steps, program.operands, batch.log[2::FIELDS], program.freed
    try:
        with plainly():
            for slot, (step, operands, numbers, freed) in enumerate(zip(*columns, strict=True)):
                if step.kind.op is not None:
                    for at, result in enumerate(evaluated(step, [values[each] for each in operands], numbers), slot):
                        values[at] = result
                        if at in wanted:
                            wanted[at].memory = result._storage.memory
                    result = None  # type: ignore[assignment]
                    for each in freed:
                        values[each] = None
    except BaseException:
        for kind, operands in zip(program.kinds[slot:], program.operands[slot:], strict=True):
            for target in operands[: kind.written]:
                if unfinished := wanted.get(root_of(program.kinds, program.operands, target)):
                    unfinished.memory = None
        raise
    finally:
        batch.release(list(wanted.values()))
