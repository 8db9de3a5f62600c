"""Views that an op takes of its own operands, where PyTorch's op saves the operand itself.

If the operand's `.data` is assigned before the backward pass, that pass uses the new values. A user's view keeps the
old ones.
"""

from __future__ import annotations

from collections.abc import Iterable

from rushlight._core.tensor import Tensor, View, ViewStep


class OperandView(View):
    __slots__ = ()


def standing_for(operand: Tensor, view: Tensor) -> Tensor:
    """Mark a view that only gives the operand another shape. A copy is left as it is."""
    if view._view is not None and view._view.base is operand:
        view._view = tuple.__new__(OperandView, view._view)
    return view


def is_outdated(tensor: Tensor) -> bool:
    """Whether it stands for an operand that now has other memory."""
    view = tensor._view
    if type(view) is not OperandView:
        return False
    return view.base._storage is not tensor._storage or view.base._offset != tensor._offset


def taken_again(steps: Iterable[ViewStep], base: Tensor) -> Tensor:
    """The same view of another base."""
    for step in steps:
        result = step.op.apply((base, *step.attributes))
        base = result if step.output is None else result[step.output]
    return base
