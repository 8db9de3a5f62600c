"""Writing each node of a graph in the first way that applies: by a rule, as other ops, or by its decomposition."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.errors import UnsupportedError
from rushlight._core.op import Op
from rushlight._export.constants import Constants
from rushlight._export.recording import missing
from rushlight._ir.graph import Graph, Node, Value, map_values
from rushlight._ir.passes import prune, simplify
from rushlight._ops.nn import sliding_windows
from rushlight._ops.shape import copies
from rushlight._tracing.decompose import decompose, trace_as
from rushlight.onnx._rewrites import rewrite_of
from rushlight.onnx._wiring import Body, NoForm, Wire, Wiring, constant

Rule = Callable[..., Any]
"""Takes the translation, the node's first result and its arguments. It gives a wire or a list, or raises `NoForm`."""


def tidied(graph: Graph) -> Graph:
    """Without calls, repeats, and the ops that only give back one of their operands."""
    return prune(
        simplify(decompose(graph, keeps=lambda node: node.op not in (copies.clone_as, sliding_windows._window_choice)))
    )


def _only_checks(node: Node) -> bool:
    return not node.results and node.anywhere(lambda op: op.can_fail_for())


class Translation(Wiring):
    """The wire of a value may be of any shape that broadcasts to the value's, so nothing is expanded without need."""

    def __init__(self, body: Body, opset: int, rules: Mapping[Op, Sequence[Rule]], known: Constants) -> None:
        super().__init__(body, opset)
        self.known = known
        self.used: set[Value] = set()
        self._rules = rules
        self._wires: dict[Value, Wire] = {}

    def compact(self, value: Value) -> Wire:
        return self._wires[value]

    def whole(self, value: Value) -> Wire:
        return self.expand(self._wires[value], value.shape)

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
                wire.shape = value.shape if wire.shape is None else wire.shape
                self._wires[value] = wire
        return [self._wires[value] for value in graph.outputs]

    def finish(self, graph: Graph, operands: Sequence[Wire]) -> None:
        """Fill the outermost body with a graph. Its outputs wait for its checks, so that no optimizer drops those."""
        self.inline(graph, operands)
        outputs = [self.whole(value) for value in graph.outputs]
        if self.body.checks:
            passed = self.passed()
            outputs = [self.after(passed, wire) for wire in outputs]
        self.returns(outputs)

    def _translate(self, node: Node) -> Sequence[Wire]:
        if not any(result.type.numel for result in node.results) and not _only_checks(node):
            return [constant(np.zeros(result.shape), result.dtype) for result in node.results]
        try:
            return self._by_first_form(node)
        except UnsupportedError:
            if not all(value in self.known for value in node.results or node.operands):
                raise
        return [constant(self.known[result], result.dtype) for result in node.results]

    def _by_first_form(self, node: Node) -> Sequence[Wire]:
        if any(value.dtype.is_complex for value in (*node.operands, *node.results)):
            raise missing(node, "has no ONNX form for complex numbers")
        reason = ""
        for rule in self._rules.get(node.op, ()):
            try:
                made = rule(self, node.results[0] if node.results else None, *node.args)
            except NoForm as obstacle:
                reason = str(obstacle) or reason
            else:
                return [made] if isinstance(made, Wire) else made
        if (function := rewrite_of(node) or node.op.decomposition) is None:
            raise missing(node, f"has no ONNX form: {reason}" if reason else "has no ONNX form")
        simpler = Graph(node.op.name)
        parameters = [simpler.parameter(operand.type) for operand in node.operands]
        traced = trace_as(node.op, function, map_values(node.args, lambda value: value.type))
        simpler.outputs = simpler.inline(traced, parameters, node.location)
        return self.inline(tidied(simpler), [self._wires[operand] for operand in node.operands])
