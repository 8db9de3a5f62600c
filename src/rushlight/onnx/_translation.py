"""Writing each node of a graph in the first way that applies: by a rule, as other ops, or by its decomposition."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.errors import UnsupportedError
from rushlight._core.op import Op
from rushlight._core.sizes import Dim, is_same
from rushlight._export.constants import Constants
from rushlight._export.coverage import Sizes
from rushlight._export.errors import missing
from rushlight._ir.graph import Graph, Node, Value, map_values
from rushlight._ir.passes import prune, simplify
from rushlight._ops.nn import sliding_windows
from rushlight._ops.shape import copies
from rushlight._ops.signal import fourier
from rushlight._tracing.decompose import decompose, trace_as
from rushlight.onnx._complex import array_as_reals, as_reals, has_form_on_pairs, on_pairs
from rushlight.onnx._rewrites import rewrite_of
from rushlight.onnx._size_arithmetic import SizedWiring
from rushlight.onnx._wiring import Body, NoForm, Wire, constant

Rule = Callable[..., Any]
"""Takes the translation, the node's first result and its arguments. It gives a wire or a list, or raises `NoForm`."""

_ON_PAIRS = (fourier._fft, fourier._rfft, fourier._irfft)  # whose rules take complex numbers
_type_of = operator.attrgetter("type")


def tidied(graph: Graph) -> Graph:
    """Without calls, repeats, and the ops that only give back one of their operands."""
    return prune(
        simplify(decompose(graph, keeps=lambda node: node.op not in (copies.clone_as, sliding_windows._window_choice)))
    )


def _only_checks(node: Node) -> bool:
    return not node.results and node.anywhere(lambda op: op.can_fail_for())


class Translation(SizedWiring):
    """The wire of a value may be of any shape that broadcasts to the value's, so nothing is expanded without need.

    That of a complex value has a last axis for the two parts.
    """

    def __init__(
        self, body: Body, opset: int, rules: Mapping[Op, Sequence[Rule]], known: Constants, declared: Sizes
    ) -> None:
        super().__init__(body, opset, declared)
        self.known = known
        self.used: set[Value] = set()
        self._rules = rules
        self._wires: dict[Value, Wire] = {}

    def compact(self, value: Value) -> Wire:
        return self._wires[value]

    def whole(self, value: Value) -> Wire:
        return self.expand(self._wires[value], as_reals(value.type).shape)

    def optional(self, value: Value | None) -> list[Wire]:
        return [] if value is None else [self.whole(value)]

    def number(self, value: Value) -> Any:
        """The one number that a value is filled with."""
        array = self._wires[value].array
        if array is None or array.ndim:
            raise NoForm
        return array.item()

    def keeping_nans(self, result: Wire, witness: Wire) -> Wire:
        """NaN where the witness is. ONNX leaves open what a maximum does with a NaN, and runtimes skip it."""
        return self.emit("Where", self.is_nan(witness), witness, result, gives=Wire(result.dtype, result.shape))

    def magnitude(self, wire: Wire, dims: Sequence[int]) -> Wire:
        """A sum that is NaN only if one of its terms is, since infinities of one sign do not cancel."""
        return self.reduce("ReduceSum", self.each("Abs", wire), dims)

    def summable(self, wire: Wire) -> Wire:
        """Runtimes add one term after another, so a long sum drifts by thousands of ulps unless it is in float64."""
        return self.cast(wire, dtypes.float64) if wire.dtype.is_floating_point else wire

    def is_nan(self, wire: Wire) -> Wire:
        return self.each("IsNaN", wire, dtype=dtypes.bool)

    def inline(self, graph: Graph, operands: Sequence[Wire]) -> list[Wire]:
        self._wires.update(zip(graph.parameters, operands, strict=True))
        self.used.update(graph.outputs, *(node.operands for node in graph.nodes))
        for node in graph.nodes:
            for value, wire in zip(node.results, self._translate(node), strict=True):
                wire.shape = as_reals(value.type).shape if wire.shape is None else wire.shape
                self._wires[value] = wire
            self.declared.settle(node.location)
        return [self._wires[value] for value in graph.outputs]

    def finish(self, graph: Graph, operands: Sequence[Wire]) -> None:
        """Fill the outermost body with a graph. Its outputs wait for its checks, so that no optimizer drops those."""
        self.inline(graph, operands)
        outputs = [self.whole(value) for value in graph.outputs]
        self.require_served_sizes()
        if self.body.checks:
            passed = self.passed()
            outputs = [self.after(passed, wire) for wire in outputs]
        self.returns(outputs)

    def _translate(self, node: Node) -> Sequence[Wire]:
        types = [as_reals(result.type) for result in node.results]
        if all(is_same(each.numel, 0) for each in types) and not _only_checks(node) and not node.op.has_effect:
            shapes = [[1 if type(size) is Dim else size for size in each.shape] for each in types]
            return [constant(np.zeros(shape), each.dtype) for shape, each in zip(shapes, types, strict=True)]
        try:
            return self._by_first_form(node)
        except UnsupportedError:
            if node.op.has_effect or not all(value in self.known for value in node.results or node.operands):
                raise
        return [constant(array_as_reals(self.known[each]), as_reals(each.type).dtype) for each in node.results]

    def _by_first_form(self, node: Node) -> Sequence[Wire]:
        is_complex, reason = any(value.dtype.is_complex for value in (*node.operands, *node.results)), ""
        if is_complex and has_form_on_pairs(node.op):
            return self._as_graph(node, on_pairs)
        for rule in self._rules.get(node.op, ()) if not is_complex or node.op in _ON_PAIRS else ():
            try:
                made = rule(self, node.results[0] if node.results else None, *node.args)
            except NoForm as obstacle:
                reason = str(obstacle) or reason
            else:
                return [made] if isinstance(made, Wire) else made
        if (function := (not is_complex and rewrite_of(node)) or node.op.decomposition) is None:
            lack = "has no ONNX form for complex numbers" if is_complex and not reason else "has no ONNX form"
            raise missing(node, f"{lack}: {reason}" if reason else lack)
        return self._as_graph(node, lambda own: trace_as(own.op, function, map_values(own.args, _type_of)))

    def _as_graph(self, node: Node, trace: Callable[[Node], Graph]) -> list[Wire]:
        """Write a node as the graph that `trace` makes of it, whose parameters are its operands."""

        def traced(alone: Graph) -> Graph:
            graph, located = trace(alone.nodes[0]), Graph(node.op.name)
            parameters = [located.parameter(each.type) for each in graph.parameters]
            located.outputs = located.inline(graph, parameters, node.location)
            return tidied(located)

        alone = Graph(node.op.name)
        alone.outputs = list(alone.append_like(node, map_values(node.args, lambda each: alone.parameter(each.type))))
        graph = self.declared.transformed(alone, traced, node.location) if node.sizes else traced(alone)
        return self.inline(graph, [self._wires[operand] for operand in node.operands])
