"""The native compiler as an evaluator. Listing it loads no LLVM."""

from __future__ import annotations

from rushlight._backends.executable import Executable, Updates
from rushlight._backends.protocol import BuiltInEvaluator
from rushlight._backends.reference import ReferenceEvaluator
from rushlight._core.op import KernelOp
from rushlight._ir import control
from rushlight._ir.graph import Graph


class NativeEvaluator(BuiltInEvaluator):
    """Fuses nodes and compiles them to machine code, loops and branches included."""

    name = "native"
    priority = 1

    @classmethod
    def _knows(cls, op: KernelOp) -> bool:
        from rushlight._backends.loops.lowering import supports

        return op is control.call or op.decomposition is not None or supports(op)

    def compile(self, graph: Graph, updates: Updates) -> Executable:
        """Where the system forbids machine code, the reference evaluator stands in."""
        from rushlight._backends.cpu.plan import Plan
        from rushlight._backends.cpu.runtime.loader import can_run_code

        return Plan(graph, updates) if can_run_code() else ReferenceEvaluator().compile(graph, updates)
