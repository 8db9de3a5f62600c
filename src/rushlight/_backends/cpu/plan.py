"""A graph compiled to one native call."""

from __future__ import annotations

import ctypes
import functools
import pickle
from collections.abc import Iterator, Sequence
from typing import Any

from rushlight._backends.cpu.codegen.target import Target, host
from rushlight._backends.cpu.complex_pairs import as_pairs, has_complex
from rushlight._backends.cpu.host_calls import HostCalls
from rushlight._backends.cpu.runtime import disk_cache
from rushlight._backends.cpu.runtime.frame import FIRST_BUFFER, Frame
from rushlight._backends.cpu.runtime.image import Image, from_bytes, to_bytes
from rushlight._backends.cpu.timer import Timer
from rushlight._backends.executable import Binding, Executable, Updates
from rushlight._backends.loops.attention.ops import is_one_routine
from rushlight._backends.loops.attention.recognition import with_attention
from rushlight._backends.loops.convolution.pooling import with_pooled_masks
from rushlight._core.sizes import assume, guards_on, traced
from rushlight._core.threads import get_num_threads
from rushlight._ir.digest import digest
from rushlight._ir.graph import Graph
from rushlight._ir.interpreter import run_node
from rushlight._ir.limits import check_size
from rushlight._ir.passes import prune, simplify
from rushlight._ir.primitives import blank, fence
from rushlight._ir.trimming import trim
from rushlight._ops.reduce.quantiles import _middle
from rushlight._tracing.decompose import decompose

_SHARED_VARIANTS = 4


class Plan(Executable):
    """The native evaluator's executable: a loop program with its machine code."""

    def __init__(self, graph: Graph, updates: Updates | None = None, target: Target | None = None) -> None:
        check_size(sum(1 for _ in graph.all_nodes()))
        super().__init__(graph, updates)
        self._planned_graph: Graph | None = None
        target = target or host()
        image = self._cached_or_compiled(target)
        self._table = image.table()
        self.program, self._constants = image.program, image.constants
        self._host_calls = HostCalls(image.host_nodes, graph.sizes, run_node)
        self._timer = functools.partial(Timer, self._table, self._constants, self._host_calls)
        self.kernel_count = len(self.program.tasks)
        self.fallback_ops = tuple(dict.fromkeys(each.node.op.name.lstrip("_") for each in image.host_nodes))

    @property
    def planned_graph(self) -> Graph:
        """Not a `cached_property`, which before Python 3.12 has one lock for all instances."""
        if self._planned_graph is None:
            self._planned_graph = after_passes(self.graph)
        return self._planned_graph

    def _cached_or_compiled(self, target: Target) -> Image:
        """Planning may leave guards, so a graph may have several stored plans.

        One whose guards hold is what planning would give. The others leave no trace, so the cache changes no result.
        """
        threads, sizes, key = threads_to_plan_for(), self.graph.sizes, None
        for key in self._keys(target, threads):
            if (stored := disk_cache.load(key)) is None:
                break
            guards, data = pickle.loads(stored)
            values: list[Any] = list(map(traced, sizes))
            if assume(values, guards):
                # The passes that find the host nodes again must not know more than they did the first time.
                if (image := from_bytes(data, lambda: self.planned_graph, target)) is None:
                    break
                assume(sizes, guards)
                return image
        from rushlight._backends.cpu.compiler import compile_graph

        image = compile_graph(self.planned_graph, self.updates, target, threads)
        if key and (data := to_bytes(image, self.planned_graph)) is not None:
            disk_cache.store([key], pickle.dumps((guards_on(sizes), data)))
        return image

    def _keys(self, target: Target, threads: int) -> Iterator[str | None]:
        """The last is for the traced sizes alone, which keeps the search short where guards fix a size."""
        name, updates = digest(self.graph), list(self.updates.items())
        for variant in (*range(_SHARED_VARIANTS), list(map(traced, self.graph.sizes))) if name else ():
            yield disk_cache.key_for(target, f"plan {variant} of the graph {name} with {updates} on {threads} threads")

    def run(self, buffers: Sequence[int]) -> bool:
        return self._launch(buffers)

    def bind(self) -> Binding:
        frame = Frame(self._table, self._constants)
        buffers = ctypes.c_uint64 * (len(self.graph.parameters) + len(self.graph.outputs))
        call_host = functools.partial(self._host_calls.run, frame)
        launch = functools.partial(frame.run, call_host)
        return Binding(self, buffers.from_buffer(frame.slots, FIRST_BUFFER), launch, frame.sizes)


def after_passes(graph: Graph, calls_host: bool = True) -> Graph:
    """If it `calls_host`, an op stays whole whose NumPy kernel is quicker than its decomposition."""
    kept = (blank, fence, _middle) if calls_host else (blank, fence)

    def in_primitives(graph: Graph) -> Graph:
        return trim(simplify(decompose(graph, keeps=lambda node: node.op in kept or is_one_routine(node))))

    graph = in_primitives(with_attention(prune(with_pooled_masks(graph))))
    return in_primitives(as_pairs(graph)) if has_complex(graph) else graph


def threads_to_plan_for() -> int:
    """Planning for two threads on one core still works through chains block by block, which suits the cache."""
    return max(get_num_threads(), 2)
