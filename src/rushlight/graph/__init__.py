"""Building graphs by hand, and running them compiled or in a session."""

from rushlight.graph._compiled import CompiledGraph, _load_compiled_graph  # noqa: F401
from rushlight.graph._graph import Graph
from rushlight.graph._platform import Platform
from rushlight.graph._session import Session
from rushlight.graph._store import VariableStore, _load_store  # noqa: F401
from rushlight.graph._values import UnsizedNode

__all__ = ["CompiledGraph", "Graph", "Platform", "Session", "UnsizedNode", "VariableStore"]
