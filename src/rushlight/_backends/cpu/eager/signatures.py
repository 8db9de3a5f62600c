"""What calls must share to run the same machine code, and the sizes in which they may differ.

A signature is made from the call alone, and from no earlier one, so which code a call runs never depends on history.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rushlight._core.dtypes import FLOAT8S, DType
from rushlight._core.interpreters import Arguments
from rushlight._core.layout import Layout, Shape, layout
from rushlight._core.sizes import SizeScope
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import Literal

LEAST_VARIABLE = 8
"""Smaller integers stay as they are: they are axes, or the extents of loops that are best unrolled."""

_LARGEST_SIZE = 1 << 40
_TYPICAL_RUN = 1 << 18
_PLAIN = type(None), bool, str, DType, Literal


class Unsuitable(Exception):
    """An argument is of a kind that is left to NumPy."""


@dataclass(frozen=True, slots=True)
class Number:
    """A number that may differ from call to call. The function gets it as a tensor with no dimensions."""

    dtype: DType


@dataclass(frozen=True, slots=True)
class _Symbol:
    number: int


@dataclass(frozen=True, slots=True)
class _Around:
    """The stride that just clears another axis."""

    axis: int


@dataclass(frozen=True, slots=True)
class _Exactly:
    """A float, which unlike the number itself tells the two zeros apart and equals itself as NaN."""

    digits: str


class _Pattern(NamedTuple):
    dtype: DType
    shape: tuple[int | _Symbol, ...]
    strides: tuple[int | _Symbol | _Around, ...] | None  # None if it is row-major


class Signature(NamedTuple):
    """Arguments with a symbol for each distinct size, and the dtype and the order of axes of each result."""

    args: Arguments
    results: tuple[tuple[DType, Shape], ...]
    ranges: tuple[tuple[int, int, int], ...]  # the bounds and the estimate of each symbol

    def without_attributes(self) -> Signature:
        return self._replace(args=tuple([arg for arg in self.args if type(arg) is _Pattern]))

    def stand_ins(
        self, sizes: Sequence[int], tensor: Callable[[Layout], Tensor], number: Callable[[DType], Tensor]
    ) -> tuple[SizeScope, Arguments]:
        """A new scope whose symbols are traced at these sizes, and arguments in terms of it."""
        scope = SizeScope()
        for size, limits in zip(sizes, self.ranges, strict=True):
            scope.symbol(size, *limits)

        def restored(arg: Any) -> Any:
            match arg:
                case _Symbol():
                    return scope.symbols[arg.number]
                case _Exactly():
                    return float.fromhex(arg.digits)
                case Number():
                    return number(arg.dtype)
                case _Pattern():
                    return tensor(_laid_out(arg.dtype, restored(arg.shape), restored(arg.strides)))
                case tuple():
                    return tuple.__new__(type(arg), map(restored, arg))
            return arg

        return scope, restored(self.args)


def signature_of(args: Arguments, results: Sequence[Layout], is_one_run: bool) -> tuple[Signature, Shape]:
    """The signature of arguments with layouts for tensors, and its symbols' values.

    `is_one_run` says that the call is one loop over elements, for which the same code is best at any length.
    """
    symbols: dict[int, _Symbol] = {}
    least = 2 if is_one_run else LEAST_VARIABLE

    def general(arg: Any) -> Any:
        kind = type(arg)
        if kind is int:
            return symbols.setdefault(arg, _Symbol(len(symbols))) if least <= arg <= _LARGEST_SIZE else arg
        if kind is Layout:
            _check(arg)
            return _Pattern(arg.dtype, general(arg.shape), None if arg.contiguous else general(_nested_strides(arg)))
        if kind is float:
            return _Exactly(arg.hex())
        if isinstance(arg, tuple):
            return tuple.__new__(kind, [general(each) for each in arg])
        if isinstance(arg, (*_PLAIN, _Around, Number)):
            return arg
        raise Unsuitable

    for each in results:
        _check(each)
    patterns = general(args)
    orders = tuple([(each.dtype, tuple(range(each.ndim)) if each.contiguous else each.order) for each in results])
    ranges = [(least, _LARGEST_SIZE, _TYPICAL_RUN) if is_one_run else _range_around(size) for size in symbols]
    return Signature(patterns, orders, tuple(ranges)), tuple(symbols)


def _check(operand: Layout) -> None:
    if not 0 < operand.numel <= _LARGEST_SIZE or operand.dtype.is_complex or operand.dtype in FLOAT8S:
        raise Unsuitable


def _range_around(size: int) -> tuple[int, int, int]:
    """Between two powers of eight."""
    lower = 8 ** ((size.bit_length() - 1) // 3)
    return lower, 8 * lower - 1, 3 * lower


def _nested_strides(of: Layout) -> tuple[int | _Around, ...]:
    strides: list[int | _Around] = list(of.strides)
    clearing: dict[int, _Around] = {}
    for axis in reversed(of.order):
        strides[axis] = clearing.get(of.strides[axis], of.strides[axis])
        if of.strides[axis] and of.shape[axis] > 1:
            clearing[of.strides[axis] * of.shape[axis]] = _Around(axis)
    return tuple(strides)


def _laid_out(dtype: DType, shape: Shape, strides: Any) -> Layout:
    def stride(axis: int) -> int:
        step = strides[axis]
        return stride(step.axis) * shape[step.axis] if type(step) is _Around else step

    return layout(shape, dtype, strides and tuple(map(stride, range(len(shape)))))
