"""From a recording to an executable, by running its steps under the tracer."""

from __future__ import annotations

import itertools
import operator
import struct
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from rushlight._backends.executable import Binding
from rushlight._backends.placement import Placement
from rushlight._core import dtypes
from rushlight._core.elementwise import PointwiseOp, Typing
from rushlight._core.errors import CaptureError
from rushlight._core.interpreters import plainly, using
from rushlight._core.layout import Layout, Shape, dense_strides, layout
from rushlight._core.location import Location
from rushlight._core.sizes import Dim, SizeScope, is_same, maximum, traced
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor, make_tensor
from rushlight._ir import primitives
from rushlight._ir.graph import Graph, Value
from rushlight._ir.passes import with_sizes
from rushlight._jit.deferred.batch import Overlaps, Window
from rushlight._jit.deferred.interpreting import as_results
from rushlight._jit.deferred.patterns import resized
from rushlight._jit.deferred.programs import Recording
from rushlight._jit.deferred.steps import Bundle, Kind
from rushlight._jit.deferred.symbols import generalized
from rushlight._ops.shape.copies import clone_as
from rushlight._ops.shape.views import expanded
from rushlight._tracing.tracer import Tracer

_SCALAR = layout((), dtypes.float64)
_LARGE_COST = 0.25  # seconds; plans for much more than such a recording's sizes might not fit in memory
_MOST_LAUNCHES = 4096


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

    def run(self, kind: Kind, sizes: Shape, operands: list[Tensor], numbers: list[Any], scalars: list[Any]) -> Any:
        """`scalars` has a tensor for each number that is an input, and None for the others."""
        self.varying = {at: each for at, each in zip(kind.numbers_at, scalars, strict=True) if each is not None}
        if self.varying and kind.op is primitives.full:
            shape, _, dtype = resized(kind.example, iter(sizes).__next__)
            return clone_as(expanded(self.varying.pop(1).to(dtype), shape), dense_strides(shape))
        if type(kind.op) is Bundle:
            numbers = [number if each is None else each for number, each in zip(numbers, scalars, strict=True)]
            self.varying = {}
        return kind.apply(sizes, operands, numbers)


class _Traced(NamedTuple):
    graph: Graph
    updates: dict[int, int]
    leaders: list[int]  # for each parameter but the scalars, the input that it starts with


def _traced(
    recording: Recording, sizes: Shape, numbers: Sequence[float], outputs: Sequence[int], varying: Sequence[int]
) -> _Traced:
    tracer, program, take = _StepTracer(), recording.program, iter(sizes).__next__
    layouts = [resized(each, take) for each in recording.layouts]
    overlaps = tuple(tuple((number, resized(apart, take)) for number, apart in group) for group in recording.overlaps)
    inputs, leaders = _inputs(tracer, layouts, overlaps)
    regions = [tracer.cells[inputs[leader]._storage] for leader in leaders]
    scalars = {position: tracer.argument(_SCALAR) for position in varying}
    values: list[Any] = [None] * len(program.kinds) + inputs[::-1]
    positions = iter(range(len(numbers)))
    with plainly(), using(tracer=tracer):
        for slot, (step, operands) in enumerate(zip(recording.steps, program.operands, strict=True)):
            if (kind := step.kind).op is not None:
                own, used = tuple([take() for _ in step.sizes]), list(itertools.islice(positions, len(kind.numbers_at)))
                given = [values[each] for each in operands], [numbers[at] for at in used], list(map(scalars.get, used))
                tracer.step_location = step.location
                results = as_results(kind, tracer.run(kind, own, *given))
                values[slot : slot + len(results)] = results
    assert not tracer.captures, "a bundle uses a tensor that is not its argument"
    graph, updates = tracer.graph, {}
    graph.outputs = [tracer.contents(tracer.cells[values[slot]._storage]) for slot in outputs]
    for value, result in zip(graph.outputs, map(recording.layout_at, outputs), strict=True):
        assert result and traced(value.type.numel) == result.numel, "a result would not fit its memory"
    for parameter, cell in enumerate(regions):
        if cell.written:
            updates[len(graph.outputs)] = parameter
            graph.outputs.append(tracer.contents(cell))
    return _Traced(graph, updates, leaders)


def _inputs(tracer: Tracer, layouts: Sequence[Layout], overlaps: Overlaps) -> tuple[list[Tensor], list[int]]:
    """A stand-in for each input, and for each parameter of the graph, the input that it starts with."""
    grouped = {number for group in overlaps for number, _ in group}
    groups = [*overlaps, *(((number, 0),) for number in range(len(layouts)) if number not in grouped)]
    tensors: dict[int, Tensor] = {}
    leaders = [next(number for number, offset in group if is_same(offset, 0)) for group in groups]
    for group, first in zip(groups, map(layouts.__getitem__, leaders), strict=True):
        size = 0
        for number, offset in group:
            if layouts[number].dtype is not first.dtype:
                raise CaptureError("memory that is written is also seen in another dtype")
            size = maximum(size, offset + layouts[number].span)
        if first.dense and is_same(first.numel, size):
            shape = first.shape if first.contiguous else tuple([first.shape[axis] for axis in first.order])
        else:
            shape = (size,)
        region = tracer.argument(layout(shape, first.dtype))
        for number, offset in group:
            tensors[number] = make_tensor(region._storage, layouts[number], offset, None)
    return [tensors[number] for number in range(len(layouts))], leaders


