"""The pass that turns complex values into pairs of reals, so that native code needs no complex type.

Values are row-major, so a complex one and its pairs are the same bytes, and the graph's callers see no difference.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.dtypes import DType
from rushlight._core.interpreters import Arguments
from rushlight._core.layout import Layout, Shape, layout
from rushlight._core.op import Function, KernelOp, Properties
from rushlight._core.tensor import Tensor
from rushlight._ir import control, primitives
from rushlight._ir.graph import Graph, Node, Value, map_values, substituted
from rushlight._ops.gather_scatter import _gather, _scatter
from rushlight._ops.linalg.matmul import _matmul
from rushlight._ops.pointwise.arithmetic import absolute, add, div, mul, neg, sub
from rushlight._ops.pointwise.comparisons import eq, ne
from rushlight._ops.pointwise.complex_numbers import _conj
from rushlight._ops.pointwise.exponentials import exp
from rushlight._ops.pointwise.selection import keep, select
from rushlight._ops.reduce.reductions import _sum
from rushlight._ops.shape.cat_split import _cat, stack

_CONTROL = (control.cond, control.while_, control.unwind)


def has_complex(graph: Graph) -> bool:
    return any(value.dtype.is_complex for value in graph.parameters) or any(map(_is_complex, graph.all_nodes()))


def _is_complex(node: Node) -> bool:
    return any(value.dtype.is_complex for value in (*node.operands, *node.results))


def _paired(value: Value) -> Layout:
    return layout((*value.shape, 2), value.dtype.to_real()) if value.dtype.is_complex else value.type


def as_pairs(graph: Graph) -> Graph:
    """From a graph of primitives. An op with a formula below then has it as its decomposition."""
    new = Graph(graph.name, graph.sizes)
    values = {parameter: new.parameter(_paired(parameter)) for parameter in graph.parameters}
    for node in graph.nodes:
        op, args, types = node.op, substituted(node.args, values), tuple(map(_paired, node.results))
        if op in (primitives.to_pairs, primitives.from_pairs):
            values[node.results[0]] = args[0]
            continue
        if op in _CONTROL:
            args = tuple(as_pairs(arg) if type(arg) is Graph else arg for arg in args)
        elif _is_complex(node):
            op = _OnPairs(node, types)
        values.update(zip(node.results, new.append(op, args, types, node.location), strict=True))
    new.outputs = [values[output] for output in graph.outputs]
    return new


class _OnPairs(KernelOp):
    """One node's op, for pairs in place of its complex operands and results."""

    def __init__(self, node: Node, types: tuple[Layout, ...]) -> None:
        op = self._op = node.op
        properties = Properties(can_fail=op.can_fail, has_effect=op.has_effect)
        super().__init__(op.schema, lambda *_: types[0] if len(types) == 1 else types, None, op.__doc__, properties)
        self.name = f"_complex_{op.name.lstrip('_')}"
        self._given = map_values(node.args, lambda value: value.type)
        self._results = [value.type for value in node.results]
        self.decomposition = op if op in _ALIKE else _FORMULAS.get(op)
        if op is primitives.cast:
            self.decomposition = functools.partial(_cast, node.operands[0].dtype)

    def compute(self, *args: Any) -> Any:
        results = self._op.compute(*_as_given(args, self._given))
        arrays = results if isinstance(results, (tuple, list)) else () if results is None else (results,)
        return [
            primitives.to_pairs.kernel(np.asarray(array, type.dtype._numpy)) if type.dtype.is_complex else array
            for array, type in zip(arrays, self._results, strict=True)
        ]


def _as_given(args: Arguments, given: Arguments) -> Arguments:
    """The arrays of pairs among the arguments as the complex ones that they stand for."""

    def restored(arg: Any, like: Any) -> Any:
        if type(like) is tuple:
            return _as_given(arg, like)
        return primitives.from_pairs.kernel(arg) if type(like) is Layout and like.dtype.is_complex else arg

    return tuple(map(restored, args, given))


def _joined(real: Tensor, imag: Tensor) -> Tensor:
    return stack((real, imag), -1)


def _by_parts(function: Function) -> Function:
    """Give a function the real and the imaginary part of each operand."""
    return lambda *operands: function(*[part for each in operands for part in each.unbind(-1)])


def _in_pairs(strides: Shape) -> Shape:
    return (*[2 * stride for stride in strides], 1)


def _window(base: Tensor, shape: Shape, strides: Shape, offset: int) -> Tensor:
    return primitives.window(base, (*shape, 2), _in_pairs(strides), 2 * offset)


def _full(shape: Shape, value: complex, dtype: DType) -> Tensor:
    real, imag = (primitives.full((*shape, 2), float(part), dtype.to_real()) for part in (value.real, value.imag))
    return select(primitives.iota(2) == 0, real, imag) if value else real


def _cast(source: DType, x: Tensor, target: DType) -> Tensor:
    if target is dtypes.bool:
        return (x != 0).any(-1)
    x = x.to(target.to_real())
    return x if source.is_complex else _joined(x, x.new_zeros(x.shape))


def _quotient(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Tensor:
    """(a + bi) / (c + di). Dividing through by the larger of c and d first keeps their squares from overflowing."""
    is_flat = c.abs() >= d.abs()
    larger, smaller = select(is_flat, c, d), select(is_flat, d, c)
    ratio = keep(larger != 0, smaller / larger)
    divisor = larger + smaller * ratio
    real, imag = select(is_flat, a + b * ratio, a * ratio + b), select(is_flat, b - a * ratio, b * ratio - a)
    return _joined(real / divisor, imag / divisor)


def _exponential(real: Tensor, imag: Tensor) -> Tensor:
    magnitude = real.exp()
    return _joined(magnitude * imag.cos(), select(imag == 0, imag, magnitude * imag.sin()))


def _product(left: Tensor, right: Tensor) -> Tensor:
    """One real product, in which each number c + di of the right operand is the block [[c, d], [-d, c]]."""
    real, imag = right.unbind(-1)
    blocks = stack((right, _joined(-imag, real)), -3).flatten(-2).flatten(-3, -2)
    return (left.flatten(-2) @ blocks).unflatten(-1, (right.shape[-2], 2))


def _concatenated(pieces: Sequence[Tensor], dim: int) -> Tensor:
    return _cat(pieces, dim % (pieces[0].ndim - 1))


# These treat the parts alike, and count dimensions from the front.
_ALIKE = (add, sub, neg, _sum, _gather, _scatter)
_FORMULAS: dict[KernelOp, Function] = {
    primitives.constant: lambda data: primitives.constant(primitives.Literal(primitives.to_pairs.kernel(data.array))),
    primitives.full: _full,
    primitives.blank: lambda shape, dtype: primitives.blank((*shape, 2), dtype.to_real()),
    primitives.window: _window,
    primitives.write: lambda base, new, strides, offset: primitives.write(base, new, _in_pairs(strides), 2 * offset),
    _cat: _concatenated,
    select: lambda condition, x, y: select(condition.unsqueeze(-1), x, y),
    _conj: _by_parts(lambda a, b: _joined(a, -b)),
    _matmul: _product,
    absolute: _by_parts(lambda a, b: a.hypot(b)),
    eq: _by_parts(lambda a, b, c, d: (a == c) & (b == d)),
    ne: _by_parts(lambda a, b, c, d: (a != c) | (b != d)),
    mul: _by_parts(lambda a, b, c, d: _joined(a * c - b * d, a * d + b * c)),
    div: _by_parts(_quotient),
    exp: _by_parts(_exponential),
}
