"""Which nodes each task and host call of a program computes."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from rushlight._backends.loops.planner import Planned
from rushlight._backends.loops.program import HostCall, Kernel
from rushlight._ir import primitives
from rushlight._ir.graph import Node

_COMPUTE_NOTHING = primitives.window, primitives.full, primitives.constant


class Piece(NamedTuple):
    """A task, or a host call."""

    kind: str
    results: Sequence[Node]
    nodes: Sequence[Node]  # those and the ones on the way, if they compute anything
    flops: int

    @property
    def ops(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.op.name.lstrip("_") for node in self.nodes)) or ("copy",)

    @property
    def name(self) -> str:
        return sys.intern(f"{'numpy' if self.kind in ('fallback', 'skipped') else 'native'}::{' '.join(self.ops)}")

    @property
    def located(self) -> list[Node]:
        """The nodes that tell where it came from."""
        return [node for node in self.nodes or self.results if node.location]


def pieces_of(planned: Planned) -> Iterator[Piece]:
    stored = {node for call in planned.calls for node in call.origins} | {each.node for each in planned.host_nodes}
    calls = iter(planned.calls)
    for step in planned.program.steps:
        if isinstance(step, HostCall):
            node = planned.host_nodes[step.index].node
            yield Piece("skipped" if node.anywhere(lambda op: op.has_effect) else "fallback", [node], [node], 0)
        elif isinstance(step, Kernel):
            for _, call in zip(step.tasks, calls, strict=False):
                code, flops = getattr(call.routine, "code", call.routine), getattr(call.routine, "flops", 0)
                kind = re.sub(r"\B([A-Z])", r" \1", type(code).__name__).lower()
                yield Piece(kind, call.origins, _with_inlined(call.origins, stored), flops)


def _with_inlined(results: Sequence[Node], stored: Collection[Node]) -> list[Node]:
    """A node that no piece stores is computed anew in each that needs it. The furthest from the results come first."""
    found: dict[Node, None] = {}
    pending = list(results)
    while pending:
        if (node := pending.pop()) not in found:
            found[node] = None
            sources = (operand.node for operand in node.operands if operand.node is not None)
            pending += [source for source in sources if source not in stored and not source.subgraphs]
    return [node for node in reversed(found) if node.op not in _COMPUTE_NOTHING]
