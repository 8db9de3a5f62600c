"""Partial evaluation: running what does not depend on some retained nodes, and making new nodes of the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rushlight._backends.placement import Placement
from rushlight._core.errors import UnsupportedError
from rushlight._core.interpreters import thread
from rushlight._core.sizes import symbols_in
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir import primitives
from rushlight._ir.graph import Node, Value, map_values
from rushlight._ir.passes import keep
from rushlight.autograd._nodes import Gradients, GraphNode, attach
from rushlight.autograd._tape import edge_of
from rushlight.graph import _effects
from rushlight.graph._computations import Computation, needed_calls
from rushlight.graph._gradients import gradients
from rushlight.graph._recording import GraphRecorder
from rushlight.graph._stages import sized_as


def _symbolic(nodes: Sequence[Node], retained: Sequence[Value]) -> tuple[set[Node], set[Value]]:
    """The nodes that depend on the retained values or on their sizes, and their results with those values."""
    dependent, values, found = set(), set(retained), symbols_in(tuple(each.shape for each in retained))
    for node in nodes:
        if not values.isdisjoint(node.operands) or (found and not found.isdisjoint(node.sizes)):
            found |= symbols_in(node.results[0].shape) if node.op.infer is None else frozenset()
            dependent.add(node)
            values.update(node.results)
    return dependent, values


class Split:
    """The `computation` of `known`: all that the symbolic part needs from the rest, and the concrete outputs."""

    def __init__(
        self,
        recorder: GraphRecorder,
        outputs: Sequence[Value],
        retained: Sequence[Value],
        fed: Sequence[Value],
        placement: Placement,
    ) -> None:
        nodes = [node for call in needed_calls(recorder, outputs, {*retained, *fed}) for node in call]
        dependent, self.symbolic = _symbolic(nodes, retained)
        self.symbolic.difference_update(fed)
        used = [*outputs, *(operand for node in nodes for operand in node.operands if node in dependent)]
        # A gradient may need other intermediates. It computes them again, from what this run read.
        read = [operand for node in nodes for operand in node.operands if operand.node is None or operand in fed]
        read += [node.results[0] for node in nodes if node.op is _effects.latest]
        self.known = [value for value in dict.fromkeys(used + read) if value not in self.symbolic]
        concrete = [node for node in nodes if node not in dependent]
        self.computation = Computation(recorder, concrete, self.known, set(fed), placement)


@dataclass(frozen=True)
class Residue:
    """Copies nodes, with constants for the `known` values and the `retained` nodes as they are."""

    recorder: GraphRecorder
    retained: Sequence[Tensor]
    fed: Sequence[Tensor]
    known: Mapping[Value, Array]

    def of(self, nodes: Sequence[Tensor]) -> list[Tensor]:
        recorder = self.recorder
        outputs, retained = ([recorder.value_of(each) for each in group] for group in (nodes, self.retained))
        calls = needed_calls(recorder, outputs, {*retained, *self.known})
        dependent, _ = _symbolic([node for call in calls for node in call], retained)
        copies = {value: value for value in retained}
        with recorder.one_call():
            for value in dict.fromkeys(
                [*outputs, *(each for call in calls for node in call for each in node.operands)]
            ):
                if value in self.known:
                    copies[value] = recorder.graph.add(primitives.constant, primitives.Literal(self.known[value]))
                    if symbols_in(value.shape):
                        copies[value] = recorder.graph.add(sized_as, copies[value], value.shape)
        for call in calls:
            with recorder.one_call():
                for node in (node for node in call if node.results or node in dependent):
                    made = keep(recorder.graph, node, map_values(node.args, lambda value: copies.get(value, value)))
                    for value, copy in zip(node.results, made, strict=True):
                        copies.setdefault(value, copy)
        finders = set(recorder.sizes.finders.values())
        for copy in [copies.get(value, value) for value in outputs] if finders else ():
            needed = (node for call in needed_calls(recorder, [copy], retained) for node in call)
            # A size is tied to the op that first found it, whose operands are not the constants here.
            if not (finders.isdisjoint(needed) and symbols_in(copy.shape).isdisjoint(recorder.sizes.finders)):
                raise UnsupportedError("retain= cannot give a size that depends on values, or a node of that size")
        results = [recorder.placeholder(copies.get(value, value), value.type) for value in outputs]
        if thread.grad_enabled and any(map(edge_of, self.retained)):
            record = _ResidueBackward(self, nodes)
            for index, result in enumerate(results):
                if result.dtype._is_inexact:
                    attach(result, record, index)
        return results


class _ResidueBackward(GraphNode):
    """The gradient of a residue is the residue of the gradient."""

    __slots__ = ("_originals", "_residue", "_tracked")

    def __init__(self, residue: Residue, originals: Sequence[Tensor]) -> None:
        self._residue, self._originals = residue, originals
        self._tracked = [each for each in residue.retained if edge_of(each)]
        super().__init__(
            [edge for each in self._tracked if (edge := edge_of(each))], [each._layout for each in originals]
        )

    def _backward(self, grads: Gradients, needs: Sequence[bool]) -> Gradients:
        residue = self._residue
        live = [
            (original, grad.clone()) for original, grad in zip(self._originals, grads, strict=True) if grad is not None
        ]
        seeds = [seed for _, seed in live]
        stops = {each._node for each in (*residue.retained, *residue.fed)}
        found = gradients([original for original, _ in live], self._tracked, seeds, stops)
        return replace(residue, retained=[*residue.retained, *seeds]).of(found)