def _picker(positions: Sequence[int]) -> Callable[[Sequence[Any]], tuple[Any, ...]]:
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    return lambda items: tuple([items[position] for position in positions])


class Launch(NamedTuple):
    """What an executable needs to run one recording."""

    sizes: Shape
    outputs: list[tuple[int, Shape, Any]]  # the slot, the shape and the NumPy dtype of each


class Compiled:
    """Serves the recordings of a program whose sizes pass its guards.

    Their batches must want no result but `outputs`, and their numbers may differ only where `varying`.
    """

    def __init__(
        self,
        recording: Recording,
        samples: Sequence[Shape],
        numbers: Sequence[float],
        outputs: Collection[int],
        varying: Collection[int],
    ) -> None:
        """The last of the `samples` is the recording's sizes."""
        self.outputs, self._slots = frozenset(outputs), sorted(outputs)
        constant = [position for position in range(len(numbers)) if position not in varying]
        self._constants_of, self._pack = _picker(constant), struct.Struct(f"{len(constant)}d").pack
        self._constants = self._pack(*self._constants_of(numbers))  # as bytes, since -0.0 equals 0.0, and NaN nothing
        self._scalars_of, self._store = _picker(sorted(varying)), struct.Struct(f"{len(varying)}d").pack_into

        scope = SizeScope()
        sizes, positions = generalized(samples, scope, recording.cost > _LARGE_COST)
        graph, updates, leaders = _traced(recording, sizes, numbers, self._slots, sorted(varying))
        graph.sizes = tuple(scope.symbols)
        if solved := scope.solved():
            graph = with_sizes(graph, solved)
        self.executable = Placement().compile(graph, updates)

        fixed = [position for position, size in enumerate(sizes) if type(size) is not Dim]
        free = [position for position, size in enumerate(sizes) if type(size) is Dim]
        self._fixed_of, self._free_of, self._symbols_of = _picker(fixed), _picker(free), _picker(positions)
        self._fixed, self._passes = self._fixed_of(sizes), scope.checker()
        self._expected = scope.evaluator((self._free_of(sizes), graph.sizes))
        self._leaders, self._leaders_of = len(leaders), _picker(leaders)
        self._launches: dict[int, Launch | None] = {}
        self._idle: list[tuple[Binding, Any]] = []

    def launch_of(self, recording: Recording) -> Launch | None:
        """None if its sizes do not pass."""
        try:
            return self._launches[recording.serial]
        except KeyError:
            if len(self._launches) > _MOST_LAUNCHES:
                self._launches.clear()
        launch, sizes = None, recording.sizes
        if self._fixed_of(sizes) == self._fixed and self._passes(*(symbols := self._symbols_of(sizes))):
            expected, given = self._expected(*symbols)
            if expected == self._free_of(sizes):
                layouts: dict[int, Any] = {slot: recording.layout_at(slot) for slot in self._slots}
                launch = Launch(given, [(slot, each.shape, each.dtype._numpy) for slot, each in layouts.items()])
        self._launches[recording.serial] = launch
        return launch

    def serves(self, numbers: Sequence[float], wanted: Collection[int]) -> bool:
        return self.outputs.issuperset(wanted) and self._pack(*self._constants_of(numbers)) == self._constants

    def run(
        self, launch: Launch, inputs: Sequence[Window], numbers: Sequence[float], wanted: dict[int, Storage]
    ) -> bool:
        """As `Binding.run`."""
        try:
            binding, scalars = bound = self._idle.pop()
        except IndexError:
            binding = self.executable.bind()
            scalars = binding.bind_scalars(dict.fromkeys(range(self._leaders, len(binding.inputs)), 0.0))
            bound = binding, scalars
        binding.inputs[: self._leaders] = [
            (storage._address or storage.locate()) + (offset and offset * layout.dtype.itemsize)
            for storage, layout, offset in self._leaders_of(inputs)
        ]
        self._store(scalars, 0, *self._scalars_of(numbers))
        if launch.sizes:
            binding.sizes[:] = launch.sizes
        outputs = []
        for slot, shape, dtype in launch.outputs:
            storage = wanted.get(slot) or Storage(None)
            storage.memory = np.empty(shape, dtype)
            outputs.append(storage)
        binding.outputs[: len(outputs)] = list(map(Storage.locate, outputs))
        succeeded: bool = binding.run()
        self._idle.append(bound)
        return succeeded
