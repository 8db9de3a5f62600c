"""Which ops are recorded, and where a recording that nothing has ended is cut."""

from __future__ import annotations

import enum
from typing import Any

from rushlight._core.elementwise import PointwiseOp, as_element
from rushlight._core.interpreters import Arguments
from rushlight._core.layout import Layout
from rushlight._core.mutation import InPlace
from rushlight._core.op import KernelOp, quietly, readable
from rushlight._core.tensor import Tensor
from rushlight._ir import primitives
from rushlight._ir.graph import Graph
from rushlight._jit.deferred.bundles import is_variable
from rushlight._jit.deferred.steps import Step

# A recording ends where its first op recurs, once it has the first number of steps, or else at the second.
_LIMITS = 64, 2048
_TAPED_LIMITS = 6000, 20_000
_MOST_COST = 2.0
_MOST_INPUT_BYTES = 1 << 28  # which eager mode might have freed one by one, if there is no tape

_MANY = 8
_LARGE = 1 << 24  # bytes


class OpKind(enum.Enum):
    """What the numbers among an op's arguments are, if it can be recorded at all."""

    UNDEFERRABLE = enum.auto()
    CHECK = enum.auto()  # fails on some values, so it runs at its call, where the program may be ready for the error
    ATTRIBUTES = enum.auto()
    VARIABLES = enum.auto()


def kind_of(op: Any) -> OpKind:
    op = op.functional if type(op) is InPlace else op
    if op.takes_sparse or (isinstance(op, KernelOp) and (op.infer is None or op.has_effect)):
        return OpKind.UNDEFERRABLE
    if isinstance(op, KernelOp) and op.can_fail_for(nonzero_divisor=True):
        return OpKind.CHECK
    return OpKind.VARIABLES if isinstance(op, PointwiseOp) or op is primitives.full else OpKind.ATTRIBUTES


def moves_only(op: Any) -> bool:
    return isinstance(op, KernelOp) and op.moves_only


def is_data(items: tuple[Any, ...]) -> bool:
    """Whether these are many tensors that exist already, as a batch's samples do. Joining them at once costs less."""
    return len(items) >= _MANY and all(isinstance(each, Tensor) and not each._storage.is_stale for each in items)


def is_exact(step: Step) -> bool:
    """Whether native code and the kernel give the same bits."""
    if moves_only(step.op):
        return True
    layouts = step.result_layouts or [each.layout for each in step.args[: step.written]]
    return not any(each.dtype._is_inexact for each in layouts)


def divides_integers(step: Step) -> bool:
    return isinstance(step.op, KernelOp) and step.op.can_fail_for(step.result_layouts)


def may_be_zero(divisor: Tensor | int, result: Layout) -> bool:
    """A divisor is first wrapped around to the result's dtype."""
    if not isinstance(divisor, Tensor):
        return not as_element(divisor, result.dtype)
    return divisor._storage.is_stale or not quietly(readable(divisor).astype, result.dtype._numpy).all()


def is_large(result: Layout) -> bool:
    return result.numel * result.dtype.itemsize >= _LARGE


def is_better_run(step: Step, args: Arguments) -> bool:
    """Whether native code lacks the op, or it may raise though it is no check."""
    if any(layout.dtype.is_complex for layout in step.result_layouts):
        return True
    # A subgraph may hold a check, and a number may not fit the dtype.
    layouts = *step.result_layouts, *(each.layout for each in step.operands)
    may_not_fit = (int, complex) if any(each.dtype._is_inexact for each in layouts) else (int, complex, float)
    return any(type(arg) is Graph or (type(arg) in may_not_fit and not is_variable(arg)) for arg in args)


def is_long_enough(last: Step, step: Step) -> bool:
    enough, most = _TAPED_LIMITS if last.is_taped else _LIMITS
    first = last.first
    is_back = step.op is first.op and step.location == first.location and step.results == first.results
    holds_too_much = not last.is_taped and last.input_bytes > _MOST_INPUT_BYTES
    return last.length >= (enough if is_back else most) or last.cost > _MOST_COST or holds_too_much
