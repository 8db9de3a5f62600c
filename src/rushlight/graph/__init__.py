"""Building graphs by hand, and running them compiled or in a session."""

from rushlight.graph._graph import CompiledGraph, Graph
from rushlight.graph._platform import Platform
from rushlight.graph._session import Session
from rushlight.graph._store import VariableStore
from rushlight.graph._values import UnsizedNode

__all__ = ["CompiledGraph", "Graph", "Platform", "Session", "UnsizedNode", "VariableStore"]
