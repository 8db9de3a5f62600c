"""The native compiler as an evaluator. Listing it loads no LLVM."""

from __future__ import annotations

from rushlight._backends.loops.lowering import supports
from rushlight._backends.protocol import Attempt, BuiltInEvaluator
from rushlight._core.op import KernelOp
from rushlight._ir import control
from rushlight._ir.graph import Graph


class NativeEvaluator(BuiltInEvaluator):
    """Fuses nodes and compiles them to machine code, loops and branches included."""

    name = "native"
    priority = 1
    compiles = True

    @classmethod
    def _knows(cls, op: KernelOp) -> bool:
        return op is control.call or op.decomposition is not None or supports(op)

    @classmethod
    def _prepare(cls, graph: Graph) -> Attempt:
        from rushlight._backends.cpu.plan import Plan

        return Plan(graph).attempt
