"""The ONNX forms of the basic ops: element-wise ones, movement, reductions, indexing and control flow."""

from __future__ import annotations

import functools
import math
import re
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.dtypes import DType, Kind
from rushlight._core.elementwise import as_element
from rushlight._core.layout import Shape, dense_strides
from rushlight._core.op import Op, quietly
from rushlight._core.sizes import Dim, identical, is_at_most, is_same, lower_bound
from rushlight._export.value_sizes import give_size
from rushlight._ir import control, primitives
from rushlight._ir.graph import Graph, Value
from rushlight._ops import checks, gather_scatter
from rushlight._ops.index import along, scatter, whole_slices
from rushlight._ops.linalg import matmul
from rushlight._ops.nn import activations
from rushlight._ops.pointwise import (
    arithmetic,
    bitwise,
    comparisons,
    error_functions,
    exponentials,
    powers,
    rounding,
    selection,
    trigonometry,
)
from rushlight._ops.reduce import cumulative, extrema, reductions, sorting
from rushlight._ops.shape import cat_split, padding
from rushlight.onnx import _windows
from rushlight.onnx._rewrites import NARROW
from rushlight.onnx._translation import Rule, Translation
from rushlight.onnx._wiring import Body, NoForm, Wire, constant

Values = Sequence[Value]
_FLOATS, _INTEGERS, _BOOLS = (Kind.FLOAT,), (Kind.INTEGER,), (Kind.BOOL,)
_NUMBERS = _FLOATS + _INTEGERS
# How a scatter treats the old values: ONNX's name for that, and the first opset that has it.
_COMBINATIONS = {
    False: (None, 0),
    True: ("add", 16),
    "mul": ("mul", 16),
    "maximum": ("max", 18),
    "minimum": ("min", 18),
}


def _elementwise(op: str, kinds: Sequence[Kind], **attributes: Any) -> Rule:
    def rule(to: Translation, result: Value, *operands: Value) -> Wire:
        dtype = operands[-1].dtype
        if dtype._kind not in kinds or (dtype in NARROW and kinds != _BOOLS):
            raise NoForm
        return to.each(op, *map(to.compact, operands), dtype=result.dtype, **attributes)

    return rule


def _with_alpha(op: str) -> Rule:
    def rule(to: Translation, result: Value, x: Value, alpha: Value) -> Wire:
        if x.dtype is not dtypes.float32:  # which is all that an attribute holds
            raise NoForm
        return to.each(op, to.compact(x), alpha=float(to.number(alpha)))

    return rule


def _unchanged_integers(to: Translation, result: Value, x: Value) -> Wire:
    if x.dtype.is_floating_point:
        raise NoForm
    return to.compact(x)


def _integer_division(op: str) -> Rule:
    """The divisor waits for its check, since a zero may crash the runtime."""

    def rule(to: Translation, result: Value, x: Value, y: Value) -> Wire:
        if y.dtype._kind is not Kind.INTEGER or y.dtype in NARROW:
            raise NoForm
        divisor = to.compact(y)
        if divisor.array is None or divisor.name is not None or not divisor.array.all():
            divisor = to.after(to.require(to.cast(divisor, dtypes.bool), "integer division by zero"), divisor)
        return to.each(op, to.compact(x), divisor)

    return rule


def _integer_power(to: Translation, result: Value, x: Value, y: Value) -> Wire:
    """By squaring, since runtimes take a Pow through floats, which round and do not wrap around."""
    if y.dtype._kind is not Kind.INTEGER or y.dtype in NARROW:
        raise NoForm
    base, exponent = to.compact(x), to.compact(y)
    zero, one, two = (constant(number, y.dtype) for number in range(3))
    is_fixed = exponent.array is not None and exponent.name is None
    bits = int(np.max(np.asarray(exponent.array))).bit_length() if is_fixed else 8 * y.dtype.itemsize
    power, square, rest = one, base, exponent
    for _ in range(max(bits, 1)):
        is_odd = to.cast(to.each("Mod", rest, two), dtypes.bool)
        power = to.each("Where", is_odd, to.each("Mul", power, square), power)
        square, rest = to.each("Mul", square, square), to.each("Div", rest, two)
    is_unit = to.each("Equal", to.each("Abs", base), one, dtype=dtypes.bool)
    is_negative = to.each("Less", exponent, zero, dtype=dtypes.bool)
    return to.each("Where", to.each("And", is_negative, to.each("Not", is_unit)), zero, power)


def _check(to: Translation, result: None, valid: Value, culprits: Value, message: str, bounds: bool) -> list[Wire]:
    if not _is_empty(valid):  # a size that varies is quoted by its symbol, and one of 0 leaves nothing to check
        names = {f"s{at}": name for at, name in enumerate(to.declared.names.values())}
        message = re.sub(r"\bs\d+\b", lambda found: names.get(found[0], found[0]), message)
        flags = to.compact(valid) if lower_bound(valid.type.numel) else to.whole(valid)
        to.require(flags, message.replace("{}", "?"))
    return []


