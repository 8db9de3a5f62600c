"""Which modules the nodes of a traced call came from, and what the user calls those."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

from rushlight._ir.graph import Node
from rushlight._jit.guards.check import Guard
from rushlight._jit.module_wrapper import CompiledModule, is_module
from rushlight._jit.report import ModuleProfile


class ModulePaths:
    """Those of the modules that some guards watch.

    Paths are those of `named_modules`, and an outermost module has the name by which the code reached it. If several of
    those hold other modules, their paths start with that name.
    """

    def __init__(self, guards: Sequence[Guard]) -> None:
        self._lineages: dict[int, list[str]] = {}  # by id, the module's path and then its ancestors'
        for guard in reversed(guards):
            rows = [row for row in guard.watched.rows if row.path is not None and _is_plain_module(row.holder)]
            inner = {id(child) for row in rows for child in row.holder._modules.values()}
            roots = {id(row.holder): (row.holder, str(row.path)) for row in rows if id(row.holder) not in inner}
            nesting = [root for root, _ in roots.values() if root._modules]
            names = {name for _, name in roots.values()}
            is_short = len(nesting) == 1 and names.isdisjoint(nesting[0]._modules)
            for root, name in roots.values():
                self._add(root, type(root).__name__ if name == "self" else name, is_short)

    def _add(self, root: Any, name: str, is_short: bool) -> None:
        for path, module in root.named_modules():
            parts, prefix = path.split(".") if path else [], [] if is_short else [name]
            above = [".".join([*prefix, *parts[:end]]) for end in range(len(parts), 0, -1)]
            self._lineages[id(module._orig_mod if type(module) is CompiledModule else module)] = [*above, name]

    def _lineage(self, node: Node) -> list[str]:
        return self._lineages.get(getattr(node.location, "module", 0), [])

    def of(self, nodes: Sequence[Node]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(path for node in nodes for path in self._lineage(node)[:1]))

    def totals(self, kernels: Sequence[Sequence[Node]], seconds: Sequence[float]) -> list[ModuleProfile]:
        """The slowest first. A kernel's time is divided equally among its nodes."""
        totals: dict[str, float] = collections.defaultdict(float)
        for nodes, time in zip(kernels, seconds, strict=True):
            for path in (path for node in nodes for path in reversed(self._lineage(node))):
                totals[path] += time / len(nodes)
        whole, ranked = sum(seconds) or 1, sorted(totals.items(), key=lambda pair: -pair[1])
        return [ModuleProfile(path, time, time / whole) for path, time in ranked]


def _is_plain_module(value: Any) -> bool:
    return type(value) is not CompiledModule and is_module(value)
