"""Primitives that ONNX lacks, written in those that it has."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from rushlight._core import dtypes
from rushlight._core.elementwise import PointwiseOp
from rushlight._core.op import Op
from rushlight._core.tensor import Tensor
from rushlight._ir.graph import Node
from rushlight._ops.nn import activations
from rushlight._ops.pointwise import (
    arithmetic,
    comparisons,
    error_functions,
    exponentials,
    rounding,
    selection,
    trigonometry,
)
from rushlight._ops.pointwise.selection import select
from rushlight._ops.reduce import quantiles

NARROW = {
    **dict.fromkeys((dtypes.bool, dtypes.int8, dtypes.uint8, dtypes.int16, dtypes.uint16), dtypes.int32),
    dtypes.uint32: dtypes.int64,
}
"""The dtypes that runtimes have few kernels for, and those that stand in for them."""


def _expm1(x: Tensor) -> Tensor:
    half = (x / 2).tanh()
    return select(x.abs() < 0.5, 2 * half / (1 - half), x.exp() - 1)


def _log1p(x: Tensor) -> Tensor:
    """The quotient makes up for the rounding of 1 + x."""
    rounded = 1 + x
    return select((rounded == 1) | (x == math.inf), x, rounded.log() * (x / (rounded - 1)))


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    steep = y.abs() > x.abs()
    low, high = select(steep, x, y).abs(), select(steep, y, x).abs()
    angle = select(high == 0, low, select(low == high, math.pi / 4, (low / high).atan()))
    angle = select(steep, math.pi / 2 - angle, angle)
    return select(x.signbit(), math.pi - angle, angle).copysign(y)


def _remainder(a: Tensor, b: Tensor) -> Tensor:
    rest = a.fmod(b)
    return select((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)


def _floor_divide(a: Tensor, b: Tensor) -> Tensor:
    if not a.dtype.is_floating_point:
        return (a - a % b).div(b, rounding_mode="trunc")
    rest = a.fmod(b)
    quotient = ((a - rest) / b).round()
    return select(b == 0, a / b, select((rest != 0) & ((rest < 0) != (b < 0)), quotient - 1, quotient))


_REWRITES: dict[Op, Callable[..., Tensor]] = {
    comparisons.ne: lambda a, b: ~(a == b),
    comparisons.le: lambda a, b: (a < b) | (a == b),
    comparisons.ge: lambda a, b: (a > b) | (a == b),
    selection.maximum: lambda a, b: select(a < b, b, a),
    selection.minimum: lambda a, b: select(a > b, b, a),
    arithmetic.signbit: lambda x: (x < 0) | (x.reciprocal() < 0) if x.dtype.is_floating_point else x < 0,
    arithmetic.copysign: lambda x, sign: x.abs() * (1 - 2 * sign.signbit().to(x.dtype)),
    rounding.trunc: lambda x: select(x < 0, x.ceil(), x.floor()),
    rounding.trunc_divide: lambda a, b: (a / b).trunc(),
    rounding.floor_divide: _floor_divide,
    rounding.remainder: _remainder,
    rounding.fmod: lambda a, b: a - a.div(b, rounding_mode="trunc") * b,
    exponentials.exp2: lambda x: 2**x,
    exponentials.expm1: _expm1,
    exponentials.log1p: _log1p,
    exponentials.log2: lambda x: x.log() / math.log(2),
    exponentials.log10: lambda x: x.log() / math.log(10),
    error_functions.erfc: lambda x: 1 - x.erf(),
    trigonometry.atan2: _atan2,
    quantiles._place_of_rank: lambda x, dim, rank: x.argsort(dim, stable=True).narrow(dim, rank, 1),
    activations._gelu: lambda x: x * ((x / math.sqrt(2)).erf() + 1) * 0.5,
}


def rewrite_of(node: Node) -> Callable[..., Any] | None:
    """A function of the node's arguments that does the same in other ops or dtypes."""
    op = node.op
    if not isinstance(op, PointwiseOp) or op.schema.namespace is not None:
        return _REWRITES.get(op)
    if (wider := NARROW.get(node.operands[-1].dtype)) is None:
        return _REWRITES.get(op)
    conditions = op.promotion.conditions
    return lambda *args: op.apply((*args[:conditions], *(each.to(wider) for each in args[conditions:])))
