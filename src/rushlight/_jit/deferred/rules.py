"""Which ops are recorded, and where a recording that nothing has ended is cut."""

from __future__ import annotations

import enum
from typing import Any

from rushlight._core.elementwise import PointwiseOp
from rushlight._core.interpreters import Arguments
from rushlight._core.mutation import InPlace
from rushlight._core.op import KernelOp
from rushlight._core.tensor import Tensor
from rushlight._ir import primitives
from rushlight._jit.deferred.bundles import is_variable
from rushlight._jit.deferred.steps import Step

# A recording ends where its first op comes round again, once it has the first number of steps, or else at the second.
_LIMITS = 64, 2048
_TAPED_LIMITS = 6000, 20_000
_MOST_COST = 2.0
_MOST_INPUT_BYTES = 1 << 28  # which eager mode might have freed one by one, if there is no tape

_MANY = 8


class Kind(enum.Enum):
    """What the numbers among an op's arguments are, if it can be recorded at all."""

    UNDEFERRABLE = enum.auto()
    ATTRIBUTES = enum.auto()
    VARIABLES = enum.auto()


def kind_of(op: Any) -> Kind:
    op = op.functional if type(op) is InPlace else op
    if isinstance(op, PointwiseOp) or op is primitives.full:
        return Kind.VARIABLES
    if isinstance(op, KernelOp) and (op.infer is None or op.has_effect):
        return Kind.UNDEFERRABLE
    return Kind.ATTRIBUTES


def only_picks(op: Any) -> bool:
    """Whether the op moves elements without computing, as a lookup does."""
    return not getattr(op, "widens_halves", True)


def is_data(items: tuple[Any, ...]) -> bool:
    """Whether these are many tensors that exist already, as a batch's samples do. Joining them at once costs less."""
    return len(items) >= _MANY and all(isinstance(each, Tensor) and not each._storage.is_stale for each in items)


def can_fail(step: Step, args: Arguments) -> bool:
    """Dividing by a number is common and all but safe, so it counts only if that is zero when first recorded."""
    op = step.op
    if not isinstance(op, KernelOp) or (op.can_fail_on_integers and not isinstance(args[1], Tensor) and args[1]):
        return False
    return op.can_fail_for(step.result_layouts)


def is_better_run(step: Step, args: Arguments) -> bool:
    """An error is best raised at the call, where the script may be ready for it. That is left only to cheap checks."""
    if any(layout.dtype.is_complex for layout in step.result_layouts):
        return True
    if any(type(arg) is int and not is_variable(arg) for arg in args):  # it may not fit the dtype
        return True
    if not step.can_fail:
        return False
    is_native = step.op.decomposition is not None or not step.result_layouts or isinstance(step.op, PointwiseOp)
    return not is_native or not any(tensor._storage.is_stale for tensor in step.op.tensors(args))


def is_long_enough(last: Step, step: Step) -> bool:
    enough, most = _TAPED_LIMITS if last.is_taped else _LIMITS
    first = last.first
    is_back = step.op is first.op and step.location == first.location and step.results == first.results
    holds_too_much = not last.is_taped and last.input_bytes > _MOST_INPUT_BYTES
    return last.length >= (enough if is_back else most) or last.cost > _MOST_COST or holds_too_much
