"""The reference evaluator behind a frame's interface, for a process that cannot run machine code."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Callable, Mapping

import numpy as np

from rushlight._backends.cpu.runtime.allocation import bytes_at
from rushlight._backends.loops.program import FIRST_EXTERNAL
from rushlight._core.storage import Array
from rushlight._ir.graph import Graph, Value
from rushlight._ir.interpreter import interpret


class InterpretedFrame:
    """Its slots hold the addresses of the graph's parameters and then of its outputs, as those of a plan do."""

    def __init__(self, graph: Graph, updates: Mapping[int, int]) -> None:
        self._graph = graph
        inputs, outputs = len(graph.parameters), len(graph.outputs)
        self._targets = [updates.get(output, inputs + output) for output in range(outputs)]
        self.slots = (ctypes.c_uint64 * (FIRST_EXTERNAL + inputs + outputs))()

    def run(self, host_call: Callable[[int], None]) -> bool:
        """An op that fails raises, and no memory has been written by then."""
        graph = self._graph
        inputs = [self._array(position, value) for position, value in enumerate(graph.parameters)]
        old = {position: inputs[position].copy() for position in self._targets if position < len(inputs)}
        results = interpret(graph, [old.get(position, array) for position, array in enumerate(inputs)])
        targets = list(map(self._array, self._targets, graph.outputs))
        # Another thread or process may be writing to the elements that have not changed.
        changed = [at not in old or _differs(new, old[at]) for at, new in zip(self._targets, results, strict=True)]
        copies = list(zip(targets, results, itertools.repeat("unsafe"), changed))
        list(itertools.starmap(np.copyto, copies))  # no signal is handled halfway
        return True

    def _array(self, position: int, value: Value) -> Array:
        memory = bytes_at(self.slots[FIRST_EXTERNAL + position], value.type.numel * value.dtype.itemsize)
        return memory.view(value.dtype._numpy).reshape(value.shape)


def _differs(new: Array, old: Array) -> Array:
    bits = np.dtype((np.void, old.itemsize))
    return np.asarray(np.asarray(new).view(bits) != old.view(bits).reshape(np.shape(new)))
