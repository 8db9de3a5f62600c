"""Graphs as text that reads like Python."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from rushlight._core.dtypes import DType

if TYPE_CHECKING:
    from rushlight._ir.graph import Graph, Value


def format_graph(graph: Graph, labels: Mapping[Value, str] | None = None) -> str:
    """Values are numbered, but for those with a label."""
    names = {id(value): label for value, label in (labels or {}).items()}
    return "\n".join(_lines(graph, names, itertools.count()))


def _lines(graph: Graph, names: dict[int, str], numbers: Iterator[int]) -> Iterator[str]:
    """`names` has the text for each value and subgraph so far, by identity."""

    def define(value: Any) -> str:
        if id(value) not in names:
            names[id(value)] = f"v{next(numbers)}"
        return f"{names[id(value)]}: {value.type}"

    def spell(arg: Any) -> str:
        if type(arg) is tuple:
            return f"[{', '.join(map(spell, arg))}]"
        return arg._name if isinstance(arg, DType) else names.get(id(arg)) or repr(arg)

    name = re.sub(r"\W", "_", graph.name)
    names[id(graph)] = f"{name}_{next(numbers)}" if name in names.values() else name
    yield f"def {names[id(graph)]}({', '.join(map(define, graph.parameters))}):"
    if graph.sizes:
        yield f"    # {', '.join(f'{each.lower} <= {each} <= {each.upper}' for each in graph.sizes)}"
    for node in graph.nodes:
        for subgraph in node.subgraphs:
            yield from (f"    {line}" for line in _lines(subgraph, names, numbers))
        call = f"{node.op.name.lstrip('_')}({', '.join(map(spell, node.args))})"
        yield f"    {', '.join(map(define, node.results))} = {call}" if node.results else f"    {call}"
    yield f"    return {', '.join(map(spell, graph.outputs))}".rstrip()
