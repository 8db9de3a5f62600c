"""A graph compiled to one native call."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence

from rushlight._backends.cpu.codegen.target import Target, host
from rushlight._backends.cpu.complex_pairs import as_pairs, has_complex
from rushlight._backends.cpu.runtime import disk_cache
from rushlight._backends.cpu.runtime.frame import Frame
from rushlight._backends.cpu.runtime.image import Image, from_bytes, to_bytes
from rushlight._backends.executable import Binding, Executable, Updates
from rushlight._backends.loops.program import FIRST_EXTERNAL, HostNode, HostOperand
from rushlight._core.storage import Array
from rushlight._core.threads import get_num_threads
from rushlight._ir.digest import digest
from rushlight._ir.graph import Graph, Value, substituted
from rushlight._ir.interpreter import NodeRunner, run_node
from rushlight._ir.limits import check_size
from rushlight._ir.passes import prune, simplify
from rushlight._ir.primitives import blank, window
from rushlight._tracing.decompose import decompose


class Plan(Executable):
    """The native evaluator's executable: a loop program with its machine code."""

    def __init__(self, graph: Graph, updates: Updates | None = None, target: Target | None = None) -> None:
        check_size(sum(1 for _ in graph.all_nodes()))
        super().__init__(graph, updates)
        self._planned_graph: Graph | None = None
        target = target or host()
        image = self._cached_or_compiled(target)
        self._table = image.table()
        self.program, self._host_nodes, self._constants = image.program, image.host_nodes, image.constants
        self.kernel_count = len(self.program.tasks)
        self.fallback_ops = tuple(dict.fromkeys(each.node.op.name.lstrip("_") for each in image.host_nodes))

    @property
    def planned_graph(self) -> Graph:
        """Not a `cached_property`, which before Python 3.12 has one lock for all instances."""
        if self._planned_graph is None:
            self._planned_graph = after_passes(self.graph)
        return self._planned_graph

    def _cached_or_compiled(self, target: Target) -> Image:
        threads, name, updates = threads_to_plan_for(), digest(self.graph), self.updates
        key = name and disk_cache.key_for(target, f"the graph {name} with {list(updates.items())} on {threads} threads")
        if (stored := disk_cache.load(key)) and (image := from_bytes(stored, lambda: self.planned_graph, target)):
            return image
        from rushlight._backends.cpu.compiler import compile_graph

        image = compile_graph(self.planned_graph, updates, target, threads)
        if key and (stored := to_bytes(image, self.planned_graph)) is not None:
            disk_cache.store([key], stored)
        return image

    def run(self, buffers: Sequence[int]) -> bool:
        return self._launch(buffers)

    def bind(self) -> Binding:
        frame = Frame(self._table, self._constants)
        buffers = ctypes.c_uint64 * (len(self.graph.parameters) + len(self.graph.outputs))
        call_host = functools.partial(run_on_host, self._host_nodes, frame, run_node)
        start = FIRST_EXTERNAL * ctypes.sizeof(ctypes.c_uint64)
        return Binding(self, buffers.from_buffer(frame.slots, start), functools.partial(frame.run, call_host))


def after_passes(graph: Graph) -> Graph:
    def in_primitives(graph: Graph) -> Graph:
        return prune(simplify(decompose(graph, keeps=lambda node: node.op is blank)))

    graph = in_primitives(prune(graph))
    return in_primitives(as_pairs(graph)) if has_complex(graph) else graph


def threads_to_plan_for() -> int:
    """Planning for two threads on one core still works through chains block by block, which suits the cache."""
    return max(get_num_threads(), 2)


def run_on_host(host_nodes: Sequence[HostNode], frame: Frame, run: NodeRunner, index: int) -> None:
    node, inputs, outputs = host_nodes[index]

    def array(value: Value, place: HostOperand) -> Array:
        memory = frame.view(place.address, place.nbytes).view(value.dtype._numpy)
        return window.kernel(memory, value.shape, place.strides or value.type.strides, place.offset)

    arrays = {value: array(value, place) for value, place in zip(node.operands, inputs, strict=True)}
    for value, place, result in zip(node.results, outputs, run(node, substituted(node.args, arrays)), strict=True):
        array(value, place)[...] = result
