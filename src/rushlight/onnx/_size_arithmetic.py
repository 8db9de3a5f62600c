"""Sizes that vary, computed in the ONNX graph from the shapes of its inputs."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Hashable, Sequence
from typing import Any

from rushlight._core import dtypes
from rushlight._core.sizes import Dim, lower_bound, upper_bound
from rushlight._export.coverage import Sizes
from rushlight._export.declared import UNBOUNDED
from rushlight.onnx._wiring import Body, Wire, Wiring, constant


class SizedWiring(Wiring):
    """Computes each size once, in the outermost body, where all that is inside can use it."""

    def __init__(self, body: Body, opset: int, declared: Sizes) -> None:
        super().__init__(body, opset)
        self.declared, self._outermost = declared, body
        self._computed: dict[Hashable, Wire] = {}
        self._roots: dict[int, Wire] = {}
        for wire, axes in zip(body.inputs, declared.axes, strict=False):
            shape = self.emit("Shape", wire, gives=dtypes.int64)
            for at, (root, scale, shift) in axes.items():
                size = self.emit("Gather", shape, constant(at), gives=Wire(dtypes.int64, ()))
                size = self.each("Sub", size, constant(shift)) if shift else size
                self.define(declared.roots.index(root), self.each("Div", size, constant(scale)) if scale > 1 else size)

    def define(self, root: int, size: Wire) -> None:
        self._roots.setdefault(root, size)

    def size(self, size: int) -> Wire:
        if type(size) is not Dim:
            return constant(size)
        if size not in self._computed:
            with self.inside(self._outermost):
                self._computed[size] = self._polynomial(size)
        return self._computed[size]

    def sizes(self, sizes: Sequence[int]) -> Wire:
        if Dim not in map(type, sizes):
            return constant(sizes)
        key = tuple(sizes)
        if key not in self._computed:
            with self.inside(self._outermost):
                if len(key) == 1:
                    self._computed[key] = self.reshape(self.size(key[0]), (1,))
                else:
                    runs = itertools.groupby(key, lambda size: object() if type(size) is Dim else None)
                    parts = [self.sizes(list(run)) for _, run in runs]
                    self._computed[key] = self.emit("Concat", *parts, gives=Wire(dtypes.int64, (len(key),)), axis=0)
        return self._computed[key]

    def _polynomial(self, size: Dim) -> Wire:
        if len(size.terms) > 1:
            terms = [self.size(size.scope.product(each) * coefficient) for each, coefficient in size.terms.items()]
            return functools.reduce(functools.partial(self.each, "Add"), terms)
        ((monomial, coefficient),) = size.terms.items()
        if coefficient != 1:
            return self.each("Mul", self.size(size.scope.product(monomial)), constant(coefficient))
        if len(monomial) > 1:
            return self.each("Mul", *(self.size(size.scope.product(each)) for each in (monomial[:1], monomial[1:])))
        operation, operands, *_ = size.scope.factors[monomial[0]]
        if operation is None:
            return self._roots[operands[0]]
        left, right = map(self.size, operands)
        if operation == "%":
            return self.each("Mod", left, right)
        if operation == "//":  # ONNX rounds toward zero
            exact = left if lower_bound(operands[0]) >= 0 else self.each("Sub", left, self.each("Mod", left, right))
            return self.each("Div", exact, right)
        is_left = self.each("Less" if operation == "minimum" else "Greater", left, right, dtype=dtypes.bool)
        return self.each("Where", is_left, left, right)

    def require_served_sizes(self) -> None:
        """Add a check of each bound and condition, since the graph may be wrong beyond them."""
        margins: list[tuple[Any, str]] = []
        for symbol, name in self.declared.names.items():
            if (lower := lower_bound(symbol)) > 1:
                margins.append((symbol - lower, f"{name} must be at least {lower}"))
            if (upper := upper_bound(symbol)) < UNBOUNDED:
                margins.append((upper - symbol, f"{name} must be at most {upper}"))
        margins += self.declared.conditions
        for margin, message in margins:
            self.require(self.each("Greater", self.size(margin), constant(-1), dtype=dtypes.bool), message)
