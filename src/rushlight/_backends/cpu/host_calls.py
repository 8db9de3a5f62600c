"""Running the nodes that a plan leaves to their NumPy kernels."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from rushlight._backends.cpu.runtime.frame import Frame
from rushlight._backends.loops.program import HostNode, HostOperand
from rushlight._core import sizes
from rushlight._core.interpreters import Arguments
from rushlight._core.sizes import Dim
from rushlight._core.storage import Array
from rushlight._ir.graph import Value, substituted
from rushlight._ir.interpreter import NodeRunner
from rushlight._ir.primitives import window


class HostCalls:
    """The host calls of a program whose sizes are these symbols."""

    def __init__(self, host_nodes: Sequence[HostNode], symbols: Sequence[Dim], run: NodeRunner) -> None:
        self._host_nodes, self._run = host_nodes, run
        self._arguments: dict[int, Callable[..., Arguments]] = {
            index: symbols[0].scope.evaluator(each.node.args, symbols)
            for index, each in enumerate(host_nodes)
            if symbols and sizes.symbols_in(each.node.args)
        }

    def run(self, frame: Frame, index: int) -> None:
        (node, inputs, outputs), actual = self._host_nodes[index], frame.value_of

        def array(value: Value, place: HostOperand) -> Array:
            memory = frame.view(place.address, actual(place.nbytes)).view(value.dtype._numpy)
            shape, strides = tuple(map(actual, place.shape)), tuple(map(actual, place.strides))
            return window.kernel(memory, shape, strides, actual(place.offset))

        args = self._arguments[index](*frame.sizes) if index in self._arguments else node.args
        arrays = {value: array(value, place) for value, place in zip(node.operands, inputs, strict=True)}
        results = self._run(node, substituted(args, arrays))
        for value, place, result in zip(node.results, outputs, results, strict=True):
            array(value, place)[...] = result
