"""The native compiler as an evaluator. Listing it loads no LLVM."""

from __future__ import annotations

from rushlight._backends.compiling import compiling
from rushlight._backends.executable import Executable, Updates
from rushlight._backends.protocol import BuiltInEvaluator
from rushlight._backends.reference import ReferenceEvaluator
from rushlight._core.dtypes import FLOAT8S
from rushlight._core.op import KernelOp
from rushlight._ir import control
from rushlight._ir.graph import Graph


class NativeEvaluator(BuiltInEvaluator):
    """Fuses nodes and compiles them to machine code, loops and branches included."""

    name = "native"
    priority = 1
    _takes_sizes = True

    @classmethod
    def _knows(cls, op: KernelOp) -> bool:
        from rushlight._backends.loops.lowering import supports

        return op is control.call or op.decomposition is not None or supports(op)

    @compiling()
    def compile(self, graph: Graph, updates: Updates) -> Executable:
        """Where the system forbids machine code, or the graph has 8-bit floats, the reference evaluator stands in."""
        from rushlight._backends.cpu.plan import Plan
        from rushlight._backends.cpu.runtime.loader import can_run_code

        values = (value for node in graph.all_nodes() for value in (*node.operands, *node.results))
        if can_run_code() and not any(value.dtype in FLOAT8S for value in (*graph.parameters, *values)):
            return Plan(graph, updates)
        return ReferenceEvaluator().compile(graph, updates)