def _is_empty(value: Value) -> bool:
    return is_same(value.type.numel, 0)


def _full(to: Translation, result: Value, shape: Shape, value: float, dtype: DType) -> Wire:
    return to.cast(to.size(value), dtype) if type(value) is Dim else constant(quietly(as_element, value, dtype), dtype)


def _give_size(to: Translation, result: None, size: Value, root: int) -> list[Wire]:
    to.define(root, to.whole(size))
    return []


def _clip(to: Translation, result: Value, x: Value, low: Value, high: Value) -> Wire:
    if x.dtype is not dtypes.float32 or not to.number(low) <= to.number(high):
        raise NoForm
    return _elementwise("Clip", _FLOATS)(to, result, x, low, high)


def _cast(to: Translation, result: Value, x: Value, dtype: DType) -> Wire:
    """A float reaches a narrow integer through int64, and so wraps around."""
    wraps = x.dtype.is_floating_point and dtype._kind is Kind.INTEGER
    return to.cast(to.cast(to.compact(x), dtypes.int64) if wraps else to.compact(x), dtype)


def _flat(to: Translation, value: Value) -> Wire:
    return to.reshape(to.whole(value), (value.type.numel,))


def _write(to: Translation, result: Value, base: Value, new: Value, strides: Shape, offset: int) -> Wire:
    if _is_empty(new):
        return to.compact(base)
    places = to.reshape(_windows.positions(to, new.shape, strides, offset), (new.type.numel,))
    return to.reshape(to.emit("ScatterElements", _flat(to, base), places, _flat(to, new)), base.shape)


