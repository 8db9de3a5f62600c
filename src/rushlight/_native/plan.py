"""A graph compiled to one native call."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from rushlight._core.errors import RushlightError
from rushlight._core.storage import Array
from rushlight._core.threads import get_num_threads
from rushlight._ir.graph import Graph, Value, substituted
from rushlight._ir.interpreter import NodeRunner, interpret, run_node
from rushlight._ir.passes import prune, simplify
from rushlight._ir.primitives import window
from rushlight._native.codegen.routines import emit_routines
from rushlight._native.codegen.target import Target, host
from rushlight._native.loops.planner import Place, plan_program
from rushlight._native.loops.program import FIRST_EXTERNAL, Kernel
from rushlight._native.runtime.executable import Executable, Frame
from rushlight._native.runtime.loader import Library
from rushlight._tracing.decompose import decompose


class Plan:
    """Runs a graph on memory given by address. Every value is row-major.

    `updates` maps the index of an output to that of the parameter whose memory it replaces. That happens only once
    nothing can fail, and such memory must not overlap any other parameter's.
    """

    def __init__(self, graph: Graph, updates: Mapping[int, int] | None = None, target: Target | None = None) -> None:
        target = target or host()
        self.graph = prune(simplify(decompose(prune(graph))))
        # Planning for two threads on one core still works through chains block by block, which suits the cache.
        threads = max(get_num_threads(), 2)
        self.program, self._host_nodes, self._constants = plan_program(
            self.graph, updates or {}, target.machine, threads
        )
        kernels = [step for step in self.program.steps if isinstance(step, Kernel)]
        routines = [task.routine for kernel in kernels for task in kernel.tasks]
        self.kernel_count = len(routines)
        """The loop nests and matrix routines in a run, each a pass over memory."""
        self.fallback_ops = tuple(dict.fromkeys(each.node.op.name.lstrip("_") for each in self._host_nodes))
        libraries, addresses = [], {}
        for unit in emit_routines(routines, target):
            libraries.append(Library(unit.source, target, unit.optimize))
            addresses.update({routine: libraries[-1].address(name) for routine, name in unit.names.items()})
        self._executable = Executable(self.program, addresses, libraries)
        self._idle_frames: list[Frame] = []

    def parameter_slot(self, index: int) -> int:
        return FIRST_EXTERNAL + index

    def output_slot(self, index: int) -> int:
        return FIRST_EXTERNAL + len(self.graph.parameters) + index

    def frame(self) -> Frame:
        """The memory for one caller at a time."""
        frame = self._executable.frame()
        for slot, array in self._constants.items():
            frame.slots[slot] = array.ctypes.data
        return frame

    def run(self, frame: Frame) -> bool:
        """False means that an op would raise, and that no parameter has changed."""
        try:
            return frame.run(functools.partial(self._call_host, frame, run_node))
        except RushlightError:
            return False

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        """The outputs of a plan with no updates, in fresh arrays. It raises what the reference evaluator would."""
        outputs = self.attempt(inputs)
        # Native code knows only that a check failed. Interpreting finds which, on what value and from what line.
        return [array.copy() for array in interpret(self.graph, inputs)] if outputs is None else outputs

    def attempt(self, inputs: Sequence[Array]) -> list[Array] | None:
        """The same as calling the plan, but None if a check in native code fails."""
        inputs = [np.require(array, requirements=["C", "ALIGNED"]) for array in inputs]
        outputs = [np.empty(value.shape, value.dtype._numpy) for value in self.graph.outputs]
        try:
            frame = self._idle_frames.pop()
        except IndexError:
            frame = self.frame()
        frame.slots[FIRST_EXTERNAL : self.output_slot(len(outputs))] = [each.ctypes.data for each in inputs + outputs]
        succeeded = frame.run(functools.partial(self._call_host, frame, run_node))
        self._idle_frames.append(frame)
        return outputs if succeeded else None

    def _call_host(self, frame: Frame, run: NodeRunner, index: int) -> None:
        node, inputs, outputs = self._host_nodes[index]

        def array(value: Value, place: Place) -> Array:
            memory = frame.view(place.address, place.nbytes).view(value.dtype._numpy)
            return window.kernel(memory, value.shape, place.strides or value.type.strides, place.offset)

        arrays = {value: array(value, place) for value, place in zip(node.operands, inputs, strict=True)}
        for value, place, result in zip(node.results, outputs, run(node, substituted(node.args, arrays)), strict=True):
            array(value, place)[...] = result
