"""A graph compiled to one native call."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from rushlight._backends.cpu.codegen.target import Target, host
from rushlight._backends.cpu.complex_pairs import as_pairs, has_complex
from rushlight._backends.cpu.runtime import disk_cache
from rushlight._backends.cpu.runtime.frame import Frame, LoadedProgram
from rushlight._backends.cpu.runtime.image import Image, from_bytes, to_bytes
from rushlight._backends.cpu.runtime.interpreted import InterpretedFrame
from rushlight._backends.cpu.runtime.loader import can_run_code
from rushlight._backends.loops.program import FIRST_EXTERNAL, HostNode, Place, Program
from rushlight._core import effect_log
from rushlight._core.errors import RushlightError
from rushlight._core.storage import Array
from rushlight._core.threads import get_num_threads
from rushlight._ir.digest import digest
from rushlight._ir.graph import Graph, Value, substituted
from rushlight._ir.interpreter import NodeRunner, interpret, run_node
from rushlight._ir.limits import check_size
from rushlight._ir.passes import prune, simplify
from rushlight._ir.primitives import blank, window
from rushlight._tracing.decompose import decompose

AnyFrame = Frame | InterpretedFrame
_NO_CODE = Image(Program((), 0, 0, 0), {}, (), {}, ())


class Plan:
    """Runs a graph on memory given by address. Every value is row-major.

    `updates` maps the index of an output to that of the parameter whose memory it replaces. That happens only once
    nothing can fail, and such memory must not overlap any other parameter's. Where the system forbids machine
    code, the reference evaluator runs the graph.
    """

    def __init__(self, graph: Graph, updates: Mapping[int, int] | None = None, target: Target | None = None) -> None:
        check_size(sum(1 for _ in graph.all_nodes()))
        self._source, self._updates = graph.copy(), dict(updates or {})
        self._executable: LoadedProgram | None = None
        self._idle_frames: list[AnyFrame] = []
        if can_run_code():
            target = target or host()
            image = self._cached_or_compiled(self._updates, target)
            self._executable = LoadedProgram(image.program, *image.load(target))
            on_reference = [each.node for each in image.host_nodes]
        else:
            image, self._source = _NO_CODE, prune(self._source)
            on_reference = list(self._source.all_nodes())
        self.program, self._host_nodes, self._constants = image.program, image.host_nodes, image.constants
        self.kernel_count = len(self.program.tasks)
        """The loop nests and matrix routines in a run, each a pass over memory."""
        self.fallback_ops = tuple(dict.fromkeys(node.op.name.lstrip("_") for node in on_reference))
        self._has_effects = any(node.op.has_effect for node in on_reference)

    @functools.cached_property
    def graph(self) -> Graph:
        """The graph as it is planned."""
        return after_passes(self._source)

    def _cached_or_compiled(self, updates: Mapping[int, int], target: Target) -> Image:
        threads, name = threads_to_plan_for(), digest(self._source)
        key = name and disk_cache.key_for(target, f"the graph {name} with {list(updates.items())} on {threads} threads")
        if (stored := disk_cache.load(key)) is not None:
            return from_bytes(stored, lambda: self.graph)
        from rushlight._backends.cpu.compiler import compile_graph

        image = compile_graph(self.graph, updates, target, threads)
        if key and (stored := to_bytes(image, self.graph)) is not None:
            disk_cache.store(key, stored)
        return image

    def parameter_slot(self, index: int) -> int:
        return FIRST_EXTERNAL + index

    def output_slot(self, index: int) -> int:
        return FIRST_EXTERNAL + len(self._source.parameters) + index

    def frame(self) -> AnyFrame:
        """The memory for one caller at a time."""
        if self._executable is None:
            return InterpretedFrame(self._source, self._updates)
        frame = self._executable.frame()
        for slot, array in self._constants.items():
            frame.slots[slot] = array.ctypes.data
        return frame

    def run(self, frame: AnyFrame) -> bool:
        """False means that an op would raise, and that no parameter has changed."""
        return effect_log.attempt(lambda: self._run(frame)) if self._has_effects else self._run(frame)

    def _run(self, frame: AnyFrame) -> bool:
        try:
            return frame.run(functools.partial(self._call_host, frame, run_node))
        except RushlightError:
            return False

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        """The outputs of a plan with no updates, in fresh arrays. It raises what the reference evaluator would."""
        outputs = self.attempt(inputs)
        # Native code knows only that a check failed. Interpreting finds which, on what value and from what line.
        return [array.copy() for array in interpret(prune(self._source), inputs)] if outputs is None else outputs

    def attempt(self, inputs: Sequence[Array]) -> list[Array] | None:
        """The same as calling the plan, but None if a check in native code fails."""
        inputs = [np.require(array, requirements=["C", "ALIGNED"]) for array in inputs]
        outputs = [np.empty(value.shape, value.dtype._numpy) for value in self._source.outputs]
        try:
            frame = self._idle_frames.pop()
        except IndexError:
            frame = self.frame()
        frame.slots[FIRST_EXTERNAL : self.output_slot(len(outputs))] = [each.ctypes.data for each in inputs + outputs]
        run = functools.partial(frame.run, functools.partial(self._call_host, frame, run_node))
        succeeded = effect_log.attempt(run) if self._has_effects else run()
        self._idle_frames.append(frame)
        return outputs if succeeded else None

    def _call_host(self, frame: AnyFrame, run: NodeRunner, index: int) -> None:
        assert isinstance(frame, Frame)
        run_on_host(self._host_nodes[index], frame, run)


def after_passes(graph: Graph) -> Graph:
    def in_primitives(graph: Graph) -> Graph:
        return prune(simplify(decompose(graph, keeps=lambda op: op is blank)))

    graph = in_primitives(prune(graph))
    return in_primitives(as_pairs(graph)) if has_complex(graph) else graph


def threads_to_plan_for() -> int:
    """Planning for two threads on one core still works through chains block by block, which suits the cache."""
    return max(get_num_threads(), 2)


def run_on_host(host_node: HostNode, frame: Frame, run: NodeRunner) -> None:
    node, inputs, outputs = host_node

    def array(value: Value, place: Place) -> Array:
        memory = frame.view(place.address, place.nbytes).view(value.dtype._numpy)
        return window.kernel(memory, value.shape, place.strides or value.type.strides, place.offset)

    arrays = {value: array(value, place) for value, place in zip(node.operands, inputs, strict=True)}
    for value, place, result in zip(node.results, outputs, run(node, substituted(node.args, arrays)), strict=True):
        array(value, place)[...] = result