def _pad(to: Translation, result: Value, x: Value, pad: Shape, value: float) -> Wire:
    if x.dtype in NARROW or not pad or not all(is_at_most(0, each) for each in pad) or not lower_bound(x.type.numel):
        raise NoForm
    untouched = (0,) * (len(x.shape) - len(pad) // 2)
    amounts = to.sizes((*untouched, *pad[-2::-2], *untouched, *pad[::-2]))
    return to.emit("Pad", to.whole(x), amounts, constant(quietly(as_element, value, x.dtype), x.dtype))


def _widened(to: Translation, value: Value) -> Wire:
    """In a dtype that runtimes compute in."""
    return to.cast(to.whole(value), NARROW.get(value.dtype) or dtypes.computed_in(value.dtype))


def _reduction(op: str, to: Translation, result: Value, x: Value, dims: Shape) -> Wire:
    if _is_empty(x):
        return constant(op == "ReduceProd", x.dtype)
    if not dims or not x.shape:
        return to.compact(x)
    wide = to.summable(_widened(to, x)) if op == "ReduceSum" else _widened(to, x)
    reduced = to.reduce(op, wide, dims)
    if op in ("ReduceMax", "ReduceMin") and x.dtype.is_floating_point:
        reduced = to.keeping_nans(reduced, to.magnitude(wide, dims))
    return to.cast(reduced, x.dtype)


def _arg_extreme(to: Translation, result: Value, x: Value, dim: int, largest: bool) -> Wire:
    """The place of the first NaN, if there is one."""
    wide = _widened(to, x)
    place = to.emit("ArgMax" if largest else "ArgMin", wide, gives=dtypes.int64, axis=dim)
    if not x.dtype.is_floating_point:
        return place
    first_nan = to.emit("ArgMax", to.cast(to.is_nan(wide), dtypes.float32), gives=dtypes.int64, axis=dim)
    return to.each("Where", to.is_nan(to.magnitude(wide, (dim,))), first_nan, place)


def _extreme(to: Translation, result: Value, x: Value, dim: int, largest: bool) -> list[Wire]:
    best = _reduction("ReduceMax" if largest else "ReduceMin", to, result, x, (dim,))
    return [best, _arg_extreme(to, result, x, dim, largest)]


def _ranking(to: Translation, result: Value, x: Value, dim: int, count: int, descending: bool, ties: str) -> Wire:
    """NaN ranks above infinity. TopK gives it no rank, and keeps equal elements in their order."""

    def top(keys: Wire, count: int) -> Wire:
        outputs = Wire(keys.dtype), Wire(dtypes.int64)
        return to.several("TopK", [keys, to.sizes([count])], outputs, axis=dim, largest=int(descending))[1]

    wide = _widened(to, x)
    if not x.dtype.is_floating_point:
        return top(wide, count)
    is_nan, infinity = to.is_nan(wide), constant(math.inf, dtypes.float64)
    if wide.dtype is dtypes.float32:  # float64 has room for one more rank
        finite = to.each("Min", to.cast(wide, dtypes.float64), constant(sys.float_info.max, dtypes.float64))
        return top(to.each("Where", is_nan, infinity, finite), count)
    order = top(to.each("Where", is_nan, infinity, wide), x.shape[dim])
    nans = to.emit("GatherElements", to.cast(is_nan, dtypes.float32), order, axis=dim)
    return to.emit("GatherElements", order, top(nans, count), axis=dim)


def _scan(op: str, to: Translation, result: Value, x: Value, dim: int) -> Wire:
    return to.cast(to.emit(op, _widened(to, x), constant(dim)), x.dtype)


def _matmul(to: Translation, result: Value, a: Value, b: Value) -> Wire:
    if is_same(a.shape[-1], 0):
        return constant(0, a.dtype)
    return to.cast(to.emit("MatMul", _widened(to, a), _widened(to, b)), a.dtype)


def _rows(to: Translation, base: Value, indices: Values) -> Wire:
    """The indexed dimensions as one."""
    strides = dense_strides(base.shape[: len(indices)])
    terms = [
        to.each("Mul", to.compact(index), to.size(stride)) for index, stride in zip(indices[:-1], strides, strict=False)
    ]
    total = functools.reduce(functools.partial(to.each, "Add"), terms, to.compact(indices[-1]))
    return to.expand(total, indices[0].shape)


def _gather(to: Translation, result: Value, source: Value, indices: Values) -> Wire:
    table = to.reshape(to.whole(source), (math.prod(source.shape[: len(indices)]), *source.shape[len(indices) :]))
    return to.emit("Gather", table, _rows(to, source, indices))


def _gather_along(to: Translation, result: Value, source: Value, dim: int, index: Value) -> Wire:
    own = to.compact(index).shape
    if own and identical(own, index.shape[dim:]) and identical(index.shape[:-1], source.shape[:dim]):
        return to.emit("Gather", to.whole(source), to.compact(index), axis=dim)
    raise NoForm


def _take_slices(to: Translation, result: Value, x: Value, dim: int, index: Value, wraps: bool) -> Wire:
    return to.emit("Gather", to.whole(x), to.whole(index), axis=dim)


def _scatter(to: Translation, result: Value, base: Value, indices: Values, updates: Value, how: Any, *_: Value) -> Wire:
    if _is_empty(updates):
        return to.compact(base)
    reduction, since = _COMBINATIONS[how]
    if to.opset < since:
        raise NoForm(f"ScatterElements cannot {reduction} before opset {since}")
    count, width = indices[0].type.numel, math.prod(base.shape[len(indices) :])
    places = to.expand(to.reshape(_rows(to, base, indices), (count, 1)), (count, width))
    table = to.reshape(_widened(to, base), (math.prod(base.shape[: len(indices)]), width))
    new = to.reshape(_widened(to, updates), (count, width))
    written = to.emit("ScatterElements", table, places, new, reduction=reduction)
    if reduction in ("max", "min") and base.dtype.is_floating_point:
        sizes = to.emit("ScatterElements", to.each("Abs", table), places, to.each("Abs", new), reduction="add")
        written = to.keeping_nans(written, sizes)
    return to.cast(to.reshape(written, base.shape), base.dtype)


def _cond(
    to: Translation, _: Value, condition: Value, if_true: Graph, if_false: Graph, for_true: Values, for_false: Values
) -> list[Wire]:
    branches = {"then_branch": Body([]), "else_branch": Body([])}
    for body, graph, operands in zip(branches.values(), (if_true, if_false), (for_true, for_false), strict=True):
        with to.inside(body):
            to.inline(graph, [to.compact(each) for each in operands])
            to.returns([to.whole(each) for each in graph.outputs])
    results = [Wire(each.dtype) for each in if_true.outputs]
    passed = [Wire(dtypes.int64, ())] if any(body.checks for body in branches.values()) else []
    for body in branches.values() if passed else ():
        with to.inside(body):
            to.returns([to.passed()])
    to.several("If", [to.compact(condition)], results + passed, **branches)
    to.body.checks += passed
    return results


def _while(
    to: Translation, _: Value, test: Graph, body: Graph, carried: Values, for_test: Values, for_body: Values
) -> list[Wire]:
    def goes_on(state: Sequence[Wire]) -> Wire:
        return to.reshape(to.inline(test, [*state, *map(to.compact, for_test)])[0], ())

    first, state = [to.whole(each) for each in carried], [Wire(each.dtype, each.shape) for each in carried]
    loop_body = Body([Wire(dtypes.int64, ()), Wire(dtypes.bool, ()), *state])
    with to.inside(loop_body):
        to.inline(body, [*state, *map(to.compact, for_body)])
        new = [to.whole(each) for each in body.outputs]
        to.returns([goes_on(new), *new])
        if loop_body.checks:
            loop_body.inputs.append(Wire(dtypes.int64, ()))
            to.returns([to.passed(loop_body.inputs[-1])])
    results, passed = [Wire(each.dtype) for each in carried], [Wire(dtypes.int64, ())] if loop_body.checks else []
    to.several("Loop", [None, goes_on(first), *first, *(constant(1) for _ in passed)], results + passed, body=loop_body)
    to.body.checks += passed
    return results


# ONNX's names for these are their own, capitalized.
_OF_FLOATS = (
    *(exponentials.exp, exponentials.log, exponentials.sigmoid, powers.sqrt, powers.reciprocal),
    *(error_functions.erf, activations.relu, trigonometry.sin, trigonometry.cos, trigonometry.tan),
    *(trigonometry.asin, trigonometry.acos, trigonometry.atan, trigonometry.sinh, trigonometry.cosh),
    *(trigonometry.tanh, trigonometry.asinh, trigonometry.acosh, trigonometry.atanh),
)
_ARITHMETIC = arithmetic.add, arithmetic.sub, arithmetic.mul, arithmetic.div, arithmetic.neg, arithmetic.absolute
_ROUNDINGS = rounding.floor, rounding.ceil, rounding.round_to_even
_OF_NUMBERS = {
    **{op: op.name.title() for op in _ARITHMETIC},
    selection.maximum: "Max",
    selection.minimum: "Min",
    selection.select: "Where",
    comparisons.eq: "Equal",
    comparisons.lt: "Less",
    comparisons.gt: "Greater",
    comparisons.le: "LessOrEqual",
    comparisons.ge: "GreaterOrEqual",
}
_LOGICAL = {
    bitwise.bitwise_and: "And",
    bitwise.bitwise_or: "Or",
    bitwise.bitwise_xor: "Xor",
    bitwise.bitwise_not: "Not",
}
_REDUCTIONS = {reductions._sum: "Sum", reductions._prod: "Prod", reductions._amax: "Max", reductions._amin: "Min"}

RULES: dict[Op, list[Rule]] = {
    **{op: [_elementwise(op.name.title(), _FLOATS)] for op in _OF_FLOATS},
    **{op: [_elementwise(name, _NUMBERS)] for op, name in _OF_NUMBERS.items()},
    **{op: [_elementwise(op.name.title(), _FLOATS), _unchanged_integers] for op in _ROUNDINGS},
    **{op: [_elementwise(name, _BOOLS), _elementwise(f"Bitwise{name}", _INTEGERS)] for op, name in _LOGICAL.items()},
    **{op: [functools.partial(_reduction, f"Reduce{name}")] for op, name in _REDUCTIONS.items()},
    powers._pow: [_elementwise("Pow", _FLOATS), _integer_power],
    rounding.trunc: [_unchanged_integers],
    rounding.trunc_divide: [_integer_division("Div")],
    rounding.remainder: [_integer_division("Mod")],
    rounding.fmod: [_elementwise("Mod", _FLOATS, fmod=1)],
    activations._gelu: [_elementwise("Gelu", _FLOATS)],
    activations._gelu_tanh: [_elementwise("Gelu", _FLOATS, approximate="tanh")],
    activations._hardswish: [_elementwise("HardSwish", _FLOATS)],
    activations._leaky_relu: [_with_alpha("LeakyRelu")],
    activations._elu: [_with_alpha("Elu")],
    activations._hardtanh: [_clip],
    selection._clamp: [_clip],
    primitives.cast: [_cast],
    checks.check: [_check],
    primitives.constant: [lambda to, result, data: constant(data.array, result.dtype)],
    primitives.full: [_full],
    give_size: [_give_size],
    whole_slices.take_slices: [_take_slices],
    primitives.iota: [lambda to, result, size: to.iota(size)],
    primitives.window: [lambda to, result, base, *place: _windows.window(to, to.whole(base), *place)],
    primitives.write: [_write],
    cat_split._cat: [
        lambda to, _, parts, dim: to.emit("Concat", *[to.whole(x) for x in parts if not _is_empty(x)], axis=dim)
    ],
    padding.constant_pad: [_pad],
    extrema._arg_extreme: [_arg_extreme],
    extrema._extreme: [_extreme],
    sorting._ranking: [_ranking],
    cumulative._cumsum: [functools.partial(_scan, "CumSum")],
    cumulative._cumprod: [functools.partial(_scan, "CumProd")],
    matmul._matmul: [_matmul],
    gather_scatter._gather: [_gather],
    along._gather_along: [_gather_along],
    gather_scatter._scatter: [_scatter],
    scatter.scatter_combined: [_scatter],
    control.cond: [_cond],
    control.while_: [_while],
}
