"""Symbolic tracing: a module's Python calls as a graph that can be edited, and turned into a module again.

This graph is of layers and public functions, for libraries that rewrite models. `compile` does not use it.
"""

from ._symbolic_trace import Tracer, symbolic_trace, wrap
from .graph import Graph
from .graph_module import GraphModule
from .node import Node, map_arg
from .proxy import Proxy

__all__ = ["Graph", "GraphModule", "Node", "Proxy", "Tracer", "map_arg", "symbolic_trace", "wrap"]
