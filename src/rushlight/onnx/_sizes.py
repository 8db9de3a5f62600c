"""One graph for all sizes, from graphs of one outline that were traced at several.

A number that differs between the graphs is replaced by a formula in the sizes of tensors that are at hand. A formula
has at most two free coefficients, so the further graphs test it.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.storage import Array
from rushlight._export.recording import same_bits
from rushlight.onnx._wiring import Body, NoForm, OnnxNode, Wire, Wiring, constant

Series = tuple[int, ...]
"""What one size is in each graph."""

_MOST_NUMBERS = 16  # a longer constant holds data, and not sizes
_MOST_FACTORS = 3
_DIVISORS = range(2, 65)
_POWERS = (1, -1, 0.5, -0.5)


def generalize(bodies: Sequence[Body], opset: int) -> None:
    """Change the first graph so that it stands for all."""
    _Sizes(bodies[0], opset, {}).merge(bodies)


def _count_from_the_end(slices: Sequence[OnnxNode]) -> None:
    """Make a limit negative if it keeps its distance from the end, so that a shorter axis clamps it as in Python."""
    inputs: list[Any] = [node.inputs for node in slices]
    lengths = np.array([np.take(data.shape, axes.array) for data, _, _, axes, _ in inputs])
    for at in (1, 2):
        limits = np.array([each[at].array for each in inputs])
        follows = (limits != limits[0]).any(0) & (limits - lengths == limits[0] - lengths[0]).all(0)
        for each, own, length in zip(inputs, limits, lengths, strict=True):
            each[at] = constant(np.where(follows & (own < length), own - length, own))


class _Sizes(Wiring):
    """Knows which tensor has each varying size. The latest one is asked, being the nearest to the node in question."""

    def __init__(self, body: Body, opset: int, axes: dict[Series, tuple[Wire, int]]) -> None:
        super().__init__(body, opset)
        self._axes = dict(axes)
        self._read: dict[tuple[Wire, int], Wire] = {}

    def merge(self, bodies: Sequence[Body]) -> None:
        columns, self.body.nodes = list(zip(*(body.nodes for body in bodies), strict=True)), []
        for wires in zip(*(body.inputs for body in bodies), strict=True):
            self._note(wires)
        for nodes in columns:
            node = nodes[0]
            if any(each.message != node.message for each in nodes):
                node.message = re.sub(r"\d+", "N", node.message)  # it quotes a size
            if node.op == "Slice":
                _count_from_the_end(nodes)
            for at, wires in enumerate(zip(*(each.inputs for each in nodes), strict=True)):
                if wires[0] is not None and wires[0].array is not None:
                    arrays = [each.array for each in wires]
                    if not all(same_bits(arrays[0], other) for other in arrays[1:]):
                        node.inputs[at] = self._computed(arrays, wires[0], node)
            for inner in zip(*(each.bodies for each in nodes), strict=True):
                _Sizes(inner[0], self.opset, self._axes).merge(inner)
            self.body.nodes.append(node)
            for wires in zip(*(each.outputs for each in nodes), strict=True):
                self._note(wires)

    def _note(self, wires: Sequence[Wire]) -> None:
        shapes = [wire.shape for wire in wires if wire.shape is not None]
        if len(shapes) == len(wires) and len(set(map(len, shapes))) == 1:
            for axis, series in enumerate(zip(*shapes, strict=True)):
                if len(set(series)) > 1 and (series not in self._axes or self._axes[series][0].node is not None):
                    self._axes[series] = wires[0], axis  # an input is asked before any other

    def _computed(self, arrays: Sequence[Array], like: Wire, user: OnnxNode) -> Wire:
        if arrays[0].size > _MOST_NUMBERS:
            raise NoForm(f"a constant of shape {arrays[0].shape} changes with the sizes")
        columns = [tuple(each) for each in np.stack(arrays).reshape(len(arrays), -1).T.tolist()]
        varying = [column for column in columns if len(set(column)) > 1]
        is_shape = user.op == "Reshape" and like is user.inputs[1]
        if is_shape and len(varying) == 1:
            return constant([-1 if column in varying else column[0] for column in columns])
        parts: list[Wire] = []
        for column in columns:
            part = self._formula(column, like.dtype)
            if part is None and not is_shape:
                raise NoForm(f"a number that is {column} at the sizes tried follows no simple rule")
            parts.append(part or constant([-1]))
            is_shape = is_shape and part is not None  # Reshape works out only one size
        joined = parts[0] if len(parts) == 1 else self.emit("Concat", *parts, axis=0)
        joined.shape = (len(parts),)
        return self.reshape(joined, arrays[0].shape)

    def _formula(self, numbers: tuple[float, ...], dtype: dtypes.DType) -> Wire | None:
        """A vector of one element."""
        if len(set(numbers)) == 1:
            return constant(numbers[:1], dtype)
        if not np.isfinite(numbers).all():
            return None
        if all(number == int(number) for number in numbers) and (found := self._integer(tuple(map(int, numbers)))):
            return self.cast(found, dtype)
        return self._real(np.array(numbers), dtype) if dtype.is_floating_point else None

    def _integer(self, numbers: Series) -> Wire | None:
        if numbers in self._axes:
            return self._product([numbers])
        for factors, sizes in self._products():
            low, high = int(np.argmin(sizes)), int(np.argmax(sizes))
            slope = (numbers[high] - numbers[low]) // (sizes[high] - sizes[low])
            shift = numbers[low] - slope * sizes[low]
            if numbers == tuple(slope * size + shift for size in sizes):
                return self._step("Add", self._step("Mul", self._product(factors), slope, 1), shift, 0)
        for (factors, sizes), divisor in itertools.product(self._products(), _DIVISORS):
            if len(set(numbers)) > 2 and numbers == tuple(size // divisor for size in sizes):
                return self._step("Div", self._product(factors), divisor, 1)
        return None

    def _real(self, numbers: Array, dtype: dtypes.DType) -> Wire | None:
        tolerance = 4 * float(np.finfo(np.float64 if dtype is dtypes.float64 else np.float32).eps)
        for (factors, sizes), power in itertools.product(self._products(), _POWERS):
            scales = numbers / np.array(sizes, np.float64) ** power
            if np.allclose(scales, scales[0], rtol=tolerance, atol=0):
                raised = self.emit("Pow", self.cast(self._product(factors), dtype), constant(power, dtype))
                return self.emit("Mul", raised, constant(scales.mean(), dtype))
        return None

    def _products(self) -> Iterator[tuple[Sequence[Series], Series]]:
        """Products of sizes, from the simplest, with enough distinct values to test a formula."""
        for count in range(1, _MOST_FACTORS + 1):
            for factors in itertools.combinations_with_replacement(self._axes, count):
                sizes = tuple(np.prod(factors, 0).tolist())
                if len(set(sizes)) > 2:
                    yield factors, sizes

    def _product(self, factors: Sequence[Series]) -> Wire:
        wire, axis = self._axes[factors[0]]
        if (wire, axis) not in self._read:
            shape = self.emit("Shape", wire, gives=dtypes.int64)
            self._read[wire, axis] = self.emit("Gather", shape, constant([axis]))
        size = self._read[wire, axis]
        return size if len(factors) == 1 else self.emit("Mul", size, self._product(factors[1:]))

    def _step(self, op: str, wire: Wire, number: int, neutral: int) -> Wire:
        return wire if number == neutral else self.emit(op, wire, constant(number))
