"""The pass that replaces ops by their decompositions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core.dtypes import HALVES
from rushlight._core.interpreters import Arguments, plainly, using
from rushlight._core.layout import Layout
from rushlight._core.op import KernelOp
from rushlight._core.tensor import map_tensors
from rushlight._ir import control
from rushlight._ir.graph import Graph, Node, Value, map_values
from rushlight._ir.passes import keep, rewrite
from rushlight._tracing.tracer import Tracer


def decompose(graph: Graph, keeps: Callable[[Node], bool] = lambda node: False) -> Graph:
    """A graph of only primitives, and of the nodes that `keeps` accepts."""

    def expand(new: Graph, node: Node, args: Arguments) -> Sequence[Value]:
        if node.op is control.call:
            return new.inline(*args)
        if node.op.decomposition is None or keeps(node):
            return keep(new, node, args)
        operands: list[Value] = []
        map_values(args, operands.append)
        return new.inline(expansion(node.op, *map_values(args, lambda value: value.type)), operands, node.location)

    @functools.lru_cache(maxsize=None, typed=True)
    def expansion(op: KernelOp, *args: Any) -> Graph:
        return decomposed(trace_as(op, op.decomposition, args))

    def decomposed(graph: Graph) -> Graph:
        return rewrite(graph, expand, decomposed)

    return decomposed(graph)


def trace_as(op: KernelOp, function: Callable[..., Any] | None, args: Arguments) -> Graph:
    """The graph of a function that does what the op does, for arguments with layouts in place of tensors."""
    assert function is not None and op.infer is not None
    tracer = Tracer(op.name)

    def widened(arg: Any) -> Any:
        return arg.float() if op.widens_halves and getattr(arg, "dtype", None) in HALVES else arg

    types = op.infer(*args)
    with plainly(), using(tracer=tracer):
        results = function(*[widened(map_tensors(tracer.argument, arg, Layout)) for arg in args])
        pairs = zip(results, types, strict=True) if type(types) is tuple else [(results, types)]
        tracer.graph.outputs = [tracer.read(result.to(expected.dtype)) for result, expected in pairs]
    assert not tracer.captures, f"the decomposition of {op.name} uses a tensor that is not its argument"
    return tracer.graph
