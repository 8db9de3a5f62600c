"""Ops on complex numbers, which ONNX lacks, as ops on pairs of reals along a last axis."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.dtypes import DType
from rushlight._core.interpreters import plainly, using
from rushlight._core.layout import Layout, Shape, layout
from rushlight._core.op import Op
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir import primitives
from rushlight._ir.graph import Graph, Node, map_values
from rushlight._ops import checks, gather_scatter
from rushlight._ops.linalg import matmul
from rushlight._ops.pointwise import arithmetic, comparisons, complex_numbers, exponentials, powers, selection
from rushlight._ops.reduce import cumulative, reductions
from rushlight._ops.shape import cat_split
from rushlight._tracing.tracer import Tracer


def as_reals(like: Layout) -> Layout:
    return layout((*like.shape, 2), like.dtype.to_real()) if like.dtype.is_complex else like


def array_as_reals(array: Array) -> Array:
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def _pairs(real: Tensor, imag: Tensor) -> Tensor:
    return cat_split.stack((real, imag), -1)


def _product(times: Callable[[Tensor, Tensor], Tensor], z: Tensor, w: Tensor) -> Tensor:
    (a, b), (c, d) = z.unbind(-1), w.unbind(-1)
    return _pairs(times(a, c) - times(b, d), times(a, d) + times(b, c))


def _conjugate(z: Tensor) -> Tensor:
    return _pairs(z[..., 0], -z[..., 1])


def _magnitude(z: Tensor) -> Tensor:
    """In float64, in which the squares of a float32 neither overflow nor vanish."""
    a, b = z.double().unbind(-1)
    return (a * a + b * b).sqrt().to(z.dtype)


def _quotient(z: Tensor, w: Tensor) -> Tensor:
    wide = w.double()
    return (_product(operator.mul, z.double(), _conjugate(wide)) / (wide * wide).sum(-1, True)).to(z.dtype)


def _polar(magnitude: Tensor, angle: Tensor) -> Tensor:
    return _pairs(magnitude * angle.cos(), magnitude * angle.sin())


def _exp(z: Tensor) -> Tensor:
    return _polar(z[..., 0].exp(), z[..., 1])


def _log(z: Tensor) -> Tensor:
    return _pairs(_magnitude(z).log(), z[..., 1].atan2(z[..., 0]))


def _power(z: Tensor, w: Tensor) -> Tensor:
    general = _exp(_product(operator.mul, _log(z), w))
    is_zero, is_one = (z == 0).all(-1, True), (w == 0).all(-1, True)
    return _filled((), 1, z.dtype).where(is_one, general.masked_fill(is_zero & (w[..., :1] > 0), 0))


def _filled(shape: Shape, number: Any, dtype: DType) -> Tensor:
    return _pairs(*(primitives.full(shape, part, dtype.to_real()) for part in (number.real, number.imag)))


def _cast(source: DType, x: Tensor, dtype: DType) -> Tensor:
    if dtype is dtypes.bool:
        return (x != 0).any(-1)
    real = x.to(dtype.to_real())
    return real if source.is_complex else _pairs(real, real.new_zeros(real.shape))


def _doubled(strides: Shape, offset: int) -> tuple[Shape, int]:
    return (*(2 * stride for stride in strides), 1), 2 * offset


# These treat both parts alike, and count axes from the front.
_OF_EACH_PART = (
    *(arithmetic.add, arithmetic.sub, arithmetic.neg, cat_split._cat, reductions._sum, cumulative._cumsum),
    *(gather_scatter._gather, gather_scatter._scatter),
)
_ON_PAIRS: dict[Op, Callable[..., Any]] = {
    **{op: lambda *args, op=op: op.apply(args) for op in _OF_EACH_PART},
    **dict.fromkeys((primitives.to_pairs, primitives.from_pairs), lambda z: z),
    primitives.constant: lambda data: primitives.constant(primitives.Literal(array_as_reals(data.array))),
    primitives.full: _filled,
    primitives.window: lambda z, shape, *place: primitives.window(z, (*shape, 2), *_doubled(*place)),
    primitives.write: lambda z, new, *place: primitives.write(z, new, *_doubled(*place)),
    checks.check: lambda valid, _, *rest: checks.check(valid, valid, *rest),
    arithmetic.mul: functools.partial(_product, operator.mul),
    matmul._matmul: functools.partial(_product, matmul._matmul),
    arithmetic.div: _quotient,
    arithmetic.absolute: _magnitude,
    powers.reciprocal: lambda z: _quotient(_filled((), 1, z.dtype), z),
    powers._pow: _power,
    powers.sqrt: lambda z: _polar(_magnitude(z).sqrt(), z[..., 1].atan2(z[..., 0]) / 2),
    exponentials.exp: _exp,
    exponentials.log: _log,
    complex_numbers._conj: _conjugate,
    comparisons.eq: lambda z, w: (z == w).all(-1),
    comparisons.ne: lambda z, w: (z != w).any(-1),
    selection.select: lambda mask, z, w: selection.select(mask[..., None], z, w),
}


def has_form_on_pairs(op: Op) -> bool:
    return op in _ON_PAIRS or op is primitives.cast


def on_pairs(node: Node) -> Graph:
    """The graph of a node, with pairs in place of each complex operand and result."""
    tracer = Tracer(node.op.name)
    function = _ON_PAIRS.get(node.op) or functools.partial(_cast, node.operands[0].dtype)
    with plainly(), using(tracer=tracer):
        results = function(*map_values(node.args, lambda value: tracer.argument(as_reals(value.type))))
        tracer.graph.outputs = [tracer.read(results)] if node.results else []
    return tracer.graph
