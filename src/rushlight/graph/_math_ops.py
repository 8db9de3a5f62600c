"""A graph's methods for arithmetic, random numbers and checks."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core import dtypes
from rushlight._core.binding import NUMBERS
from rushlight._core.errors import ArgumentError, DTypeError, ShapeError, ValueRangeError
from rushlight._core.generator import Generator
from rushlight._core.layout import Shape, wrap_dim
from rushlight._core.promotion import common_dtype
from rushlight._core.registry import FUNCTIONS
from rushlight._core.tensor import Tensor
from rushlight.graph import _effects
from rushlight.graph._builder import Builder, operation
from rushlight.graph._values import as_dtype, as_integers, as_node, as_shape, differentiable

_OPS = FUNCTIONS[None]

_UNARY: dict[str, Callable[[Tensor], Tensor]] = {
    "+": operator.pos,
    "-": operator.neg,
    "!": _OPS["logical_not"],
    "~": operator.invert,
}
_BINARY: dict[str, Callable[[Any, Any], Tensor]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "&^": lambda x, y: x & ~y,
    "&&": lambda x, y: as_node(x).logical_and(as_node(y)),
    "||": lambda x, y: as_node(x).logical_or(as_node(y)),
}
_TRUNCATION = 2.0  # standard deviations


def _spelled(table: dict[str, Any], op: str) -> Any:
    if not isinstance(op, str) or op not in table:
        raise ValueRangeError(f"expected one of the operators {' '.join(table)}, got {op!r}")
    return table[op]


def _pair(x: Any, y: Any) -> tuple[Any, Any]:
    """A number beside a node stays a number, so that it does not decide the dtype."""
    if type(y) in NUMBERS:
        return as_node(x), y
    return x if type(x) in NUMBERS else as_node(x), as_node(y)


def _axis_pairs(pair: Any, x: Tensor, y: Tensor, what: str) -> tuple[Shape, Shape]:
    if pair is None:
        return (), ()
    if not isinstance(pair, (tuple, list)) or len(pair) not in (0, 2):
        raise ArgumentError(f"{what} must be a pair (axes of x, axes of y), got {pair!r}")
    left, right = (as_integers(axes, what) for axes in pair or ((), ()))
    if (left and not x.ndim) or (right and not y.ndim):
        raise ShapeError(f"{what} names an axis of a node that has none")
    left, right = tuple(wrap_dim(axis, x.ndim) for axis in left), tuple(wrap_dim(axis, y.ndim) for axis in right)
    if _sizes(x, left) != _sizes(y, right):
        raise ShapeError(f"the sizes along {what} must match, got {_sizes(x, left)} and {_sizes(y, right)}")
    return left, right


def _sizes(x: Tensor, axes: Sequence[int]) -> Shape:
    return tuple(x.shape[axis] for axis in axes)


def _free_axes(x: Tensor, taken: Shape) -> Shape:
    if len(set(taken)) != len(taken):
        raise ShapeError(f"an axis may be named only once among batch_axes and reduce_axes, got {taken}")
    return tuple(axis for axis in range(x.ndim) if axis not in taken)


def _grouped(x: Tensor, *groups: Shape) -> Tensor:
    """With one axis for each group of axes."""
    order = [axis for group in groups for axis in group]
    return x.permute(order).reshape([math.prod(_sizes(x, group)) for group in groups])


def _blank(shape: Any, dtype: Any) -> Tensor:
    blank: Tensor = _OPS["empty"](as_shape(shape), dtype=as_dtype(dtype))
    if not blank.dtype.is_floating_point:
        raise DTypeError(f"expected a floating-point dtype, got {blank.dtype}; rushlight.randint draws integers")
    return blank


class MathMethods(Builder):
    @operation
    def unary(self, op: str, x: Any) -> Tensor:
        """`+x`, `-x`, `!x` (logical not) or `~x` (bitwise not)."""
        return _spelled(_UNARY, op)(as_node(x))

    @operation
    def binary(self, op: str, x: Any, y: Any) -> Tensor:
        """`x op y` as Python's operator means it on tensors. `&&` and `||` are logical, and `&^` is `x & ~y`."""
        return _spelled(_BINARY, op)(*_pair(x, y))

    @operation
    def sin(self, x: Any) -> Tensor:
        """The sine of each element."""
        return as_node(x).sin()

    @operation
    def cos(self, x: Any) -> Tensor:
        """The cosine of each element."""
        return as_node(x).cos()

    @operation
    def tanh(self, x: Any) -> Tensor:
        """The hyperbolic tangent of each element."""
        return as_node(x).tanh()

    @operation
    def cast(self, x: Any, dtype: Any) -> Tensor:
        """The elements in another dtype."""
        x = as_node(x)
        result: Tensor = x.to(as_dtype(dtype))
        return result if x.dtype.is_floating_point else differentiable(result)

    @operation
    def add_n(self, nodes: Sequence[Any]) -> Tensor:
        """The sum of nodes of one shape."""
        nodes = [as_node(each) for each in nodes]
        if not nodes or any(each.shape != nodes[0].shape for each in nodes):
            raise ShapeError(
                f"expected at least one node, all of one shape, got {[tuple(each.shape) for each in nodes]}"
            )
        return functools.reduce(operator.add, nodes)

    @operation
    def squared_difference(self, x: Any, y: Any) -> Tensor:
        """`(x - y) ** 2`."""
        return operator.sub(*_pair(x, y)).square()

    @operation
    def dot_general(self, x: Any, y: Any, batch_axes: Any, reduce_axes: Any) -> Tensor:
        """Multiply, and sum over `reduce_axes`. Each of the last two arguments is a pair (axes of x, axes of y).

        The result has the batch axes, then the other axes of x, then those of y. It is one batched matrix product.
        """
        x, y = as_node(x), as_node(y)
        x_batch, y_batch = _axis_pairs(batch_axes, x, y, "batch_axes")
        x_reduced, y_reduced = _axis_pairs(reduce_axes, x, y, "reduce_axes")
        x_free, y_free = _free_axes(x, x_batch + x_reduced), _free_axes(y, y_batch + y_reduced)
        product = _grouped(x, x_batch, x_free, x_reduced) @ _grouped(y, y_batch, y_reduced, y_free)
        return product.reshape(_sizes(x, x_batch + x_free) + _sizes(y, y_free))

    @operation
    def random_uniform(
        self, shape: Any, low: float = 0.0, high: float = 1.0, dtype: Any = None, generator: Generator | None = None
    ) -> Tensor:
        """Numbers in [low, high), drawn afresh on each run."""
        return differentiable(_blank(shape, dtype).uniform_(low, high, generator=generator))

    @operation
    def random_normal(
        self, shape: Any, mean: float = 0.0, std: float = 1.0, dtype: Any = None, generator: Generator | None = None
    ) -> Tensor:
        """Normal numbers, drawn afresh on each run."""
        return differentiable(_blank(shape, dtype).normal_(mean, std, generator=generator))

    @operation
    def truncated_normal(
        self, shape: Any, mean: float = 0.0, std: float = 1.0, dtype: Any = None, generator: Generator | None = None
    ) -> Tensor:
        """Numbers from the part of a normal distribution within two standard deviations of its mean."""
        if not std >= 0:
            raise ValueRangeError(f"std must not be negative, got {std}")
        blank, edge = _blank(shape, dtype), math.erf(_TRUNCATION / math.sqrt(2))
        drawn = blank.to(dtypes.computed_in(blank.dtype)).uniform_(-edge, edge, generator=generator)
        standard = (drawn.erfinv() * math.sqrt(2)).clamp(-_TRUNCATION, _TRUNCATION)
        return differentiable((standard * std + mean).to(blank.dtype))

    @operation
    def glorot_uniform(self, shape: Any, dtype: Any = None, generator: Generator | None = None) -> Tensor:
        """Uniform numbers within sqrt(6 / (fan_in + fan_out)) of zero, for a weight of shape (out, in, *kernel)."""
        blank = _blank(shape, dtype)
        sizes = tuple(blank.shape) if blank.ndim > 1 else (blank.numel(),) * 2
        bound = math.sqrt(6 / max((sizes[0] + sizes[1]) * math.prod(sizes[2:]), 1))
        return differentiable(blank.uniform_(-bound, bound, generator=generator))

    @operation
    def stop_gradient(self, x: Any) -> Tensor:
        """The same values, through which no gradient flows."""
        return as_node(x).detach()

    @operation
    def assert_equal(self, x: Any, y: Any, message: str = "") -> Tensor:
        """`x`, after a check at run time that it equals `y` everywhere. The two broadcast."""
        operands = _pair(x, y)
        dtype = common_dtype(each._layout if isinstance(each, Tensor) else type(each) for each in operands)
        nodes = [as_node(each, dtype) for each in operands]
        _effects.assert_equal(*_OPS["broadcast_tensors"](*[each.to(dtype) for each in nodes]), message or "")
        return nodes[0].clone()

    @operation
    def check_numerics(self, x: Any, message: str = "") -> Tensor:
        """`x`, after a check at run time that it holds no NaN and no infinity."""
        x = as_node(x)
        _effects.check_numerics(x, message or "")
        return x.clone()

    @operation
    def print(self, *items: Any, message: str = "") -> Tensor:
        """The first of the items that is not a string, after they are all printed on a line at run time."""
        spread: list[Any] = [message] if message else []
        for item in items:
            holds_nodes = isinstance(item, (list, tuple)) and any(isinstance(each, Tensor) for each in item)
            spread += item if holds_nodes else [item]
        nodes = [as_node(item) for item in spread if not isinstance(item, str)]
        if not nodes:
            raise ArgumentError("expected a node to print")
        _effects.print_values(nodes, tuple(item if isinstance(item, str) else None for item in spread))
        return nodes[0].clone()
