"""The ops through which a graph does more than compute: checks, printing, and changes of state.

None has a result. Each runs when anything else that was made by the same call is needed.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import primitive
from rushlight._core.errors import DomainError
from rushlight._core.layout import layout
from rushlight._core.op import KernelOp
from rushlight._core.printing import format_tensor
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.graph import Node
from rushlight._ops.checks import check


def _first_failure(valid: Array) -> tuple[tuple[int, ...], str]:
    """The index of the first false element, and words for it."""
    index = tuple(np.argwhere(~np.asarray(valid))[0].tolist())
    return index, f" at index {list(index)}" if index else ""


def _prefixed(message: str, problem: str) -> DomainError:
    return DomainError(f"{message}: {problem}" if message else problem)


@primitive("_assert_equal(Tensor self, Tensor other, str message) -> ()", infer=lambda *_: (), can_fail=True)
def assert_equal(x: Array, y: Array, message: str) -> tuple[()]:
    """The operands have one shape and dtype."""
    if not (x == y).all():
        index, place = _first_failure(x == y)
        raise _prefixed(message, f"the values are not equal{place}: {x[index]!s} != {y[index]!s}")
    return ()


@assert_equal.decomposes
def _assert_equal(x: Tensor, y: Tensor, message: str) -> Any:
    return check(x == y, x, message, False)


@primitive("_check_numerics(Tensor self, str message) -> ()", infer=lambda *_: (), can_fail=True)
def check_numerics(x: Array, message: str) -> tuple[()]:
    if not np.isfinite(x).all():
        index, place = _first_failure(np.isfinite(x))
        raise _prefixed(message, f"found {'NaN' if np.isnan(x[index]) else 'Inf'}{place}, and expected finite values")
    return ()


@check_numerics.decomposes
def _check_numerics(x: Tensor, message: str) -> Any:
    return check(x.isfinite(), x, message, False)


@primitive("_print(Tensor[] values, Any words) -> ()", infer=lambda *_: (), widens_halves=False, has_effect=True)
def print_values(values: tuple[Array, ...], words: tuple[str | None, ...]) -> tuple[()]:
    """Write a line, with the next of the values for each word that is None."""
    shown = (format_tensor(value, dtypes.from_numpy(value.dtype), []) for value in values)
    print(*[next(shown) if word is None else word for word in words], flush=True)
    return ()


def is_explicit_check(op: KernelOp) -> bool:
    """Whether a user asked for it, so that a compiled graph runs it whatever its outputs are."""
    return op in (assert_equal, check_numerics, print_values)


def happens_once(node: Node) -> bool:
    """Whether a backward pass, which computes the rest of a run again, must leave the node out."""
    return is_explicit_check(node.op) or node.anywhere(lambda op: op.has_effect)


@primitive(
    "_latest(Tensor self, Any state) -> Tensor",
    infer=lambda x, _: layout(x.shape, x.dtype),
    vjp=lambda grad: grad,
    moves_only=True,
)
def latest(x: Array, state: Any) -> Array:
    """The last value that this run has assigned to the state, or else `x`."""
    raise AssertionError("reads of state are resolved before a graph runs")


@primitive("_assign(Tensor self, Any state) -> ()", infer=lambda *_: (), widens_halves=False)
def assign(x: Array, state: Any) -> tuple[()]:
    """The state takes this value once the run has succeeded."""
    raise AssertionError("writes of state become outputs before a graph runs")
