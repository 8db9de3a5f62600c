"""Scalar expressions: how to compute one element of an array from its coordinates."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from rushlight._core import dtypes
from rushlight._core.dtypes import DType
from rushlight._core.layout import Shape, dense_strides
from rushlight._core.op import KernelOp
from rushlight._core.sizes import Dim
from rushlight._core.storage import Array
from rushlight._ir import primitives
from rushlight._ir.windows import compose
from rushlight._ops.pointwise import (
    arithmetic,
    bitwise,
    comparisons,
    error_functions,
    exponentials,
    gamma,
    powers,
    rounding,
    selection,
    trigonometry,
)

# Roughly the instructions that each op takes on a vector. One that goes through libm takes a call for each lane.
_ONE_INSTRUCTION = (
    *(arithmetic.add, arithmetic.sub, arithmetic.mul, arithmetic.neg, arithmetic.absolute, arithmetic.copysign),
    *(arithmetic.signbit, selection.maximum, selection.minimum, selection.select, primitives.cast),
    *(rounding.floor, rounding.ceil, rounding.round_to_even, rounding.trunc),
    *(comparisons.eq, comparisons.ne, comparisons.lt, comparisons.le, comparisons.gt, comparisons.ge),
    *(bitwise.bitwise_and, bitwise.bitwise_or, bitwise.bitwise_xor, bitwise.bitwise_not),
    *(bitwise.bitwise_left_shift, bitwise.bitwise_right_shift),
)
_GENERATED = (
    *(exponentials.exp, exponentials.expm1, exponentials.log, exponentials.log1p),
    *(trigonometry.tanh, error_functions.erf, trigonometry.sin, trigonometry.cos),
)
FROM_LIBM = (
    *(trigonometry.tan, trigonometry.asin, trigonometry.acos, trigonometry.atan, trigonometry.atan2),
    *(trigonometry.sinh, trigonometry.cosh, trigonometry.asinh, trigonometry.acosh, trigonometry.atanh),
    *(powers._pow, exponentials.exp2, exponentials.log2, exponentials.log10, error_functions.erfc, gamma.lgamma),
)
DIVISIONS = rounding.floor_divide, rounding.trunc_divide, rounding.remainder, rounding.fmod
OP_COSTS: dict[KernelOp | str, int] = {
    **dict.fromkeys(_ONE_INSTRUCTION, 1),
    **dict.fromkeys((arithmetic.div, powers.sqrt), 8),
    **dict.fromkeys(_GENERATED, 20),
    **dict.fromkeys((*FROM_LIBM, *DIVISIONS), 400),
}
"""The pointwise primitives."""
INDIRECT_COST = 8


class Buffer:
    """A run of elements. One with a slot is the caller's, one with contents is a constant, and the rest get placed."""

    __slots__ = ("_merged_into", "contents", "dtype", "size", "slot")

    def __init__(self, dtype: DType, size: int, slot: int | None = None, contents: Array | None = None) -> None:
        self.dtype = dtype
        self.size = size
        self.slot = slot
        self.contents = contents
        self._merged_into: Buffer | None = None

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def root(self) -> Buffer:
        """The buffer whose memory this one uses."""
        buffer = self
        while buffer._merged_into is not None:
            buffer = buffer._merged_into
        return buffer

    def merge_into(self, other: Buffer) -> None:
        self._merged_into = other


def roots_of(buffers: Iterable[Buffer]) -> set[Buffer]:
    return {buffer.root for buffer in buffers}


class Access(NamedTuple):
    """The position `offset + strides . coordinates` in a buffer. An axis of size one has stride zero."""

    buffer: Any  # a Buffer, or None where the position itself is the value
    offset: int
    strides: Shape

    @property
    def moves(self) -> bool:
        return any(step != 0 for step in self.strides)

    def through(self, source: Shape, shape: Shape, strides: Shape, offset: int) -> Access | None:
        """This access over `source`, seen through a window, if that is still affine."""
        composed = compose(source, self.strides, shape, strides, offset)
        return composed and Access(self.buffer, self.offset + composed[1], composed[0])


def dense(buffer: Buffer | None, shape: Shape, offset: int = 0, strides: Shape | None = None) -> Access:
    """Row-major access, or that with the given strides."""
    steps = dense_strides(shape) if strides is None else strides
    return Access(buffer, offset, tuple([0 if size == 1 else step for size, step in zip(shape, steps, strict=True)]))


