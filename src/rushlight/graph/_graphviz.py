"""Graphs in Graphviz's language."""

from __future__ import annotations

import itertools
import shutil
import subprocess
from collections.abc import Iterator, Mapping

from rushlight._backends.protocol import op_name
from rushlight._ir.graph import Graph, Value

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
_DRAWING_SECONDS = 30


def _quoted(*lines: str) -> str:
    """A label that shows the lines as they are."""
    printable = ("".join(each if each.isprintable() else repr(each)[1:-1] for each in line) for line in lines)
    return '"' + "\\n".join(line.translate(_ESCAPES) for line in printable) + '"'


def to_dot(graph: Graph, labels: Mapping[Value, str]) -> str:
    lines = [f"label={_quoted(graph.name)};", "node [shape=box];", *_lines(graph, labels, itertools.count())]
    return "\n".join([f"digraph {_quoted(graph.name)} {{", *(f"  {line}" for line in lines), "}", ""])


def _lines(
    graph: Graph, labels: Mapping[Value, str], numbers: Iterator[int], owner: str | None = None
) -> Iterator[str]:
    """The results of a subgraph lead to its `owner`, the node that runs it."""
    makers: dict[Value, str] = {}
    for position, parameter in enumerate(graph.parameters):
        makers[parameter] = f"n{next(numbers)}"
        label = _quoted(labels.get(parameter, f"parameter {position}"), str(parameter.type))
        yield f"{makers[parameter]} [label={label}, shape=ellipse];"
    for node in graph.nodes:
        name = f"n{next(numbers)}"
        makers.update(dict.fromkeys(node.results, name))
        yield f"{name} [label={_quoted(op_name(node.op), *(str(result.type) for result in node.results))}];"
        yield from (f"{makers[operand]} -> {name};" for operand in node.operands)
        for subgraph in node.subgraphs:
            inner = list(_lines(subgraph, labels, numbers, name))
            inside = len(inner) - len(subgraph.outputs)
            yield f"subgraph cluster_{next(numbers)} {{"
            yield from (f"  {line}" for line in [f"label={_quoted(subgraph.name)};", *inner[:inside]])
            yield "}"
            yield from inner[inside:]
    if owner is None and graph.outputs:
        yield 'outputs [label="outputs", shape=ellipse];'
    yield from (f"{makers[output]} -> {owner or 'outputs'} [style=dashed];" for output in graph.outputs)


def to_svg(dot: str) -> str | None:
    """None where Graphviz is missing or cannot draw the graph, so that a notebook shows the text."""
    program = shutil.which("dot")
    if program is None:
        return None
    try:
        drawn = subprocess.run(
            [program, "-Tsvg"], input=dot.encode(), capture_output=True, check=True, timeout=_DRAWING_SECONDS
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return drawn.stdout.decode()
