"""The evaluator that has every op."""

from __future__ import annotations

import functools

from rushlight._backends.executable import ArrayExecutable, Executable, Specializing, Updates
from rushlight._backends.protocol import BuiltInEvaluator
from rushlight._core.op import KernelOp
from rushlight._ir.graph import Graph
from rushlight._ir.interpreter import interpret
from rushlight._ir.passes import prune


class ReferenceEvaluator(BuiltInEvaluator):
    """Runs every op, node by node, on its NumPy kernel. It defines what the other evaluators must compute."""

    name = "reference"
    priority = 0
    _takes_sizes = True

    @classmethod
    def _knows(cls, op: KernelOp) -> bool:
        return True

    def compile(self, graph: Graph, updates: Updates) -> Executable:
        graph = prune(graph)
        if graph.sizes:
            return Specializing(graph, updates, lambda fixed: self.compile(fixed, updates))
        executable = ArrayExecutable(graph, updates, functools.partial(interpret, graph))
        executable.fallback_ops = tuple(dict.fromkeys(node.op.name.lstrip("_") for node in graph.all_nodes()))
        return executable
