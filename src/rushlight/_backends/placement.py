"""Giving each node of a graph to an evaluator.

Consecutive nodes that go to a user's evaluator are a partition, which that evaluator compiles and one node then calls.
What is left is one graph for a built-in evaluator, in which those calls are host calls, inside loops too.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Collection, Sequence

from rushlight._backends.devices import DeviceRuntime
from rushlight._backends.executable import Executable, Specializing, Updates
from rushlight._backends.protocol import BuiltInEvaluator, Evaluator, compiled_by, unplaced
from rushlight._backends.reference import ReferenceEvaluator
from rushlight._backends.registry import Choice, devices_of, ranked
from rushlight._core.device import CPU, RUNTIMES, Device, is_same_device
from rushlight._core.errors import RushlightError
from rushlight._core.op import KernelOp
from rushlight._core.schema import Schema
from rushlight._core.sizes import fixed
from rushlight._core.storage import Array
from rushlight._ir.graph import Graph, Node, Value, substituted
from rushlight._ir.passes import keep, prune
from rushlight._tracing.decompose import decompose

_PARTITION = Schema.parse("_partition(Tensor[] operands) -> Tensor[]")


class Placement:
    """The evaluators of one device, in the order in which they are asked."""

    def __init__(self, device: Device = CPU, choice: Choice = None) -> None:
        self.device = device
        self._evaluators = [
            each for each in ranked(choice) if any(is_same_device(device, own) for own in devices_of([each]))
        ]
        self.chosen = None if choice is None else [each.name for each in self._evaluators]
        # Whether its graphs could give other results where they are placed by default.
        self.is_special = not is_same_device(device, CPU) or (choice is not None and self._has_users_code())

    def compile(self, graph: Graph, updates: Updates, on_device: Collection[int] = ()) -> Executable:
        """The one way from a graph to an executable. It raises if a node has no evaluator.

        `on_device` has the positions of the buffers that will be in the device's own memory, and not in the CPU's.
        Compiling may add guards to the scope of `graph.sizes`, and the executable serves the sizes that pass them all.
        """
        runtimes = [each for device, each in RUNTIMES.items() if is_same_device(device, self.device)]
        runtime = next((each for each in runtimes if isinstance(each, DeviceRuntime)), None)
        built_in = [each for each in self._evaluators if isinstance(each, BuiltInEvaluator)]
        host = built_in[0] if built_in else ReferenceEvaluator()
        # Then every node ends up with the host, which may find the graph on disk before it has run any pass.
        is_built_in = any(isinstance(each, ReferenceEvaluator) for each in built_in) and not self._has_users_code()
        if graph.sizes and (runtime or not host._takes_sizes or self._has_users_code()):
            fixed(graph.sizes)  # so that nothing is compiled while it runs
            return Specializing(graph, updates, lambda sized: self.compile(sized, updates, on_device))
        if runtime is not None:
            return runtime.compile(graph, updates, on_device)
        if is_built_in:
            return host.compile(graph, updates)
        graph = prune(decompose(graph, keeps=self._stays_whole))
        delegates = set(map(self._delegate_of, graph.nodes))
        if len(delegates) == 1 and (delegate := delegates.pop()) is not None:
            return compiled_by(delegate, graph, updates)
        return host.compile(self._partitioned(graph), updates)

    def _has_users_code(self) -> bool:
        return any(not isinstance(each, BuiltInEvaluator) or each._kernels for each in self._evaluators)

    def _evaluator_of(self, node: Node) -> Evaluator | None:
        return next((each for each in self._evaluators if each.claims(node)), None)

    def _delegate_of(self, node: Node) -> Evaluator | None:
        """The node's evaluator, unless that would run it in the built-in way."""
        evaluator = self._evaluator_of(node)
        return None if isinstance(evaluator, BuiltInEvaluator) and not evaluator._has_kernel(node) else evaluator

    def _stays_whole(self, node: Node) -> bool:
        """Otherwise the nodes of its decomposition are placed in turn."""
        return self._delegate_of(node) is not None or isinstance(self._evaluator_of(node), ReferenceEvaluator)

    def _partitioned(self, graph: Graph) -> Graph:
        new = Graph(graph.name, graph.sizes)
        values = {parameter: new.parameter(parameter.type) for parameter in graph.parameters}
        uses = collections.Counter([*graph.outputs, *(each for node in graph.nodes for each in node.operands)])
        # A node with an effect stands alone, so that a print can be left out when a failed run is repeated.
        runs = itertools.groupby(graph.nodes, lambda node: (self._delegate_of(node), node.op.has_effect and node))
        for (delegate, _), run in runs:
            if delegate is None:
                for node in run:
                    self._check_placed(node)
                    args = [self._partitioned(arg) if type(arg) is Graph else arg for arg in node.args]
                    values.update(zip(node.results, keep(new, node, substituted(tuple(args), values)), strict=True))
            else:
                part = cut(graph.name, list(run), uses)
                operands, types = tuple(values[each] for each in part.parameters), [each.type for each in part.outputs]
                results = new.append(_Partition(delegate, part), (operands,), types, part.nodes[0].location)
                values.update(zip(part.outputs, results, strict=True))
        new.outputs = [values[output] for output in graph.outputs]
        return new

    def _check_placed(self, node: Node) -> None:
        """Control flow, and nodes that only hold or move values, need no evaluator on the device."""
        op = node.op
        if node.subgraphs or not node.operands or (op.moves_only and not op.can_fail_for()) or self._evaluator_of(node):
            return
        raise unplaced(node, self.device, self._evaluators)


def cut(name: str, nodes: list[Node], uses: collections.Counter[Value]) -> Graph:
    """Those nodes as a graph, from the values that they read to those that the rest of their own graph uses."""
    part = Graph(name)
    made = dict.fromkeys(result for node in nodes for result in node.results)
    read = collections.Counter(operand for node in nodes for operand in node.operands)
    part.nodes, part.parameters = nodes, [value for value in read if value not in made]
    part.outputs = [value for value in made if uses[value] > read[value]]
    return part


class _Partition(KernelOp):
    """Calls what an evaluator has compiled."""

    def __init__(self, delegate: Evaluator, part: Graph) -> None:
        types = tuple(value.type for value in part.outputs)
        has_effect = any(node.op.has_effect for node in part.all_nodes())
        super().__init__(_PARTITION, lambda _: types, None, None, {"can_fail": True, "has_effect": has_effect})
        self.name = delegate.name
        self._executable = compiled_by(delegate, prune(part), {})

    def compute(self, *args: Sequence[Array]) -> list[Array]:
        try:  # on copies, because the evaluator may keep what it is given, and the host reuses its memory
            return self._executable([operand.copy() for operand in args[0]])
        except RushlightError as error:
            error.is_located = error.op is not None  # at a node inside
            raise
