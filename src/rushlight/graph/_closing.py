"""Making a program of a computation: all that it reads becomes an operand, and all that it assigns a result."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from rushlight._core.errors import AutogradError, UnsupportedError
from rushlight._core.interpreters import using
from rushlight._core.layout import Layout
from rushlight._core.tensor import Tensor
from rushlight._ir import primitives
from rushlight._ir.graph import Graph, Value
from rushlight._ir.passes import prune
from rushlight.autograd._engine import key_of
from rushlight.autograd._nodes import Edge
from rushlight.graph._history import UNRECORDED, History
from rushlight.graph._programs import Derivative, Positions, Program
from rushlight.graph._sources import Outside, Setting, State

Operand = Value | Tensor
"""A value of the graph that is given to a program, or an ordinary tensor."""


class Closed(NamedTuple):
    """A program that takes `sources` after the arguments, and whose last results are the new values of `assigned`."""

    program: Program
    sources: Sequence[Tensor | State | Setting]
    assigned: Sequence[State]


def closed(history: History, arguments: Sequence[Value], names: Sequence[str]) -> Closed:
    closing = _Closing(history.to_tensors(), arguments, names)
    known: Any = history.recorder.sources
    sources = [each if isinstance(each, Tensor) else known[each] for each in closing.operands[len(arguments) :]]
    return Closed(closing.program, sources, history.computation.assigned)


class _Closing:
    """The `program` of a history. Its `operands` begin with those that are given."""

    def __init__(self, history: History, given: Sequence[Operand], names: Sequence[str] = ()) -> None:
        recorder, computation = history.recorder, history.computation
        self._history, self._graph = history, Graph(recorder.graph.name)
        self.operands, self._places = list[Operand](), dict[int, int]()
        for each in given:
            self._parameter(each)
        sources = [recorder.sources.get(value) for value in computation.inputs]
        inputs = [
            self._assembled(source) if isinstance(source, Outside) and not source.is_state else self._parameter(value)
            for value, source in zip(computation.inputs, sources, strict=True)
        ]
        self._graph.outputs = self._graph.inline(computation.graph, inputs)
        self._targets: dict[int, Edge | None] = {}  # by place, with None for one whose uses the tape did not follow
        for operand, edge in history.targets():
            self._parameter(operand)
            self._targets[self._places[id(operand)]] = edge
        reach = [
            frozenset(at for at, edge in self._targets.items() if edge is None or key_of(edge) in keys)
            if output.dtype._is_inexact
            else frozenset()
            for keys, output in zip(history.reached(), self._graph.outputs, strict=False)
        ]
        derive, kept = functools.cache(self._derive), len(computation.kept)
        self.program = Program(prune(self._graph), recorder.sizes, computation.placement, names, reach, kept, derive)

    def _parameter(self, operand: Operand, like: Layout | None = None) -> Value:
        if id(operand) not in self._places:
            self._places[id(operand)] = len(self.operands)
            self.operands.append(operand)
            self._graph.parameter(like or (operand._layout if isinstance(operand, Tensor) else operand.type))
        return self._graph.parameters[self._places[id(operand)]]

    def _assembled(self, source: Outside) -> Value:
        """A storage, from the tensors that were read in it. They may since have been given other memory."""
        whole, value = source.value.type, None
        for reading in source.readings.values():
            tensor, place = reading.tensor(), reading.layout
            if tensor is None or place.dtype is not whole.dtype or not (place.dense or all(place.strides)):
                continue
            part = self._parameter(tensor, place)
            if place.contiguous and place.numel == whole.numel:
                value = self._graph.add(primitives.window, part, whole.shape, whole.strides, 0)
            else:
                base = value or self._parameter(source.whole)
                value = self._graph.add(primitives.write, base, part, place.strides, reading.offset)
        return value or self._parameter(source.whole)

    def _derive(self, seeded: Positions, wanted: Positions, may_be_absent: bool) -> Derivative:
        """A loop's gradient is slow in the form that has a gradient itself, so that form waits until one is taken."""
        if may_be_absent:
            wanted = tuple([at for at in wanted if self._targets.get(at)])
        exact = functools.cache(lambda: self._derivative(seeded, wanted, may_be_absent, creates_graph=True))
        quick = self._derivative(seeded, wanted, may_be_absent, creates_graph=False)
        if not may_be_absent and (quick.extra or quick.program.kept):
            return exact()
        graph = quick.program.graph
        inexact = frozenset(at for at, each in enumerate(graph.parameters) if each.dtype._is_inexact)
        reach = [inexact if each.dtype._is_inexact else frozenset[int]() for each in graph.outputs]
        program = dataclasses.replace(
            quick.program, reach=reach[: len(quick.program.reach)], derive=lambda *args: exact().program.derive(*args)
        )
        return quick._replace(program=program)

    def _derivative(self, seeded: Positions, wanted: Positions, may_be_absent: bool, creates_graph: bool) -> Derivative:
        history = self._history
        wanted = tuple([at for at in wanted if at in self._targets])
        targets = [edge for at in wanted if (edge := self._targets[at])]
        if len(targets) < len(wanted):
            raise AutogradError(UNRECORDED)
        seeded = tuple([at for at in seeded if history.has_root(at)])
        with history.recorder.lock, using(grad_enabled=creates_graph):
            backward = history.backward(seeded, targets, may_be_absent)
        given = [*self.operands, *history.computation.kept, *backward.seeds]
        closing = _Closing(backward.history, given)
        extra = [each for each in closing.operands[len(given) :] if isinstance(each, Tensor)]
        if len(given) + len(extra) < len(closing.operands):
            raise UnsupportedError("a graph's backward pass cannot read a variable that its run does not")
        return Derivative(closing.program, seeded, backward.given, wanted, backward.presence, extra)
