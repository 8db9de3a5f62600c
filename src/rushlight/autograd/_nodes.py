"""The nodes of the tape."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from rushlight._core.errors import AutogradError
from rushlight._core.interpreters import Arguments, thread
from rushlight._core.layout import Layout
from rushlight._core.op import Op
from rushlight._core.tensor import Tensor, layouts_of, make_tensor
from rushlight._ir.primitives import full

Edge = tuple[Any, int]
"""Where a gradient goes: a node and which of its outputs, or a leaf tensor and 0."""
Gradients = Sequence[Tensor | None]

# A node is made after those that its edges lead to, so descending numbers are an order to run them in.
sequence_numbers = itertools.count()


class GraphNode:
    """One step of the backward pass: the `grad_fn` of the tensors that one call made."""

    __slots__ = ("__weakref__", "_edges", "_layouts", "_sequence")

    def __init__(self, edges: Sequence[Edge], layouts: Sequence[Layout]) -> None:
        self._edges = edges
        self._layouts = layouts  # of the outputs
        self._sequence = next(sequence_numbers)

    def name(self) -> str:
        return type(self).__name__

    def __repr__(self) -> str:
        return f"<{self.name()} object at {id(self):#x}>"

    def _backward(self, grads: Gradients, needs: Sequence[bool]) -> Gradients:
        """Map a gradient for each output (None for zeros) to one for each edge, or None where not needed."""
        raise NotImplementedError

    def release(self) -> None:
        """Free what was saved for the backward pass."""

    def _filled(self, grads: Gradients) -> tuple[Tensor, ...]:
        pairs = zip(grads, self._layouts, strict=True)
        return tuple(full(layout.shape, 0, layout.dtype) if grad is None else grad for grad, layout in pairs)

    def _released_error(self) -> AutogradError:
        return AutogradError(
            f"{self.name()} was already run and its saved tensors freed; "
            "pass retain_graph=True to go backward through a graph a second time"
        )


def attach(tensor: Tensor, node: GraphNode, index: int = 0) -> None:
    tensor._node, tensor._output_index, tensor._requires_grad = node, index, True


def without_history(tensor: Tensor) -> Tensor:
    """An alias that shares the version counter. No interpreter is told, since nothing is computed."""
    alias: Tensor = make_tensor(tensor._storage, tensor._layout, tensor._offset, tensor._array)
    alias._version_counter = tensor._version_counter
    return alias


class Saved:
    """A tensor that a node needs, which must not be written to in the meantime.

    One of the node's own outputs is kept without its history, which would be a reference cycle.
    """

    __slots__ = ("_output", "_tensor", "_version")

    def __init__(self, tensor: Tensor, output: int | None = None) -> None:
        self._tensor = tensor if output is None else without_history(tensor)
        self._output = output
        self._version = tensor._version_counter[0]

    def unpack(self, node: GraphNode) -> Tensor:
        tensor = self._tensor
        if tensor._version_counter[0] != self._version:
            raise AutogradError(
                f"a {tensor._layout} tensor that {node.name()} needs has been modified by an inplace operation: "
                f"it is at version {tensor._version_counter[0]}, and was saved at version {self._version}"
            )
        if self._output is not None and thread.grad_enabled and tensor.dtype.is_floating_point:
            tensor = without_history(tensor)
            attach(tensor, node, self._output)
        return tensor


class OpNode(GraphNode):
    """Runs an op's derivative rules."""

    __slots__ = ("_op", "_places", "_saves", "_values")

    def __init__(self, op: Op, args: Arguments, result: Any, edges: list[Edge], places: list[tuple[int, int]]) -> None:
        """Each edge has a place: the position of its argument, and of its item in a list or else -1."""
        several = type(result) is tuple
        super().__init__(edges, [output._layout for output in result] if several else [result._layout])
        self._op, self._places = op, places
        saves: set[int] = set()
        for rule in op.rules:
            if rule.saves and any(position in rule.inputs for position, _ in places):
                saves |= rule.saves
        values = [_save(arg) if position in saves else layouts_of(arg) for position, arg in enumerate(args)]
        if len(args) not in saves:
            values.append(layouts_of(result))
        else:
            values.append(tuple(map(Saved, result, itertools.count())) if several else Saved(result, 0))
        self._values: list[Any] | None = values
        self._saves = [position for position in saves if _holds_saved(values[position])]

    def name(self) -> str:
        return f"{self._op.name.title().replace('_', '')}Backward0"

    def _backward(self, grads: Gradients, needs: Sequence[bool]) -> Gradients:
        if self._values is None:
            raise self._released_error()
        values = [*self._values, None]
        for position in self._saves:
            values[position] = self._unpack(values[position])
        grad = self._filled(grads) if type(values[-2]) is tuple else grads[0]
        wanted = {place[0] for place, needed in zip(self._places, needs, strict=True) if needed}
        found: dict[int, Any] = {}
        for rule in self._op.rules:
            if not wanted.isdisjoint(rule.inputs):
                values[-1] = [position in wanted for position in rule.inputs]
                given = rule(grad, values)
                found.update(zip(rule.inputs, given if len(rule.inputs) > 1 else (given,), strict=True))
        if missing := wanted - found.keys():
            raise AutogradError(f"{self._op.name} has no derivative for '{self._op.schema.args[min(missing)].name}'")
        return [
            None if not needed else found[position] if item < 0 else found[position][item]
            for (position, item), needed in zip(self._places, needs, strict=True)
        ]

    def _unpack(self, value: Any) -> Any:
        if type(value) is Saved:
            return value.unpack(self)
        return tuple(map(self._unpack, value)) if type(value) is tuple else value

    def release(self) -> None:
        if self._saves:
            self._values = None


def _save(value: Any) -> Any:
    if isinstance(value, Tensor):
        return Saved(value)
    return tuple(map(_save, value)) if type(value) is tuple else value


def _holds_saved(value: Any) -> bool:
    return type(value) is Saved or (type(value) is tuple and any(type(item) is Saved for item in value))