class Expr:
    """One of:

    - "constant", with the number as its detail;
    - "size", with a `Dim` as its detail;
    - "index", the position of the `Access` in its detail;
    - "load" from the `Access` in its detail, moved on by the value of its argument if it has one;
    - the cast or a pointwise primitive, applied to its arguments.
    """

    __slots__ = ("args", "cost", "detail", "dtype", "op", "size")

    def __init__(self, op: KernelOp | str, dtype: DType, args: tuple[Expr, ...] = (), detail: Any = None) -> None:
        self.op = op
        self.dtype = dtype
        self.args = args
        self.detail = detail
        if op == "load" and args and detail.moves and args[0].is_uniform:
            args = ()  # a row at a run-time index is read like any other, and its place is found once
        # Both count a shared subexpression once for each use, so they are upper bounds.
        self.size: int = 1 + sum([arg.size for arg in args])
        self.cost: int = OP_COSTS.get(op, INDIRECT_COST) + sum([arg.cost for arg in args]) if args else 0

    @property
    def access(self) -> Access | None:
        """Where the elements are, if they are simply in memory."""
        return self.detail if self.op == "load" and not self.args else None

    @property
    def is_uniform(self) -> bool:
        """Whether it is the same at every point."""
        return not any(type(each.detail) is Access and each.detail.moves for each in walk([self]))


def constant(number: float, dtype: DType) -> Expr:
    if type(number) is Dim:
        return cast(Expr("size", dtypes.int64, (), number), dtype)
    return Expr("constant", dtype, (), number)


def load(access: Access, indirect: Expr | None = None) -> Expr:
    return Expr("load", access.buffer.dtype, (indirect,) if indirect else (), access)


def cast(expr: Expr, dtype: DType) -> Expr:
    return expr if expr.dtype is dtype else Expr(primitives.cast, dtype, (expr,))


def widened(expr: Expr) -> Expr:
    return cast(expr, dtypes.computed_in(expr.dtype))


def binary(op: KernelOp, left: Expr, right: Expr | int) -> Expr:
    """An op whose result has its operands' dtype."""
    return Expr(op, left.dtype, (left, right if isinstance(right, Expr) else constant(right, left.dtype)))


def walk(roots: Iterable[Expr]) -> Collection[Expr]:
    """Each distinct subexpression, after its arguments."""
    seen: dict[Expr, None] = {}
    _visit(roots, seen)
    return seen


def _visit(exprs: Iterable[Expr], seen: dict[Expr, None]) -> None:
    for expr in exprs:
        if expr not in seen:
            if expr.args:
                _visit(expr.args, seen)
            seen[expr] = None


def loads(roots: Iterable[Expr]) -> list[Expr]:
    return [expr for expr in walk(roots) if expr.op == "load"]


def rebuilt(roots: Iterable[Expr], replace: Callable[[Expr], Expr | None]) -> list[Expr] | None:
    """The expressions with each load and index replaced, or None if `replace` gives None for any."""
    roots = list(roots)
    new: dict[Expr, Expr] = {}
    for expr in walk(roots):
        args = tuple([new[arg] for arg in expr.args])
        copy: Expr | None = expr if args == expr.args else Expr(expr.op, expr.dtype, args, expr.detail)
        if copy is not None and type(expr.detail) is Access:
            copy = replace(copy)
        if copy is None:
            return None
        new[expr] = copy
    return [new[root] for root in roots]


def restrided(expr: Expr, change: Callable[[Shape], Shape]) -> Expr:
    """The expression over other axes, given what becomes of the strides of each access."""

    def moved(leaf: Expr) -> Expr:
        buffer, offset, strides = leaf.detail
        return Expr(leaf.op, leaf.dtype, leaf.args, Access(buffer, offset, change(strides)))

    changed = rebuilt([expr], moved)
    assert changed is not None
    return changed[0]


def reindexed(roots: Iterable[Expr], source: Shape, shape: Shape, strides: Shape, offset: int) -> list[Expr] | None:
    """Expressions over `source` seen through a window, or None if some access would not be affine."""

    def look_through(expr: Expr) -> Expr | None:
        access = expr.detail.through(source, shape, strides, offset)
        return access and Expr(expr.op, expr.dtype, expr.args, access)

    return rebuilt(roots, look_through)
