"""Running a graph node by node on each op's NumPy kernel: the meaning that every evaluator must keep."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from rushlight._core.errors import RushlightError
from rushlight._core.interpreters import Arguments
from rushlight._core.op import quietly
from rushlight._core.storage import Array
from rushlight._ir.graph import Graph, Node, substituted

NodeRunner = Callable[[Node, Arguments], Sequence[Array]]


def run_node(node: Node, args: Arguments) -> list[Array]:
    """The node's results, given its arguments with arrays for values. They may be views of those arrays."""
    try:
        computed = quietly(node.op.compute, *args)
    except RushlightError as error:
        error.op = error.op or node.op.name.lstrip("_")
        if not node.subgraphs and not error.is_located:
            error.location = node.location
        raise
    arrays = computed if isinstance(computed, (tuple, list)) else () if computed is None else (computed,)
    return [quietly(np.asarray, array, value.dtype._numpy) for array, value in zip(arrays, node.results, strict=True)]


def interpret(graph: Graph, inputs: Sequence[Array], run: NodeRunner = run_node) -> list[Array]:
    """The graph's outputs, which may be views of the inputs and of each other. No input is changed."""
    arrays = dict(zip(graph.parameters, inputs, strict=True))
    last_use = {operand: node for node in graph.nodes for operand in node.operands}
    for output in graph.outputs:
        last_use.pop(output, None)
    for node in graph.nodes:
        arrays.update(zip(node.results, run(node, substituted(node.args, arrays)), strict=True))
        for operand in node.operands:
            if last_use.get(operand) is node:
                arrays.pop(operand, None)
    return [arrays[output] for output in graph.outputs]
