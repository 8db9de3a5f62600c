"""A module whose `forward` is written from a graph."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from types import MethodType
from typing import Any

from rushlight.nn import Module

from .graph import Graph, PythonCode


def attribute_at(root: Any, path: str) -> Any:
    return functools.reduce(getattr, path.split(".") if path else (), root)


class GraphModule(Module):
    """It shares with `root`, a module or a dict by path, what the graph names. Call `recompile` after an edit."""

    def __init__(self, root: Module | Mapping[str, Any], graph: Graph, class_name: str = "GraphModule") -> None:
        super().__init__()
        self._class_name, self.training = class_name, getattr(root, "training", True)
        for path in dict.fromkeys(node.target for node in graph.nodes if node.op in ("get_attr", "call_module")):
            if isinstance(root, Mapping):
                self._put(path, root[path])
            else:
                owner_path, _, name = path.rpartition(".")
                owner = attribute_at(root, owner_path)
                self._put(path, getattr(owner, name), owner._table_of(name), name in owner._non_persistent_buffers_set)
        self.graph = graph

    def _put(self, path: str, value: Any, table: str | None = None, is_transient: bool = False) -> None:
        *parents, name = path.split(".")
        owner: Any = self
        for parent in parents:
            if parent not in owner._modules:
                owner.add_module(parent, Module().train(self.training))
            owner = owner._modules[parent]
        if table == "_buffers":
            owner.register_buffer(name, value, persistent=not is_transient)
        else:
            setattr(owner, name, value)

    def add_submodule(self, target: str, m: Module) -> bool:
        """Put a module at a dotted path, with empty modules on the way to it."""
        self._put(target, m)
        return True

    @property
    def graph(self) -> Graph:
        """Assigning another recompiles."""
        return self._graph

    @graph.setter
    def graph(self, graph: Graph) -> None:
        self._graph, graph.owning_module = graph, self
        self.recompile()

    def recompile(self) -> PythonCode:
        """Write `forward`, and its source `code`, from the graph as it is now."""
        written = self._graph.python_code("self")
        namespace = dict(written.globals)
        exec(compile(written.src, f"<{self._class_name}.forward>", "exec"), namespace)
        self.code, self.forward = written.src, MethodType(namespace["forward"], self)
        return written

    def _get_name(self) -> str:
        return self._class_name

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "forward"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.recompile()
