"""From a recording to an executable, by running its steps under the tracer."""

from __future__ import annotations

import operator
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from rushlight._backends.placement import Placement
from rushlight._core import dtypes
from rushlight._core.elementwise import PointwiseOp, Typing
from rushlight._core.errors import CaptureError
from rushlight._core.interpreters import plainly, using
from rushlight._core.layout import Layout, layout
from rushlight._core.location import Location
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor, make_tensor
from rushlight._ir import primitives
from rushlight._ir.graph import Value
from rushlight._jit.deferred.batch import Batch, Overlaps
from rushlight._jit.deferred.interpreting import arguments, as_results
from rushlight._jit.deferred.steps import Bundle, Number, Step
from rushlight._ops.shape.views import expanded, row_major
from rushlight._tracing.tracer import Tracer

_SCALAR = layout((), dtypes.float64)


class _StepTracer(Tracer):
    """A pointwise op promotes a Python number unlike any tensor, so one that is an input is put in only afterwards."""

    def __init__(self) -> None:
        super().__init__("deferred")
        self.step_location: Location | None = None
        self.varying: dict[int, Tensor] = {}  # by position among the step's arguments

    def _locate(self) -> Location | None:
        return self.step_location

    def _number(self, op: PointwiseOp, position: int, number: float, typing: Typing) -> Value:
        if position not in self.varying:
            return super()._number(op, position, number, typing)
        value = self.read(self.varying[position])
        if not typing.computed._is_inexact:
            value = self._cast(value, dtypes.int64)
        elif op.promotion.gives_bool:
            value = self._cast(value, typing.common)
        return self._broadcast(self._cast(value, typing.computed), typing.result.shape)

    def run(self, step: Step, args: tuple[Any, ...], scalars: dict[int, Tensor]) -> Any:
        self.step_location = step.location
        varying = {at: scalars[arg.position] for at, arg in enumerate(step.args) if _is_among(arg, scalars)}
        if varying and step.op is primitives.full:
            return row_major(expanded(varying[1].to(args[2], copy=True), args[0]))
        if type(step.op) is Bundle:
            args, varying = tuple(varying.get(at, arg) for at, arg in enumerate(args)), {}
        self.varying = varying
        return step.op.apply(args)


def _is_among(arg: Any, positions: Collection[int]) -> bool:
    return type(arg) is Number and arg.position in positions


class Compiled:
    """Serves the batches that want no result but `outputs`, and whose numbers differ only where `varying`."""

    def __init__(self, batch: Batch, steps: Sequence[Step], outputs: Collection[int], varying: Collection[int]) -> None:
        self.outputs = frozenset(outputs)
        self._varying = sorted(varying)
        constant = [position for position in range(len(batch.numbers)) if position not in varying]
        self._constants_of = operator.itemgetter(*constant) if constant else len
        self._constants = self._constants_of(batch.numbers)

        tracer = _StepTracer()
        inputs, self._leaders = _inputs(tracer, [window[1] for window in batch.inputs], batch.overlaps())
        regions = [tracer.cells[inputs[leader]._storage] for leader in self._leaders]
        scalars = {position: tracer.argument(_SCALAR) for position in self._varying}
        results: list[Tensor] = []
        with plainly(), using(tracer=tracer):
            for step in steps:
                args = arguments(step.args, inputs, results, batch.numbers)
                results += as_results(step, tracer.run(step, args, scalars))
        assert not tracer.captures, "a bundle uses a tensor that is not its argument"

        graph, updates = tracer.graph, {}
        graph.outputs = [tracer.contents(tracer.cells[results[slot]._storage]) for slot in sorted(outputs)]
        types = zip(sorted(outputs), graph.outputs, strict=True)
        self._new = [(slot, value.shape, value.dtype._numpy) for slot, value in types]
        for parameter, cell in enumerate(regions):
            if cell.written:
                updates[len(graph.outputs)] = parameter
                graph.outputs.append(tracer.contents(cell))
        self.executable = Placement().compile(graph, updates)
        self.binding = self.executable.bind()
        self._numbers = self.binding.bind_scalars(dict.fromkeys(range(len(regions), len(graph.parameters)), 0.0))

    def serves(self, batch: Batch, wanted: dict[int, Storage]) -> bool:
        return self.outputs.issuperset(wanted) and self._constants_of(batch.numbers) == self._constants

    def prepare(self, batch: Batch, wanted: dict[int, Storage]) -> list[Storage]:
        """Bind a batch's memory. What is returned must live until it has run."""
        windows = list(batch.inputs)
        self.binding.inputs[: len(self._leaders)] = [
            (storage._address or storage.locate()) + offset * layout.dtype.itemsize
            for storage, layout, offset in map(windows.__getitem__, self._leaders)
        ]
        for index, position in enumerate(self._varying):
            self._numbers[index] = batch.numbers[position]
        outputs = []
        for slot, shape, dtype in self._new:
            storage = wanted.get(slot) or Storage(None)
            storage.memory = np.empty(shape, dtype)
            outputs.append(storage)
        self.binding.outputs[: len(outputs)] = list(map(Storage.locate, outputs))
        return outputs


def _inputs(tracer: Tracer, layouts: Sequence[Layout], overlaps: Overlaps) -> tuple[list[Tensor], list[int]]:
    """A stand-in for each input, and for each parameter of the graph, the input that it starts with."""
    grouped = {number for group in overlaps for number, _ in group}
    groups = [*overlaps, *(((number, 0),) for number in range(len(layouts)) if number not in grouped)]
    tensors: dict[int, Tensor] = {}
    for group in groups:
        first = layouts[group[0][0]]
        if any(layouts[number].dtype is not first.dtype for number, _ in group):
            raise CaptureError("memory that is written is also seen in another dtype")
        offsets = {number: distance // first.dtype.itemsize for number, distance in group}
        size = max(offset + layouts[number].span for number, offset in offsets.items())
        region = tracer.argument(
            layout(first.shape if first.contiguous and first.numel == size else (size,), first.dtype)
        )
        for number, offset in offsets.items():
            tensors[number] = make_tensor(region._storage, layouts[number], offset, None)
    return [tensors[number] for number in range(len(layouts))], [group[0][0] for group in groups]
